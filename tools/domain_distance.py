"""How far apart two domains' features lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def principal_components(features: Array) -> Array:
    """The rows in their own principal axes, strongest first: all distances stay as they are."""
    centred = features.astype(float) - features.mean(axis=0)
    strengths, axes = np.linalg.eigh(centred @ centred.T)
    return np.asarray(axes * np.sqrt(strengths.clip(0)))[:, ::-1]


def proxy_a_distance(components: Array) -> float:
    """2 (1 - 2 error) of a linear classifier that tells the rows' first half from the second.

    Ben-David et al., NIPS 2006. The classifier is ridge regression, scored by leave-one-out.
    0 means that the domains cannot be told apart, and 2 that they always can.
    """
    gram = components @ components.T
    if not (size := gram.trace() / len(gram)):
        return 0
    domains = np.repeat([1.0, -1.0], len(gram) // 2)
    inverse = np.linalg.inv(gram / size + 1 + np.eye(len(gram)))  # The 1 is the intercept.
    held_out = domains - inverse @ domains / inverse.diagonal()
    return max(0, 2 - 4 * float(np.mean(np.sign(held_out) != domains)))
