"""What the benchmark's programs share."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

HEADER = "| Work | This build | Against | Ratio |\n| --- | --- | --- | --- |"


def median_seconds(work: Callable[[], object], budget: float = 4) -> float:
    """After two calls to warm up: at least three calls, and as many as fit in `budget` seconds."""
    work()
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_turns(works: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each one's median seconds. Taking turns, they share the machine's slow spells."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_megabytes: float


def execute(
    command: Sequence[object], environment: dict[str, str] | None = None, peak: bool = True
) -> Finished:
    """`peak` needs GNU time, since a child's own peak starts from its parent's."""
    # These two hold OpenBLAS to slower kernels where a machine sets them.
    inherited = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            [*(["time", "-f", "%M", "-o", usage.name] if peak else []), *map(str, command)],
            text=True,
            capture_output=True,
            env=inherited | {"GLOG_logtostderr": "1"} | (environment or {}),
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
        return Finished(
            done.stdout or done.stderr, time.perf_counter() - start, int(usage.read() or 0) / 1024
        )


def row(work: str, ours: float, peers: dict[str, float], unit: str = "ms") -> None:
    """The ratio is against the best of `peers`: their time over ours, or our memory over theirs."""
    best, scale = min(peers.values(), default=math.nan), 1000 if unit == "ms" else 1
    listed = "; ".join(f"{name} {value * scale:.4g}" for name, value in peers.items())
    ratio = ours / best if unit == "MB" else best / ours
    print(f"| {work} | {ours * scale:.4g} {unit} | {listed} | {ratio:.2f}x |", flush=True)
