"""How a list file is laid out: its delimiter, and where its paths start. One choice for the file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .samples import has_image_suffix
from .tables import DELIMITERS, split

SPACES = " "
SPACES_AFTER_THE_NAME = "  "  # as upstream reads a list: an image's name may hold spaces too


@dataclass
class Root:
    folder: Path
    prefix: str | None = None  # With a given root: joined to each path as text, as upstream does.
    listings: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def given(cls, root: str | Path) -> "Root":
        folder, prefix = (root, "") if os.path.isdir(root) else os.path.split(root)
        return cls(Path(folder), prefix)

    def files(self, cell: str) -> list[str]:
        """What a cell may mean: an image by its suffix, a file of that name, or images of that stem."""
        path = cell.replace("\\", "/")
        if self.prefix is not None:
            path = (self.prefix + path).lstrip("/")
        if has_image_suffix(path):
            return [path]
        folder, slash, name = path.rpartition("/")
        return [folder + slash + found for found in self.listing(folder + slash).get(name, [])]

    def listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self.listings:
            stems = self.listings[folder] = {}
            with suppress(OSError, ValueError):
                names = [each.name for each in os.scandir(self.folder / folder) if each.is_file()]
                for name in filter(has_image_suffix, names):
                    stems.setdefault(name.rpartition(".")[0], []).append(name)
                stems |= {name: [name] for name in names}
        return self.listings[folder]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    root: Root

    def cells(self, line: str) -> list[str]:
        if self.delimiter in DELIMITERS:
            return split(line, self.delimiter)
        words = split(line.replace("\t", " ").replace("\xa0", " ").strip(), " ")
        ends = (i + 1 for i, word in enumerate(words) if has_image_suffix(word))
        end = next(ends, 1) if self.delimiter == SPACES_AFTER_THE_NAME else 1
        return [" ".join(words[:end]), *filter(None, words[end:])]

    def fit(self, lines: Sequence[str]) -> int:
        """For each line, 1 if it names an image, and 2 if that exists."""
        total = 0
        for line in lines:
            if self.delimiter in line or self.delimiter not in DELIMITERS:
                paths = [path for cell in self.cells(line) for path in self.root.files(cell)]
                total += bool(paths) + any(os.path.exists(self.root.folder / p) for p in paths)
        return total


def best_layout(lines: Sequence[str], roots: Sequence[Root]) -> Layout:
    delimiters = (*DELIMITERS, SPACES_AFTER_THE_NAME, SPACES)
    layouts = (Layout(delimiter, root) for root in roots for delimiter in delimiters)
    return max(layouts, key=lambda layout: layout.fit(lines))


def roots_for(file: Path, root: str | Path | None) -> list[Root]:
    if root:
        return [Root.given(root)]
    return [Root(file.parent), Root(Path()), Root(file.absolute().parent.parent)]
