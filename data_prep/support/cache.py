"""The folder for what can be made again: weights, decoded images, features, unpacked archives."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .atomic import atomic_write

VERSION = 2  # Part of every entry's name: raise it when decoding or features change.
SEAL = ".c2dan-seal"
WORTH_REMEMBERING = 1 << 24  # bytes


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "c2dan"
    return Path(os.environ.get("C2DAN_CACHE") or default).absolute()


def key_of(*parts: object) -> str:
    """Run folders store such keys, so this must not change."""
    return hashlib.sha256(json.dumps([1, parts], default=str).encode()).hexdigest()[:32]


def entry_path(kind: str, key: str) -> Path:
    return cache_folder() / kind / f"{VERSION}-{key}"


def mark_used(entry: Path) -> None:
    with suppress(OSError):  # The cache may be read-only.
        os.utime(entry)


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes when the file does, without reading it."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def remembered[Fact](fact: str, path: Path, find: Callable[[], Fact]) -> Fact:
    """Something that takes reading a whole file. Of a large one it is kept, until the file changes."""
    if (current := stamp(path))[0] < WORTH_REMEMBERING:
        return find()
    key = key_of(fact, path.absolute(), path.stat().st_ino, current)
    try:
        entry = cached("facts", key, lambda out: (out / "fact").write_text(json.dumps(find())))
        return json.loads((entry / "fact").read_text())  # type: ignore[no-any-return]
    except OSError:  # The cache only saves time.
        return find()


def file_hash(path: Path) -> str:
    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return remembered("sha256", path, read)


def seal_of(folder: Path) -> bytes:
    """Changes if a file is lost, cut or written to. LMDB's readers may add a lock file."""
    files = sorted(
        (str(path.relative_to(folder)), *stamp(path)[:2])
        for path in folder.rglob("*")
        if path.is_file() and path.name not in (SEAL, "lock.mdb")
    )
    return key_of(files).encode()


def is_sound(folder: Path) -> bool:
    try:
        return (folder / SEAL).read_bytes() == seal_of(folder)
    except OSError:
        return False


def cached(kind: str, key: str, make: Callable[[Path], object]) -> Path:
    """The entry's folder. If it is absent or damaged, one process makes it while any others wait."""
    path = entry_path(kind, key)
    if not is_sound(path):
        with atomic_write(path) as draft:
            if not is_sound(path):
                draft.mkdir()
                make(draft)
                (draft / SEAL).write_bytes(seal_of(draft))
                shutil.rmtree(path, ignore_errors=True)
    mark_used(path)
    return path
