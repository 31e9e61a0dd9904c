"""The Python API, which `c2dan` exports."""

from dataclasses import replace
from typing import Any

from ..data_prep.image_sets import open_domains
from ..data_prep.support.errors import InputError
from ..prototxt.backbones import BACKBONES, DEFAULT_BACKBONE, FEATURES
from ..prototxt.settings import Settings
from .runs.adaptation import Adaptation
from .runs.evaluation import Evaluation
from .runs.run import Location, Prediction, Run, as_path

__all__ = [
    "Evaluation",
    "InputError",
    "Prediction",
    "Run",
    "adapt",
    "evaluate",
    "export",
    "predict",
]


def adapt(
    source: Location,
    target: Location,
    out: Location,
    *,
    unlabelled: bool = False,
    skip_bad: bool = False,
    **settings: Any,
) -> Run:
    """Trains on a labelled `source` for `target`, into the run folder `out`, or continues there.

    Each domain is a folder, a list file, an LMDB or a file of features. The target's labels, if it
    has any, are only used for scoring; `unlabelled` ignores them. The `settings` are the options of
    `c2dan adapt --help`, such as `method`, `backbone`, `seed` and `unknown`. The loss weights
    are `mmd`, `confusion` and `entropy`.
    """
    chosen = Settings.of(**settings)
    chosen.require_used()
    backbone = BACKBONES[chosen.backbone or DEFAULT_BACKBONE]
    domains = open_domains(
        as_path(source), as_path(target), backbone.side, backbone.resize, unlabelled, skip_bad
    )
    usual = FEATURES if domains[0].domain.holds_features else DEFAULT_BACKBONE
    return Adaptation(
        *domains, as_path(out), replace(chosen, backbone=chosen.backbone or usual)
    ).run()


def opened(run: Run | Location) -> Run:
    return run if isinstance(run, Run) else Run(run)


def predict(run: Run | Location, images: Location, *, skip_bad: bool = False) -> list[Prediction]:
    """A class for each image or vector in whatever `adapt` takes, or for one image file."""
    return opened(run).predict(images, skip_bad=skip_bad)


def evaluate(run: Run | Location, labelled: Location, *, skip_bad: bool = False) -> Evaluation:
    """Accuracy on labelled images, whose classes are matched to the run's by name."""
    return opened(run).evaluate(labelled, skip_bad=skip_bad)


def export(run: Run | Location, out: Location, *, portable: bool = False) -> str:
    """Writes the whole classifier as an ONNX model. Returns its input and outputs, in words.

    A `portable` one is for runtimes such as OpenCV's: it takes resized images, and gives no names.
    """
    from .models.export import write_onnx  # onnx is slow to import.

    return write_onnx(opened(run), as_path(out), portable)
