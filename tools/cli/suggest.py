"""Choose the images that are most worth labelling, into a CSV file to fill in for adapt --labels."""

from ...data_prep.support.atomic import require_new, write_text
from ...data_prep.support.spreadsheet import csv_text
from ..runs.run import Run
from .arguments import IMAGES, Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.run_folder()
    parser.path("images", "IMAGES", f"the target: {IMAGES}", nargs="+")
    parser.count("--count", "how many (default: %(default)s)", default=30)
    parser.path("--out", "X.csv", "the file to create", required=True)
    parser.skip_bad()


def run(given: Arguments) -> None:
    require_new(given.out)
    paths = Run(given.run).suggest(given.images, given.count, skip_bad=given.skip_bad)
    write_text(given.out, csv_text([("path", "label"), *((path, "") for path in paths)]))
    print(
        f"{given.out}: {len(paths)} images. Fill in a class or 'unknown' for each, and adapt again with --labels."
    )
