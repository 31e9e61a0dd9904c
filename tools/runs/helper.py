"""A process that works with its own threads and GPU, which are fixed once the libraries load."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any

import caffe

from ...data_prep.support.errors import InputError, exit_status
from ...data_prep.support.parallel import cores


def visible_gpus() -> list[str]:
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = caffe.gpu_count()
    return named.split(",")[:count] if named else list(map(str, range(count)))


def share_of_machine(slot: int, threads: int) -> dict[str, str]:
    """The environment for one of several jobs at a time."""
    gpus, count = visible_gpus(), str(max(1, min(cores(), threads)))
    device = {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}
    return {"OMP_NUM_THREADS": count, "OPENBLAS_NUM_THREADS": count, **device}


class Helper:
    """It ends when its owner does, after the call that it is in."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        environment = {**os.environ, **environment}
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask's, which slows allocation
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )

    def call[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        result: Result
        try:
            pickle.dump((work, arguments), self.process.stdin)
            self.process.stdin.flush()
            result, error = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            raise InputError(f"A worker's process ended with {self.process.wait()}.") from None
        if error:
            raise error
        return result

    def stop(self) -> None:
        """A training that is going snapshots first."""
        self.process.terminate()
        self.process.wait()


def serve() -> None:
    answers = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)
    calls = open(0, "rb")  # noqa: SIM115
    answer: tuple[object, Exception | None]
    while calls.peek(1):
        work, arguments = pickle.load(calls)
        try:
            answer = work(*arguments), None
        except Exception as error:
            answer = None, error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    sys.exit(exit_status("c2dan", serve))
