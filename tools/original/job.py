"""A folder that either build trains from: images, their lists, and the prototxts."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ...data_prep.classes import match_classes, require_same_numbers
from ...data_prep.domains import open_domains
from ...data_prep.image_sets import ImageSet
from ...data_prep.support.atomic import atomic_write, require_new
from ...data_prep.support.errors import InputError
from ...prototxt.backbones import BACKBONES
from ...prototxt.original import ORIGINAL_METHODS, PORTABLE_BACKBONES, original_prototxts
from ...prototxt.recipe import Recipe
from ...prototxt.settings import NONE, Settings, flag
from ..runs.recipes import fixed_files, recipe_for

SETTINGS = ("method", "backbone", "iterations", "seed", "weights", "freeze", "mmd", "batch")


def as_in_the_original(settings: Settings) -> Settings:
    """Unless told otherwise, nothing is frozen."""
    for chosen, known in (
        (settings.method, ORIGINAL_METHODS),
        (settings.backbone, PORTABLE_BACKBONES),
    ):
        if chosen not in known:
            raise InputError(f"The original's set-up takes {' or '.join(known)}, not {chosen}.")
    settings.require_used()
    for name in settings.changed_from(Settings(), SETTINGS):
        raise InputError(f"The original's set-up has no {flag(name)}.")
    return replace(settings, freeze=settings.freeze or NONE)


def write_images(images: ImageSet, folder: Path, name: str) -> list[str]:
    """As numbered bitmaps: any build reads those names, gets the same pixels, and decodes nothing.

    The numbers follow the images' order in training, which owes nothing to their labels.
    """
    (folder / name).mkdir()
    paths = []
    for number, image in enumerate(images.load(images.order)):
        paths.append(f"{name}/{number:06d}.bmp")
        (folder / paths[-1]).write_bytes(cv2.imencode(".bmp", np.dstack(list(image)))[1].tobytes())
    return paths


def write_list(file: Path, paths: list[str], labels: Iterable[int | None]) -> None:
    file.write_text("".join(f"{path} {n}\n" for path, n in zip(paths, labels, strict=True)))


def labels_of(images: ImageSet, classes: Sequence[str]) -> list[int | None]:
    """In training order, and numbered as `classes` are."""
    own = match_classes(images.domain.classes, classes)
    return [own[images.labels[index]] for index in images.order]


@dataclass(frozen=True)
class Job:
    source: ImageSet
    target: ImageSet
    settings: Settings

    @classmethod
    def open(cls, source: Path, target: Path, settings: Settings, *reading: bool) -> "Job":
        """`reading` is `unlabelled` and `skip_bad`."""
        settings = as_in_the_original(settings)
        backbone = BACKBONES[settings.backbone]
        sources, targets = open_domains(source, target, backbone.side, backbone.resize, *reading)
        require_same_numbers(sources.numbered_folders, targets.numbered_folders, target)
        return cls(sources, targets, settings)

    @property
    def recipe(self) -> Recipe:
        """Its files are named from the job's folder, which may move to another machine."""
        return recipe_for(self.source.domain, self.target.domain, Path(), self.settings)

    def write(self, out: Path, gpu: int | None, snapshots: bool) -> None:
        recipe = self.recipe
        files = original_prototxts(recipe, gpu, snapshots)
        with atomic_write(out) as folder:
            require_new(out)
            folder.mkdir()
            for name, text in files.items():
                (folder / name).write_text(text)
            for name, content in fixed_files(recipe).items():
                (folder / name).write_bytes(content)
            classes = recipe.source.classes
            sources = write_images(self.source, folder, "source")
            write_list(folder / "source.txt", sources, labels_of(self.source, classes))
            targets = write_images(self.target, folder, "target")
            write_list(folder / "target.txt", targets, [0] * len(targets))
            if recipe.target.classes:
                write_list(folder / "test.txt", targets, labels_of(self.target, classes))
            (folder / "classes.json").write_text(json.dumps(classes, indent=0))
