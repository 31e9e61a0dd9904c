"""Folders where plain `caffe train` left snapshots: of a committed solver, or one from `c2dan nets`."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import text_format

from caffe.proto import caffe_pb2

from ...data_prep.support.errors import InputError
from ..runs.caffe_log import logged_curves
from ..runs.caffe_process import CAFFE, LOGGING, Curves, snapshots
from .tables import Table


@dataclass(frozen=True)
class Training:
    name: str
    iteration: int
    planned: int
    accuracy: float | None  # of the newest snapshot, if the target has labels
    curves: Curves  # from a log in the folder


def solver_of(folder: Path) -> tuple[Path, Path] | None:
    """With the folder that it was run from. A committed solver's snapshots go to runs/."""
    places = [(folder, folder)] + [
        (runs.parent / "prototxt" / folder.relative_to(runs), runs.parent)
        for runs in folder.parents
        if runs.name == "runs"
    ]
    return next(
        ((x / "solver.prototxt", at) for x, at in places if (x / "solver.prototxt").is_file()), None
    )


def score(net: str, weights: Path, root: Path) -> float:
    command = [*CAFFE, "test", f"-model={net}", f"-weights={weights}"]
    done = subprocess.run(
        command,
        cwd=root,
        env=os.environ | LOGGING,
        capture_output=True,
        text=True,
        errors="replace",
    )
    found = re.findall(r"\] accuracy = (\S+)", done.stderr)
    if done.returncode or not found:
        cause = done.stderr.splitlines()[-1] if done.returncode else "Its net has no 'accuracy'."
        raise InputError(f"Cannot score {weights}. {cause}")
    return float(found[-1])


def find_trainings(top: Path) -> Iterator[Training]:
    for folder, below, files in top.resolve().walk():
        below[:] = [] if "run.json" in files else sorted(x for x in below if x[0] != ".")
        models = {n: p for p, n in snapshots(folder).items() if p.suffix == ".caffemodel"}
        if "run.json" in files or not models or not (found := solver_of(folder)):
            continue
        path, root = found
        try:
            solver = text_format.Parse(path.read_text("utf-8-sig"), caffe_pb2.SolverParameter())
        except (ValueError, text_format.ParseError) as error:
            raise InputError(f"Cannot read {path}: {error}") from None
        curves: Curves = {}
        logs = (folder / name for name in files if name.endswith(".log") or ".log.INFO." in name)
        for log in sorted(logs, key=os.path.getmtime):
            for name, curve in logged_curves(folder, log.name).items():
                curves.setdefault(name, {}).update(curve)
        accuracy = score(solver.net, models[max(models)], root) if solver.test_iter else None
        name = os.path.relpath(folder, top.resolve().parent)
        yield Training(name, max(models), solver.max_iter, accuracy, curves)


def trainings_table(trainings: list[Training]) -> Table:
    rows = [
        [
            x.name,
            f"{x.iteration} of {x.planned}",
            "" if x.accuracy is None else f"{100 * x.accuracy:.1f}",
        ]
        for x in trainings
    ]
    title = "Accuracy (%) of the newest snapshots from caffe train"
    return Table(title, ["folder", "iteration", "accuracy"], rows, "snapshots")
