"""The report's figures."""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple
from zipfile import BadZipFile

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from ...data_prep.support.json_files import damaged
from ...prototxt.methods import WEIGHTS
from ..runs.run import Run
from .records import (
    Experiment,
    by_variant,
    changed_weights,
    grouped,
    percent,
    task_name,
    task_of,
    trained,
    variant_of,
)

# A `$` in a name is not mathematics; the browser draws the text, in any script; ids are repeatable.
STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # Publishers refuse type 3.
    "svg.hashsalt": "c2dan",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
MOST_NAMED_CLASSES = 40


class Picture(NamedTuple):
    caption: str
    source: str  # a data URL
    name: str
    pdf: bytes


def as_picture(figure: Figure, caption: str, name: str = "") -> Picture:
    """With a `name`, also as a PDF."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None}, bbox_inches="tight")
        if name:
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None}, bbox_inches="tight")
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(caption, source, name, pdf.getvalue())


def accuracy_curves(runs: list[Run]) -> Picture:
    axes = (figure := Figure((5, 3.4))).subplots()
    for variant, seeds in by_variant(runs).items():
        curves = [dict(run.result["curves"].get("accuracy", [])) for run in seeds]
        steps = sorted(set.intersection(*map(set, curves)))
        axes.plot(
            steps,
            [100 * np.mean([curve[step] for curve in curves]) for step in steps],
            marker=".",
            label=variant,
        )
    axes.set(xlabel="iteration", ylabel="target accuracy (%)")
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return as_picture(
        figure, "Accuracy during training, mean over seeds (as the paper's Figure 5)", "accuracy"
    )


def loss_terms(run: Run) -> Picture:
    axes = (figure := Figure((5, 3.4))).subplots()
    for name, curve in run.result["curves"].items():
        if name != "accuracy" and curve:
            axes.plot(*np.transpose(curve), label=name, linewidth=1)
    axes.set(xlabel="iteration", ylabel="loss, before weighting")
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return as_picture(
        figure, f"Each loss term of {trained([run])}, seed {run.settings.seed}", "losses"
    )


def confusion_matrix(run: Run) -> Picture:
    assert run.evaluation
    counts = np.array(run.evaluation.confusion)
    axes = (figure := Figure((5.6, 5))).subplots()
    image = axes.imshow(
        counts / counts.sum(axis=1, keepdims=True).clip(1),
        cmap="Blues",
        vmin=0,
        vmax=1,
        interpolation="none",
    )
    figure.colorbar(image, shrink=0.7, label="share of the true class")
    if len(counts) <= MOST_NAMED_CLASSES:
        names = ["".join(filter(str.isprintable, name))[:24] for name in run.classes]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set(xlabel="predicted", ylabel="true")
    return as_picture(
        figure, f"Confusion matrix of {trained([run])}, seed {run.settings.seed}", "confusion"
    )


def embeddings(run: Run) -> Picture:
    figure = Figure((7.5, 3.6))
    titles = {"before": "before training", "after": "fc7 after training"}
    try:
        with np.load(path := run.folder / "features.npz") as stored:
            features = {when: stored[when] for when in titles}
    except (ValueError, KeyError, EOFError, BadZipFile) as error:
        raise damaged(path, error) from None
    for axes, (when, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        rows = features[when]
        # t-SNE cannot place rows that are all the same.
        points = (
            TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0).fit_transform(
                rows
            )
            if rows.any()
            else np.zeros((len(rows), 2))
        )
        for half, domain in zip(np.split(points, 2), ("source", "target"), strict=True):
            axes.scatter(*half.T, s=9, label=domain, alpha=0.7, linewidths=0)
        axes.set(
            title=f"{title}; A-distance {run.result['a_distance'][when]:.2f}",
            xticks=[],
            yticks=[],
        )
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return as_picture(figure, f"t-SNE of the two domains under {trained([run])}", "tsne")


def task_figures(runs: list[Run]) -> Iterator[Picture]:
    """Curves for every usual variant, and details for the last method's first seed."""
    usual = [run for run in runs if not changed_weights(run)] or runs
    shown = next(run for run in usual if run.settings.method == usual[-1].settings.method)
    with matplotlib.rc_context(STYLE):
        if shown.evaluation:
            yield accuracy_curves(usual)
        yield loss_terms(shown)
        if shown.evaluation:
            yield confusion_matrix(shown)
        yield embeddings(shown)


def accuracy_by_weight(experiment: Experiment, term: str) -> dict[str, list[tuple[float, float]]]:
    lines = {}
    for label, runs in grouped(
        (run for run in experiment.scored if term in run.settings.loss_weights),
        lambda run: f"{variant_of(run, term)}, {task_name(task_of(run))}",
    ).items():
        by_value = grouped(runs, lambda run: run.settings.loss_weights[term])
        if len(by_value) > 1:
            lines[label] = sorted(
                (value, float(np.mean(list(map(percent, same)))))
                for value, same in by_value.items()
            )
    return lines


def weight_sweeps(experiment: Experiment) -> Iterator[Picture]:
    """A figure for each loss weight of which some method was run with several values."""
    for term, symbol in ((name, weight.symbol) for name, weight in WEIGHTS.items()):
        lines = accuracy_by_weight(experiment, term)
        if not lines:
            continue
        with matplotlib.rc_context(STYLE):
            axes = (figure := Figure((4, 3))).subplots()
            for label, points in lines.items():
                axes.plot(*np.transpose(points), marker="o", label=label)
            axes.set(xlabel=symbol, ylabel="target accuracy (%)")
            axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
            yield as_picture(
                figure,
                f"Accuracy against {symbol} (as Figure 6). To choose a weight by it is to use an oracle.",
                symbol,
            )
