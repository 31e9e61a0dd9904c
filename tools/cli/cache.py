"""List the cache, or trim it. All that it holds can be downloaded or computed again."""

import re
import shutil
from argparse import ArgumentTypeError
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ...data_prep.support.cache import cache_folder
from ...data_prep.support.locks import locked
from .arguments import Arguments, Parser

KINDS = {
    "features": "frozen backbones' features",
    "weights": "pretrained weights",
    "lmdbs": "LMDBs that training reads",
    "decoded": "decoded images",
    "archives": "unpacked data sets",
    "facts": "hashes of large files",
}
ENTRY = re.compile(r"\d+-([0-9a-f]{32}|[\w.-]+\.caffemodel)")  # Nothing else there is touched.
UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT])B?|(0)()", text.strip().upper())
    if not match:
        raise ArgumentTypeError(f"{text!r} is not a size such as 500MB, 20GB or 0")
    return int(float(match[1] or 0) * UNITS[match[2] or ""])


def add_arguments(parser: Parser) -> None:
    meaning = "remove what was used longest ago, until this is left: 20GB, say, or 0"
    parser.add_argument("--trim", type=size, metavar="SIZE", help=meaning)


def entries(kind: str) -> list[Entry]:
    paths = (x for x in (cache_folder() / kind).glob("*/") if ENTRY.fullmatch(x.name))
    return [
        Entry(x.stat().st_mtime, sum(f.lstat().st_size for f in x.rglob("*") if f.is_file()), x)
        for x in paths
    ]


def trim(most: int) -> None:
    """Features and weights go last, as they cost the most to get again. It waits for writers."""
    found = [entry for kind in KINDS for entry in entries(kind)]
    found.sort(key=lambda entry: (entry.path.parent.name in ("features", "weights"), entry.used))
    left = total = sum(entry.size for entry in found)
    for entry in found:
        if left <= most:
            break
        with locked(entry.path.parent, entry.path.name), locked(entry.path):
            shutil.rmtree(entry.path)
        left -= entry.size
    print(f"Removed {(total - left) / 1e6:,.0f} MB.")


def run(given: Arguments) -> None:
    if given.trim is not None:
        trim(given.trim)
    print(cache_folder())
    total = 0
    for kind, meaning in KINDS.items():
        if found := entries(kind):
            total += (part := sum(entry.size for entry in found))
            last = datetime.fromtimestamp(max(found).used)
            print(f"{part / 1e6:10,.0f} MB  {meaning}: {len(found)}, last used {last:%Y-%m-%d}")
    print(f"{total / 1e6:10,.0f} MB  in all")
