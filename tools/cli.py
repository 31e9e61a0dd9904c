"""The `c2dan` command's arguments."""

import argparse
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from ..data_prep.errors import exit_status
from ..data_prep.prepare import PAPER_SIZE
from ..prototxt.paper import DATASETS
from ..prototxt.recipe import ALL_METHODS, LOSS_SYMBOLS, METHODS, PLUS
from .arguments import Parser, add_run_options, add_training_options, integer
from .commands import COMMANDS
from .original import command as original
from .weights import DOWNLOADS

IMAGES = "a folder, a list file, an LMDB or a file of features"


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="c2dan",
        description="Unsupervised domain adaptation with C2DAN, in Caffe.",
        epilog="To begin: c2dan adapt --source LABELLED --target UNLABELLED --out RUN",
    )
    parser.add_argument("--version", action="version", version=metadata.version("c2dan"))
    subparsers = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(name, help=run.__doc__, description=run.__doc__)
        for name, run in COMMANDS.items()
    }

    add = commands["demo"].add_argument
    add("--out", type=Path, metavar="DIR", help="keep the images, prototxts and logs here")

    add = commands["adapt"].add_argument
    add("--source", type=Path, required=True, help=f"the labelled domain: {IMAGES}")
    add(
        "--target",
        type=Path,
        required=True,
        help="the domain to adapt to; any labels are only for scoring",
    )
    add("--out", type=Path, required=True, metavar="RUN", help="the run folder")
    add("--unlabelled", action="store_true", help="take every target image, and no labels")
    add(
        "--tune",
        action="store_true",
        help="try several loss weights, and choose without target labels",
    )
    add(
        "--trust-teacher",
        action="store_true",
        help="never fall back to source-only: better on average, but at times much worse",
    )
    add_run_options(commands["adapt"], backbone=None, method=PLUS)

    for name in ("predict", "evaluate", "export"):
        commands[name].add_argument(
            "run", type=Path, metavar="RUN", help="a folder that adapt made"
        )

    add = commands["predict"].add_argument
    add("images", type=Path, metavar="IMAGES", help=f"an image, {IMAGES}")
    add("--out", type=Path, required=True, metavar="X.csv", help="the file to create")

    add = commands["evaluate"].add_argument
    add("labelled", type=Path, metavar="LABELLED", help=IMAGES)

    add = commands["export"].add_argument
    add("--out", type=Path, required=True, metavar="X.onnx", help="the file to create")

    add = commands["report"].add_argument
    add("folder", type=Path, metavar="DIR", help="a run, or a folder with runs below it")
    add("--out", type=Path, metavar="DIR", help="default: DIR/report")

    add = commands["reproduce"].add_argument
    add("dataset", choices=DATASETS)
    add(
        "--data",
        type=Path,
        required=True,
        metavar="ROOT",
        help="the data set, as distributed or as prepared",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="for the runs and the report")
    add(
        "--methods",
        nargs="*",
        choices=ALL_METHODS,
        metavar="METHOD",
        help=f"{PLUS}, or any of the default: {', '.join(METHODS)}",
    )
    add(
        "--tasks",
        nargs="+",
        default=[],
        metavar="TASK",
        help="such as A-W or amazon-webcam (default: the paper's)",
    )
    add(
        "--seeds",
        type=integer(1),
        default=3,
        metavar="N",
        help="seeds 0 to N - 1 (default: %(default)s)",
    )
    add(
        "--grids",
        nargs="+",
        default=[],
        choices=LOSS_SYMBOLS.values(),
        help="also run these grids of section 4.4",
    )
    spread = commands["reproduce"].add_mutually_exclusive_group().add_argument
    spread(
        "--workers",
        type=integer(1),
        metavar="N",
        help="runs at a time (default: one per GPU, or else per core)",
    )
    spread("--scheduler", metavar="ADDRESS", help="send the runs to this Dask scheduler")
    add("--keep-models", action="store_true", help="keep each run's model (100 to 230 MB)")
    add("--no-report", action="store_true", help="leave the report for later")
    add_training_options(commands["reproduce"], backbone="caffenet")

    add = commands["prepare"].add_argument
    add(
        "input",
        type=Path,
        metavar="INPUT",
        help="a folder, a list file or a file of features; with --dataset, its folder or archive",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to create")
    add("--dataset", choices=DATASETS, help="make an LMDB for each of its domains")
    add(
        "--size",
        type=integer(1),
        metavar="N",
        help=f"stretch images to N x N (default: {PAPER_SIZE})",
    )
    add(
        "--root",
        type=Path,
        metavar="DIR",
        help="where a list's paths start (default: its folder, or the current one)",
    )
    add("--unlabelled", action="store_true", help="take every image, and no labels")

    add = commands["weights"].add_argument
    add("backbone", choices=DOWNLOADS)
    add(
        "--from",
        dest="source",
        type=Path,
        metavar="FILE",
        help="a .caffemodel, .pth, .safetensors or .npz, in place of the download",
    )
    add("--out", type=Path, metavar="FILE", help="default: models/BACKBONE.caffemodel")

    add = commands["nets"].add_argument
    add("--source", type=Path, required=True, metavar="LMDB", help="the labelled domain")
    add(
        "--target",
        type=Path,
        required=True,
        metavar="LMDB",
        help="the domain to adapt to; any labels are only for scoring",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="for the prototxts, and later the snapshots",
    )
    add("--unlabelled", action="store_true", help="ignore the target's labels")
    add_run_options(commands["nets"], backbone="caffenet")

    original.add_arguments(commands["compare"], commands["nets"])

    for name in ("adapt", "predict", "evaluate", "prepare"):
        commands[name].add_argument(
            "--skip-bad", action="store_true", help="leave out images that cannot be read"
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    return exit_status("c2dan", lambda: COMMANDS[arguments.command](arguments))
