"""What each `c2dan` command does and prints. The docstrings are their help.

Slow imports wait until a command needs them.
"""

import argparse
import shlex
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from ..data_prep.compcars import PAPER_COUNTS
from ..data_prep.database import Domain
from ..data_prep.datasets import READERS
from ..data_prep.errors import InputError
from ..data_prep.features import is_feature_file, read_features
from ..data_prep.image_sets import FeatureFile
from ..data_prep.prepare import PAPER_SIZE, find_samples, prepare
from ..data_prep.whole import require_new, whole
from ..prototxt.backbones import BACKBONES
from ..prototxt.files import applies
from ..prototxt.paper import DATASETS, GRIDS, Task
from ..prototxt.recipe import LOSS_SYMBOLS, METHODS
from . import api
from .arguments import given_options, options_from
from .demo import demo as run_demo
from .nets import make_recipe, with_fetched_weights, write_nets
from .original.command import compare, original_nets
from .spreadsheet import write_csv
from .summary import accuracy, settings_line, summary
from .sweep import domains_of, plan, sweep
from .weights import write_weights

Arguments = argparse.Namespace


def describe(domain: Domain) -> str:
    labels = f"{len(domain.classes)} classes" if domain.classes else "unlabelled"
    return f"{domain.count} {domain.content if domain.holds_features else 'images'}, {labels}"


def demo(arguments: Arguments) -> None:
    """Compare source-only, DAN and C2DAN on built-in digits."""
    if arguments.out:
        require_new(arguments.out)
    with tempfile.TemporaryDirectory() as folder:
        run_demo(arguments.out or Path(folder))


def prepare_dataset(arguments: Arguments) -> None:
    domains = READERS[arguments.dataset](arguments.input)
    with whole(arguments.out) as draft:
        require_new(arguments.out)
        draft.mkdir()
        made = {
            name: prepare(samples, draft / name, arguments.size or PAPER_SIZE, arguments.skip_bad)
            for name, samples in domains.items()
        }
    for name, domain in made.items():
        print(
            f"{arguments.out / name}: {describe(domain)} (the paper has {DATASETS[arguments.dataset].sizes[name]})"
        )
    if arguments.dataset == "compcars":
        found = [
            Counter(samples.classes[label] for label in samples.labels)
            for samples in domains.values()
        ]
        print(f"{'make':16}{'web':>6}{'paper':>7}{'surveillance':>14}{'paper':>7}")
        for make, (web, surveillance) in PAPER_COUNTS.items():
            print(f"{make:16}{found[0][make]:6}{web:7}{found[1][make]:14}{surveillance:7}")


def prepare_(arguments: Arguments) -> None:
    """Make a domain's LMDB from class folders, a flat folder, a list or features; or a data set's LMDBs."""
    if arguments.dataset:
        if arguments.root or arguments.unlabelled:
            raise InputError("--root and --unlabelled do not go with --dataset.")
        prepare_dataset(arguments)
        return
    if is_feature_file(arguments.input, arguments.root):
        if arguments.root or arguments.size:
            raise InputError(
                f"--root and --size are for images, and {arguments.input} has features."
            )
        features = FeatureFile(
            read_features(arguments.input, not arguments.unlabelled, arguments.skip_bad)
        )
        with whole(arguments.out) as draft:
            require_new(arguments.out)
            features.write(draft)
        print(f"{arguments.out}: {describe(features.domain)}")
        return
    samples = find_samples(
        arguments.input, arguments.root, not arguments.unlabelled, arguments.skip_bad
    )
    domain = prepare(samples, arguments.out, arguments.size or PAPER_SIZE, arguments.skip_bad)
    print(f"{arguments.out}: {describe(domain)}")


def weights(arguments: Arguments) -> None:
    """Download or convert a backbone's pretrained weights."""
    out = arguments.out or Path(f"models/{arguments.backbone}.caffemodel")
    layers = write_weights(arguments.backbone, out, arguments.source)
    print(f"{out}: {layers[0]} to {layers[-1]}")
    if arguments.source and arguments.source.suffix == ".caffemodel":
        print("Only the backbone is kept, without any classifier.")
    if absent := [name for name in BACKBONES[arguments.backbone].pretrained if name not in layers]:
        print(f"Not in the file, and so new in training: {', '.join(absent)}")


def nets(arguments: Arguments) -> None:
    """Write the solver, training and deploy prototxts for two LMDBs."""
    if arguments.original:
        original_nets(arguments)
        return
    options = options_from(arguments)
    options.require_used([options.method])
    recipe = make_recipe(
        arguments.source, arguments.target, arguments.out, options, arguments.unlabelled
    )
    write_nets(recipe, recipe.folder)
    print(settings_line(**asdict(recipe)))
    if not recipe.weights and recipe.frozen:
        print("The frozen layers will keep their random weights.")
    if recipe.weights and not recipe.weights.exists():
        print(f"First: c2dan weights {recipe.backbone} --out {shlex.quote(str(recipe.weights))}")
    print(f"Train: caffe train -solver {shlex.quote(str(arguments.out / 'solver.prototxt'))}")


