"""Finds finished runs, and groups those that may stand in one table."""

import json
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ...data_prep.support.atomic import DRAFT
from ...data_prep.support.errors import InputError
from ...prototxt.backbones import BACKBONES
from ...prototxt.methods import METHODS, WEIGHTS
from ...prototxt.paper import DATASETS, Task, task_weights
from ..runs.run import Run
from ..runs.schema import has_earlier_teacher

EARLIER_WEIGHTS = {"mmd": 0.1, "confusion": 0.01, "entropy": 0.05}  # of release 0.1's c2dan-plus


def grouped[Key: Hashable](runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups: dict[Key, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def slug(*words: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", " ".join(words).lower()))[:80]


def task_of(run: Run) -> Task:
    return run.description["task"]["source"], run.description["task"]["target"]


def task_name(task: Task) -> str:
    return " → ".join(task)


def percent(run: Run) -> float:
    assert run.evaluation
    return 100 * run.evaluation.accuracy


def changed_weights(run: Run) -> dict[str, float]:
    """The loss weights that were asked for in place of the usual ones."""
    method, dataset = run.settings.method, run.description["task"].get("dataset")
    usual = run.description.get("usual_weights", {})
    if method in METHODS:
        usual = task_weights(method, dataset, task_of(run)[0])
    if has_earlier_teacher(run.description):
        usual = EARLIER_WEIGHTS
    return {term: x for term, x in run.settings.loss_weights.items() if x != usual.get(term)}


def variant_of(run: Run, leave_out: str = "") -> str:
    """The method, with whatever was changed from its usual settings."""
    notes = [
        f"{WEIGHTS[term].symbol} {value:g}"
        for term, value in changed_weights(run).items()
        if term != leave_out
    ]
    if run.settings.conventions != BACKBONES[run.settings.backbone].conventions:
        notes.insert(0, f"{run.settings.conventions} conventions")
    if has_earlier_teacher(run.description):
        notes.insert(
            0, "of 0.1" + ", teacher trusted" * run.description["settings"]["trust_teacher"]
        )
    if run.settings.unknown:
        notes.append("with unknown")
    if run.settings.tune:
        notes.append("tuned")
    return str(run.settings.method) + (f" ({', '.join(notes)})" if notes else "")


def trained(runs: list[Run]) -> str:
    """The name of runs of one variant, which says so if any were trained otherwise."""
    variant, fell = variant_of(runs[0]), sum(run.method != run.settings.method for run in runs)
    if fell == len(runs):
        return f"source-only ({variant} fell back)"
    return f"{variant} ({fell} of {len(runs)} runs fell back to source-only)" if fell else variant


def by_variant(runs: Iterable[Run]) -> dict[str, list[Run]]:
    return {trained(same): same for same in grouped(runs, variant_of).values()}


@dataclass(frozen=True)
class Experiment:
    """Runs that differ only in task, variant and seed."""

    dataset: str  # empty for runs that are of no sweep
    runs: list[Run]
    label: str  # for files and LaTeX; no other experiment in the report has it

    @property
    def title(self) -> str:
        settings = self.runs[0].settings
        frozen = f"frozen to {settings.frozen[-1]}" if settings.frozen else "nothing frozen"
        weights = f"weights {settings.weights[:8]}" if settings.weights else "random weights"
        notes = [
            settings.backbone,
            frozen,
            weights,
            f"{settings.iterations} iterations",
            "batch {} + {}".format(*settings.batch),
        ]
        notes += [
            name.replace("_", " ")
            for name in ("bfloat16", "tf32", "int8", "numpy_layers")
            if getattr(settings, name)
        ]
        return f"{self.dataset or task_name(task_of(self.runs[0]))}: {', '.join(notes)}"

    @property
    def tasks(self) -> list[Task]:
        known = DATASETS[self.dataset].tasks if self.dataset in DATASETS else ()
        present = set(map(task_of, self.runs))
        return [task for task in known if task in present] + sorted(present - set(known))

    @property
    def scored(self) -> list[Run]:
        return [run for run in self.runs if run.evaluation]


def experiment_key(run: Run) -> str:
    dataset = run.description["task"].get("dataset")
    varying = ["method", "seed", "conventions", "loss_weights", "tune", "repeat_rare"]
    varying += ["source", "target"] if dataset else []
    return json.dumps([dataset, run.identity.to_json() | dict.fromkeys(varying)])


def find_experiments(folder: Path) -> list[Experiment]:
    # os.walk, unlike rglob, bears with folders that a running sweep removes.
    found = sorted(
        Path(place)
        for place, _, files in os.walk(folder)
        if "run.json" in files and not place.endswith(DRAFT)
    )
    runs = [Run(path) for path in found if (path / "result.json").exists()]
    if len(runs) < len(found):
        print(f"{len(found) - len(runs)} unfinished runs are left out.", file=sys.stderr)
    runs.sort(
        key=lambda run: (
            [*METHODS, run.settings.method].index(run.settings.method),
            variant_of(run),
            run.settings.seed,
        )
    )
    experiments: list[Experiment] = []
    for _, group in sorted(grouped(runs, experiment_key).items()):
        for twins in grouped(
            group, lambda run: (task_of(run), variant_of(run), run.settings.seed)
        ).values():
            if len(twins) > 1:
                raise InputError(
                    f"{twins[0].folder} and {twins[1].folder} are the same run, and would count twice."
                )
        for task, same in grouped(group, task_of).items():
            if len({(run.identity.source, run.identity.target) for run in same}) > 1:
                raise InputError(
                    f"The runs of {task_name(task)} in {folder} were not all on the same images."
                )
        dataset = group[0].description["task"].get("dataset", "")
        label = slug(dataset or task_name(task_of(group[0])), group[0].settings.backbone)
        taken = {each.label for each in experiments}
        label = next(x for n in count(1) if (x := label + f"-{n}" * (n > 1)) not in taken)
        experiments.append(Experiment(dataset, group, label))
    return experiments
