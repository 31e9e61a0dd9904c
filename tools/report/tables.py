"""What goes into the tables. formats.py writes them out."""

import os
import statistics
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...data_prep.datasets.compcars import PAPER_COUNTS
from ...prototxt.paper import DATASETS, Task
from ..runs.run import Run
from . import published
from .records import (
    Experiment,
    by_variant,
    changed_weights,
    grouped,
    percent,
    slug,
    task_name,
    task_of,
    trained,
)

Cell = str | float | int | None


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    label: str = ""
    # For LaTeX:
    caption: str = ""  # in place of the title
    short_header: Sequence[str] = ()
    best: Collection[tuple[int, int]] = ()  # rows and columns


@dataclass(frozen=True)
class Score:
    """Accuracies in percent, one for each seed."""

    values: Sequence[float]
    paper: float | None

    @property
    def mean(self) -> float:
        return statistics.mean(self.values)

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None

    @property
    def difference(self) -> float | None:
        return None if self.paper is None else self.mean - self.paper

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.spread is None else f" ± {self.spread:.1f}")

    def against_paper(self) -> str:
        return "" if self.paper is None else f"{self.paper:.1f} ({self.difference:+z.1f})"

    def cells(self) -> list[Cell]:
        rounded = [
            None if x is None else round(x, 3)
            for x in (self.mean, self.spread, self.paper, self.difference)
        ]
        return [*rounded[:2], len(self.values), *rounded[2:]]


def on_papers_data(run: Run) -> bool:
    """By the number of images. CompCars' cannot be checked: the paper does not say which it used."""
    dataset = run.description["task"]["dataset"]
    sizes = sum(run.description["source_class_sizes"]), sum(run.result["predicted_class_sizes"])
    return dataset == "compcars" or sizes == tuple(map(DATASETS[dataset].sizes.get, task_of(run)))


def paper_row(experiment: Experiment) -> str:
    same = experiment.runs[0].settings.backbone == "caffenet"
    return "paper (difference)" if same else "paper, on CaffeNet (difference)"


def paper_figure(experiment: Experiment, run: Run, task: Task | None) -> float | None:
    """For a task, or with None for the average. There is none for other loss weights."""
    figures = published.ACCURACY.get(experiment.dataset, {}).get(run.settings.method)
    if not figures or changed_weights(run) or run.settings.tune:
        return None
    if not all(on_papers_data(x) for x in experiment.runs if task in (None, task_of(x))):
        return None
    tasks = DATASETS[experiment.dataset].tasks
    if task is None:
        return figures[-1] if experiment.tasks == list(tasks) else None
    return figures[tasks.index(task)] if task in tasks else None


def accuracies(experiment: Experiment) -> dict[str, dict[str, Score]]:
    """By variant and task. The mean over tasks is taken per seed, for the seeds that have every task."""
    scores: dict[str, dict[str, Score]] = {}
    for variant, runs in by_variant(experiment.scored).items():
        scores[variant] = {
            task_name(task): Score(
                list(map(percent, same)), paper_figure(experiment, same[0], task)
            )
            for task, same in grouped(runs, task_of).items()
        }
        seeds = grouped(runs, lambda run: run.settings.seed).values()
        means = [
            statistics.mean(map(percent, same))
            for same in seeds
            if len(same) == len(experiment.tasks)
        ]
        if means and len(experiment.tasks) > 1:
            scores[variant]["mean"] = Score(means, paper_figure(experiment, runs[0], None))
    return scores


def per_class(experiment: Experiment, task: Task) -> dict[str, dict[str, Score]]:
    """By variant and class."""
    scores: dict[str, dict[str, Score]] = {}
    for variant, runs in by_variant(
        run for run in experiment.scored if task_of(run) == task
    ).items():
        method, each = (
            runs[0].settings.method,
            [run.evaluation.per_class for run in runs if run.evaluation],
        )
        in_paper = (
            experiment.dataset == "compcars"
            and paper_figure(experiment, runs[0], task)
            and method in published.PER_MAKE_METHODS
        )
        scores[variant] = {
            name: Score(
                [100 * seed[name] for seed in each],
                published.PER_MAKE[name][published.PER_MAKE_METHODS.index(method)]
                if in_paper
                else None,
            )
            for name in each[0]
        }
    return scores


