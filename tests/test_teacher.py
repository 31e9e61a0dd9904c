"""The step that gives c2dan-plus its pseudo-labels."""

import tracemalloc

import numpy as np
import pytest
from helpers import clusters
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from c2dan.tools.plus import embedding, teacher
from c2dan.tools.plus.embedding import Embedding, unit
from c2dan.tools.plus.offset import estimate_offset


def taught(source, labels, target):
    guesses = LogisticRegression(C=0.1).fit(source, labels).predict_proba(target).astype(np.float32)
    space = Embedding(np.concatenate([source, target])[::2])
    found = teacher.Teacher(space.of(source), space.of(target), guesses).probabilities(labels)
    return found.argmax(axis=1)


def test_it_separates_classes_that_a_linear_net_cannot():
    (source, labels), (target, truth) = (clusters([60] * 8, seed, width=6) for seed in (1, 2))
    source, target = (
        rows + 8 * np.c_[n % 2, n // 2 % 2, np.zeros((480, 4))]
        for rows, n in ((source, labels), (target, truth))
    )
    labels, truth = ((n + n // 2) % 2 for n in (labels, truth))  # exclusive or
    assert LogisticRegression(C=0.1).fit(source, labels).score(target, truth) < 0.8
    assert np.mean(taught(source, labels, target) == truth) > 0.95


@pytest.mark.parametrize("sizes", [[50] * 6, [90, 0, 0, 90, 0, 0], [8, 200, 8, 8, 8, 8]])
def test_the_offset_is_found_whatever_the_mix(sizes):
    source, target = clusters([200] * 6, 1), clusters(sizes, 2, shift=1.5)[0]
    true = (target - clusters(sizes, 2)[0])[0]
    found = estimate_offset(*source, target)
    assert np.linalg.norm(found.vector - true) < 0.1 * np.linalg.norm(true) and found.misfit < 0.1
    assert estimate_offset(*source, target - true).size < 0.02


def test_an_offset_that_explains_little_is_known_as_such():
    source = clusters([50] * 6, 1)
    assert estimate_offset(*source, clusters([50] * 6, 2, shift=1)[0][:, ::-1]).misfit > 0.5
    assert estimate_offset(*source, clusters([50, 0, 0, 0, 0, 0], 2, shift=1)[0]).misfit > 0.5


def test_one_image_and_identical_images_are_labelled():
    source, labels = clusters([20, 20], 1)
    for copies in (1, 9):
        assert set(taught(source, labels, np.repeat(source[-1:], copies, axis=0))) == {1}
    assert len(taught(0 * source, labels, 0 * source)) == 40


def test_imbalance_follows_the_predicted_mix():
    def imbalance(sizes):
        return teacher.imbalance_of(np.repeat(np.eye(len(sizes)), sizes, axis=0))

    assert imbalance([9, 11, 10, 12]) == 0 and imbalance([10, 10, 0, 0]) == imbalance([10, 90]) == 1
    assert 0 < imbalance([25, 75]) < 1


def test_em_recovers_a_known_mix():
    random = np.random.default_rng(0)
    x = random.normal(size=20_000) + np.where(random.random(20_000) < 0.9, 1.5, -1.5)
    logits = np.stack([-((x + 1.5) ** 2) / 2, -((x - 1.5) ** 2) / 2], axis=1)
    assert teacher.with_estimated_mix(logits, 0)[:, 1].mean() < 0.84
    assert teacher.with_estimated_mix(logits, 1)[:, 1].mean() == pytest.approx(0.9, abs=0.01)


def test_neighbours_are_those_of_a_full_search(monkeypatch):
    monkeypatch.setattr(embedding, "CHUNK", 7)
    rows = unit(clusters([20, 20], 1)[0])
    ranks = cdist(rows, rows).argsort(axis=1).argsort(axis=1)
    near = (ranks > 0) & (ranks <= embedding.NEIGHBOURS)
    assert ((embedding.mutual_neighbours(rows).toarray() > 0) == (near & near.T)).all()
    assert (embedding.nearest(rows) == (ranks == 1).argmax(axis=1)).all()
    assert (embedding.nearest(rows, rows[:9]) == cdist(rows, rows[:9]).argmin(axis=1)).all()


@pytest.mark.parametrize("neighbourhood", [50, 8192])
def test_neighbours_tighten_the_classes(monkeypatch, neighbourhood):
    monkeypatch.setattr(embedding, "NEIGHBOURHOOD", neighbourhood)
    rows, labels = clusters([60, 60], 1)
    rows = unit(rows)
    before, after = (
        np.linalg.norm(teacher.class_sums(each, labels, 2), axis=1)
        for each in (rows, embedding.with_neighbours(rows))
    )
    assert (after > 1.05 * before).all()


def test_memory_is_not_quadratic():
    rows, labels = clusters([4000, 4000], 1)
    rows = unit(rows)
    tracemalloc.start()
    teacher.Teacher(rows, rows, np.full((8000, 2), 0.5, np.float32)).probabilities(labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 * 4 / 2


def test_a_class_without_source_images_is_never_given():
    (source, labels), (target, _) = (clusters([60, 0, 60], seed, width=4) for seed in (1, 2))
    space, guesses = Embedding(source), np.full((120, 3), 1 / 3)
    found = teacher.Teacher(space.of(source), space.of(target), guesses).probabilities(labels)
    assert set(found.argmax(axis=1)) == {0, 2} and not found[:, 1].any()


def test_prototypes_are_unsure_between_overlapping_classes():
    rows, labels = np.random.default_rng(0).normal(size=(4000, 2)), np.arange(4000) % 2
    rows[:, 0] += labels - 0.5  # The true log odds are then the first feature.
    logits = teacher.Prototypes(rows, labels, 2).logits(rows, np.full(4000, -1))
    assert 0.5 < np.polyfit(rows[:, 0], logits[:, 1] - logits[:, 0], 1)[0] < 1.1
