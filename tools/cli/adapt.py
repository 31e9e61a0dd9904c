"""Train a classifier for the target, into a run folder. Run it again to continue."""

import shlex

from .. import api
from ..runs.summary import summary
from .arguments import Arguments, Parser, keywords


def add_arguments(parser: Parser) -> None:
    parser.domains(several=True)
    parser.path("--labels", "X.csv", "labels for some target images, to train on; see suggest")
    parser.path("--out", "RUN", "the run folder", required=True)
    parser.skip_bad()
    parser.scheduler()
    parser.settings()


def run(given: Arguments) -> None:
    reading = {"labels": given.labels, "unlabelled": given.unlabelled, "skip_bad": given.skip_bad}
    reading["scheduler"] = given.scheduler
    source, target = (paths if paths[1:] else paths[0] for paths in (given.source, given.target))
    finished = api.adapt(source, target, given.out, **reading, **keywords(given))
    print(*summary(finished), sep="\n")
    print(f"See the results, and label a few: {given.out / 'report.html'}")
    print(f"Next: c2dan predict {shlex.quote(str(given.out))} IMAGES --out predictions.csv")
