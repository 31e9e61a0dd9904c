"""Make tables (Markdown, CSV, LaTeX), figures (PDF) and an HTML page from runs or snapshots."""

from .arguments import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.path("folder", "DIR", "a run, or a folder with runs below it")
    parser.path("--out", "DIR", "default: DIR/report")
    parser.switch("--tensorboard", "also write the curves as TensorBoard's events")


def run(given: Arguments) -> None:
    from ..report.write import write_report  # slow to import

    out = given.out or given.folder / "report"
    print(write_report(given.folder, out, given.tensorboard))
    print(f"Figures and more tables: {out / 'report.html'}")
