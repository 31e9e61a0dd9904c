"""A run as a scikit-learn estimator."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from ..data_prep.features import Array
from ..data_prep.in_memory import is_one_image, is_path
from ..data_prep.samples import UNLABELLED
from ..prototxt.methods import PLUS
from .api import adapt
from .runs.run import Run

KEPT = ("*.json", "deploy.prototxt", "model.caffemodel", "*.binaryproto")  # what predicting reads


def holds_images(X: Any) -> bool:
    if getattr(X, "ndim", 1) == 2 or not hasattr(X, "__len__") or not len(X):
        return False
    first = next(iter(X)) if hasattr(X, "__iter__") else None
    return is_path(first) or is_one_image(first) or getattr(first, "ndim", 0) == 2


class C2DANClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Adapts from the labelled rows of X to those labelled -1, which are the target.

    X holds features, or images: PIL's, arrays or paths. With skada's `sample_domain`, the rows of
    negative domains are the target, and their labels are not read. Without a target, nothing is
    adapted. The parameters are those of `c2dan.adapt`.

    After `fit`, `classes_` holds the labels, and `estimated_accuracy_` the run's estimate or None.
    """

    __metadata_request__fit = {"sample_domain": True}  # noqa: RUF012

    def __init__(
        self,
        method: str = PLUS,
        backbone: str | None = None,
        iterations: int | None = None,
        seed: int = 0,
        weights: str | None = None,
    ) -> None:
        self.method, self.backbone, self.iterations = method, backbone, iterations
        self.seed, self.weights = seed, weights

    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        if holds_images(X):
            X, y = np.fromiter(X, object), column_or_1d(y, warn=True)
        else:
            X, y = validate_data(self, X, y, dtype=np.float32)
        check_consistent_length(X, y, sample_domain)
        in_target = np.isin(y.astype(str), [str(UNLABELLED), str(float(UNLABELLED))])
        if sample_domain is not None:
            in_target |= np.asarray(sample_domain) < 0
        check_classification_targets(y[~in_target])
        self.classes_, numbers = np.unique(y[~in_target], return_inverse=True)
        source, settings = X[~in_target], self.get_params()
        if len(self.classes_) < 2:
            raise ValueError("The labelled rows hold one class or none. Two are needed.")
        if not in_target.any():
            settings["method"] = "source-only"
        target = X[in_target] if in_target.any() else source[:2]
        self._folder = tempfile.TemporaryDirectory()
        self._run = adapt((source, numbers), target, self._folder.name, page=False, **settings)
        self.estimated_accuracy_ = self._run.result["estimated_accuracy"]
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        if not holds_images(X):
            X = validate_data(self, X, dtype=np.float32, reset=False)
        return self._run.predict_proba(np.fromiter(X, object) if holds_images(X) else X).astype(
            float
        )

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_folder", None):
            folder = state.pop("_run").folder
            state["_files"] = {
                p.name: p.read_bytes() for pattern in KEPT for p in folder.glob(pattern)
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", {})
        super().__setstate__(state)
        if files:
            self._folder = tempfile.TemporaryDirectory()
            for name, content in files.items():
                Path(self._folder.name, name).write_bytes(content)
            self._run = Run(self._folder.name)
