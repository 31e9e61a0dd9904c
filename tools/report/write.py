"""The report's files."""

import html
from collections.abc import Iterator
from pathlib import Path

from ...data_prep.own_files import write_own
from ..spreadsheet import csv_text
from . import figures, formats, tables
from .records import Experiment, find_experiments, task_name, task_of

PROTOCOL = (
    "Each figure is the last iteration's accuracy on every target image: the mean over seeds, ± their "
    "standard deviation. The paper's figures are for CaffeNet, whichever backbone ran here."
)
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>C²DAN report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 76em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc } summary { cursor: pointer; font-weight: 600; padding: .3em 0 }
.wide { overflow-x: auto; margin: 1.2em 0 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding-bottom: .4em } th { border-bottom: 1px solid #888 }
th, td { padding: .15em .7em; text-align: right } td { white-space: nowrap } tr > :first-child { text-align: left }
.paper { color: #777; font-size: 88% } .paper td { padding-bottom: .5em } .paper > :first-child { padding-left: 1.6em }
figure { display: inline-block; vertical-align: top; margin: .8em 2% .8em 0; max-width: max(47%, 24em) }
img { max-width: 100% }
figcaption { color: #555; font-size: 88% }
</style>
<h1>C²DAN report</h1>
"""


def section(experiment: Experiment) -> Iterator[str]:
    yield f"<h2>{html.escape(experiment.title)}</h2>"
    yield from map(formats.html_table, tables.summary_tables(experiment))
    yield from figures.weight_sweeps(experiment)
    for index, task in enumerate(experiment.tasks):
        yield f"<details{'' if index else ' open'}><summary>{html.escape(task_name(task))}</summary>"
        yield from figures.task_figures([run for run in experiment.runs if task_of(run) == task])
        if (by_class := tables.class_table(experiment, task)).rows:
            yield formats.html_table(by_class)
        yield "</details>"


def write_report(folder: Path, out: Path) -> str:
    """Returns the accuracy tables, in Markdown."""
    experiments = find_experiments(folder)
    every = [
        table
        for experiment in experiments
        for table in (
            *tables.summary_tables(experiment),
            *(tables.class_table(experiment, task) for task in experiment.tasks),
        )
        if table.rows
    ]
    body = [part for experiment in experiments for part in section(experiment)]
    files = {
        "tables.md": "\n".join([PROTOCOL + "\n", *map(formats.markdown, every)]),
        "tables.tex": "\n".join(map(formats.latex, every)),
        "accuracy.csv": csv_text(tables.accuracy_rows(experiments)),
        "per_class.csv": csv_text(tables.class_rows(experiments)),
        "report.html": "\n".join([PAGE, f"<p>{html.escape(PROTOCOL)}</p>", *body, "</html>\n"]),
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