def caption_of(experiment: Experiment, initials: dict[str, str], has_paper: bool) -> str:
    settings, data = experiment.runs[0].settings, experiment.dataset
    how = "frozen" if settings.wholly_frozen else f"frozen up to {settings.freeze}"
    net = f"{settings.backbone} ({how})" if settings.frozen else settings.backbone
    sentences = [
        f"Target accuracy (%){f' on {data}' * bool(data)} with {net}, after {settings.iterations} iterations",
        "Mean ± standard deviation over seeds; the best of each column is in bold",
        ", ".join(f"{short}: {name}" for name, short in initials.items() if short != name),
        "The paper's figures are for another backbone"
        * (has_paper and settings.backbone != "caffenet"),
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def accuracy_table(experiment: Experiment) -> Table:
    columns = [*map(task_name, experiment.tasks), *["mean"] * (len(experiment.tasks) > 1)]
    rows: list[list[str]] = []
    means: dict[tuple[int, int], float] = {}
    for variant, scores in accuracies(experiment).items():
        counts = sorted({len(score.values) for score in scores.values()})
        cells = [scores.get(column) for column in columns]
        means |= {(len(rows), i): round(x.mean, 1) for i, x in enumerate(cells, 1) if x}
        rows.append([variant, *(str(cell or "") for cell in cells), " or ".join(map(str, counts))])
        if any(against := [cell.against_paper() if cell else "" for cell in cells]):
            rows.append([paper_row(experiment), *against, ""])
    best = [p for p, x in means.items() if x == max(y for q, y in means.items() if q[1] == p[1])]
    domains = dict.fromkeys(name for task in experiment.tasks for name in task)
    shortened = ({name: name[:n].title() for name in domains} for n in (1, 2, 3))
    initials = next((x for x in shortened if len({*x.values()}) == len(x)), {x: x for x in domains})
    short = ["→".join(map(initials.__getitem__, task)) for task in experiment.tasks]
    return Table(
        f"Accuracy (%), {experiment.title}",
        ["method", *columns, "seeds"],
        rows,
        experiment.label,
        caption_of(experiment, initials, any(row[0] == paper_row(experiment) for row in rows)),
        ["method", *short, *columns[len(short) :], "seeds"],
        best,
    )


def class_table(experiment: Experiment, task: Task) -> Table:
    """As Table 5. Runs with other loss weights are only in per_class.csv, if there are usual ones."""
    usual = by_variant(
        run for run in experiment.scored if task_of(run) == task and not changed_weights(run)
    )
    header, columns, means = ["class"], [], []
    for variant, scores in per_class(experiment, task).items():
        if usual and variant not in usual:
            continue
        header.append(variant)
        means.append(f"{statistics.mean(score.mean for score in scores.values()):.1f}")
        columns.append({name: str(score) for name, score in scores.items()})
        if any(score.paper is not None for score in scores.values()):
            header.append(paper_row(experiment))
            means.append("")
            columns.append({name: score.against_paper() for name, score in scores.items()})
    rows = [
        [name, *(column[name] for column in columns)] for name in (columns[0] if columns else ())
    ]
    if columns:
        rows.append(["(mean over classes)", *means])
    return Table(
        f"Accuracy per class (%), {task_name(task)}",
        header,
        rows,
        slug(experiment.label, *task, "classes"),
    )


def make_counts_table(run: Run) -> Table:
    """As Table 3."""
    assert run.evaluation
    sizes = zip(
        run.classes,
        run.description["source_class_sizes"],
        map(sum, run.evaluation.confusion),
        strict=True,
    )
    rows = [
        [make, *map(str, (web, PAPER_COUNTS[make][0], seen, PAPER_COUNTS[make][1]))]
        for make, web, seen in sizes
    ]
    return Table(
        "Images per make", ["make", "web", "paper", "surveillance", "paper"], rows, "makes"
    )


def distance_table(experiment: Experiment) -> Table:
    def row(name: str, runs: list[Run], when: str) -> list[str]:
        by_task = grouped(runs, task_of)
        values = [
            [run.result["a_distance"][when] for run in by_task.get(task, [])]
            for task in experiment.tasks
        ]
        return [name, *(f"{statistics.mean(each):.2f}" if each else "" for each in values)]

    rows = [row(variant, runs, "after") for variant, runs in by_variant(experiment.runs).items()]
    header = ["features", *map(task_name, experiment.tasks)]
    return Table(
        "Proxy A-distance at fc7 (0: the domains look alike; 2: always told apart)",
        header,
        [row("before training", experiment.runs, "before"), *rows],
        f"{experiment.label}-distance",
    )


def unlabelled_table(runs: Sequence[Run], folder: Path) -> Table:
    """What can be said without target labels, whatever the runs' backbones and data."""

    def row(run: Run) -> list[str]:
        result, sizes = run.result, run.result["predicted_class_sizes"]
        estimate, trial = result["estimated_accuracy"], (result["trials"] or [{}])[0]
        return [
            os.path.relpath(run.folder, folder),
            task_name(task_of(run)),
            f"{trained([run])} on {run.settings.backbone}",
            "{:.0f} ({:.0f} to {:.0f})".format(
                *(100 * estimate[x] for x in ("value", "low", "high"))
            )
            if estimate
            else "",
            f"{100 * trial['held_out_right'] / trial['held_out']:.1f}"
            if trial.get("held_out")
            else "",
            f"{sum(map(bool, sizes))} of {len(sizes)}",
            f"{100 * max(sizes) / sum(sizes):.1f}",
        ]

    header = [
        "run",
        "task",
        "method",
        "estimated accuracy",
        "held-out source accuracy",
        "classes predicted",
        "largest class",
    ]
    return Table("Runs without target labels (%)", header, list(map(row, runs)), "unlabelled")


def summary_tables(experiment: Experiment) -> list[Table]:
    tables = [accuracy_table(experiment), distance_table(experiment)]
    if experiment.dataset == "compcars" and task_of(experiment.runs[0])[0] == "web":
        tables.append(make_counts_table(experiment.runs[0]))
    return [table for table in tables if table.rows]


SCORE_COLUMNS = ["mean", "spread", "seeds", "paper", "difference"]


def accuracy_rows(experiments: list[Experiment]) -> Iterator[Sequence[Cell]]:
    yield ["experiment", "method", "task", *SCORE_COLUMNS]
    for experiment in experiments:
        for variant, scores in accuracies(experiment).items():
            yield from (
                [experiment.title, variant, task, *score.cells()] for task, score in scores.items()
            )


def class_rows(experiments: list[Experiment]) -> Iterator[Sequence[Cell]]:
    yield ["experiment", "method", "task", "class", *SCORE_COLUMNS]
    for experiment in experiments:
        for task in experiment.tasks:
            for variant, scores in per_class(experiment, task).items():
                yield from (
                    [experiment.title, variant, task_name(task), name, *score.cells()]
                    for name, score in scores.items()
                )
