"""The Python API, which `c2dan` exports."""

from pathlib import Path
from typing import Any

from ..data_prep.errors import InputError
from ..data_prep.image_sets import open_images
from ..prototxt.backbones import BACKBONES
from .adaptation import Adaptation
from .nets import Options
from .run import Evaluation, Location, Prediction, Run

__all__ = ["Evaluation", "InputError", "Prediction", "Run", "adapt", "evaluate", "predict"]


def adapt(
    source: Location,
    target: Location,
    out: Location,
    *,
    method: str = "c2dan",
    backbone: str = "resnet50",
    iterations: int | None = None,
    seed: int = 0,
    unlabelled: bool = False,
    skip_bad: bool = False,
    **more: Any,
) -> Run:
    """Trains on a labelled `source` for `target`, into the run folder `out`, or continues there.

    Each domain is a folder, a list file or an LMDB. The target's labels, if it has any, are only used
    for scoring; `unlabelled` ignores them. `more` takes the other fields of `Options`.
    """
    options = Options(method, backbone, iterations, seed, **more)
    side = BACKBONES[backbone].side
    sources = open_images(Path(source), (3, side, side), skip_bad=skip_bad)
    return Adaptation(
        sources,
        open_images(Path(target), sources.domain.shape, not unlabelled, skip_bad),
        Path(out),
        options,
    ).run()


def predict(run: Run | Location, images: Location, *, skip_bad: bool = False) -> list[Prediction]:
    """A class for each image in a folder, a list file or an LMDB, or for one image file."""
    return (run if isinstance(run, Run) else Run(run)).predict(images, skip_bad=skip_bad)


def evaluate(run: Run | Location, labelled: Location, *, skip_bad: bool = False) -> Evaluation:
    """Accuracy on labelled images, whose classes are matched to the run's by name."""
    return (run if isinstance(run, Run) else Run(run)).evaluate(labelled, skip_bad=skip_bad)
