"""Tables as Markdown, LaTeX and HTML. Every cell is text, whatever a class or a path is called."""

import re
from collections.abc import Callable, Iterable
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


def laid_out(table: Table, form: str, text: Callable[[str], str]) -> str:
    header, *rows = ([*map(text, row)] for row in (table.header, *table.rows))
    sides = ["left", *["right"] * (len(header) - 1)]
    return tabulate(rows, header, form, disable_numparse=True, colalign=sides if rows else None)


def markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", " ".join(cell.split()))

    return f"## {text(table.title)}\n\n{laid_out(table, 'pipe', text)}\n"


def latex(table: Table) -> str:
    def text(cell: str) -> str:
        return cell.translate(str.maketrans(LATEX))

    start = [r"\begin{table}[h]", rf"\caption{{{text(table.title)}}}", r"\centering\small"]
    return "\n".join([*start, laid_out(table, "latex_raw", text), r"\end{table}", ""])


def page(preface: str, sections: Iterable[dict[str, Any]]) -> str:
    """A section may have a `title`, `tables`, `figures`, and `parts` that are sections too."""
    template = (resources.files(__package__) / "page.html.j2").read_text(encoding="utf-8")
    return str(
        jinja2.Template(template, autoescape=True).render(preface=preface, sections=sections)
    )
