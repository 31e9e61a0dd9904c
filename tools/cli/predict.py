"""Classify images with a finished run, into a CSV file of path, label and confidence."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...data_prep.database import is_database
from ...data_prep.folders import images_below, in_parts
from ...data_prep.image_sets import FileImages, ImageSet
from ...data_prep.support.atomic import atomic_write, require_new
from ...data_prep.support.errors import InputError
from ...data_prep.support.parallel import progress
from ...data_prep.support.spreadsheet import csv_text
from ..runs.cluster import connected
from ..runs.run import Run
from .arguments import IMAGES, Arguments, Parser

PART = 4096  # images of a large folder that are held at a time; for each worker, on a cluster


def add_arguments(parser: Parser) -> None:
    parser.run_folder()
    parser.path("images", "IMAGES", f"an image, {IMAGES}")
    parser.path("--out", "X.csv", "the file to create", required=True)
    parser.count("--top", "also give the runners-up, as label_2, confidence_2 and so on", default=1)
    parser.skip_bad()
    parser.scheduler()


def parts(trained: Run, source: Path, skip_bad: bool, size: int) -> Iterator[ImageSet]:
    shape = tuple(trained.description["image_shape"])
    streams = source.is_dir() and not is_database(source) and shape[1:] != (1, 1)
    count = sum(1 for _ in images_below(source, skip_bad)) if streams else 0
    if not count:
        yield trained.open(source, False, skip_bad)
        return
    unread = 0
    with progress("All images", count, "image", quiet=count <= size) as bar:
        for samples in in_parts(source, size):
            try:
                images = FileImages(source, samples, shape, skip_bad, trained.backbone.resize)
            except InputError as error:  # --skip-bad left nothing of this part.
                if (unread := unread + len(samples.paths)) >= count:
                    raise
                print(error, file=sys.stderr)
            else:
                yield images
            bar.update(len(samples.paths))


def run(given: Arguments) -> None:
    require_new(given.out)
    trained, count = Run(given.run), 0
    top = min(given.top, len(trained.classes))
    ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))]
    header = ["path", *(name + rank for rank in ranks for name in ("label", "confidence"))]

    def rows(images: ImageSet) -> Iterator[list[object]]:
        for path, p in zip(images.paths, trained.probabilities(images), strict=True):
            best = np.argsort(-p, kind="stable")[:top] if top > 1 else [p.argmax()]
            yield [path, *(x for n in best for x in (trained.classes[n], round(float(p[n]), 6)))]

    with (
        connected(given.scheduler) as cluster,
        atomic_write(given.out) as draft,
        draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        require_new(given.out)
        file.write(csv_text([header]))
        size = PART * (max(1, cluster.slots) if cluster else 1)
        for images in parts(trained, given.images.absolute(), given.skip_bad, size):
            file.write(csv_text(rows(images)))
            count += len(images.paths)
    print(f"{given.out}: {count} images")
