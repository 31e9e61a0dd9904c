"""Locks between processes, on regular files, as NFS needs."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import current_thread, main_thread

from .parallel import stop_if_asked

LOCK = ".c2dan-lock"


def take_lock(descriptor: int, folder: Path) -> None:
    """Polls, as a thread that is blocked on a lock could not be stopped."""
    from filelock import lock_descriptor  # Commands that only read need not import it.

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
    """Holds a folder, or one name in it.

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
