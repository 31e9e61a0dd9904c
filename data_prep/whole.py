"""Writes files and folders whole or not at all, even with two writers or a `kill -9`."""

import fcntl
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import current_thread, main_thread

from .errors import InputError
from .parallel import stop_if_asked


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def take_lock(descriptor: int, folder: Path) -> None:
    """Polls, as a thread that is blocked in flock could not be stopped."""
    for attempt in count():
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        # A sweep's threads wait for each other all the time.
        if attempt == 0 and current_thread() is main_thread():
            print(f"Waiting for another process that is working in {folder}", file=sys.stderr)
        stop_if_asked()
        time.sleep(0.05)


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Creates `folder` and holds it, waiting for any other holder. The lock dies with its process."""
    while True:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except FileExistsError as error:  # It also comes if the last holder removes it just then.
            obstacle = Path(error.filename)
            if obstacle.is_symlink() or (obstacle.exists() and not obstacle.is_dir()):
                raise
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            take_lock(descriptor, folder)
            # The last holder may have removed the folder while we waited.
            if folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat()):
                yield descriptor
                return
        finally:
            os.close(descriptor)


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yields a draft's path; on success the draft becomes `path`. Writers of one path take turns.

    A caller that finds `path` made meanwhile may leave without making the draft.
    """
    path = Path(os.path.abspath(path))
    workshop = path.with_name(f".{path.name}.partial")
    with locked(workshop):
        draft = workshop / "draft" / path.name
        shutil.rmtree(draft.parent, ignore_errors=True)  # what a killed writer left
        draft.parent.mkdir()
        try:
            yield draft
            if draft.exists():
                for part in [*draft.rglob("*"), draft]:
                    flush(part)
                draft.replace(path)
        finally:
            shutil.rmtree(workshop)


def write_text(path: Path, text: str) -> None:
    with whole(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")


def require_new(path: Path) -> None:
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Remove it, or choose another name.")
