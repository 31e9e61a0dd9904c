"""A folder that either build trains from: images, their lists, and the prototxts."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ...data_prep.classes import match_classes, require_same_numbers
from ...data_prep.errors import InputError
from ...data_prep.image_sets import ImageSet, open_images
from ...data_prep.whole import require_new, whole
from ...prototxt.backbones import BACKBONES
from ...prototxt.original import METHODS, PORTABLE_BACKBONES, original_prototxts
from ...prototxt.recipe import LOSS_SYMBOLS, Recipe
from ..nets import Options, recipe_for
from ..weights import MEAN_FILE, write_mean_file

OPTIONS = ("method", "backbone", "iterations", "seed", "weights", "freeze", "mmd", "batch")


def as_in_the_original(options: Options) -> Options:
    """Unless told otherwise, nothing is frozen and MMD weighs 1, whatever the source."""
    for chosen, choices in ((options.method, METHODS), (options.backbone, PORTABLE_BACKBONES)):
        if chosen not in choices:
            raise InputError(f"The original's set-up takes {' or '.join(choices)}, not {chosen}.")
    options.require_used([options.method])
    for name, value in asdict(options).items():
        if name not in OPTIONS and value != getattr(Options, name):
            flag = LOSS_SYMBOLS.get(name, name).replace("_", "-")
            raise InputError(f"The original's set-up has no --{flag}.")
    return replace(
        options, freeze=options.freeze or "none", mmd=1 if options.mmd is None else options.mmd
    )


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
    options: Options

    @classmethod
    def open(
        cls,
        source: Path,
        target: Path,
        options: Options,
        unlabelled: bool = False,
        skip_bad: bool = False,
    ) -> "Job":
        options = as_in_the_original(options)
        side = BACKBONES[options.backbone].side
        sources = open_images(source, (3, side, side), True, skip_bad)
        targets = open_images(target, sources.domain.shape, not unlabelled, skip_bad)
        require_same_numbers(sources.numbered_folders, targets.numbered_folders, target)
        return cls(sources, targets, options)

    @property
    def recipe(self) -> Recipe:
        """Its files are named from the job's folder, which may move to another machine."""
        return recipe_for(self.source.domain, self.target.domain, Path(), self.options)

    def write(self, out: Path, gpu: int | None, snapshots: bool) -> None:
        recipe = self.recipe
        files = original_prototxts(recipe, gpu, snapshots)
        with whole(out) as folder:
            require_new(out)
            folder.mkdir()
            for name, text in files.items():
                (folder / name).write_text(text)
            if recipe.mean_file:
                write_mean_file(folder / MEAN_FILE)
            classes = recipe.source.classes
            sources = write_images(self.source, folder, "source")
            write_list(folder / "source.txt", sources, labels_of(self.source, classes))
            targets = write_images(self.target, folder, "target")
            write_list(folder / "target.txt", targets, [0] * len(targets))
            if recipe.target.classes:
                write_list(folder / "test.txt", targets, labels_of(self.target, classes))
            (folder / "classes.json").write_text(json.dumps(classes, indent=0))
