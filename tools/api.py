"""The Python API, which `c2dan` exports."""

from dataclasses import replace
from typing import Any

from ..data_prep.errors import InputError
from ..data_prep.image_sets import open_images
from ..prototxt.backbones import BACKBONES, FEATURES
from ..prototxt.recipe import PLUS
from .adaptation import Adaptation
from .nets import Options, switch
from .run import Evaluation, Location, Prediction, Run, as_path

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
    method: str = PLUS,
    backbone: str | None = None,
    iterations: int | None = None,
    seed: int = 0,
    tune: bool = False,
    trust_teacher: bool = False,
    unlabelled: bool = False,
    skip_bad: bool = False,
    **more: Any,
) -> Run:
    """Trains on a labelled `source` for `target`, into the run folder `out`, or continues there.

    Each domain is a folder, a list file, an LMDB or a file of features. The backbone for images
    is resnet50 unless one is named. The target's labels, if it has any, are only used for scoring;
    `unlabelled` ignores them. `tune` chooses the loss weights that are not given. `trust_teacher`
    keeps c2dan-plus from falling back to source-only. `more` takes the other fields of `Options`.
    """
    options = Options(method, backbone or "resnet50", iterations, seed, **more)
    options.require_used([method])
    side = BACKBONES[options.backbone].side
    sources = open_images(as_path(source), (3, side, side), skip_bad=skip_bad)
    if backbone is None and sources.domain.holds_features:
        options = replace(options, backbone=FEATURES)
    return Adaptation(
        sources,
        open_images(
            as_path(target), sources.domain.shape, not unlabelled, skip_bad, sources.domain.columns
        ),
        as_path(out),
        options,
        tune=switch("tune", tune),
        trust_teacher=switch("trust_teacher", trust_teacher),
    ).run()


def opened(run: Run | Location) -> Run:
    return run if isinstance(run, Run) else Run(run)


def predict(run: Run | Location, images: Location, *, skip_bad: bool = False) -> list[Prediction]:
    """A class for each image or vector in whatever `adapt` takes, or for one image file."""
    return opened(run).predict(images, skip_bad=skip_bad)


def evaluate(run: Run | Location, labelled: Location, *, skip_bad: bool = False) -> Evaluation:
    """Accuracy on labelled images, whose classes are matched to the run's by name."""
    return opened(run).evaluate(labelled, skip_bad=skip_bad)


def export(run: Run | Location, out: Location) -> str:
    """Writes the whole classifier as an ONNX model. Returns its input and outputs, in words."""
    from .export import write_onnx  # onnx is slow to import.

    return write_onnx(opened(run), as_path(out))
