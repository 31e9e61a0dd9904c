"""CSV files whose text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", cell) else cell


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue()


def as_typed(cell: str) -> str:
    """Without the apostrophe that `inert` gave it."""
    return cell[1:] if inert(cell[1:]) == cell else cell
