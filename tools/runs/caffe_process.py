"""Runs `caffe train` in a folder, from its newest snapshot, and follows the events that it reports."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...data_prep.support.errors import InputError
from ...data_prep.support.parallel import progress, stop_if_asked

Curves = dict[str, dict[int, float]]  # each output's value, by iteration
CAFFE = (sys.executable, "-P", "-m", "caffe")
COMMAND = (*CAFFE, "train")
LOGGING = {"GLOG_logtostderr": "1", "GLOG_minloglevel": "0"}
EVENTS = "events.jsonl"
# Not a user's copy, such as snapshot_iter_200_best.caffemodel.
SNAPSHOT = re.compile(r"snapshot_iter_(\d+)\.(caffemodel|solverstate)(\.partial-\d+)?")
SNAPSHOT_SECONDS = 120  # the most training that a kill can lose


class Diverged(InputError):
    """A loss became NaN or infinite."""


def snapshots(folder: Path) -> dict[Path, int]:
    matches = (SNAPSHOT.fullmatch(path.name) for path in folder.glob("snapshot_iter_*"))
    return {folder / match[0]: int(match[1]) for match in matches if match}


def newest_snapshot(folder: Path) -> int:
    """Its iteration, or 0. The state file is written last, so its weights are there too."""
    return max(
        (n for path, n in snapshots(folder).items() if path.suffix == ".solverstate"), default=0
    )


def remove_snapshots(folder: Path, before: float) -> None:
    for path, iteration in snapshots(folder).items():
        if iteration < before:
            path.unlink()


@dataclass(frozen=True)
class CaffeProcess:
    environment: Mapping[str, str] = field(default_factory=dict)
    quiet: bool = False
    locks: tuple[int, ...] = ()  # Caffe inherits these, and so holds the folder while it lives.

    def train(self, folder: Path, iterations: int, title: str = "Training") -> None:
        """Keeps only the newest snapshot. Should we be killed, Caffe ends at its next event."""
        start, (reading, writing) = newest_snapshot(folder), os.pipe()
        flags = ["-solver=solver.prototxt", f"-snapshot_seconds={SNAPSHOT_SECONDS}"]
        flags += [f"-snapshot=snapshot_iter_{start}.solverstate"] * bool(start)
        environment = {**os.environ, **LOGGING, **self.environment}
        if any(folder.glob("method_*.py")):  # for the Python layers of a user's method
            paths = filter(None, (".", environment.get("PYTHONPATH")))
            environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONDONTWRITEBYTECODE": "1"}
        with (
            open(reading) as lines,
            open(writing) as caffes_end,
            (folder / "train.log").open("ab") as log,
            (folder / EVENTS).open("a", buffering=1) as events,
            progress(title, iterations, "step", start, self.quiet) as bar,
            subprocess.Popen(
                [*COMMAND, *flags, f"-events=/dev/fd/{writing}"],
                cwd=folder,
                stderr=log,
                env=environment,
                pass_fds=[writing, *self.locks],
            ) as process,
            ThreadPoolExecutor(1) as reader,
        ):

            def follow() -> dict[str, Any]:
                """The last event of each kind. In its own thread, no signal makes it drop one."""
                last = {}
                for line in lines:
                    event = json.loads(line)
                    last[event["kind"]] = event
                    events.write(line)
                    stop_if_asked()
                    bar.update(event.get("iteration", bar.n) - bar.n)
                    if event["kind"] == "SNAPSHOT":
                        remove_snapshots(folder, event["iteration"])
                return last

            caffes_end.close()
            try:
                last = reader.submit(follow).result()
            except BaseException:
                process.terminate()
                reader.submit(events.writelines, lines)
                raise
        if process.returncode in (128 + signal.SIGINT, 128 + signal.SIGTERM):
            raise InterruptedError(
                f"Training in {folder} was stopped. The same command continues it."
            )
        if process.returncode:
            cause = last.get("FAILED", {}).get("message", f"caffe ended with {process.returncode}.")
            kind = Diverged if "DIVERGED" in last else InputError
            raise kind(f"{cause} The log is {folder / 'train.log'}.")


def read_curves(folder: Path) -> Curves:
    """Iterations that were run again after an interruption count once."""
    curves: Curves = {}
    for line in (folder / EVENTS).read_bytes().splitlines():
        with suppress(ValueError):  # A full disk may have cut a line short.
            event = json.loads(line)
            for name, value in event.get("outputs", {}).items():
                curves.setdefault(name, {})[event["iteration"]] = float(value)
    return dict(sorted(curves.items()))
