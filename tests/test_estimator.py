"""C2DANClassifier."""

import pickle

import numpy as np
import pytest
from helpers import clusters
from PIL import Image
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from c2dan import C2DANClassifier

NAMES = np.array(["z", "b", "10", "9", "é", "B"], object)


def test_it_adapts_in_a_pipeline_and_pickles():
    (source, labels), (target, truth) = clusters([50] * 6, 1), clusters([40] * 6, 2, shift=1.2)
    rows, marked = np.concatenate([source, target]), np.concatenate([NAMES[labels], [-1] * 240])
    model = make_pipeline(StandardScaler(), C2DANClassifier(iterations=200)).fit(rows, marked)
    plain = clone(model).fit(source, NAMES[labels])
    assert model.score(target, NAMES[truth]) > plain.score(target, NAMES[truth]) + 0.05
    assert (
        pickle.loads(pickle.dumps(model)).predict_proba(target) == model.predict_proba(target)
    ).all()
    domains = {"c2danclassifier__sample_domain": np.repeat([1, -2], [300, 240])}
    again = clone(model).fit(rows, NAMES[np.r_[labels, truth[::-1]]], **domains)
    assert again.predict_proba(target) == pytest.approx(model.predict_proba(target), abs=1e-3)


def test_it_takes_images(domains):
    paths = sorted((domains / "source_images").rglob("*.png"))
    labels = [{"ant": 30, "bee": 4, "cat": 200}[path.parent.name] for path in paths]
    model = C2DANClassifier(backbone="small", iterations=40).fit(paths, labels)
    assert model.score(np.stack([Image.open(path) for path in paths]), labels) > 0.9


@parametrize_with_checks(
    [C2DANClassifier(iterations=60)],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 marks the target"},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
