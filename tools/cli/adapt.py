"""Train a classifier for the target, into a run folder. Run it again to continue."""

import shlex

from .. import api
from .arguments import Arguments, Parser, keywords
from .summary import summary


def add_arguments(parser: Parser) -> None:
    parser.domains()
    parser.path("--out", "RUN", "the run folder", required=True)
    parser.skip_bad()
    parser.settings()


def run(given: Arguments) -> None:
    reading = {"unlabelled": given.unlabelled, "skip_bad": given.skip_bad}
    finished = api.adapt(given.source, given.target, given.out, **reading, **keywords(given))
    print(*summary(finished), sep="\n")
    print(f"Next: c2dan predict {shlex.quote(str(given.out))} IMAGES --out predictions.csv")
