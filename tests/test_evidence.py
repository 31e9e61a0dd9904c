"""The check that decides whether c2dan-plus follows its teacher."""

import numpy as np
import pytest
from helpers import clusters

from c2dan.tools.plus.embedding import unit
from c2dan.tools.plus.evidence import evidence, nearest_source_labels, reason_to_decline

CLASSES = 20
TRUTH = np.repeat(np.arange(CLASSES), 20)
SURE = np.eye(CLASSES)[TRUTH]


def wrong_at(places):
    guesses = TRUTH.copy()
    guesses[places] = (guesses[places] + 1) % CLASSES
    return guesses


def test_the_figure_is_the_documented_ratio():
    before, witness = np.array([1, 1, 0, 0, 1]), np.array([0, 0, 0, 1, 1])
    taught = np.array([[0.9, 0.1], [0.8, 0.2], [1, 0], [1, 0], [0, 1]])
    gain = 0.5 * (3 - 1) / 4 * (0.8 + 0.6)
    expected = gain / np.sqrt(2**2 - gain**2 + 1.5 * 2)
    assert evidence(before, taught, witness, 0.5) == pytest.approx(expected)


def test_no_change_is_no_evidence():
    assert evidence(TRUTH, SURE, TRUTH, 1) == 0


def test_one_changed_image_is_never_enough():
    assert 0 < evidence(wrong_at([0]), SURE, TRUTH, 1) < 1


def test_many_small_moves_count_for_more_than_one_large_one():
    spread, together = (
        evidence(wrong_at(places), SURE, TRUTH, 0.6) for places in (slice(0, None, 20), slice(20))
    )
    assert together < 1 < spread


def test_a_witness_who_sides_with_the_net_counts_against_the_teacher():
    before = wrong_at(slice(20))
    assert evidence(before, SURE, before, 1) < 0


def test_trust_falls_as_the_witness_and_the_net_part():
    (source, labels), (target, truth) = (clusters([50] * 6, seed) for seed in (1, 2))
    source, target = unit(source), unit(target)
    witness, trust = nearest_source_labels(source, labels, target, truth)
    assert np.mean(witness == truth) > 0.8 and 0.9 < trust <= 1
    guesses = np.random.default_rng(0).permutation(truth)
    assert nearest_source_labels(source, labels, target, guesses)[1] < 0.3


def test_a_source_of_one_image_per_class_gives_a_finite_trust():
    rows, labels = np.eye(3), np.arange(3)
    assert nearest_source_labels(rows, labels, rows, labels)[1] == 1
    assert nearest_source_labels(rows, labels, rows, labels + 1)[1] == 0


def test_a_few_source_images_that_are_nearest_to_everything_are_not_trusted():
    (source, labels), (target, _) = clusters([50] * 6, 1), clusters([50] * 6, 2, shift=50)
    witness, _ = nearest_source_labels(unit(source), labels, unit(target), labels)
    assert nearest_source_labels(unit(source), labels, unit(target), witness)[1] == 0


def test_a_lopsided_target_needs_more_evidence():
    assert reason_to_decline(500, 0.3, imbalance=0, strength=1.2) is None
    assert "under 1.50" in reason_to_decline(500, 0.3, imbalance=1, strength=1.2)
    assert reason_to_decline(500, 0.3, imbalance=1, strength=1.6) is None
