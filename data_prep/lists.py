"""Reads a list file: an image and its label on each line, as people and spreadsheets write them."""

import re
from collections import Counter
from pathlib import Path

from . import tables
from .list_layout import SPACES_AFTER_THE_NAME, Root, best_layout, roots_for
from .samples import IMAGE_SUFFIXES, Samples, has_image_suffix
from .support.errors import InputError, listed
from .tables import NUMBER, Row, headed

MAX_LABEL = 999_999
MENTIONS_IMAGE = re.compile(f"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\\b", re.IGNORECASE)


class ImageList:
    def __init__(self, file: Path, roots: list[Root]) -> None:
        self.file, lines = file, tables.read_lines(file)
        self.layout = best_layout(tables.some_of(lines), roots)
        self.root = self.layout.root
        rows = [Row(number, self.layout.cells(line)) for number, line in lines.items()]
        start = next(
            (i for i, row in enumerate(rows) if any(map(self.root.files, row.cells))), None
        )
        if start is None:
            raise InputError(
                f"{file} lists no images. Names without a suffix are sought in {self.root.folder}."
            )
        titles = rows[:start]
        self.header = titles[-1].cells if titles else []
        self.rows = [row for row in rows[start:] if row.cells != self.header]
        if self.layout.delimiter == SPACES_AFTER_THE_NAME and len(self.header) < 3:
            self.join_words_of_labels()
        if not self.is_header(self.header):
            self.header = []
        self.column = self.image_column()
        for row in filter(self.looks_like_data, titles):
            self.path(row)
        self.paths = list(map(self.path, self.rows))

    def join_words_of_labels(self) -> None:
        """`Back Pack` beside `bike` is one label. `bike test` beside `bike` is two columns."""
        labels = {tuple(row.cells[1:]) for row in self.rows}
        alone = {words[0] for words in labels if len(words) == 1}
        starts = {words[0] for words in labels if len(words) > 1}
        if alone and not alone & starts and not any(map(NUMBER.fullmatch, starts)):
            self.rows = [Row(line, [cells[0], " ".join(cells[1:])]) for line, cells in self.rows]

    def is_header(self, cells: list[str]) -> bool:
        """Where spaces delimit, a title has as many cells as words."""
        known = headed(cells, tables.IMAGE) or headed(cells, tables.LABEL)
        wide_enough = len(cells) >= max(len(row.cells) for row in self.rows)
        return wide_enough and (bool(known) or self.layout.delimiter in tables.DELIMITERS)

    def looks_like_data(self, title: Row) -> bool:
        """So that a first row whose image is missing does not pass for a header."""
        if MENTIONS_IMAGE.search(" ".join(title.cells)):
            return True
        if len(title.cells) < len(self.rows[0].cells) or tables.is_numbering(title.cells):
            return False
        return bool(re.fullmatch(r"\d+|\S*\w[./]\w\S*", title.cell(self.column))) or any(
            row.cell(column) == cell
            for column, cell in enumerate(title.cells)
            if cell
            for row in self.rows
        )

    def image_column(self) -> int:
        """Names with a suffix come first: a label may be some image's stem by chance."""
        some = self.rows[:: 1 + len(self.rows) // 100]
        cells = [(i, cell) for row in some for i, cell in enumerate(row.cells)]
        counts = Counter(i for i, cell in cells if has_image_suffix(cell)) or Counter(
            i for i, cell in cells if self.root.files(cell)
        )
        columns = [i for i, count in counts.items() if 2 * count > max(counts.values())]
        chosen = [i for i in columns if i in headed(self.header, tables.IMAGE)] or columns
        if len(chosen) > 1:
            raise InputError(
                f"{self.file}: columns {listed([i + 1 for i in chosen])} all name images. "
                "Head just one of them 'path' or 'image'."
            )
        return chosen[0]

    def path(self, row: Row) -> str:
        files = self.root.files(cell := row.cell(self.column))
        if len(files) != 1:
            cause = f"could be {' or '.join(sorted(files))}" if files else "is no image's name"
            raise InputError(f"{self.file}, line {row.line}: {cell[:80]!r} {cause}.")
        return files[0]

    def is_index(self, column: int) -> bool:
        values = [row.cell(column) for row in self.rows]
        if len(set(values)) < len(values):
            return False
        if self.header:
            return column in headed(self.header, tables.INDEX)
        return column < self.column and len(values) > 2 and all(map(str.isdecimal, values))

    def labels(self) -> dict[int, str]:
        """By line."""
        filled = {i for row in self.rows for i, cell in enumerate(row.cells) if cell}
        others = sorted(filled - {self.column, *headed(self.header, tables.SPLIT)})
        columns = tables.label_columns(self.header) or [i for i in others if not self.is_index(i)]
        if len(columns) > 1:
            row = max(self.rows, key=lambda row: sum(bool(row.cell(i)) for i in columns))
            raise InputError(
                f"{self.file}, line {row.line}: which of {[row.cell(i) for i in columns][:5]} is "
                "the label? Head one column 'label', and quote any cell that holds the delimiter."
            )
        return {row.line: row.cell(columns[0]) if columns else "" for row in self.rows}


def read_list(file: Path, root: Path | None = None, labelled: bool = True) -> Samples:
    """Each label names a class. Paths start at `root`, the list's folder, the current one or the one above."""
    found = ImageList(file, roots_for(file, root))
    if labelled and (names := tables.class_names(file, found.labels())):
        return Samples.named(found.root.folder, found.paths, names)
    return Samples.unlabelled(found.root.folder, found.paths)


def read_caffe_list(file: Path, root: str) -> tuple[Samples, list[int]]:
    """As Caffe's tools take a list: numbers stay the labels. Also returns each image's line."""
    # The current folder first, as upstream has it, and never the one above the list's.
    found = ImageList(file, roots_for(file, root)[:2][::-1])
    labels, folder = found.labels(), found.root.folder
    if not any(labels.values()):
        return Samples.unlabelled(folder, found.paths), list(labels)
    if bare := [line for line, label in labels.items() if not label]:
        raise InputError(f"{file}, line {bare[0]}: there is no label, but other lines have one.")
    if not any(map(NUMBER.fullmatch, set(labels.values()))):
        return Samples.named(folder, found.paths, labels.values()), list(labels)
    numbers = tables.whole_numbers(file, labels)
    for line, number in zip(labels, numbers, strict=True):
        if abs(number) > MAX_LABEL:
            raise InputError(f"{file}, line {line}: the label {number} is past {MAX_LABEL}.")
    classes = list(map(str, range(max(numbers) + 1)))
    return Samples(folder, found.paths, numbers, classes), list(labels)
