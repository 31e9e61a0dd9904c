"""Images with their classes, however they were listed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

# The last few cannot be decoded, but are pictures all the same: they are named, not passed over.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif",
    ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".jxl",
)  # fmt: skip
UNLABELLED = -1


def class_key(name: str) -> str:
    """What classes are matched by: `Back Pack`, `back_pack` and `backpack` are one class."""
    visible = (
        c
        for c in " ".join(unicodedata.normalize("NFKC", name).split())
        if unicodedata.category(c) not in ("Cc", "Cf")
    )
    plain = "".join(visible).casefold().strip().rstrip(".")  # Windows drops a folder's last dot.
    if plain.isdecimal():
        return str(int(plain))
    # A dash at the end (`B-`) or between digits (`1-10`) is part of the name.
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)|(?<=\w)[\s_-]+(?=[^\W\d_])", "", plain)


def natural_order(key: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", key)]


@dataclass(frozen=True)
class Samples:
    """Paths below `root`, each with an index into `classes`, or all UNLABELLED."""

    root: Path
    paths: list[str]
    labels: list[int]
    classes: list[str]

    def only(self, indices: Sequence[int]) -> "Samples":
        return Samples(
            self.root,
            [self.paths[i] for i in indices],
            [self.labels[i] for i in indices],
            self.classes,
        )

    @classmethod
    def unlabelled(cls, root: Path, paths: list[str]) -> "Samples":
        return cls(root, paths, [UNLABELLED] * len(paths), [])

    @classmethod
    def named(cls, root: Path, paths: list[str], names: Iterable[str]) -> "Samples":
        """Numbers the classes in the order of their keys, so alike in every domain."""
        names = list(names)
        keys = {name: class_key(name) for name in sorted(set(names))}
        spelling = {key: name for name, key in keys.items()}
        numbers = {key: number for number, key in enumerate(sorted(spelling, key=natural_order))}
        return cls(
            root, paths, [numbers[keys[name]] for name in names], [spelling[key] for key in numbers]
        )
