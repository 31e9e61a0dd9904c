"""Tables as Markdown, LaTeX and HTML. Every cell is text, whatever a class or a path is called."""

import re
from collections.abc import Iterable
from importlib import resources
from typing import Any

import jinja2
from tabulate import tabulate

from .tables import Table

LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", "→": r"$\to$", "±": r"$\pm$", "\n": " ", "\r": " ",
} | {character: "\\" + character for character in "&%$#_{}"}  # fmt: skip
SHRUNK = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    r"\usebox0"
)


def laid_out(header: list[str], rows: list[list[str]], form: str) -> str:
    sides = ["left", *["right"] * (len(header) - 1)]
    return tabulate(rows, header, form, disable_numparse=True, colalign=sides if rows else None)


def markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", " ".join(cell.split()))

    header, *rows = ([*map(text, row)] for row in (table.header, *table.rows))
    return f"## {text(table.title)}\n\n{laid_out(header, rows, 'pipe')}\n"


def latex(table: Table) -> str:
    """It needs no package. With graphicx, a wide table shrinks to the line."""

    def text(cell: str) -> str:
        return cell.translate(str.maketrans(LATEX))

    header = [*map(text, table.short_header or table.header)]
    rows = [[text(cell.replace(" ± ", "±")) for cell in row] for row in table.rows]
    for row, column in table.best:
        rows[row][column] = rf"\textbf{{{rows[row][column]}}}"
    start = [r"\begin{table}[h]", rf"\caption{{{text(table.caption or table.title)}}}"]
    start += [rf"\label{{tab:{table.label}}}"] * bool(table.label)
    start += [r"\smallskip\centering\small\setlength{\tabcolsep}{3pt}\sbox0{%"]
    return "\n".join(
        [*start, laid_out(header, rows, "latex_raw") + "}", SHRUNK, r"\end{table}", ""]
    )


def page(preface: str, sections: Iterable[dict[str, Any]]) -> str:
    """A section may have a `title`, `tables`, `figures`, and `parts` that are sections too."""
    template = (resources.files(__package__) / "page.html.j2").read_text(encoding="utf-8")
    return str(
        jinja2.Template(template, autoescape=True).render(preface=preface, sections=sections)
    )
