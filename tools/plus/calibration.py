"""How accurate the teacher is likely to be, without labels; and probabilities that say so."""

import numpy as np
from scipy import special

from ...data_prep.features import Array

Z = 1.645  # for an interval that should hold the truth nine times in ten


def above_chance(share: float, classes: int) -> float:
    return float(np.clip((share - 1 / classes) / (1 - 1 / classes), 0, 1))


def agreement(votes: Array, first_guesses: list[Array], weights: Array) -> float:
    """From 0 to 1: about how often two members of the ensemble and the source-only net all agree.

    `votes` are the members' mean probabilities. The net counts at its best start.
    """
    labels, classes = votes.argmax(axis=1), votes.shape[1]
    within = np.average(votes.max(axis=1), weights=weights)
    outside = max(np.average(labels == guesses, weights=weights) for guesses in first_guesses)
    return above_chance(within, classes) ** 2 * above_chance(outside, classes)


def expected_accuracy(agreed: float, classes: int) -> float:
    """A smooth step from chance to 1."""
    return 1 / classes + (1 - 1 / classes) * agreed**2 * (3 - 2 * agreed)


def interval(accuracy: float, count: float) -> tuple[float, float]:
    """Wilson's (1927), as if the accuracy had been measured on `count` images; half an image wider."""
    centre, scale = accuracy + Z**2 / (2 * count), 1 + Z**2 / count
    reach = Z * (accuracy * (1 - accuracy) / count + (Z / (2 * count)) ** 2) ** 0.5
    reach += scale / (2 * count)
    return max(0, (centre - reach) / scale), min(1, (centre + reach) / scale)


def softening(logits: Array, weights: Array, accuracy: float) -> float:
    """The factor on the logits at which their mean confidence is `accuracy`: 1 / temperature.

    It is at most 1, since a larger one would make the net sure of unknown things too.
    """
    step = -(-logits.size // 10**6)
    low, high = -6.0, 0.0
    for _ in range(16):
        factor = float(np.exp(middle := (low + high) / 2))
        confidences = special.softmax(factor * logits[::step], axis=1).max(axis=1)
        too_sure = np.average(confidences, weights=weights[::step] + 1e-6) > accuracy
        low, high = (low, middle) if too_sure else (middle, high)
    return factor
