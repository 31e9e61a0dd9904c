"""The Python API, which `c2dan` exports."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..data_prep.domains import open_domains
from ..data_prep.given_labels import given_labels
from ..data_prep.support.errors import InputError
from ..prototxt.backbones import BACKBONES, DEFAULT_BACKBONE, FEATURES
from ..prototxt.settings import Settings
from .runs.adaptation import Adaptation
from .runs.cluster import connected
from .runs.evaluation import Evaluation
from .runs.run import Images, Location, Prediction, Run, as_path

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
    source: Images,
    target: Images,
    out: Location,
    *,
    labels: Location | Mapping[object, object] | None = None,
    unlabelled: bool = False,
    skip_bad: bool = False,
    page: bool = True,
    scheduler: str | None = None,
    **settings: Any,
) -> Run:
    """Trains on a labelled `source` for `target`, into the run folder `out`, or continues there.

    Each domain is a folder, a list file, an LMDB or a file of features, or a list of those; or PIL
    images, arrays, paths, a DataFrame or (X, y). The target's own labels are only used for scoring,
    and `unlabelled` ignores them. Training uses those in `labels`: a CSV file or a dictionary of
    paths and labels. `page` leaves a report.html in the folder. A Dask `scheduler`'s workers compute
    the features. The `settings` are the options of
    `c2dan adapt --help`, such as `method`, `backbone`, `seed` and `unknown`. The loss weights
    are `mmd`, `confusion`, `entropy` and `trade_off`. `method` may be the path of a .py file.
    """
    chosen = Settings.of(**settings)
    chosen.require_used()
    backbone = BACKBONES[chosen.backbone or DEFAULT_BACKBONE]
    domains = open_domains(source, target, backbone.side, backbone.resize, unlabelled, skip_bad)
    usual = FEATURES if domains[0].domain.holds_features else DEFAULT_BACKBONE
    chosen = replace(chosen, backbone=chosen.backbone or usual)
    given = {} if labels is None else given_labels(labels, domains[1], domains[0].domain.classes)
    if scheduler and not chosen.resolved().wholly_frozen:
        raise InputError("--scheduler has no effect unless the whole backbone is frozen.")
    with connected(scheduler):
        run = Adaptation(*domains, as_path(out), chosen, labels=given).run()
    if page and (run.folder / "model.caffemodel").exists():
        from .report.review import write_review

        write_review(run, *domains)
    return run


def opened(run: Run | Location) -> Run:
    return run if isinstance(run, Run) else Run(run)


def predict(
    run: Run | Location, images: Images, *, skip_bad: bool = False, scheduler: str | None = None
) -> list[Prediction]:
    """A class for each image or vector in whatever `adapt` takes, or for one image file."""
    with connected(scheduler):
        return opened(run).predict(images, skip_bad=skip_bad)


def evaluate(run: Run | Location, labelled: Images, *, skip_bad: bool = False) -> Evaluation:
    """Accuracy on labelled images, whose classes are matched to the run's by name."""
    return opened(run).evaluate(labelled, skip_bad=skip_bad)


def export(run: Run | Location, out: Location, *, portable: bool = False) -> str:
    """Writes the whole classifier as an ONNX model. Returns its input and outputs, in words.

    A `portable` one is for runtimes such as OpenCV's: it takes resized images, and gives no names.
    """
    from .models.export import write_onnx  # onnx is slow to import.

    return write_onnx(opened(run), as_path(out), portable)
