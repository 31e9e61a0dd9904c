"""Writes files and folders whole or not at all, even with two writers or a `kill -9`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .locks import LOCK, locked

DRAFT = ".c2dan-draft"


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a draft's path; on success the draft becomes `path`. Writers of one path take turns.

    A caller that finds `path` made meanwhile may leave without making the draft.
    """
    path = path.resolve()
    draft = path.with_name(f".{path.name}{DRAFT}") / path.name
    with locked(path.parent, path.name):
        shutil.rmtree(draft.parent, ignore_errors=True)  # what a killed writer left
        draft.parent.mkdir()
        try:
            yield draft
            if draft.exists():
                for part in [*draft.rglob("*"), draft]:
                    flush(part)
                draft.replace(path)
        except OSError as error:
            if error.errno and not error.filename:  # as when the disk is full
                error.filename = str(path)
            raise
        finally:
            shutil.rmtree(draft.parent)


def remove_drafts(folder: Path) -> None:
    """What killed writers left in a folder that the caller holds."""
    for draft in folder.glob(f".*{DRAFT}"):
        shutil.rmtree(draft)
    for lock in folder.glob(f".?*{LOCK}"):
        lock.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


def require_new(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Remove it, or choose another name.")
