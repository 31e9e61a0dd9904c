"""Make tables (Markdown, CSV, LaTeX) and an HTML page from a run or a sweep."""

from .arguments import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.path("folder", "DIR", "a run, or a folder with runs below it")
    parser.path("--out", "DIR", "default: DIR/report")


def run(given: Arguments) -> None:
    from ..report.write import write_report  # slow to import

    out = given.out or given.folder / "report"
    print(write_report(given.folder, out))
    print(f"Figures and more tables: {out / 'report.html'}")
