"""Images with their classes, however they were listed."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .classes import class_key, class_order, exact
from .support.errors import listed

# The last cannot be decoded, but is a picture all the same: it is named, not passed over.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif",
    ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".jxl",
)  # fmt: skip
UNLABELLED = -1
UNKNOWN = "unknown"  # the label of things that are of no source class


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


@dataclass(frozen=True)
class Samples:
    """Paths below `root`, each with an index into `classes`, or UNLABELLED."""

    root: Path
    paths: list[str]
    labels: list[int]
    classes: list[str]
    held: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)  # images in memory

    def read(self, path: str) -> bytes:
        return self.held[path]() if path in self.held else (self.root / path).read_bytes()

    def only(self, indices: Sequence[int]) -> "Samples":
        return replace(
            self, paths=[self.paths[i] for i in indices], labels=[self.labels[i] for i in indices]
        )

    @classmethod
    def unlabelled(cls, root: Path, paths: list[str]) -> "Samples":
        return cls(root, paths, [UNLABELLED] * len(paths), [])

    @classmethod
    def named(cls, root: Path, paths: list[str], names: Iterable[str]) -> "Samples":
        names = list(names)
        spellings = {exact(name): name for name in sorted(set(names), key=class_order)}
        keys = Counter(map(class_key, spellings))
        if alike := [repr(name) for name in spellings if keys[class_key(name)] > 1]:
            print(f"{root}: these are distinct classes: {listed(alike)}", file=sys.stderr)
        numbers = {name: number for number, name in enumerate(spellings)}
        return cls(root, paths, [numbers[exact(name)] for name in names], [*spellings.values()])
