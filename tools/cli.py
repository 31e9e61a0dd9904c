"""The `c2dan` command."""

import argparse
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

import caffe

from ..data_prep.database import Domain
from ..data_prep.errors import InputError
from ..data_prep.prepare import PAPER_SIZE, find_samples, prepare
from ..data_prep.whole import require_new
from ..prototxt.backbones import BACKBONES
from .arguments import add_run_options, integer, options_from
from .demo import demo
from .nets import make_recipe, write_nets
from .weights import DOWNLOADS, write_weights

Arguments = argparse.Namespace


def describe(domain: Domain) -> str:
    labels = f"{len(domain.classes)} classes" if domain.classes else "unlabelled"
    return f"{domain.path}: {domain.count} images, {labels}"


def run_demo(arguments: Arguments) -> None:
    """Compare source-only, DAN and C2DAN on built-in digits."""
    if arguments.out:
        require_new(arguments.out)
    with tempfile.TemporaryDirectory() as folder:
        demo(arguments.out or Path(folder))


def run_prepare(arguments: Arguments) -> None:
    """Make one domain's LMDB from class folders, a flat unlabelled folder or a list file."""
    samples = find_samples(arguments.input, arguments.root, not arguments.unlabelled)
    print(describe(prepare(samples, arguments.out, arguments.size, arguments.skip_bad)))


def run_weights(arguments: Arguments) -> None:
    """Download or convert a backbone's pretrained weights."""
    out = arguments.out or Path(f"models/{arguments.backbone}.caffemodel")
    layers = write_weights(arguments.backbone, out, arguments.source)
    print(f"{out}: {layers[0]} to {layers[-1]}")
    if absent := [name for name in BACKBONES[arguments.backbone].pretrained if name not in layers]:
        print(f"Not in the file, and so new in training: {', '.join(absent)}")


def run_nets(arguments: Arguments) -> None:
    """Write the solver, training and deploy prototxts for two LMDBs."""
    recipe = make_recipe(arguments.source, arguments.target, arguments.out, options_from(arguments))
    write_nets(recipe, recipe.folder)
    weights = recipe.loss_weights
    print(
        f"{recipe.method} on {recipe.backbone}, {recipe.iterations} iterations, {recipe.conventions} conventions; "
        f"lambda {weights.mmd:g}, gamma {weights.confusion:g}, beta {weights.entropy:g}"
    )
    if not recipe.weights and recipe.frozen:
        print("The frozen layers will keep their random weights.")
    if recipe.weights and not recipe.weights.exists():
        print(f"First: c2dan weights {recipe.backbone} --out {shlex.quote(str(recipe.weights))}")
    print(f"Train: caffe train -solver {shlex.quote(str(arguments.out / 'solver.prototxt'))}")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="c2dan", description="Unsupervised domain adaptation with C2DAN, in Caffe."
    )
    parser.add_argument("--version", action="version", version=metadata.version("c2dan"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Arguments], None]) -> argparse.ArgumentParser:
        added = commands.add_parser(
            run.__name__.removeprefix("run_"), help=run.__doc__, description=run.__doc__
        )
        added.set_defaults(run=run)
        return added

    add = command(run_demo).add_argument
    add("--out", type=Path, metavar="DIR", help="keep the images, prototxts and logs here")

    add = command(run_prepare).add_argument
    add("input", type=Path, metavar="INPUT", help="a folder, or a list of images and labels")
    add("--out", type=Path, required=True, metavar="LMDB", help="the folder to create")
    add(
        "--size",
        type=integer(1),
        default=PAPER_SIZE,
        metavar="N",
        help="stretch images to N x N (default: %(default)s)",
    )
    add(
        "--root",
        type=Path,
        metavar="DIR",
        help="where a list's paths start (default: its folder, or else the current one)",
    )
    add("--unlabelled", action="store_true", help="take every image, and no labels")
    add("--skip-bad", action="store_true", help="leave out images that cannot be read")

    add = command(run_weights).add_argument
    add("backbone", choices=DOWNLOADS)
    add(
        "--from",
        dest="source",
        type=Path,
        metavar="FILE",
        help="a .caffemodel, .pth, .safetensors or .npz at hand, in place of the download",
    )
    add("--out", type=Path, metavar="FILE", help="default: models/BACKBONE.caffemodel")

    nets = command(run_nets)
    nets.add_argument(
        "--source", type=Path, required=True, metavar="LMDB", help="the labelled domain"
    )
    nets.add_argument(
        "--target",
        type=Path,
        required=True,
        metavar="LMDB",
        help="the domain to adapt to; its labels are only for tests",
    )
    nets.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="for the prototxts, and later the snapshots",
    )
    add_run_options(nets, backbone="caffenet")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    caffe.init_log(2, True)
    # As with Ctrl-C, SIGTERM unwinds, so that drafts are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        arguments.run(arguments)
    except (InputError, OSError, caffe.Error) as error:
        print(f"c2dan: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
