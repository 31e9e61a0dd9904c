"""Score a finished run on labelled images, in all and per class."""

from ...data_prep.support.atomic import require_new, write_text
from ...data_prep.support.spreadsheet import csv_text
from ..runs.evaluation import Mistake
from ..runs.run import Run
from ..runs.summary import accuracy
from .arguments import IMAGES, Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.run_folder()
    parser.path("labelled", "LABELLED", IMAGES)
    parser.path("--mistakes", "X.csv", "create this file of the images that it gets wrong")
    parser.skip_bad()


def run(given: Arguments) -> None:
    if given.mistakes:
        require_new(given.mistakes)
    trained = Run(given.run)
    scores = trained.evaluate(given.labelled, skip_bad=given.skip_bad)
    if given.mistakes:
        rows = (each._replace(confidence=round(each.confidence, 6)) for each in scores.mistakes)
        write_text(given.mistakes, csv_text([Mistake._fields, *rows]))
    width = max(map(len, scores.classes))
    for name, share in scores.per_class.items():
        count = sum(scores.confusion[scores.classes.index(name)])
        print(
            f"{name:{width}}  {100 * share:6.2f}% of {count}"
            + ", a class that the run lacks" * (name not in trained.classes)
        )
    print(f"Accuracy: {accuracy(scores)}")
