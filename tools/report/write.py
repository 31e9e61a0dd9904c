"""The report's files."""

from pathlib import Path
from typing import Any

from ...data_prep.support.own_files import write_own
from ...data_prep.support.spreadsheet import csv_text
from . import figures, formats, tables
from .records import Experiment, find_experiments, task_name, task_of

PROTOCOL = (
    "Each figure is the last iteration's accuracy on every target image: the mean over seeds, ± their "
    "standard deviation. The paper's figures are for CaffeNet, whichever backbone ran here."
)


def section(experiment: Experiment) -> dict[str, Any]:
    parts = [
        {
            "title": task_name(task),
            "figures": figures.task_figures([r for r in experiment.runs if task_of(r) == task]),
            "tables": [tables.class_table(experiment, task)],
        }
        for task in experiment.tasks
    ]
    summaries, sweeps = tables.summary_tables(experiment), figures.weight_sweeps(experiment)
    return {"title": experiment.title, "tables": summaries, "figures": sweeps, "parts": parts}


def write_report(folder: Path, out: Path) -> str:
    """Returns the accuracy tables, in Markdown."""
    experiments = find_experiments(folder)
    sections = list(map(section, experiments))
    parts = (part for each in sections for part in (each, *each["parts"]))
    every = [table for part in parts for table in part["tables"] if table.rows]
    files = {
        "tables.md": "\n".join([PROTOCOL + "\n", *map(formats.markdown, every)]),
        "tables.tex": "\n".join(map(formats.latex, every)),
        "accuracy.csv": csv_text(tables.accuracy_rows(experiments)),
        "per_class.csv": csv_text(tables.class_rows(experiments)),
        "report.html": formats.page(PROTOCOL, sections),
    }
    page = out / "report.html"
    write_own(
        out, files, ours=page.exists() and "<title>C²DAN report<".encode() in page.read_bytes()
    )
    return "\n".join(
        formats.markdown(tables.accuracy_table(experiment))
        for experiment in experiments
        if experiment.scored
    )
