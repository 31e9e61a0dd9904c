"""Score a finished run on labelled images, in all and per class."""

from ..runs.run import Run
from .arguments import IMAGES, Arguments, Parser
from .summary import accuracy


def add_arguments(parser: Parser) -> None:
    parser.run_folder()
    parser.path("labelled", "LABELLED", IMAGES)
    parser.skip_bad()


def run(given: Arguments) -> None:
    scores = Run(given.run).evaluate(given.labelled, skip_bad=given.skip_bad)
    width = max(map(len, scores.classes))
    for name, share in scores.per_class.items():
        count = sum(scores.confusion[scores.classes.index(name)])
        print(f"{name:{width}}  {100 * share:6.2f}% of {count}")
    print(f"Accuracy: {accuracy(scores)}")
