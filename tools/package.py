"""C2DAN: unsupervised domain adaptation in Caffe.

run = c2dan.adapt("labelled/", "unlabelled/", "run/")
for path, label, confidence in run.predict("more/"): ...
"""

# This file is installed as c2dan/__init__.py. The API loads on first use, as Caffe's Python layers
# and image decoding import other parts of the package without it.
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from c2dan.tools.api import (
        Evaluation,
        InputError,
        Prediction,
        Run,
        adapt,
        evaluate,
        export,
        predict,
    )
    from c2dan.tools.estimator import C2DANClassifier

__all__ = [
    "C2DANClassifier",
    "Evaluation",
    "InputError",
    "Prediction",
    "Run",
    "adapt",
    "evaluate",
    "export",
    "predict",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'c2dan' has no attribute {name!r}")
    module = "estimator" if name == "C2DANClassifier" else "api"  # scikit-learn is slow to import.
    return getattr(import_module(f"c2dan.tools.{module}"), name)


def __dir__() -> list[str]:
    return __all__
