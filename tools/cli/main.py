"""The `c2dan` command. A module's docstring is its command's help."""

import sys
from collections.abc import Sequence
from importlib import import_module, metadata

from ...data_prep.support.errors import exit_status
from .arguments import Parser

COMMANDS = "demo adapt predict evaluate suggest export report reproduce prepare weights nets compare cache selftest"


def main(argv: Sequence[str] | None = None) -> int:
    words, names = list(sys.argv[1:] if argv is None else argv), COMMANDS.split()
    parser = Parser(
        prog="c2dan",
        description="Unsupervised domain adaptation with C2DAN, in Caffe.",
        epilog="To begin: c2dan adapt --source LABELLED --target UNLABELLED --out RUN",
    )
    parser.add_argument("--version", action="version", version=metadata.version("c2dan"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in [word for word in words[:1] if word in names] or names:  # Imports take time.
        module = import_module(f".{name}", __package__)
        command = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(work=module.run)
        module.add_arguments(command)
    arguments = parser.parse_args(words)
    return exit_status("c2dan", lambda: arguments.work(arguments))
