"""What lists and tables of features share: lines, cells, headings and labels."""

import csv
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from .support.errors import InputError

DELIMITERS = "\t;,|"
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
NO_LABEL = {"", "-1", "-", "?", "na", "n/a", "#n/a", "nan", "null"}
INVISIBLE = " \0\x1a\u200b\u200e\u200f\ufeff"  # what exports and pasting leave around a name
# Headings, without case or punctuation:
LABEL = re.compile(r"(label|class|category|target)(s|id|name|index|idx)?")
IMAGE = re.compile(r"(image|img|photo)?(file)?(path|name|id)?")
INDEX = re.compile(r"|id|index|idx|row|no|unnamed0")
SPLIT = re.compile(r"split|set|subset|fold|partition|domain")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_lines(file: Path) -> dict[int, str]:
    """By number, without blank lines and comments."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {number}: not UTF-8 text. Save it as UTF-8.") from None
    return {
        number: line
        for number, line in enumerate(text.split("\n"), start=1)
        if line.strip(' \t\xa0,;|"\x1a') and not re.match(r"\s*#(\s|$)", line)
    }


def some_of(lines: dict[int, str], count: int = 40) -> list[str]:
    """Spread over the file, to decide its form by."""
    return list(lines.values())[:: -1 - len(lines) // count]


def split(line: str, delimiter: str) -> list[str]:
    """Without empty cells at the end."""
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "))
    except csv.Error:  # A cell past the module's limit: this is not the delimiter.
        return []
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def headed(header: Sequence[str], meaning: re.Pattern[str]) -> list[int]:
    plain = (re.sub(r"[\W_]", "", heading.lower()) for heading in header)
    return [column for column, heading in enumerate(plain) if meaning.fullmatch(heading)]


def label_columns(header: Sequence[str]) -> list[int]:
    """Plain `label` settles it where several headings might be meant."""
    return headed(header, re.compile("label")) or headed(header, LABEL)


def is_numbering(cells: Sequence[str]) -> bool:
    """The header that pandas writes for columns without names."""
    numbers = [cell for cell in cells if cell.isdecimal()]
    return len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))


def whole_numbers(file: Path, labels: dict[int, str]) -> list[int]:
    """`labels` are by line, in any spelling: 12, 12.0, 1.2e+01."""
    # Among plain whole numbers, 1.000 and 1,000 may be one or a thousand.
    plain = any(label.isdecimal() for label in labels.values())
    numbers: dict[str, int] = {}
    for line, label in labels.items():
        if label not in numbers:
            value = Decimal(label.replace(",", ".")) if NUMBER.fullmatch(label) else None
            ambiguous = plain and re.fullmatch(r"[1-9]\d{0,2}[.,]000", label)
            if value is None or value != int(value) or ambiguous:
                raise InputError(f"{file}, line {line}: the label {label!r} is not a whole number.")
            numbers[label] = int(value)
    return [numbers[label] for label in labels.values()]


def class_names(file: Path, labels: dict[int, str]) -> list[str]:
    """A name for each line; or none at all, if no line has a label."""
    names = [label.strip(INVISIBLE) for label in labels.values()]
    if all(map(NUMBER.fullmatch, set(names))):
        names = list(map(str, whole_numbers(file, labels)))
    bare = [line for line, name in zip(labels, names, strict=True) if name.lower() in NO_LABEL]
    if 0 < len(bare) < len(names):
        raise InputError(
            f"{file}, line {bare[0]}: there is no label, but other lines have one. "
            "Label them all; a target also takes --unlabelled."
        )
    return [] if bare else names
