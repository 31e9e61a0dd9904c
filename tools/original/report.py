"""A comparison as tables, a page with the loss curves, and a CSV file of them."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ...data_prep.support.atomic import write_text
from ...data_prep.support.spreadsheet import csv_text
from ..report import formats
from ..report.figures import STYLE, Picture, as_picture
from ..report.tables import Table
from .comparison import Comparison
from .measure import Measurement

LOSS_ROWS = 6
ABSENT = "-"


def summary_table(comparison: Comparison) -> Table:
    recipe, builds = comparison.recipe, comparison.builds
    settings = recipe.settings

    def row(label: str, of: Callable[[Measurement], float | None], digits: int) -> list[str]:
        values = map(of, comparison.measured.values())
        return [label, *(ABSENT if value is None else f"{value:.{digits}f}" for value in values)]

    def accuracy(measured: Measurement) -> float | None:
        share = measured.curves.get("accuracy", {}).get(settings.iterations)
        return share and 100 * share

    rows = [
        ["device", *("CPU" if b.gpu is None else f"GPU {b.gpu}" for b in builds.values())],
        row(f"last accuracy on {recipe.target.count} target images (%)", accuracy, 2),
        row("time per step (ms)", lambda m: m.step_seconds and 1000 * m.step_seconds, 2),
        row("whole run (s)", lambda m: m.seconds, 1),
        row("peak memory (MiB)", lambda m: m.peak_mebibytes, 0),
        row("peak GPU memory (MiB)", lambda m: m.gpu_mebibytes, 0),
    ]
    batch = " + ".join(map(str, settings.batch[: 1 if settings.method == "source-only" else 2]))
    title = (
        f"{settings.method} on {settings.backbone}, {settings.iterations} steps of {batch} images"
    )
    return Table(title, ["", *builds], [cells for cells in rows if set(cells[1:]) != {ABSENT}])


def outputs(comparison: Comparison) -> list[str]:
    return list(comparison.measured["ours"].curves)


def loss_table(comparison: Comparison) -> Table:
    """Single batches are noisy, so each row is the mean over a stretch of the run."""
    columns = {
        f"{term}, {name}": measured.curves.get(term, {})
        for term in outputs(comparison)
        if term != "accuracy"
        for name, measured in comparison.measured.items()
    }
    steps = sorted(set.intersection(*map(set, columns.values())))
    size = max(1, -(-len(steps) // LOSS_ROWS))
    rows = [
        [
            f"{part[0]} to {part[-1]}",
            *(f"{sum(curve[step] for step in part) / len(part):.4f}" for curve in columns.values()),
        ]
        for part in (steps[start : start + size] for start in range(0, len(steps), size))
    ]
    return Table("Mean logged losses, before weighting", ["iterations", *columns], rows)


def curve_figure(comparison: Comparison, output: str) -> Picture:
    with matplotlib.rc_context(STYLE):
        axes = (figure := Figure((5, 3.2))).subplots()
        for name, measured in comparison.measured.items():
            curve = measured.curves.get(output, {})
            marker = "o" if output == "accuracy" else ""
            axes.plot(list(curve), list(curve.values()), label=name, linewidth=1, marker=marker)
        axes.set(xlabel="iteration", ylabel=output)
        axes.legend(frameon=False)
        return as_picture(figure, f"{output} in both builds")


def notes(comparison: Comparison) -> list[str]:
    lines = [f"The other build is {comparison.builds['other'].command[0]}."]
    if comparison.mmd_divisor > 1:
        lines.append(f"It logs MMD as a sum, which is divided by {comparison.mmd_divisor} here.")
    return [*lines, "Batches and new weights differ between the builds, as between two seeds."]


def write_comparison(comparison: Comparison, out: Path) -> str:
    """Returns the tables in Markdown, and the notes."""
    tables, remarks = [summary_table(comparison), loss_table(comparison)], notes(comparison)
    points = (
        (name, output, *point)
        for name, measured in comparison.measured.items()
        for output, curve in measured.curves.items()
        for point in curve.items()
    )
    write_text(out / "curves.csv", csv_text([("build", "output", "iteration", "value"), *points]))
    section = {
        "tables": tables,
        "figures": [curve_figure(comparison, x) for x in outputs(comparison)],
    }
    write_text(out / "report.html", formats.page(" ".join(remarks), [section]))
    return "\n".join([*map(formats.markdown, tables), *remarks])
