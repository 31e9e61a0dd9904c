"""Check the installation; with a GPU, every GPU path against the CPU."""

from ..selftest.checks import selftest
from .arguments import Arguments, Parser


def add_arguments(_: Parser) -> None: ...


def run(_: Arguments) -> None:
    selftest()
