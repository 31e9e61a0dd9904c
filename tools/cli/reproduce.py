"""Run methods x tasks x seeds on a data set, and report them. Finished runs are skipped."""

import re
from dataclasses import replace
from itertools import permutations

from ...data_prep.datasets.own import find_domains
from ...data_prep.features import is_feature_file
from ...data_prep.support.errors import InputError
from ...prototxt.backbones import DEFAULT_BACKBONE, FEATURES
from ...prototxt.files import applies
from ...prototxt.methods import PAPER_METHODS, WEIGHTS, find_method
from ...prototxt.paper import DATASETS, GRIDS, Task
from ...prototxt.settings import Settings
from ..runs.recipes import with_fetched_weights
from ..runs.sweep import Job, domains_of, plan, sweep
from . import report
from .arguments import Arguments, Parser, keywords, positive


def add_arguments(parser: Parser) -> None:
    add, symbols = parser.add_argument, [WEIGHTS[term].symbol for term in GRIDS]
    add("dataset", metavar="NAME", help=f"{', '.join(DATASETS)}, or a name for one of your own")
    parser.path(
        "--data",
        "ROOT",
        "the data set: as distributed or prepared, or a folder of domains",
        required=True,
    )
    parser.path("--out", "DIR", "for the runs and the report", required=True)
    add("--methods", nargs="*", metavar="METHOD", help="names or .py files (default: the paper's)")
    add(
        "--tasks",
        nargs="+",
        default=[],
        metavar="TASK",
        help="such as A-W (default: the paper's, or every pair)",
    )
    parser.count("--seeds", "seeds 0 to N - 1 (default: %(default)s)", default=3)
    add("--grids", nargs="+", default=[], choices=symbols, help="also these grids of section 4.4")
    parser.switch("--keep-models", "keep each run's model (100 to 230 MB)")
    parser.switch("--no-report", "leave the report for later")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=positive, metavar="N", help="runs at a time (default: per GPU or core)")
    add("--scheduler", metavar="ADDRESS", help="send the runs to this Dask scheduler")
    parser.settings(("method", "seed", "tune", "unknown"))


def parse_task(text: str, domains: list[str]) -> Task:
    """`amazon-webcam`, or by initials `A-W`. Names may have hyphens themselves."""

    def named(part: str) -> list[str]:
        starting = [name for name in domains if name.lower().startswith(part.lower())]
        return [name for name in starting if len(name) == len(part)] or starting

    cuts = ((named(text[: m.start()]), named(text[m.end() :])) for m in re.finditer("[-_]", text))
    tasks = {(a[0], b[0]) for a, b in cuts if len(a) == len(b) == 1 and a != b}
    if len(tasks) != 1:
        raise InputError(f"{text!r} is no task. Write SOURCE-TARGET, of {', '.join(domains)}.")
    return tasks.pop()


def usual_backbone(given: Arguments) -> str:
    if given.dataset in DATASETS:
        return "caffenet"
    first = next(iter(find_domains(given.data).values()))[0]
    return FEATURES if is_feature_file(first) else DEFAULT_BACKBONE


def run(given: Arguments) -> None:
    dataset, settings, root = given.dataset, Settings.of(**keywords(given)), given.data.absolute()
    if not re.fullmatch(r"\w[\w.-]*", dataset):
        raise InputError(f"{dataset!r} cannot name a data set. Use letters, digits and hyphens.")
    settings = replace(settings, backbone=settings.backbone or usual_backbone(given))
    sizes = DATASETS[dataset].sizes if dataset in DATASETS else {}
    names = list(sizes or find_domains(root))
    tasks = [parse_task(text, names) for text in given.tasks]
    tasks = tasks or ([] if sizes else list(permutations(names, 2)))
    usual = [method for method in PAPER_METHODS if applies(method, settings.backbone)]
    methods = usual if given.methods is None else list(map(find_method, given.methods))
    grids = [term for term in GRIDS if WEIGHTS[term].symbol in given.grids]
    if not methods and not grids:
        raise InputError("There is nothing to run: name some --methods or --grids.")
    settings.require_used([*methods, *(GRIDS[term].method for term in grids)])
    domains_of.cache_clear()
    for name, images in domains_of(dataset, root, settings.backbone).items():
        print(
            f"{name}: {images.domain}" + f" (the paper has {sizes.get(name)})" * bool(sizes),
            flush=True,
        )
    settings = with_fetched_weights(settings)
    common = Job(dataset, root, ("", ""), settings, given.out.absolute(), given.keep_models)
    jobs = plan(common, methods, tasks, given.seeds, grids)
    failures = sweep(jobs, given.workers, given.scheduler)
    if failures < len(jobs) and not given.no_report:
        report.run(Arguments(folder=given.out, out=None, tensorboard=False))
    if failures:
        raise InputError(
            f"{failures} of {len(jobs)} runs failed. The same command tries those again."
        )
