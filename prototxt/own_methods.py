"""A method from a user's Python file. Opening a finished run never runs that code."""

import hashlib
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

import caffe

from ..data_prep.support.errors import InputError
from .terms import Head, Term, trade_off

OWN_NAME = re.compile(r"[\w-]+@[0-9a-f]{8}")


class OwnMethod(str):
    """The name NAME@HASH, which takes its code along, to a cluster's workers too."""

    code: bytes

    @classmethod
    def read(cls, path: Path) -> "OwnMethod":
        if not path.is_file():
            raise InputError(f"There is no method file {path}.")
        code, stem = path.read_bytes(), re.sub(r"[^\w-]", "_", path.stem)
        method = cls(f"{stem}@{hashlib.sha256(code).hexdigest()[:8]}")
        method.code = code
        return method

    @property
    def module(self) -> str:
        """Under this name it lies beside the prototxts, where Caffe finds its Python layers."""
        return f"method_{self[-8:]}"


@contextmanager
def blaming(method: str) -> Iterator[None]:
    """Whatever a user's code raises becomes one message, with its line."""
    try:
        yield
    except Exception as error:
        if not isinstance(method, OwnMethod):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == method][-1:])
        raise InputError(f"The method {method}{line}: {type(error).__name__}: {error}") from error


def layer_term(module: str, layer: str) -> Term:
    def add(head: Head, weight: float) -> None:
        rows = head.by_domain("fc7")
        loss = caffe.layers.Python(*rows, module=module, layer=layer, loss_weight=weight)
        head.net.add(f"{layer.lower()}_loss", loss)

    return Term(add, trade_off(1))


@cache
def own_terms(method: OwnMethod) -> tuple[Term, ...]:
    """The file's TERMS; or else its one Python layer, on the two domains' fc7."""
    module = sys.modules[method.module] = ModuleType(method.module)
    with blaming(method):
        exec(compile(method.code, method, "exec"), vars(module))
    layers = [
        name
        for name, each in vars(module).items()
        if isinstance(each, type)
        and issubclass(each, caffe.Layer)
        and each.__module__ == method.module
    ]
    if not hasattr(module, "TERMS") and len(layers) == 1:
        return (layer_term(method.module, layers[0]),)
    terms = getattr(module, "TERMS", None)
    if not isinstance(terms, list | tuple) or not all(isinstance(x, Term) for x in terms):
        raise InputError(f"The method {method} must define TERMS, a list of terms, or one layer.")
    return tuple(terms)
