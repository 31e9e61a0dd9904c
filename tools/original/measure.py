"""Runs any build's `caffe train`, and measures it from outside."""

import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ...data_prep.support.errors import InputError
from ...data_prep.support.parallel import progress
from ..runs.caffe_log import ITERATION, logged_curves
from ..runs.caffe_process import LOGGING, Curves

# A process's peak memory starts from its parent's, so a small process starts Caffe and prints its
# peak. It also waits for what a wrapper script starts.
LAUNCHER = """
import resource, subprocess, sys
try:
    status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
except OSError as error:
    sys.exit(error)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(f"ended by signal {-status}" if status < 0 else status)
"""
STEP = re.compile(r"^I\d+ (\d+):(\d+):([\d.]+) .*\] Iteration (\d+), lr = ")
FAULT = re.compile(r"Error parsing .*|^F\d+ .*?\] .*", re.MULTILINE)
DAY = 24 * 3600
GPU_SAMPLE_SECONDS = 2


@dataclass(frozen=True)
class Build:
    name: str
    command: Sequence[str]  # up to and including `train`
    gpu: int | None  # where it runs


@dataclass(frozen=True)
class Measurement:
    seconds: float
    step_seconds: float | None
    peak_mebibytes: float
    gpu_mebibytes: float | None
    curves: Curves


def step_seconds(log: Iterable[str]) -> float | None:
    """The median between two logged updates, so that start-up and tests do not count."""
    marks = [
        (int(step[4]), 3600 * int(step[1]) + 60 * int(step[2]) + float(step[3]))
        for step in filter(None, map(STEP.match, log))
    ]
    paces = [
        (end - start) % DAY / (last - first) for (first, start), (last, end) in pairwise(marks)
    ]
    return statistics.median(paces) if paces else None


def gpu_mebibytes() -> float | None:
    """In use on all GPUs together. Inside a container, nvidia-smi cannot tell processes apart."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    try:
        return sum(map(float, subprocess.check_output(query, timeout=20).split()))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def cause_in(log: str) -> str:
    fault = FAULT.search(log)
    cause = fault[0].split("] ", 1)[-1] if fault else log.strip().rpartition("\n")[2]
    return cause.split(" (known types:")[0].rstrip(".")[:300] or "it printed nothing"


def measure(build: Build, folder: Path, flags: Sequence[str], iterations: int) -> Measurement:
    """Trains `folder`'s solver.prototxt, and logs into its subfolder of the build's name."""
    logs = folder.absolute() / build.name
    logs.mkdir()
    idle = None if build.gpu is None else gpu_mebibytes()
    samples, next_sample, start = [], 0.0, time.monotonic()
    command = [*build.command, "-solver", "solver.prototxt", *flags]
    with (
        (logs / "train.log").open("w", buffering=1) as log,
        tempfile.TemporaryDirectory(dir=logs) as cache,
        progress(f"Training ({build.name})", iterations, "step") as bar,
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", LAUNCHER, *command],
            cwd=folder,
            env=os.environ | LOGGING | {"C2DAN_CACHE": cache},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        assert process.stdout and process.stderr
        try:
            for line in process.stderr:
                log.write(line)
                if reached := ITERATION.search(line):
                    bar.update(int(reached[1]) - bar.n)
                    if idle is not None and time.monotonic() >= next_sample:
                        samples.append(max(0, (gpu_mebibytes() or 0) - idle))
                        next_sample = time.monotonic() + GPU_SAMPLE_SECONDS
            kibibytes = process.stdout.read()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    seconds, text = time.monotonic() - start, (logs / "train.log").read_text()
    if process.returncode:
        raise InputError(cause_in(text))
    if "Optimization stopped early" in text or "Optimization Done" not in text:
        raise InputError(
            "it did not train to the end"
        )  # After a signal, stock Caffe's status is 0.
    return Measurement(
        seconds,
        step_seconds(text.split("\n")),
        int(kibibytes) / 1024,
        max(samples, default=None),
        logged_curves(logs),
    )
