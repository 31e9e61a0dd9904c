"""Labels for an unlabelled target, from its features and a source-only net's guesses.

This is selective pseudo-labelling (Wang and Breckon, AAAI 2020) on kernel principal components, with
the target's class mix estimated as it goes (Saerens et al., 2002). docs/plus.md explains each step.
Memory and time grow in proportion to the number of images.
"""

from collections.abc import Collection

import numpy as np
from scipy import linalg, sparse, special

from ...data_prep.features import Array
from ...data_prep.samples import UNLABELLED
from .embedding import unit, with_neighbours

PARTS = ("rounds", "neighbours", "quota", "imbalance", "offset")  # that an ablation may leave out
ROUNDS = 10
RIDGE = 0.5  # added to the within-class variances, in units of their mean
SHARPNESS = 12  # logits per unit of cosine, at most
SOURCE_VOTES = 3  # A class's source centre counts as this many target images.
EVEN, LOPSIDED = 0.88, 0.72  # Imbalance rises from 0 to 1 between these values of `evenness`.
LEVELLING = 0.5  # how much a small class's quota is raised, in an even target


def class_sums(rows: Array, labels: Array, classes: int) -> Array:
    known = np.flatnonzero(labels != UNLABELLED)
    members = np.ones(len(known), rows.dtype), (labels[known], known)
    return np.asarray(sparse.csr_array(members, (classes, len(rows))) @ rows)


def class_sizes(labels: Array, classes: int) -> Array:
    return np.bincount(labels[labels != UNLABELLED], minlength=classes).astype(np.float32)


class Prototypes:
    """Compares rows with each class's centre, where the classes lie furthest apart (Fisher's LDA)."""

    def __init__(self, source: Array, labels: Array, classes: int) -> None:
        known = source[labels != UNLABELLED]
        self.scatter = known.T @ known
        self.sums, self.sizes = class_sums(source, labels, classes), class_sizes(labels, classes)

    def logits(self, rows: Array, labels: Array) -> Array:
        """Those of `rows` that have labels join the source in shaping the space and the centres."""
        classes, width = self.sums.shape
        known = rows[labels != UNLABELLED]
        sizes = (self.sizes + class_sizes(labels, classes)).clip(1)[:, None]
        means = (self.sums + class_sums(rows, labels, classes)) / sizes
        within = (self.scatter + known.T @ known - means.T @ (sizes * means)) / sizes.sum()
        within[np.diag_indices(width)] += RIDGE * within.trace() / width + 1e-6
        root, origin = linalg.cholesky(within), means.mean(axis=0)
        spread = linalg.solve_triangular(root, (means - origin).T, trans="T")
        basis = linalg.svd(spread, full_matrices=False)[0][:, : classes - 1]
        axes = linalg.solve_triangular(root, basis)
        points = (rows - origin) @ axes
        # Where classes overlap, a cosine would be surer than their distance apart warrants.
        reach = np.linalg.norm(spread, axis=0).mean() * np.linalg.norm(points, axis=1)[:, None]
        points, sharpness = unit(points), np.minimum(SHARPNESS, reach)
        in_source = unit((self.sums / self.sizes.clip(1)[:, None] - origin) @ axes)
        in_target = unit(SOURCE_VOTES * in_source + class_sums(points, labels, classes))
        return np.asarray(sharpness * points @ unit(in_source + in_target).T)


def evenness(sizes: Array) -> float:
    """The effective number of classes: 0 for one class, and 1 for all alike."""
    mix = sizes / sizes.sum()
    unseen = (len(mix) - 1) / (2 * max(sizes.sum(), len(mix)))  # A sample looks less even.
    return float(np.expm1(special.entr(mix).sum() + unseen) / (len(mix) - 1))


def imbalance_of(guesses: Array) -> float:
    """0 if the guesses seem to hold all classes alike, and 1 if they are clearly lopsided."""
    return float(np.interp(evenness(guesses.sum(axis=0)), (LOPSIDED, EVEN), (1, 0)))


def with_estimated_mix(logits: Array, strength: float) -> Array:
    """Probabilities, after a few EM steps on the class mix."""
    probabilities = special.softmax(logits, axis=1)
    for _ in range(3):
        prior = strength * np.log(probabilities.sum(axis=0) + 0.5)
        probabilities = special.softmax(logits + prior, axis=1)
    return np.asarray(probabilities)


def surest(probabilities: Array, share: float, levelling: float) -> Array:
    """Labels for that share of each class. `levelling` favours the small classes."""
    guesses, (count, classes) = probabilities.argmax(axis=1), probabilities.shape
    labels = np.full(count, UNLABELLED)
    for label in np.unique(guesses):
        members = np.flatnonzero(guesses == label)
        quota = share * len(members) * (count / classes / len(members)) ** levelling
        labels[members[np.argsort(-probabilities[members, label])[: round(quota)]]] = label
    return labels


def log_likelihoods(guesses: Array, sizes: Array) -> Array:
    """The net's log probabilities, without the class mix that it learned from the source."""
    learned = np.where(sizes, sizes.clip(sizes.max() / 100), 1e30)
    return np.asarray(np.log(guesses + 1e-4) - np.log(learned))


class Teacher:
    """The domains are embedded. `guesses` are the source-only net's probabilities for the target."""

    def __init__(
        self, source: Array, target: Array, guesses: Array, without: Collection[str] = ()
    ) -> None:
        self.source, self.guesses, self.without = source, guesses, without
        self.target = target if "neighbours" in without else with_neighbours(target)
        self.imbalance = 0 if "imbalance" in without else imbalance_of(guesses)

    def probabilities(self, source_labels: Array) -> Array:
        """For the target."""
        prototypes = Prototypes(self.source, source_labels, self.guesses.shape[1])
        imbalance = self.imbalance
        logits = net = log_likelihoods(self.guesses, prototypes.sizes)
        vote = np.where(prototypes.sizes, imbalance * net, -np.inf)  # An empty class never wins.
        levelling = 0 if "quota" in self.without else LEVELLING * (1 - imbalance)
        for share in [0] if "rounds" in self.without else np.arange(1, ROUNDS + 1) / ROUNDS:
            chosen = surest(with_estimated_mix(logits, imbalance), share, levelling)
            logits = prototypes.logits(self.target, chosen) + vote
        return with_estimated_mix(logits, imbalance)
