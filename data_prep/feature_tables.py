"""Reads feature vectors from a table of text: a row for each sample."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import tables
from .list_layout import best_layout, roots_for
from .support.errors import InputError, listed
from .tables import NUMBER, Row, headed

WIDE = 16  # A list of images may have a few columns of fractions too, such as a box.


def cells_of(line: str, delimiter: str) -> list[str]:
    return line.split() if delimiter == " " else tables.split(line, delimiter)


def numbers_in(lines: Sequence[str], delimiter: str) -> list[str]:
    return [cell for line in lines for cell in cells_of(line, delimiter) if NUMBER.fullmatch(cell)]


def delimiter_of(lines: Sequence[str]) -> str:
    """The comma comes last, as it may be the decimal mark."""
    for delimiter in "\t;|":
        if 2 * sum(delimiter in line for line in lines) > len(lines):
            return delimiter
    return max(", ", key=lambda delimiter: len(numbers_in(lines, delimiter)))


def is_feature_table(file: Path, root: Path | None = None) -> bool:
    """Or else it is a list of images."""
    lines = tables.some_of(tables.read_lines(file), 10)
    numbers = numbers_in(lines, delimiter_of(lines))
    fractions = sum(not number.lstrip("+-").isdecimal() for number in numbers)
    if fractions > WIDE * len(lines):
        return True
    enough = len(numbers) > (1 if fractions else 2) * len(lines)
    return enough and not best_layout(lines, roots_for(file, root)).fit(lines)


class FeatureTable:
    """`known` are the names of the source's columns, if this is another domain."""

    def __init__(self, file: Path, known: Sequence[str] = ()) -> None:
        self.file, self.lines = file, tables.read_lines(file)
        sample = tables.some_of(self.lines)
        self.delimiter = delimiter_of(sample)
        some = [cells_of(line, self.delimiter) for line in sample]
        self.width = Counter(map(len, some)).most_common(1)[0][0]
        votes = Counter(i for row in some for i, cell in enumerate(row) if NUMBER.fullmatch(cell))
        numeric = {i for i, count in votes.items() if 2 * count >= len(some)}
        self.decimal_comma = self.delimiter != "," and any(
            "," in number for number in numbers_in(sample, self.delimiter)
        )
        self.header: list[str] = []
        self.skip_titles(numeric, known)
        self.width = len(self.header) or self.width

        named = tables.label_columns(self.header)
        if len(named) > 1:
            raise InputError(f"{file}: several columns may be the label. Head one 'label'.")
        ignored = {
            column
            for meaning in (tables.LABEL, tables.IMAGE, tables.INDEX, tables.SPLIT)
            for column in headed(self.header, meaning)
            if column == 0 or self.header[column]
        }
        if 0 not in numeric and len({row[0] for row in some if row}) == len(some):
            ignored.add(0)  # names of the rows
        self.columns = [i for i in range(self.width) if i not in ignored]
        if not self.columns:
            raise InputError(f"{file} has no column of features, and names no image that exists.")
        words = {self.columns[0], self.columns[-1]} - numeric
        self.label_column = named[0] if named else max(words, default=None)
        self.columns = [i for i in self.columns if i != self.label_column]
        if self.header and (text := [self.header[i] for i in self.columns if i not in votes]):
            print(f"{file}: passed over columns without numbers: {listed(text)}", file=sys.stderr)
            self.columns = [i for i in self.columns if i in votes]

    def skip_titles(self, numeric: set[int], known: Sequence[str]) -> None:
        """The last line before the numbers is the header, if it is as wide as they are."""
        settled = False
        for number, line in list(self.lines.items()):
            cells = cells_of(line, self.delimiter)
            has_numbers = any(NUMBER.fullmatch(cells[i]) for i in numeric if i < len(cells))
            names_columns = not settled and (
                tables.label_columns(cells)
                or (
                    tables.is_numbering(cells)
                    and sum(map(str.isdecimal, cells)) >= len(numeric) - 1
                )
                or (known and set(known) <= set(cells))
            )
            if has_numbers and 2 * len(cells) > self.width and not names_columns:
                return
            if not settled:  # Or else this is a second row of the header, such as the units.
                self.header = cells if len(cells) >= self.width else []
                settled = bool(self.header and names_columns)
            del self.lines[number]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns of features, if each has its own."""
        names = [self.header[i] for i in self.columns] if self.header else []
        usable = len(set(names)) == len(names) and not tables.is_numbering(names)
        return tuple(names) if usable else ()

    def number(self, row: Row, column: int) -> float:
        cell = row.cell(column)
        try:
            if self.decimal_comma and "." in cell:
                raise ValueError
            return float(cell.replace(",", ".") if self.decimal_comma else cell)
        except ValueError:
            if cell.lower() in tables.NO_LABEL:
                return np.nan
            raise InputError(
                f"{self.file}, line {row.line}, column {column + 1}: {cell[:40]!r} is not a plain "
                f"number with a decimal {'comma' if self.decimal_comma else 'point'}."
            ) from None

    def read(self) -> tuple[NDArray[np.float64], dict[int, str]]:
        """The numbers, and the labels by line."""
        rows, labels = [], {}
        for number, line in self.lines.items():
            row = Row(number, cells_of(line, self.delimiter))
            if row.cells == self.header:
                continue
            if len(row.cells) > self.width or (
                self.delimiter == " " and len(row.cells) < self.width
            ):
                raise InputError(
                    f"{self.file}, line {number}: {len(row.cells)} cells, not {self.width}."
                )
            rows.append(np.array([self.number(row, column) for column in self.columns]))
            labels[number] = "" if self.label_column is None else row.cell(self.label_column)
        return np.array(rows), labels
