"""Runs `caffe train` in a run folder, from its newest snapshot, and reads the log."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..data_prep.errors import InputError
from ..data_prep.parallel import progress, stop_if_asked

Curves = dict[str, dict[int, float]]  # each output's value, by iteration
ITERATION = re.compile(r"\] Iteration (\d+)")
DIVERGED = re.compile(r"NaN or infinit.* at iteration")
OUTPUT = re.compile(r"\] +(?:Train|Test) net output #\d+: (\w+) = (\S+)")
SNAPSHOT = re.compile(r"snapshot_iter_\d+\.(caffemodel|solverstate)(\.partial-\d+)?")
SNAPSHOT_SECONDS = 120  # the most training that a kill can lose


class Diverged(InputError):
    """A loss became NaN or infinite."""


def snapshot_iteration(path: Path) -> int:
    return int(re.findall(r"\d+", path.name)[0])


def snapshots(folder: Path) -> list[Path]:
    """Not a user's copy, such as snapshot_iter_200_best.caffemodel."""
    return [path for path in folder.glob("snapshot_iter_*") if SNAPSHOT.fullmatch(path.name)]


def newest_snapshot(folder: Path) -> Path | None:
    """The state file is written last, so its weights are there too."""
    return max(
        (p for p in snapshots(folder) if p.suffix == ".solverstate"),
        key=snapshot_iteration,
        default=None,
    )


def remove_snapshots(folder: Path, before: int) -> None:
    for path in snapshots(folder):
        if snapshot_iteration(path) < before:
            path.unlink()


def train(
    folder: Path,
    iterations: int,
    environment: Mapping[str, str] | None = None,
    lock: int | None = None,
    quiet: bool = False,
    title: str = "Training",
) -> None:
    """Keeps only the newest snapshot. Caffe inherits `lock`, and so holds the folder while it lives."""
    command = [sys.executable, "-P", "-m", "caffe", "train", "-solver", "solver.prototxt"]
    command += ["-snapshot_seconds", str(SNAPSHOT_SECONDS)]
    state = newest_snapshot(folder)
    start = snapshot_iteration(state) if state else 0
    with (
        (folder / "train.log").open("a", buffering=1) as log,
        progress(title, iterations, "step", start, quiet) as bar,
        subprocess.Popen(
            command + (["-snapshot", state.name] if state else []),
            cwd=folder,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env={
                **os.environ,
                "GLOG_logtostderr": "1",
                "GLOG_minloglevel": "0",
                **(environment or {}),
            },
            pass_fds=[lock] if lock else [],
        ) as process,
    ):
        assert process.stderr

        def follow(lines: Iterable[str]) -> str:
            """Returns the last line. It has its own thread, where no signal can make it drop one."""
            line = ""
            for line in lines:
                log.write(line)
                stop_if_asked()
                if reached := ITERATION.search(line):
                    bar.update(int(reached[1]) - bar.n)
                if "Testing net" in line or "Snapshotting to" in line:
                    state = newest_snapshot(folder)
                    remove_snapshots(folder, snapshot_iteration(state) if state else 0)
            return line

        with ThreadPoolExecutor(1) as reader:
            try:
                line = reader.submit(follow, process.stderr).result()
            except BaseException:
                process.terminate()
                reader.submit(log.writelines, process.stderr)
                raise
    if process.returncode in (128 + signal.SIGINT, 128 + signal.SIGTERM):
        raise InterruptedError(f"Training in {folder} was stopped. The same command continues it.")
    if process.returncode:
        cause = (
            line.strip().removeprefix("caffe: ")
            if process.returncode == 1
            else f"caffe ended with status {process.returncode}."
        )
        kind = Diverged if DIVERGED.search(cause) else InputError
        raise kind(f"{cause} The log is {folder / 'train.log'}.")


def read_curves(folder: Path) -> Curves:
    """Iterations that were run again after an interruption count once."""
    curves: Curves = {}
    iteration = 0
    for line in (folder / "train.log").read_text(errors="replace").split("\n"):
        if reached := ITERATION.search(line):
            iteration = int(reached[1])
        elif output := OUTPUT.search(line):
            curves.setdefault(output[1], {})[iteration] = float(output[2])
    return curves
