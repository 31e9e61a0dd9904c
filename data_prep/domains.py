"""Opens whatever a user gives as a domain, and joins several into one."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .classes import class_order, match_classes, require_same_numbers
from .features import Array, Features
from .image_sets import FeatureFile, FileImages, ImageSet, open_images
from .in_memory import ORIGIN, is_path, read_in_memory
from .samples import UNLABELLED, has_image_suffix
from .support.errors import InputError


class Joined(ImageSet):
    """Several sets as one, with their classes matched by name. If one has no labels, none count."""

    def __init__(self, parts: Sequence[ImageSet]) -> None:
        self.parts, first, self.resize = parts, parts[0].domain, parts[0].resize
        for number, part in enumerate(parts):
            if part.domain.shape != first.shape:
                raise InputError(
                    f"{part.domain.path} holds {part.domain.content}, and {first.path} {first.content}."
                )
            for earlier in parts[:number]:
                require_same_numbers(
                    earlier.numbered_folders, part.numbered_folders, part.domain.path
                )
                if earlier.domain.path == part.domain.path:
                    raise InputError(f"{part.domain.path} is given twice.")
        classes: list[str] = []
        for names in (
            part.domain.classes for part in parts if all(x.domain.classes for x in parts)
        ):
            places = match_classes(names, classes)
            classes += [name for name, place in zip(names, places, strict=True) if place is None]
        classes.sort(key=class_order)
        root = Path(os.path.commonpath([part.domain.path.parent for part in parts]))
        self.paths, self.labels = [], []
        for part in parts:
            prefix, places = (
                part.domain.path.relative_to(root),
                match_classes(part.domain.classes, classes),
            )
            if classes and None in places:
                raise InputError(
                    f"The classes of {part.domain.path} are spelt in several ways elsewhere."
                )
            self.paths += [os.path.join(prefix, path) for path in part.paths]
            self.labels += [places[label] or 0 if classes else UNLABELLED for label in part.labels]
        self.starts = np.cumsum([0, *(len(part.paths) for part in parts)])
        path = root / "+".join(part.domain.path.stem for part in parts)
        self.domain = replace(first, path=path, count=len(self.paths), classes=tuple(classes))

    @cached_property
    def ids(self) -> list[str]:
        return [name for part in self.parts for name in part.ids]

    @cached_property
    def order(self) -> list[int]:
        """The parts' own orders, interleaved."""
        ranked = [
            (rank / len(part.order), part.ids[index], int(start) + index)
            for start, part in zip(self.starts, self.parts, strict=False)
            for rank, index in enumerate(part.order)
        ]
        return [index for *_, index in sorted(ranked)]

    def load(self, indices: Sequence[int]) -> Iterator[Array]:
        owners, wanted = np.searchsorted(self.starts, indices, "right") - 1, np.array(indices)
        loads = {
            n: self.parts[n].load((wanted[owners == n] - self.starts[n]).tolist())
            for n in set(owners.tolist())
        }
        yield from (next(loads[n]) for n in owners.tolist())
        for load in loads.values():
            next(load, None)  # The decoder names bad files at its end.


def is_several(given: Any) -> bool:
    """A list of folders, list files or the like, as against a list of image files."""
    if not (isinstance(given, list | tuple) and given and all(map(is_path, given))):
        return False
    return any(path.is_dir() or not has_image_suffix(path.name) for path in map(Path, given[:100]))


def open_domain(
    given: Any,
    shape: tuple[int, ...],
    labelled: bool = True,
    skip_bad: bool = False,
    columns: Sequence[str] = (),
    resize: str = "bilinear",
) -> ImageSet:
    """As `open_images`, for a path, several, or what `read_in_memory` takes."""
    if is_path(given):
        return open_images(Path(given), shape, labelled, skip_bad, columns, resize)
    if is_several(given):
        first = open_images(Path(given[0]), shape, labelled, skip_bad, columns, resize)
        like = first.domain
        rest = [
            open_images(Path(x), like.shape, labelled, skip_bad, like.columns, resize)
            for x in given[1:]
        ]
        return Joined([first, *rest]) if rest else first
    found = read_in_memory(given, labelled, skip_bad, columns)
    if isinstance(found, Features):
        return FeatureFile(found)
    if shape[1:] == (1, 1):
        raise InputError("These are images, where features are needed.")
    return FileImages(ORIGIN, found, shape, skip_bad, resize)


def open_domains(
    source: Any,
    target: Any,
    side: int,
    resize: str,
    unlabelled: bool = False,
    skip_bad: bool = False,
) -> tuple[ImageSet, ImageSet]:
    """The target takes the source's size, or its columns."""
    sources = open_domain(source, (3, side, side), skip_bad=skip_bad, resize=resize)
    like = sources.domain
    return sources, open_domain(target, like.shape, not unlabelled, skip_bad, like.columns, resize)
