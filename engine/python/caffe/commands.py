"""Upstream's smaller programs, built or installed from its source. A failure is one message."""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

from google.protobuf.text_format import ParseError

native = import_module("caffe._caffe")


def run(name: str, program: Callable[[], int | None]) -> int:
    try:
        return program() or 0
    except (native.Error, OSError, ParseError, ValueError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1


def compiled(name: str) -> int:
    if "GPU" in sys.argv[7:8]:  # of extract_features
        native.gpu_count()  # It vets them.
    return run(name, lambda: native.run_tool([name.encode(), *map(os.fsencode, sys.argv[1:])]))


def script(name: str) -> int:
    return run(name, import_module(f"caffe.scripts.{name}").main)


draw_net = partial(script, "draw_net")
parse_log = partial(script, "parse_log")
extract_features = partial(compiled, "extract_features")
upgrade_net_proto_binary = partial(compiled, "upgrade_net_proto_binary")
upgrade_net_proto_text = partial(compiled, "upgrade_net_proto_text")
upgrade_solver_proto_text = partial(compiled, "upgrade_solver_proto_text")
