"""Writes files and folders whole or not at all, even with two writers or a `kill -9`."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import current_thread, main_thread

from filelock import lock_descriptor

from .errors import InputError
from .parallel import stop_if_asked

LOCK, DRAFT = ".c2dan-lock", ".c2dan-draft"


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def take_lock(descriptor: int, folder: Path) -> None:
    """Polls, as a thread that is blocked on a lock could not be stopped."""
    for attempt in count():
        if lock_descriptor(descriptor, blocking=False):
            return
        # A sweep's threads wait for each other all the time.
        if attempt == 0 and current_thread() is main_thread():
            print(f"Waiting for another process that is working in {folder}", file=sys.stderr)
        stop_if_asked()
        time.sleep(0.05)


@contextmanager
def locked(folder: Path, name: str = "") -> Iterator[int]:
    """Holds a folder, or one name in it, by a lock on a regular file, as NFS needs.

    The lock ends with the last process that has the descriptor, and leaves no file behind.
    """
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (f".{name}{LOCK}" if name else LOCK)
    while True:
        with path.open("ab") as file:
            take_lock(file.fileno(), folder)
            try:  # The last holder may have removed the file while we waited.
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except OSError:
                continue
            try:
                yield file.fileno()
            finally:
                path.unlink(missing_ok=True)
            return


@contextmanager
def whole(path: Path) -> Iterator[Path]:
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
        with suppress(FileNotFoundError):
            lock.unlink()


def write_text(path: Path, text: str) -> None:
    with whole(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")


def require_new(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Remove it, or choose another name.")