def adapt(arguments: Arguments) -> None:
    """Train a classifier for the target, into a run folder. Run it again to continue."""
    run = api.adapt(
        arguments.source,
        arguments.target,
        arguments.out,
        unlabelled=arguments.unlabelled,
        skip_bad=arguments.skip_bad,
        tune=arguments.tune,
        trust_teacher=arguments.trust_teacher,
        **given_options(arguments),
    )
    print(*summary(run), sep="\n")
    print(f"Next: c2dan predict {shlex.quote(str(arguments.out))} IMAGES --out predictions.csv")


def predict(arguments: Arguments) -> None:
    """Classify images with a finished run, into a CSV file of path, label and confidence."""
    require_new(arguments.out)
    predictions = api.predict(arguments.run, arguments.images, skip_bad=arguments.skip_bad)
    write_csv(
        arguments.out,
        [api.Prediction._fields, *((path, label, round(p, 6)) for path, label, p in predictions)],
    )
    print(f"{arguments.out}: {len(predictions)} images")


def evaluate(arguments: Arguments) -> None:
    """Score a finished run on labelled images, in all and per class."""
    evaluation = api.evaluate(arguments.run, arguments.labelled, skip_bad=arguments.skip_bad)
    width = max(map(len, evaluation.classes))
    for name, share in evaluation.per_class.items():
        print(
            f"{name:{width}}  {100 * share:6.2f}% of {sum(evaluation.confusion[evaluation.classes.index(name)])}"
        )
    print(f"Accuracy: {accuracy(evaluation)}")


def export(arguments: Arguments) -> None:
    """Write a finished run as one ONNX model, with its preprocessing and class names."""
    print(f"{arguments.out}: {api.export(arguments.run, arguments.out)}")


def parse_task(text: str, domains: list[str]) -> Task:
    """`amazon-webcam`, or by initials `A-W`."""
    ends = [
        [name for name in domains if name.startswith(end)]
        for end in text.lower().replace("_", "-").split("-")
    ]
    if list(map(len, ends)) != [1, 1] or ends[0] == ends[1]:
        raise InputError(
            f"{text!r} is not a task. Write SOURCE-TARGET, with two of {', '.join(domains)}."
        )
    return ends[0][0], ends[1][0]


def reproduce(arguments: Arguments) -> None:
    """Run the paper's methods x tasks x seeds, and report them. Finished runs are skipped."""
    dataset, options, root = arguments.dataset, options_from(arguments), arguments.data.absolute()
    sizes = DATASETS[dataset].sizes
    tasks = [parse_task(text, list(sizes)) for text in arguments.tasks]
    for name, images in domains_of(dataset, root, BACKBONES[options.backbone].side).items():
        print(f"{name}: {describe(images.domain)} (the paper has {sizes[name]})", flush=True)
    methods = (
        [name for name in METHODS if applies(name, options.backbone)]
        if arguments.methods is None
        else arguments.methods
    )
    grids = [term for term, symbol in LOSS_SYMBOLS.items() if symbol in arguments.grids]
    options.require_used([*methods, *(GRIDS[term].method for term in grids)])
    jobs = plan(
        dataset,
        root,
        arguments.out,
        with_fetched_weights(options),
        methods,
        tasks,
        arguments.seeds,
        grids,
        arguments.keep_models,
    )
    if not jobs:
        raise InputError("There is nothing to run: name some --methods or --grids.")
    failures = sweep(jobs, arguments.workers, arguments.scheduler)
    if failures < len(jobs) and not arguments.no_report:
        report(argparse.Namespace(folder=arguments.out, out=None))
    if failures:
        raise InputError(
            f"{failures} of {len(jobs)} runs failed. The same command tries those again."
        )


def report(arguments: Arguments) -> None:
    """Make tables (Markdown, CSV, LaTeX) and an HTML page from a run or a sweep."""
    from .report.write import write_report

    out = arguments.out or arguments.folder / "report"
    print(write_report(arguments.folder, out))
    print(f"Figures and more tables: {out / 'report.html'}")


def selftest(_: Arguments) -> None:
    """Check the installation; with a GPU, every GPU path against the CPU."""
    from .selftest import selftest as run_selftest

    run_selftest()


COMMANDS = {
    command.__name__.rstrip("_"): command
    for command in (
        demo,
        adapt,
        predict,
        evaluate,
        export,
        report,
        reproduce,
        prepare_,
        weights,
        nets,
        compare,
        selftest,
    )
}
