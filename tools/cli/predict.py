"""Classify images with a finished run, into a CSV file of path, label and confidence."""

import numpy as np

from ...data_prep.support.atomic import require_new, write_text
from ...data_prep.support.spreadsheet import csv_text
from ..runs.run import Run
from .arguments import IMAGES, Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.run_folder()
    parser.path("images", "IMAGES", f"an image, {IMAGES}")
    parser.path("--out", "X.csv", "the file to create", required=True)
    parser.count("--top", "also give the runners-up, as label_2, confidence_2 and so on", default=1)
    parser.skip_bad()


def run(given: Arguments) -> None:
    require_new(given.out)
    trained = Run(given.run)
    images, top = (
        trained.open(given.images, False, given.skip_bad),
        min(given.top, len(trained.classes)),
    )
    ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))]
    rows: list[list[object]] = [
        ["path", *(name + rank for rank in ranks for name in ("label", "confidence"))]
    ]
    for path, p in zip(images.paths, trained.probabilities(images), strict=True):
        best = np.argsort(-p, kind="stable")[:top] if top > 1 else [p.argmax()]
        rows.append([path, *(x for n in best for x in (trained.classes[n], round(float(p[n]), 6)))])
    write_text(given.out, csv_text(rows))
    print(f"{given.out}: {len(images.paths)} images")
