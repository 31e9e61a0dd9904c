"""The teacher's parts, on synthetic clusters."""

import numpy as np
import pytest
from helpers import clusters
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from c2dan.tools.plus import calibration, embedding, self_training
from c2dan.tools.plus.constants import Constants
from c2dan.tools.plus.corrections import corrected
from c2dan.tools.plus.embedding import Embedding, nearest_neighbours, unit
from c2dan.tools.plus.teacher import bootstrap, teach


def lesson(source, labels, target, classes):
    """With a nearest-centre classifier's logits for the first guesses."""
    centres = self_training.class_sums(source, labels, classes)
    centres /= self_training.class_sizes(labels, classes).clip(1)
    logits = target @ centres.T - np.square(centres).sum(axis=1) / 2
    space = Embedding(np.concatenate([source, target]))
    return teach(space.of(source), labels, space.of(target), logits, Constants()), logits


def test_it_undoes_a_shift():
    target, truth = clusters([40] * 6, 2, shift=1.2)
    found, logits = lesson(*clusters([50] * 6, 1), target, 6)
    before, after = (np.mean(x.argmax(axis=1) == truth) for x in (logits, found.probabilities))
    assert after > before + 0.1 and found.accuracy > found.unadapted
    assert found.trust == 1 and found.unknown.mean() < 0.05


def test_a_rare_class_in_both_domains_is_no_cause_for_doubt():
    found, _ = lesson(*clusters([990, 10], 1), clusters([990, 10], 2)[0], 2)
    assert found.accuracy > 0.9


@given(
    st.lists(st.integers(0, 4), min_size=2, max_size=9).filter(any),
    st.integers(1, 5),
    st.integers(1, 4),
    st.sampled_from([0, 1]),
)
def test_any_tiny_or_constant_input_gives_probabilities(sizes, count, width, spread):
    source, labels = clusters(sizes, 0, width=width)
    target = clusters([count], 1, width=width)[0]
    found, _ = lesson(spread * source, labels, spread * target, len(sizes))
    assert found.probabilities.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert 0 <= found.interval[0] <= found.accuracy <= found.interval[1] <= 1
    assert ((found.unknown >= 0) & (found.unknown <= 1)).all()


@pytest.mark.parametrize("count", [10, 60, 100, 150])
def test_labels_correct_the_images_like_them(count):
    rows, truth = clusters([60] * 6, 1, width=12)
    given = np.where(np.random.default_rng(0).permutation(360) < count, truth, -1)
    logits = 3 * np.eye(6, dtype=np.float32)[np.zeros(360, int)]
    mended = corrected(logits, rows, given)
    assert np.mean(mended.argmax(axis=1) == truth) > (0.3 if count == 10 else 0.6)
    assert mended.max() < 1.5


def test_wide_features_keep_their_strongest_directions():
    random = np.random.default_rng(0)
    rows = (random.normal(size=(400, 20)) @ random.normal(size=(20, 600))).astype(np.float32)
    space = Embedding(rows)
    exact, found = unit(unit(rows) - space.centre), space.of(rows)
    assert found.shape == (400, 256) and found @ found.T == pytest.approx(exact @ exact.T, abs=1e-3)


def test_neighbours_are_the_nearest_within_each_block(monkeypatch):
    monkeypatch.setattr(embedding, "NEIGHBOURHOOD", 20)
    monkeypatch.setattr(embedding, "CHUNK", 7)
    rows = unit(np.random.default_rng(0).random((40, 5), np.float32))
    cosines = rows @ rows.T * np.kron(np.eye(2), np.ones((20, 20))) - 2 * np.eye(40)
    expected = cosines >= np.sort(cosines, axis=1)[:, [-3]]
    assert ((nearest_neighbours(rows, 3).toarray() > 0) == expected).all()


def test_levelling_evens_the_classes_and_its_opposite_favours_the_large():
    logits = (np.random.default_rng(0).normal(size=(900, 3)) + np.array([1, 0, 0])).astype("f4")
    shares = [self_training.with_class_mix(logits, x)[:, 0].mean() for x in (1, 0, -0.5)]
    assert shares[:2] == pytest.approx(
        [1 / 3, special.softmax(logits, axis=1)[:, 0].mean()], abs=0.01
    )
    assert shares[2] > shares[1] + 0.1


def test_the_surest_share_of_each_class_is_chosen():
    first = np.array([0.9, 0.6, 0.8, 0.7, 0.1, 0.4, 0.99])
    chosen = self_training.surest(np.c_[first, 1 - first], 0.5, first < 0.95)
    assert chosen.tolist() == [0, -1, 0, -1, 1, -1, -1]


def test_a_bootstrap_keeps_every_class():
    labels = np.array([3, 0, 0, 0, 0, 1, 0])
    assert (labels[bootstrap(labels, np.random.default_rng(0))] == labels).all()


def test_the_interval_is_wilsons_and_half_an_image():
    low, high = stats.binomtest(14, 20).proportion_ci(0.9, "wilson")
    assert calibration.interval(0.7, 20) == pytest.approx((low - 0.025, high + 0.025), abs=1e-3)


def test_softening_reaches_the_wanted_confidence():
    logits = 9 * np.random.default_rng(0).normal(size=(50, 4))
    factor = calibration.softening(logits, np.arange(50) < 30, 0.7)
    assert special.softmax(factor * logits[:30], axis=1).max(axis=1).mean() == pytest.approx(
        0.7, abs=1e-3
    )
