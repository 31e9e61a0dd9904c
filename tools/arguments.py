"""Command-line arguments that several commands share."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from ..prototxt.backbones import BACKBONES
from ..prototxt.recipe import ALL_METHODS, CONVENTIONS, LOSS_SYMBOLS, METHODS, PLUS
from .nets import Options


class Once(argparse.Action):
    """argparse would keep the last of two values, and drop the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        flag: Any = None,
    ) -> None:
        given = vars(namespace).setdefault("given_flags", set())
        if self.dest in given:
            parser.error(f"{flag} is given twice. Give it once.")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """Takes no flag twice, and none cut short: `--seed` is not `--seeds`."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(allow_abbrev=False, **fields)
        self.register("action", None, Once)


def integer(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {lowest} up")
        return int(text)

    return parse


def add_seed(add: Callable[..., object]) -> None:
    add("--seed", type=integer(0), default=Options.seed, metavar="N", help="default: %(default)s")


def add_batch(add: Callable[..., object]) -> None:
    add(
        "--batch",
        type=integer(2),
        nargs=2,
        default=Options.batch,
        metavar=("SOURCE", "TARGET"),
        help="default: 64 64",
    )


def add_training_options(parser: argparse.ArgumentParser, backbone: str | None) -> None:
    group = parser.add_argument_group("training")
    add = group.add_argument
    add(
        "--backbone",
        choices=BACKBONES,
        default=backbone,
        help=f"default: {backbone or 'resnet50 for images, features for a file of them'}",
    )
    add(
        "--iterations",
        type=integer(1),
        metavar="N",
        help="default: the backbone's (the paper's is 20000)",
    )
    add(
        "--weights",
        metavar="FILE",
        help="a .caffemodel, or 'none' for random weights "
        "(default: models/BACKBONE.caffemodel; without it, adapt and reproduce download the weights)",
    )
    add(
        "--freeze",
        metavar="STAGE",
        help="the last frozen stage, or 'none' (default: conv3; for resnet50, layer4)",
    )
    add(
        "--conventions",
        choices=CONVENTIONS,
        help="MMD and entropy as in the paper's equations (default for caffenet) or the original DAN code",
    )
    for name, flag in LOSS_SYMBOLS.items():
        add(
            f"--{flag}",
            dest=name,
            type=float,
            metavar="X",
            help=f"weight of the {name.replace('mmd', 'MMD')} loss (default: the method's)",
        )
    add_batch(add)
    add(
        "--numpy-layers",
        action="store_true",
        help="use the NumPy reference losses, not the compiled ones",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--bfloat16", action="store_true", help="multiply in bfloat16 when training")
    add("--tf32", action="store_true", help="multiply in TensorFloat-32 on a GPU")


def add_run_options(
    parser: argparse.ArgumentParser, backbone: str | None, method: str = Options.method
) -> None:
    parser.add_argument(
        "--method",
        choices=ALL_METHODS if method == PLUS else METHODS,
        help=f"default: {method}",
    )
    add_seed(parser.add_argument)
    add_training_options(parser, backbone)


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given: dict[str, Any] = vars(arguments) | {"batch": tuple(arguments.batch)}
    return {f.name: given[f.name] for f in fields(Options) if given.get(f.name) is not None}


def options_from(arguments: argparse.Namespace, **defaults: Any) -> Options:
    return Options(**defaults | given_options(arguments))
