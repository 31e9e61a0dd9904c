"""How much each target image looks like some class of the source, and which look like none."""

import numpy as np
from scipy import sparse, special

from ...data_prep.features import Array
from .constants import Constants
from .embedding import CHUNK, NEIGHBOURHOOD, unit
from .self_training import class_sizes, class_sums, whitening

STEPS = 30


def familiarity(
    source: Array, labels: Array, target: Array, guesses: Array, neighbours: sparse.csr_array
) -> Array:
    """The cosine to the nearest class centre plus that to the nearest source images, once the shift
    is taken off. Neighbours share it: unknown things come in groups, and odd known ones alone."""
    classes = max(labels.max(), guesses.max()) + 1
    means = class_sums(source, labels, classes) / class_sizes(labels, classes).clip(1)
    residuals = source - means[labels]
    axes, origin = whitening(residuals.T @ residuals / len(source), 1), means.mean(axis=0)
    centres, rows = (means - origin) @ axes, (target - target.mean(axis=0)) @ axes
    # A lopsided class mix moves the target's mean too. That part is no shift.
    mix = centres[guesses].mean(axis=0)
    expected = centres[guesses] - mix
    scale = np.sum(rows * expected) / (np.square(expected).sum() + 1e-9)
    rows = unit(rows + scale.clip(0, 1) * mix)
    known = unit((source[:: -(-len(source) // NEIGHBOURHOOD)] - origin) @ axes)
    centres, few = unit(centres), min(5, len(known))
    own = shared = np.concatenate(
        [
            (chunk @ centres.T).max(axis=1)
            + np.partition(chunk @ known.T, -few)[:, -few:].mean(axis=1)
            for chunk in np.array_split(rows, -(-len(rows) // CHUNK))
        ]
    )
    weights = neighbours.sum(axis=1).clip(1e-12)
    for _ in range(STEPS):
        shared = 0.2 * own + 0.8 * (neighbours @ shared) / weights
    return np.asarray(shared.clip(1e-6))


def chance_of_unknown(familiar: Array, constants: Constants) -> tuple[Array, float]:
    """By EM on two Gaussians of one variance, whose means lie well apart. Also the higher mean."""
    unknown = (familiar < familiar.mean()).astype(float)
    for _ in range(STEPS):
        share = np.clip(unknown.mean(), 1e-6, 1 - 1e-6)
        high = np.mean((1 - unknown) * familiar) / (1 - share)
        low = min(np.mean(unknown * familiar) / share, constants.unfamiliar * high)
        near, far = np.square(familiar - high), np.square(familiar - low)
        variance = np.mean(near + unknown * (far - near)) + 1e-9
        unknown = special.expit(special.logit(share) + (near - far) / (2 * variance))
    return unknown.astype(np.float32), max(float(high), 1e-6)
