"""Reads a list file: an image and its label on each line, as people and spreadsheets write them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from .errors import InputError
from .samples import IMAGE_SUFFIXES, Samples

MAX_LABEL = 999_999
NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d{1,3})?", re.IGNORECASE)
NO_LABEL = {"", "-1", "-", "?", "na", "n/a", "#n/a", "nan", "null"}
LABEL_HEADINGS = {"label", "labels", "class", "category", "target"}


@dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str


def is_image(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES)


def split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])


def cells_of(line: str) -> list[str]:
    """Splits at the first delimiter that sets an image's name apart. Names may hold spaces."""
    for delimiter in "\t;,":
        cells = split(line, delimiter)
        if len(cells) > 1 and any(map(is_image, cells)):
            return [cell.strip() for cell in cells]
    words = split(line.strip().replace("\xa0", " "), " ")
    end = next((i + 1 for i, word in enumerate(words) if is_image(word)), 0)
    return [" ".join(words[:end]), " ".join(words[end:]).strip()] if end else []


def headings_of(line: str) -> list[str]:
    return [cell.strip().lower() for cell in max((split(line, d) for d in "\t;,"), key=len)]


def read_rows(file: Path) -> Iterator[Row]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{file}, line {number}: not UTF-8 text. Save the list as UTF-8."
        ) from None
    headings: list[str] = []
    started = False
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip(' \t\xa0,;"\x1a') or re.match(r"\s*#(\s|$)", line):
            continue
        try:
            cells = cells_of(line)
        except csv.Error as error:
            raise InputError(f"{file}, line {number}: {error}.") from None
        if not cells:
            # Titles and a header may come first. What starts like a file's name is neither.
            if (started and headings_of(line) != headings) or re.match(
                r'"?[^\s,;]+\.[a-z]\w{1,3}\b', line
            ):
                raise InputError(
                    f"{file}, line {number}: no image's name in {line.strip()[:80]!r}."
                )
            headings = headings_of(line)
            continue
        started = True
        path = next(filter(is_image, cells))
        labels = [cell for cell in cells if cell and cell is not path]
        named = [i for i, heading in enumerate(headings) if heading in LABEL_HEADINGS]
        if len(named) == 1 and len(cells) == len(headings):
            labels = [cells[named[0]]]
        elif len(labels) > 1:
            raise InputError(
                f"{file}, line {number}: which of {labels} is the label? "
                "Keep two columns, or head one 'label' and quote any cell that holds the delimiter."
            )
        yield Row(number, path.replace("\\", "/"), labels[0] if labels else "")


def number_of(file: Path, row: Row, with_decimals: bool) -> int:
    value = Decimal(row.label.replace(",", ".")) if NUMBER.fullmatch(row.label) else None
    # Among plain whole numbers, 1.000 and 1,000 may be one or a thousand.
    ambiguous = not with_decimals and re.fullmatch(r"[1-9]\d{0,2}[.,]000", row.label)
    if value is None or not 0 <= value <= MAX_LABEL or value % 1 or ambiguous:
        raise InputError(
            f"{file}, line {row.line}: the label {row.label!r} is not a whole number from 0 to {MAX_LABEL}."
        )
    return int(value)


def read_list(
    file: Path, root: Path | None = None, first_guess: Path | None = None, labelled: bool = True
) -> Samples:
    """Paths start at `root`, or else at the first place that has the first image: `first_guess`, the
    list's folder, or the current one."""
    rows = list(read_rows(file))
    if not rows:
        raise InputError(f"{file} lists no images.")
    paths = [row.path for row in rows]
    if root is None:
        places = [place for place in (first_guess, file.parent, Path()) if place]
        root = next((place for place in places if (place / paths[0]).exists()), places[0])
    bare = [row for row in rows if row.label.lower() in NO_LABEL]
    if not labelled or len(bare) == len(rows):
        return Samples.unlabelled(root, paths)
    if bare:
        raise InputError(
            f"{file}, line {bare[0].line}: {bare[0].path} has no label, but other images have. "
            "Label them all, or pass --unlabelled."
        )
    numeric = sum(all(map(NUMBER.fullmatch, row.label.split())) for row in rows)
    if 2 * numeric <= len(rows):
        return Samples.named(root, paths, (row.label for row in rows))
    with_decimals = not any(row.label.isdecimal() for row in rows)
    labels = [number_of(file, row, with_decimals) for row in rows]
    return Samples(root, paths, labels, [str(label) for label in range(max(labels) + 1)])
