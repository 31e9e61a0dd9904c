"""Tables as Markdown, LaTeX and HTML. Every cell is text, whatever a class or a path is called."""

import html
import re

from .tables import Table

LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", "→": r"$\to$", "±": r"$\pm$", "\n": " ", "\r": " ",
} | {character: "\\" + character for character in "&%$#_{}"}  # fmt: skip


def markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", " ".join(cell.split()))

    lines = [
        "| " + " | ".join(map(text, row)) + " |"
        for row in (table.header, ["---"] * len(table.header), *table.rows)
    ]
    return "\n".join([f"## {text(table.title)}", "", *lines, ""])


def latex(table: Table) -> str:
    def text(cell: str) -> str:
        return cell.translate(str.maketrans(LATEX))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    start = [
        r"\begin{table}[h]",
        rf"\caption{{{text(table.title)}}}",
        r"\centering\small",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
    ]
    return "\n".join(
        [
            *start,
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def html_table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        kind = ' class="paper"' if cells[0] == "paper (difference)" else ""
        return (
            f"<tr{kind}>"
            + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
            + "</tr>"
        )

    rows = "\n".join([row(table.header, "th"), *(row(cells, "td") for cells in table.rows)])
    return f'<div class="wide"><table><caption>{html.escape(table.title)}</caption>\n{rows}</table></div>'
