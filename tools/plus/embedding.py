"""The space in which the teacher compares images, and their nearest neighbours there."""

import numpy as np
from scipy import sparse

from ...data_prep.features import Array

WIDTH = 256
NEIGHBOURHOOD = 8192  # Neighbours are sought among this many images at most.
CHUNK = 512


def unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12))


class Embedding:
    """Principal components of a sample of both domains, as unit vectors."""

    def __init__(self, sample: Array) -> None:
        self.rooted = sample.min() >= 0  # as after a ReLU, where a few large values would rule
        sample = self.scaled(sample)
        self.centre = sample.mean(axis=0)
        sample, width = sample - self.centre, sample.shape[1]
        self.axes = np.eye(width, dtype=np.float32) if width <= WIDTH else leading_axes(sample)

    def scaled(self, rows: Array) -> Array:
        return unit(np.sqrt(rows.clip(0)) if self.rooted else rows)

    def of(self, rows: Array) -> Array:
        return unit((self.scaled(rows) - self.centre) @ self.axes)


def leading_axes(rows: Array) -> Array:
    """By two steps of subspace iteration (Halko et al., 2011)."""
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], WIDTH), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
    return axes


def nearest_neighbours(rows: Array, count: int) -> sparse.csr_array:
    """Row i holds a weight for each of its neighbours, which is larger for closer ones."""
    blocks = []
    for block in np.array_split(rows, -(-len(rows) // NEIGHBOURHOOD)):
        wanted, parts = min(count, len(block) - 1), []
        for start in range(0, len(block), CHUNK):
            cosines = block[start : start + CHUNK] @ block.T
            np.fill_diagonal(cosines[:, start:], -2)
            places = np.argpartition(-cosines, wanted, axis=1)[:, :wanted]
            weights = np.take_along_axis(cosines, places, axis=1).clip(1e-3) ** 3
            starts = wanted * np.arange(len(cosines) + 1)
            parts.append(sparse.csr_array((weights.ravel(), places.ravel(), starts), cosines.shape))
        blocks.append(sparse.vstack(parts))
    return sparse.csr_array(sparse.block_diag(blocks))


def with_neighbours(
    rows: Array, logits: Array, neighbours: sparse.csr_array
) -> tuple[Array, Array]:
    """Both, drawn towards the neighbours': the more, the more often neighbours share a guess."""
    mutual, guesses = neighbours.minimum(neighbours.T), logits.argmax(axis=1)
    ones, others = mutual.nonzero()
    pull = np.float32(2 * (np.sum(guesses[ones] == guesses[others]) / max(len(ones), 1)) ** 4)
    weights = 1 + pull * neighbours.sum(axis=1)[:, None]
    return unit(rows + pull * (mutual @ rows)), (logits + pull * (neighbours @ logits)) / weights
