"""Whether the teacher's changes to a net's guesses are likely to be a gain, without target labels.

Changes are checked against the label of each target image's nearest source image, which owes nothing to self-training.
"""

import numpy as np

from ...data_prep.features import Array
from .embedding import NEIGHBOURHOOD, nearest

LEAST_EVIDENCE = (1.0, 1.5)  # for an even target, and for a clearly lopsided one
LEAST_IMAGES = (
    72  # In a smaller target there is little to gain, and one image is well over a point.
)
NO_OFFSET = 0.05  # With a smaller one there is no shift to speak of.
# Far from the source, a few of its images are nearest to everything. Under this share, they say nothing.
LEAST_DISTINCT_SHARE = 0.05
LONE_VARIANCE = 1.5  # of each changed image, beside what it shares with its group


def nearest_source_labels(
    source: Array, labels: Array, target: Array, guesses: Array
) -> tuple[Array, float]:
    """Those labels for the target, and how far to trust them, from 0 to 1.

    Trust is their agreement with the net's `guesses`, over their accuracy within the source.
    """
    step = -(-len(source) // NEIGHBOURHOOD)
    source, labels = source[::step].copy(), labels[::step]
    places = nearest(target, source)
    nearest_labels = labels[places]
    if len(np.unique(places)) < LEAST_DISTINCT_SHARE * min(len(source), len(target)):
        return nearest_labels, 0.0
    agreement, at_home = (
        np.mean(nearest_labels == guesses),
        np.mean(labels[nearest(source)] == labels),
    )
    return nearest_labels, float(agreement / max(at_home, agreement, 1e-9))


def evidence(before: Array, taught: Array, nearest_labels: Array, trust: float) -> float:
    """The expected gain over its standard deviation.

    `before` holds labels, and `taught` the teacher's probabilities. Images that move from one class
    to the same other one tend to be right or wrong together, so one large move counts for less
    than many small ones.
    """
    after, classes = taught.argmax(axis=1), taught.shape[1]
    changed = np.flatnonzero(after != before)
    if not len(changed):
        return 0.0
    old, new = before[changed], after[changed]
    seen = np.zeros((classes, classes), np.float32)  # in each of the teacher's classes
    np.add.at(seen, (after, nearest_labels), 1)
    support = (seen[new, new] - seen[new, old]) / np.bincount(after)[new]
    gains = trust * support * (taught[changed, new] - taught[changed, old])
    _, groups, sizes = np.unique(old * classes + new, return_inverse=True, return_counts=True)
    variances = sizes**2 - np.bincount(groups, gains) ** 2 + LONE_VARIANCE * sizes
    return float(gains.sum() / np.sqrt(variances.sum()))


def reason_to_decline(count: int, offset: float, imbalance: float, strength: float) -> str | None:
    """From the target's size, the size of its offset, the class imbalance and the evidence."""
    if count < LEAST_IMAGES:
        return f"The target has fewer than {LEAST_IMAGES} images."
    if offset < NO_OFFSET:
        return "The target seems to come from the source's own distribution."
    if strength < (needed := np.interp(imbalance, (0, 1), LEAST_EVIDENCE)):
        return f"The evidence for the teacher's labels is under {needed:.2f}."
    return None
