"""Prints the tables of docs/plus.md, from whole runs. A second launch does only the missing ones."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import permutations
from pathlib import Path

import numpy as np
from plus_tasks import LOPSIDED, TASKS, Case, Outcome, each, features, names_of, outcomes, row

from c2dan.data_prep.samples import UNKNOWN
from c2dan.prototxt.backbones import DEFAULT_BACKBONE, FEATURES
from c2dan.tools.plus.embedding import unit
from c2dan.tools.plus.suggestions import CANDIDATES, worth_labelling
from c2dan.tools.runs.summary import NOTABLE_UNKNOWN

COUNTS = (10, 30, 100)
ADAPTERS: dict[str, dict[str, float]] = {
    "CORAL": {},
    "SubspaceAlignment": {"n_components": 128},
    "EntropicOTMapping": {},
}


def mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if len(values) else np.nan


def with_skada(case: Case) -> list[float]:
    """Each of its untuned adapters under logistic regression, on the same features."""
    import skada
    from sklearn.linear_model import LogisticRegression

    source, target, _ = case.sets()
    rows, new = (10 * unit(features(case, images, {}).astype(float)) for images in (source, target))
    labels, found = np.concatenate([source.labels, np.full(len(new), -1)]), []
    domains = np.where(labels < 0, -1, 1)
    for name, options in ADAPTERS.items():
        if options and rows.shape[1] <= 128:
            options = {}
        model = skada.make_da_pipeline(
            getattr(skada, f"{name}Adapter")(**options), LogisticRegression(max_iter=300)
        )
        model.fit(np.concatenate([rows, new]), labels, sample_domain=domains)
        guesses = np.array(source.domain.classes)[
            model.predict(new, sample_domain=domains[-len(new) :])
        ]
        found.append(float(np.mean(guesses == names_of(target))))
    return found


class Study:
    def __init__(self, cases: list[Case], out: Path, seeds: int) -> None:
        self.out = out
        self.whole = [replace(case, seed=seed) for seed in range(seeds) for case in cases]

    def mixed(self, *mixes: str) -> list[Case]:
        cases = [replace(case, mix=mix) for mix in mixes for case in self.whole]
        same = (replace(c, task=(c.task[0],) * 2) if c.mix == "no shift" else c for c in cases)
        return list(dict.fromkeys(same))

    def both(self, cases: list[Case]) -> tuple[list[Outcome], list[Outcome]]:
        return outcomes(cases, self.out, method="source-only"), outcomes(cases, self.out)

    def of(self, name: str) -> list[Case]:
        return [case for case in self.whole if case.folder.name == name]

    def accuracy(self) -> None:
        row("Whole targets", "`source-only`", "`c2dan-plus`", "Over seeds", "skada's best")
        groups = {name: self.of(name) for name in dict.fromkeys(c.folder.name for c in self.whole)}
        if "office31" in groups:
            groups["office31, ResNet-50"] = [
                replace(c, backbone="resnet50") for c in self.of("office31")
            ]
        for name, cases in groups.items():
            tasks = [case for case in cases if not case.seed]
            before, after = (
                np.reshape([x.accuracy for x in runs], (-1, len(tasks)))
                for runs in self.both(cases)
            )
            peer = (
                float(np.mean(each(with_skada, tasks), axis=0).max()) if find_spec("skada") else ""
            )
            row(name, before.mean(), after.mean(), f"± {100 * after.mean(axis=1).std():.1f}", peer)

    def lopsided(self) -> None:
        row("Target", "`source-only`", "`c2dan-plus`", "Errors removed", "Runs that lose over 3")
        for name, mixes in (
            {mix: [mix] for mix in LOPSIDED} | {"all four": [*LOPSIDED], "no shift": ["no shift"]}
        ).items():
            before, after = (
                np.array([x.accuracy for x in runs]) for runs in self.both(self.mixed(*mixes))
            )
            lost = f"{np.sum(after < before - 0.03)} of {len(after)}"
            row(
                name, before.mean(), after.mean(), (after - before).sum() / (1 - before).sum(), lost
            )

    def confidence(self) -> None:
        row(
            "Images",
            "Accuracy",
            "Calibration error",
            "Error of the estimate",
            "Interval holds",
            "No estimate",
        )
        groups = {"whole": ["whole"], "new": ["half"], "all runs": ["whole", *LOPSIDED, "no shift"]}
        for name, mixes in groups.items():
            runs = outcomes(self.mixed(*mixes), self.out)
            made = [(x.accuracy, e) for x in runs if (e := x.result["estimated_accuracy"])]
            row(
                name,
                mean([x.accuracy for x in runs]),
                mean([x.calibration_error for x in runs]),
                mean([abs(e["value"] - truth) for truth, e in made]),
                sum(e["low"] <= truth <= e["high"] for truth, e in made) / len(runs),
                f"{len(runs) - len(made)} of {len(runs)}",
            )

    def unknown(self) -> None:
        for mix in ("open", "universal") if self.of("office31") else ():
            cases = [replace(case, mix=mix) for case in self.of("office31")]
            row(
                f"H-score, {mix}",
                mean([x.h_score for x in outcomes(cases, self.out, unknown=True)]),
            )
        plain, runs = self.both([case for case in self.mixed("a fifth unknown") if not case.seed])

        def over(
            runs: list[Outcome], figure: Callable[[Outcome], np.ndarray], known: bool
        ) -> float:
            return mean([figure(x)[(x.truth != UNKNOWN) == known].mean() for x in runs])

        row("A fifth of the classes unknown, no flag", "`source-only`", "`c2dan-plus`")
        row(
            "Accuracy on the known",
            *(over(x, lambda x: x.truth == x.predicted, True) for x in (plain, runs)),
        )
        row(
            "Confidence on the unknown",
            *(over(x, lambda x: x.confidence, False) for x in (plain, runs)),
        )
        for name, some in (("them", runs), ("whole targets", outcomes(self.whole, self.out))):
            count = sum(x.result["teacher"]["unknown"] >= NOTABLE_UNKNOWN for x in some)
            row(f"Flag suggested on {name}", "", f"{count} of {len(some)}")

    def weak(self) -> None:
        row("Backbone", "Task", "`source-only`", "`c2dan-plus`", "Mean confidence", "Estimate")
        tasks = [case for case in self.of("digits") if not case.seed]
        cases = [
            replace(case, backbone=name) for name in ("resnet50", "dinov2-small") for case in tasks
        ]
        for case, plain, run in zip(cases, *self.both(cases), strict=True):
            estimate = (run.result["estimated_accuracy"] or {"value": "cannot tell"})["value"]
            row(
                case.backbone,
                " → ".join(case.task),
                plain.accuracy,
                run.accuracy,
                float(run.confidence.mean()),
                estimate,
            )

    def labels(self) -> None:
        """Gains on the images that were not labelled: with suggested labels, and with random ones."""
        columns = [f"{n} {how}" for n in COUNTS for how in ("suggested", "random")]
        row("Backbone", "Task", "No labels", *columns)
        usual = (("webcam", "amazon"), ("aid", "nwpu"), ("mnist", "mnist_m"))
        cases = [case for case in self.whole if case.task in usual]
        cases += [replace(case, backbone="resnet50") for case in self.of("digits")]
        errors: dict[str, list[np.ndarray]] = {}
        for first in (case for case in cases if not case.seed):
            seeds = [case for case in cases if replace(case, seed=0) == first]
            figures = np.array(
                [self.gains(*x) for x in zip(seeds, outcomes(seeds, self.out), strict=True)]
            )
            errors.setdefault(first.backbone, []).extend(figures[:, 1])
            alone, *gains = figures[:, 0].mean(axis=0)
            row(first.backbone, " → ".join(first.task), alone, *(f"{100 * x:+z.1f}" for x in gains))
        for backbone, each_run in errors.items():
            row(backbone, "Error of the estimate", *np.nanmean(each_run, axis=0))

    def gains(self, case: Case, alone: Outcome) -> list[list[float]]:
        """The accuracy without labels, and each gain; then how far each estimate is off."""
        target = case.sets()[1]
        sample = np.array(target.sample(CANDIDATES))
        rows = features(case, target, {})[sample]
        best = sample[worth_labelling(rows, alone.confidence[sample], max(COUNTS))]
        drawn = np.random.default_rng(case.seed).permutation(len(alone.truth))
        chosen = [tuple(x[:n].tolist()) for n in COUNTS for x in (best, drawn)]
        runs = outcomes([replace(case, labelled=places) for places in chosen], self.out)
        changes = (1.0 * (x.truth == x.predicted) - (x.truth == alone.predicted) for x in runs)
        gains = [np.delete(x, places).mean() for x, places in zip(changes, chosen, strict=True)]
        made = [(x.result["estimated_accuracy"], x.accuracy) for x in (alone, *runs)]
        return [[alone.accuracy, *gains], [abs(e["value"] - x) if e else np.nan for e, x in made]]

    def terms(self) -> None:
        """The paper's losses beside the teacher's labels, on every other task."""
        row("lambda, gamma, beta", "Whole", "Calibration error", "A third of the classes")
        groups = [
            [c for c in self.mixed(mix) if not c.seed][::2]
            for mix in ("whole", "a third of the classes")
        ]
        for weights in ((0, 0, 0), (0.1, 0.01, 0.05), (1, 0.1, 0.2)):
            choices = {
                n: x for n, x in zip(("mmd", "confusion", "entropy"), weights, strict=True) if x
            }
            whole, partial = (outcomes(cases, self.out, **choices) for cases in groups)
            row(
                ", ".join(map(str, weights)),
                mean([x.accuracy for x in whole]),
                mean([x.calibration_error for x in whole]),
                mean([x.accuracy for x in partial]),
            )


def cases_in(data: Path) -> list[Case]:
    """The three data sets; or else each ordered pair of the domains in `data`, or in its folders."""
    if all((data / name).exists() for name in TASKS):
        return [Case(data / name, task) for name, tasks in TASKS.items() for task in tasks]
    if tables := sorted(data.glob("*/*.npz")):
        return [
            Case(a.parent, (a.stem, b.stem), backbone=FEATURES)
            for a, b in permutations(tables, 2)
            if a.parent == b.parent
        ]
    names = sorted(path.name for path in data.iterdir())
    return [Case(data, (a, b), backbone=DEFAULT_BACKBONE) for a, b in permutations(names, 2)]


if __name__ == "__main__":
    parts = ["accuracy", "lopsided", "confidence", "unknown", "weak", "labels", "terms"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=cases_in.__doc__)
    parser.add_argument("out", type=Path, help="for the runs")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    study = Study(cases_in(given.data.absolute()), given.out.absolute(), given.seeds)
    for part in given.parts:
        getattr(study, part)()
        print()
