"""Classify images with a finished run, into a CSV file of path, label and confidence."""

from ...data_prep.support.atomic import require_new, write_text
from ...data_prep.support.spreadsheet import csv_text
from ..runs.run import Prediction, Run
from .arguments import IMAGES, Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.run_folder()
    parser.path("images", "IMAGES", f"an image, {IMAGES}")
    parser.path("--out", "X.csv", "the file to create", required=True)
    parser.skip_bad()


def run(given: Arguments) -> None:
    require_new(given.out)
    predictions = Run(given.run).predict(given.images, skip_bad=given.skip_bad)
    rows = ((path, label, round(confidence, 6)) for path, label, confidence in predictions)
    write_text(given.out, csv_text([Prediction._fields, *rows]))
    print(f"{given.out}: {len(predictions)} images")
