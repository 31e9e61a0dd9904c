"""The fixed layer that brings features from any model to the size that the solver's rate suits."""

import tempfile
from pathlib import Path

import numpy as np

from ...data_prep.features import Array
from ...data_prep.image_sets import ImageSet
from ...prototxt.backbones import scaled_deviation
from ...prototxt.nets import trunk_net
from ...prototxt.recipe import Recipe
from .forward import open_net

SCALING_FILE = "scaling.caffemodel"
MOST_VALUES = 20_000_000  # from which the means and deviations are taken


def without_outliers(rows: Array) -> Array:
    """Values far beyond the central 98% of their column are moved in. Sparse columns stay."""
    outer = min(1 + len(rows) // 100, (len(rows) - 1) // 2)
    low, high = np.partition(rows, [outer, -1 - outer], axis=0)[[outer, -1 - outer]]
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return np.asarray(rows.clip(low - reach, high + reach))


def scaling_weights(recipe: Recipe, source: ImageSet) -> bytes:
    """Each feature by its own mean and deviation, so that no unit matters. A constant one gives 0."""
    width = source.domain.shape[0]
    sample = source.sample(max(1000, MOST_VALUES // width))
    rows = without_outliers(np.stack([row.ravel() for row in source.load(sample)]))
    deviations = rows.std(axis=0, dtype=float)
    factors = scaled_deviation(width) / np.where(np.ptp(rows, axis=0) > 0, deviations, np.inf)
    net = open_net(trunk_net(recipe))
    scale, bias = net.params["standardise"]
    scale.data[...], bias.data[...] = factors, -factors * rows.mean(axis=0, dtype=float)
    with tempfile.TemporaryDirectory() as folder:
        net.save(Path(folder, SCALING_FILE))
        return Path(folder, SCALING_FILE).read_bytes()
