"""The folder for what can be made again: weights, decoded images, features, unpacked archives."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from .whole import whole

FORMAT = 1  # Part of every key: raise it when decoding or features change.


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "c2dan"
    return Path(os.environ.get("C2DAN_CACHE") or default).absolute()


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT, parts], default=str).encode()).hexdigest()[:32]


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes when the file does, without reading it."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_hash(path: Path) -> str:
    return hash_of_stamped(path.absolute(), stamp(path))


@lru_cache(maxsize=16)
def hash_of_stamped(path: Path, _: tuple[int, int, int]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(kind: str, name: str, make: Callable[[Path], object]) -> Path:
    """The entry's path. If it is absent, one process makes it while any others wait."""
    path = cache_folder() / kind / name
    if not path.exists():
        with whole(path) as draft:
            if not path.exists():
                make(draft)
    return path
