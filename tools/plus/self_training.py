"""One run of selective pseudo-labelling (Wang and Breckon, AAAI 2020)."""

import numpy as np
from scipy import linalg, sparse, special

from ...data_prep.features import Array
from ...data_prep.samples import UNLABELLED
from .constants import Constants
from .embedding import unit

ROUNDS = 10


def class_sums(rows: Array, labels: Array, classes: int) -> Array:
    known = np.flatnonzero(labels != UNLABELLED)
    members = np.ones(len(known), rows.dtype), (labels[known], known)
    return np.asarray(sparse.csr_array(members, (classes, len(rows))) @ rows)


def class_sizes(labels: Array, classes: int) -> Array:
    """As a column."""
    return np.bincount(labels[labels != UNLABELLED], minlength=classes).astype(np.float32)[:, None]


def whitening(within: Array, ridge: float) -> Array:
    """A matrix that turns rows of about this covariance into rows of unit covariance."""
    within = within + np.eye(len(within), dtype=np.float32) * (
        ridge * within.diagonal().mean() + 1e-6
    )
    return np.asarray(linalg.lapack.strtri(linalg.cholesky(within, check_finite=False))[0])


class Prototypes:
    """Compares rows with each class's centre, where the classes lie furthest apart (Fisher's LDA)."""

    def __init__(self, source: Array, labels: Array, classes: int, constants: Constants) -> None:
        self.scatter, self.constants = source.T @ source, constants
        self.sums, self.sizes = class_sums(source, labels, classes), class_sizes(labels, classes)

    def logits(self, rows: Array, labels: Array) -> Array:
        """Those of `rows` that have labels join the source in shaping the space and the centres."""
        classes, known = len(self.sums), rows[labels != UNLABELLED]
        sizes = (self.sizes + class_sizes(labels, classes)).clip(1)
        means = (self.sums + class_sums(rows, labels, classes)) / sizes
        within = (self.scatter + known.T @ known - means.T @ (sizes * means)) / sizes.sum()
        axes, origin = whitening(within, self.constants.ridge), means.mean(axis=0)
        spread = (means - origin) @ axes
        if classes <= len(axes):
            axes = axes @ np.linalg.qr(spread[1:].T)[0]
        points = (rows - origin) @ axes
        # Where classes overlap, a cosine would be surer than their distance apart warrants.
        reach = np.linalg.norm(spread, axis=1).mean() * np.linalg.norm(points, axis=1)[:, None]
        points, sharpness = unit(points), np.minimum(self.constants.sharpness, reach)
        in_source = unit((self.sums / self.sizes.clip(1) - origin) @ axes)
        in_target = unit(in_source + class_sums(points, labels, classes))
        return np.asarray(sharpness * points @ unit(in_source + 2 * in_target).T)


def evenness(sizes: Array) -> float:
    """The effective number of classes: 0 for one class, and 1 for all alike."""
    mix = sizes / sizes.sum()
    unseen = (len(mix) - 1) / (2 * max(sizes.sum(), len(mix)))  # A sample looks less even.
    return float(np.expm1(special.entr(mix).sum() + unseen) / (len(mix) - 1))


def with_class_mix(logits: Array, levelling: float) -> Array:
    """Probabilities. Above 0, `levelling` draws the classes towards one size (Sinkhorn's
    scaling); below, it favours the large ones (the EM of Saerens et al., 2002)."""
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-60))
    prior = np.ones(odds.shape[1], np.float32)
    for _ in range(ROUNDS):
        sizes = prior * (1 / (odds @ prior) @ odds) + 0.5
        prior = (prior / sizes if levelling > 0 else 1 / sizes) ** np.float32(levelling)
        prior /= prior.max()
    odds *= prior
    odds /= odds.sum(axis=1, keepdims=True)
    return np.asarray(odds)


def surest(probabilities: Array, share: float, eligible: Array) -> Array:
    """Labels for that share of each class."""
    guesses = np.where(eligible, probabilities.argmax(axis=1), UNLABELLED)
    order = np.lexsort((-probabilities.max(axis=1), guesses))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(guesses[order], guesses[order])
    return np.where(
        ranks < np.round(share * np.bincount(guesses + 1)[guesses + 1]), guesses, UNLABELLED
    )


def self_train(
    prototypes: Prototypes, target: Array, first: Array, eligible: Array, given: Array
) -> Array:
    """Probabilities for the target, from the logits of its `first` guesses and any `given` labels."""
    even, vote = prototypes.constants.even, prototypes.constants.vote
    found = evenness(special.softmax(first[eligible], axis=1).sum(axis=0))
    levelling, logits = float(np.clip((found - even) / (1 - even), -0.5, 0.75)), first
    for share in np.linspace(0, 1, ROUNDS):
        chosen = surest(with_class_mix(logits, levelling), share, eligible)
        logits = (1 - vote) * prototypes.logits(
            target, np.where(given == UNLABELLED, chosen, given)
        ) + vote * first
    return with_class_mix(logits, levelling)
