"""What the benchmark's programs share."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass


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


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_megabytes: float


def execute(command: Sequence[object], environment: dict[str, str] | None = None) -> Finished:
    # These two hold OpenBLAS to slower kernels where a machine sets them.
    inherited = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        # GNU time, since a child's own peak starts from its parent's.
        done = subprocess.run(
            ["time", "-f", "%M", "-o", usage.name, *map(str, command)],
            text=True,
            capture_output=True,
            env=inherited | {"GLOG_logtostderr": "1"} | (environment or {}),
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
        return Finished(
            done.stdout or done.stderr, time.perf_counter() - start, int(usage.read()) / 1024
        )
