"""The report's files."""

import os
from pathlib import Path
from typing import Any

from ...data_prep.support.errors import InputError
from ...data_prep.support.own_files import write_own
from ...data_prep.support.spreadsheet import csv_text
from . import figures, formats, tables
from .curves import curve_rows, event_files
from .plain import find_trainings, trainings_table
from .records import Experiment, find_experiments, slug, task_name, task_of

PROTOCOL = (
    "Each figure is the last iteration's accuracy on every target image: the mean over seeds, ± their "
    "standard deviation. The paper's figures stand only beside its own data."
)


def section(experiment: Experiment) -> dict[str, Any]:
    parts = [
        {
            "title": task_name(task),
            "label": f"{experiment.label}-{slug(*task) or number}",
            "figures": [*figures.task_figures([r for r in experiment.runs if task_of(r) == task])],
            "tables": [tables.class_table(experiment, task)],
        }
        for number, task in enumerate(experiment.tasks)
    ]
    return {
        "title": experiment.title,
        "label": experiment.label,
        "tables": tables.summary_tables(experiment),
        "figures": [*figures.weight_sweeps(experiment)],
        "parts": parts,
    }


def write_report(folder: Path, out: Path, tensorboard: bool = False) -> str:
    """Returns the main tables, in Markdown."""
    experiments, trainings = find_experiments(folder), list(find_trainings(folder))
    if not experiments and not trainings:
        raise InputError(f"{folder} holds no finished run, and no snapshot beside a solver.")
    runs, above = [run for each in experiments for run in each.runs], folder.resolve().parent
    curves = {
        os.path.relpath(run.folder.resolve(), above): {
            n: dict(x) for n, x in run.result["curves"].items()
        }
        for run in runs
    } | {training.name: training.curves for training in trainings}
    events = event_files(curves) if tensorboard else {}
    unlabelled = tables.unlabelled_table([run for run in runs if not run.evaluation], above)
    first = [table for table in (unlabelled, trainings_table(trainings)) if table.rows]
    sections = [{"tables": first, "figures": [], "parts": []}, *map(section, experiments)]
    parts = [part for each in sections for part in (each, *each["parts"])]
    every = [table for part in parts for table in part["tables"] if table.rows]
    files: dict[str, str | bytes] = {
        "tables.md": "\n".join([PROTOCOL + "\n", *map(formats.markdown, every)]),
        "tables.tex": "\n".join(map(formats.latex, every)),
        "accuracy.csv": csv_text(tables.accuracy_rows(experiments)),
        "per_class.csv": csv_text(tables.class_rows(experiments)),
        "curves.csv": csv_text(curve_rows(curves)),
        "report.html": formats.page(PROTOCOL, sections),
        **{f"figures/{x['label']}-{f.name}.pdf": f.pdf for x in parts for f in x["figures"]},
        **events,
    }
    page = out / "report.html"
    write_own(
        out, files, ours=page.exists() and "<title>C²DAN report<".encode() in page.read_bytes()
    )
    scored = (tables.accuracy_table(each) for each in experiments if each.scored)
    return "\n".join(map(formats.markdown, [*scored, *first]))
