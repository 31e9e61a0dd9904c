"""CSV files whose text stays text in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..data_prep.whole import whole


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", cell) else cell


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with (
        whole(path) as draft,
        draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        csv.writer(file).writerows(map(inert, row) for row in rows)
