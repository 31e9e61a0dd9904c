"""Work on all cores, with progress."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event, Lock
from typing import Never

from tqdm import tqdm

# Signals reach only the main thread. It sets this to stop the work in the others.
STOPPING = Event()


def stop_if_asked() -> None:
    if STOPPING.is_set():
        raise InterruptedError("Stopped.")


def fork_safe_lock() -> "Lock":
    """A child would otherwise inherit it taken, by a thread that the child does not have."""
    lock = Lock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


def cores() -> int:
    return len(os.sched_getaffinity(0))


def progress(
    description: str, total: int, unit: str, initial: int = 0, quiet: bool = False
) -> "tqdm[Never]":
    """A bar on a terminal or in a notebook; elsewhere, an update every half minute of a long job."""
    terminal = sys.stderr.isatty() or "ipykernel" in sys.modules
    pace = 0.1 if terminal else 30
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        leave=not terminal,
        mininterval=pace,
        maxinterval=2 * pace,
        delay=pace,
        disable=quiet,
    )


def map_ahead[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], description: str, chunk: int = 8
) -> Iterator[Result]:
    """Results in order, from threads that run only a little ahead, so that memory stays bounded."""
    pending: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(cores()) as pool, progress(description, len(items), "image") as bar:
        for start in range(0, len(items), chunk):
            stop_if_asked()
            pending.append(pool.submit(list, map(work, items[start : start + chunk])))
            while len(pending) > (4 * cores() if start + chunk < len(items) else 0):
                results = pending.popleft().result()
                bar.update(len(results))
                yield from results
