"""The vector by which the target's features lie off the source's, whatever the target's class mix.

The difference of the two means will not do, as a lopsided mix moves the mean too. So the target is
fitted, by EM, as a mixture of the source's classes with free shares and one common offset.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...data_prep.features import Array, steady_deviations
from .teacher import class_sums

PENALTY = 0.1  # on the offset's squared length: of two explanations, the nearer wins
STEPS = 40


@dataclass(frozen=True)
class Offset:
    vector: Array
    size: float  # its squared length, over the variance within the classes
    misfit: float  # 0 if the target's classes lie as the source's do; about 1 if they do not


def fit_mixture(rows: Array, centres: Array, offset: Array) -> tuple[float, Array]:
    """The log likelihood that EM reaches from this offset, and each row's class."""
    shares, variance = np.full(len(centres), 1 / len(centres)), 1.0
    for _ in range(STEPS):
        moved, cost = rows - offset, PENALTY * offset @ offset
        lengths = np.square(moved).sum(axis=1)[:, None] + np.square(centres).sum(axis=1)
        distances = (lengths - 2 * moved @ centres.T).clip(0) + cost
        logits = np.log(shares + 1e-9) - (distances / variance + len(offset) * np.log(variance)) / 2
        memberships = special.softmax(logits, axis=1)
        shares = memberships.mean(axis=0)
        offset = (rows.mean(axis=0) - shares @ centres) / (1 + PENALTY)
        variance = (memberships * distances).sum() / rows.size + 1e-6
    return float(special.logsumexp(logits, axis=1).mean()), logits.argmax(axis=1)


def class_means(rows: Array, labels: Array) -> tuple[Array, Array]:
    """Of the classes that occur; and each row's place among those."""
    _, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return class_sums(rows, places, len(sizes)) / sizes[:, None].astype(rows.dtype), places


def estimate_offset(source: Array, labels: Array, target: Array) -> Offset:
    means, places = class_means(source, labels)
    variances = np.square(source - means[places]).mean(axis=0, dtype=float)
    origin, units = means.mean(axis=0), steady_deviations(variances)
    within = float((variances / units**2).sum()) or 1
    means, target = (means - origin) / units, (target - origin) / units
    axes = np.linalg.svd(means, full_matrices=False)[2][: max(1, len(means) - 1)].T
    rows, centres = target @ axes, means @ axes
    fits = (fit_mixture(rows, centres, start * rows.mean(axis=0)) for start in (0, 1))
    _, guesses = max(fits, key=lambda fit: fit[0])
    offset = target.mean(axis=0) - means[guesses].mean(axis=0)

    # How far the moved class means are from the target's, beyond what sampling explains.
    found, found_places = class_means(target, guesses)
    errors = np.square(found[found_places] - offset - means[guesses]).sum()
    noise = (len(found) - 1) * within
    spread = len(target) * means[guesses].var(axis=0).sum()
    # With one class, or with few rows in the others, any class would fit as well.
    misfit = (errors - noise) / spread if spread > noise / 4 and len(found) > 1 else 1
    return Offset(
        (offset * units).astype(np.float32), float(offset @ offset / within), float(misfit)
    )
