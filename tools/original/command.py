"""`c2dan compare` and `c2dan nets --original`: their arguments, and what they print."""

import argparse
import shlex
from pathlib import Path

import caffe

from ...prototxt.original import METHODS, PORTABLE_BACKBONES
from ..arguments import add_batch, add_seed, integer, options_from
from . import comparison
from .job import Job


def add_arguments(compare: argparse.ArgumentParser, nets: argparse.ArgumentParser) -> None:
    nets.add_argument(
        "--original",
        action="store_true",
        help="write the original DAN code's set-up, which its build can run: dan (the default) or "
        "source-only, nothing frozen, image lists. The domains may also be folders or lists",
    )

    add = compare.add_argument
    add("--caffe", required=True, metavar="PATH", help="the other build's caffe binary")
    add("--source", type=Path, required=True, help="the labelled domain: a folder, list or LMDB")
    add("--target", type=Path, required=True, help="the other domain; labels are only for scoring")
    add("--out", type=Path, required=True, metavar="DIR", help="for the job, logs and report")
    add("--unlabelled", action="store_true", help="take every target image, and no labels")
    add("--skip-bad", action="store_true", help="leave out images that cannot be read")

    add = compare.add_mutually_exclusive_group().add_argument
    add("--gpu", type=integer(0), metavar="N", help="default: 0 if this build finds a GPU")
    add("--cpu", action="store_true", help="only for source-only")

    add = compare.add_argument_group("training").add_argument
    add("--method", choices=METHODS, default=METHODS[0], help="default: %(default)s")
    add("--backbone", choices=PORTABLE_BACKBONES, default="caffenet", help="default: %(default)s")
    add(
        "--iterations",
        type=integer(1),
        metavar="N",
        help="default: the backbone's (caffenet: 20000)",
    )
    add("--weights", metavar="FILE", help="a .caffemodel, or 'none' (default: as for adapt)")
    add("--freeze", metavar="STAGE", help="the last frozen stage (default: none)")
    add("--lambda", dest="mmd", type=float, metavar="X", help="weight of MMD (default: 1)")
    add_seed(add)
    add_batch(add)


def compare(arguments: argparse.Namespace) -> None:
    """Run one job on another Caffe, such as the original DAN code's, and on this one."""
    gpu = arguments.gpu
    if gpu is None and not arguments.cpu and caffe.gpu_count():
        gpu = 0
    job = Job.open(
        arguments.source,
        arguments.target,
        options_from(arguments),
        arguments.unlabelled,
        arguments.skip_bad,
    )
    result = comparison.compare(job, arguments.caffe, arguments.out, gpu)

    from .report import write_comparison  # slow to import

    print(write_comparison(result, arguments.out))
    print(f"Curves: {arguments.out / 'report.html'}")


def original_nets(arguments: argparse.Namespace) -> None:
    job = Job.open(
        arguments.source,
        arguments.target,
        options_from(arguments, method=METHODS[0]),
        arguments.unlabelled,
    )
    job.write(arguments.out, gpu=0, snapshots=True)
    recipe, train = job.recipe, "caffe train -solver solver.prototxt"
    print(
        f"{recipe.method} on {recipe.backbone} for the original's build, "
        f"{recipe.iterations} iterations; lambda {recipe.loss_weights.mmd:g}"
    )
    if recipe.weights:
        weights = shlex.quote(str(recipe.weights))
        train += f" -weights {weights}"
        if not recipe.weights.exists():
            print(f"First: c2dan weights {recipe.backbone} --out {weights}")
    print(f"Train: cd {shlex.quote(str(arguments.out.absolute()))} && {train}")
