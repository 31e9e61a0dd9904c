"""Prints the table of every method in docs/results.md: methods.py DATA OUT

A second launch does only the missing runs.
"""

import statistics
import sys
from pathlib import Path

from plus_tasks import TASKS, row

from c2dan.prototxt.files import applies
from c2dan.prototxt.methods import METHODS
from c2dan.tools.cli.main import main
from c2dan.tools.report.records import find_experiments, grouped, percent
from c2dan.tools.report.tables import Score

BACKBONES = ("resnet50", "dinov2-small", "siglip-base")
NAMES = [name for name in METHODS if applies(name, "resnet50")]


def column(data: Path, out: Path, backbone: str, dataset: str) -> list[Score]:
    """For each method, each seed's mean over the tasks."""
    options = [dataset, "--data", data / dataset, "--out", out, "--backbone", backbone]
    options += ["--methods", *NAMES, "--tasks", *map("-".join, TASKS[dataset]), "--no-report"]
    if main(["reproduce", *map(str, options)]):
        sys.exit(1)
    (experiment,) = find_experiments(out / dataset / backbone)
    by_method = grouped(experiment.runs, lambda run: run.settings.method)
    seeds = (grouped(by_method[name], lambda run: run.settings.seed).values() for name in NAMES)
    return [Score([statistics.mean(map(percent, runs)) for runs in each], None) for each in seeds]


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    columns = {f"{b}, {d}": column(data, out, b, d) for b in BACKBONES for d in TASKS}
    row("Method", *columns, "Mean")
    for name, *scores in zip(NAMES, *columns.values(), strict=True):
        row(f"`{name}`", *scores, f"{statistics.mean(score.mean for score in scores):.1f}")
