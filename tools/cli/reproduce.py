"""Run the paper's methods x tasks x seeds, and report them. Finished runs are skipped."""

from ...data_prep.support.errors import InputError
from ...prototxt.files import applies
from ...prototxt.methods import METHODS, PAPER_METHODS, WEIGHTS
from ...prototxt.paper import DATASETS, GRIDS, Task
from ...prototxt.settings import Settings
from ..runs.recipes import with_fetched_weights
from ..runs.sweep import Job, domains_of, plan, sweep
from . import report
from .arguments import Arguments, Parser, keywords, positive


def add_arguments(parser: Parser) -> None:
    add, symbols = parser.add_argument, [WEIGHTS[term].symbol for term in GRIDS]
    add("dataset", choices=DATASETS)
    parser.path("--data", "ROOT", "the data set, as distributed or as prepared", required=True)
    parser.path("--out", "DIR", "for the runs and the report", required=True)
    add("--methods", nargs="*", choices=METHODS, metavar="METHOD", help="default: the paper's")
    add("--tasks", nargs="+", default=[], metavar="TASK", help="such as A-W (default: the paper's)")
    parser.count("--seeds", "seeds 0 to N - 1 (default: %(default)s)", default=3)
    add("--grids", nargs="+", default=[], choices=symbols, help="also these grids of section 4.4")
    parser.switch("--keep-models", "keep each run's model (100 to 230 MB)")
    parser.switch("--no-report", "leave the report for later")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=positive, metavar="N", help="runs at a time (default: per GPU or core)")
    add("--scheduler", metavar="ADDRESS", help="send the runs to this Dask scheduler")
    parser.settings(("method", "seed", "tune", "unknown"), backbone="caffenet")


def parse_task(text: str, domains: list[str]) -> Task:
    """`amazon-webcam`, or by initials `A-W`."""
    parts = text.lower().replace("_", "-").split("-")
    ends = [[name for name in domains if name.startswith(part)] for part in parts]
    if list(map(len, ends)) != [1, 1] or ends[0] == ends[1]:
        raise InputError(f"{text!r} is no task. Write SOURCE-TARGET, of {', '.join(domains)}.")
    return ends[0][0], ends[1][0]


def run(given: Arguments) -> None:
    dataset, settings, root = given.dataset, Settings.of(**keywords(given)), given.data.absolute()
    sizes, usual = DATASETS[dataset].sizes, [m for m in PAPER_METHODS if applies(m, given.backbone)]
    tasks = [parse_task(text, list(sizes)) for text in given.tasks]
    methods = usual if given.methods is None else given.methods
    grids = [term for term in GRIDS if WEIGHTS[term].symbol in given.grids]
    if not methods and not grids:
        raise InputError("There is nothing to run: name some --methods or --grids.")
    settings.require_used([*methods, *(GRIDS[term].method for term in grids)])
    for name, images in domains_of(dataset, root, given.backbone).items():
        print(f"{name}: {images.domain} (the paper has {sizes[name]})", flush=True)
    settings = with_fetched_weights(settings)
    common = Job(dataset, root, ("", ""), settings, given.out.absolute(), given.keep_models)
    jobs = plan(common, methods, tasks, given.seeds, grids)
    failures = sweep(jobs, given.workers, given.scheduler)
    if failures < len(jobs) and not given.no_report:
        report.run(Arguments(folder=given.out, out=None))
    if failures:
        raise InputError(
            f"{failures} of {len(jobs)} runs failed. The same command tries those again."
        )
