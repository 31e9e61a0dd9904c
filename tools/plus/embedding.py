"""The space in which the teacher compares images, and their nearest neighbours there."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from ...data_prep.features import Array, steady_deviations

COMPONENTS = 384
NEIGHBOURS = 5
NEIGHBOURHOOD = 8192  # Neighbours are sought among this many images at most.
CHUNK = 512


def unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12))


class Embedding:
    """Principal components of a Gaussian kernel, fitted to some anchors, as unit vectors."""

    def __init__(self, anchors: Array) -> None:
        self.rooted = anchors.min() >= 0  # as after a ReLU, where a few large values would rule
        self.centre = self.root(anchors).mean(axis=0)
        self.deviations = 1 if self.rooted else steady_deviations(anchors.var(axis=0, dtype=float))
        self.anchors = self.scaled(anchors)
        self.bandwidth = float(np.square(self.anchors).sum(axis=1).mean()) or 1
        kernel = self.kernel(anchors)
        self.mean = kernel.mean(axis=0)
        strengths, axes = linalg.eigh(self.centred(kernel), driver="evd")
        strengths, axes = strengths[-COMPONENTS:], axes[:, -COMPONENTS:]
        self.axes = axes / np.sqrt(strengths.clip(1e-5 * strengths[-1] + 1e-9))

    def root(self, rows: Array) -> Array:
        return unit(np.sqrt(rows.clip(0))) if self.rooted else rows

    def scaled(self, rows: Array) -> Array:
        return np.asarray((self.root(rows) - self.centre) / self.deviations, np.float32)

    def kernel(self, rows: Array) -> Array:
        rows = self.scaled(rows)
        lengths = np.square(rows).sum(axis=1)[:, None] + np.square(self.anchors).sum(axis=1)
        return np.asarray(
            np.exp((2 * rows @ self.anchors.T - lengths).clip(max=0) / self.bandwidth)
        )

    def centred(self, kernel: Array) -> Array:
        kernel = kernel - self.mean
        return np.asarray(kernel - kernel.mean(axis=1, keepdims=True))

    def of(self, rows: Array) -> Array:
        return unit(self.centred(self.kernel(rows)) @ self.axes)


def cosines(rows: Array, others: Array | None = None) -> Iterator[Array]:
    """For a chunk of `rows` at a time. Without `others`, each row is compared with the rest."""
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK] @ (rows if others is None else others).T
        if others is None:
            np.fill_diagonal(chunk[:, start:], -1)
        yield chunk


def nearest(rows: Array, others: Array | None = None) -> Array:
    return np.concatenate([chunk.argmax(axis=1) for chunk in cosines(rows, others)])


def mutual_neighbours(rows: Array) -> sparse.csr_array:
    """Links two rows if each is among the other's nearest. Close ones have the strongest links."""
    count, parts = min(NEIGHBOURS, len(rows) - 1), []
    for chunk in cosines(rows):
        places = np.argpartition(-chunk, count, axis=1)[:, :count]
        weights = np.take_along_axis(chunk, places, axis=1).clip(0) ** 3
        starts = count * np.arange(len(chunk) + 1)
        parts.append(sparse.csr_array((weights.ravel(), places.ravel(), starts), chunk.shape))
    links = sparse.vstack(parts)
    return links.minimum(links.T)


def with_neighbours(rows: Array) -> Array:
    """Each row, drawn towards its mutual neighbours. This tightens the clusters."""
    blocks = np.array_split(rows, -(-len(rows) // NEIGHBOURHOOD))
    return np.concatenate([unit(block + mutual_neighbours(block) @ block) for block in blocks])
