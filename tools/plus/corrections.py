"""What a few of the target's labels say about its other images."""

import numpy as np
from scipy import special

from ...data_prep.features import Array
from ...data_prep.samples import UNLABELLED
from .embedding import unit

MOST_CORRECTING = 1024
RIDGE, KEPT = 0.3, 0.1  # A class that the correction rules out keeps that share of its probability.


def corrected(logits: Array, target: Array, given: Array) -> Array:
    """Spreads the logits' mistakes on the labelled images to those like them, by kernel ridge
    regression. Where the logits are right already, nothing changes."""
    places = np.flatnonzero(given != UNLABELLED)
    if not len(places := places[:: 1 + len(places) // MOST_CORRECTING]):
        return logits
    rows, probabilities = unit(target - target.mean(axis=0)), special.softmax(logits, axis=1)
    mistakes = -probabilities[places]
    mistakes[np.arange(len(places)), given[places]] += 1
    kernel = (rows @ rows[places].T).clip(0)
    strengths, axes = np.linalg.eigh(kernel[places])  # Clipping can make some negative.
    mended = probabilities + kernel @ (axes / (strengths.clip(0) + RIDGE) @ (axes.T @ mistakes))
    return np.asarray(np.log(mended.clip(0) + KEPT * probabilities + 1e-6))
