"""Soft labels for an unlabelled target, from its features and a source-only net's logits.

docs/plus.md explains each step.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from ...data_prep.features import Array
from ...data_prep.samples import UNLABELLED
from ...data_prep.support.parallel import cores
from .calibration import agreement, expected_accuracy, interval, softening
from .constants import Constants
from .corrections import corrected
from .embedding import nearest_neighbours, with_neighbours
from .familiarity import chance_of_unknown, familiarity
from .self_training import Prototypes, evenness, self_train

MEMBERS = 6
SIDE_BY_SIDE = 1 << 24  # logits, of all the members that run at once


@dataclass(frozen=True)
class Lesson:
    probabilities: Array  # of each source class, if the image is of one; not calibrated
    confidences: Array  # calibrated
    unknown: Array  # the chance that it is of none
    guesses: Array  # the source-only net's
    agreement: float
    trust: float  # from 0, for the source-only net's answer, to 1
    changed: float  # the share of images that get another class than the source-only net's
    # For the images of the source's classes:
    accuracy: float
    interval: tuple[float, float]
    unadapted: float  # the source-only net's accuracy


def bootstrap(labels: Array, random: np.random.Generator) -> Array:
    """Places drawn with replacement, in which each class keeps its size."""
    sizes = np.bincount(labels)
    starts = np.cumsum(sizes) - sizes
    return np.argsort(labels, kind="stable")[starts[labels] + random.integers(sizes[labels])]


def with_labels(unaided: Lesson, lesson: Lesson, given: Array, constants: Constants) -> Lesson:
    """The `lesson` from the `given` labels, with the estimate that they correct and narrow."""
    # The labelled images are the doubtful ones, so their accuracy is not the target's. But they
    # show by what factor the teacher's count of its own mistakes is off.
    classes = lesson.probabilities.shape[1]
    places = np.flatnonzero((given != UNLABELLED) & (given < classes))
    wrong = np.sum(unaided.probabilities[places].argmax(axis=1) != given[places])
    prior = constants.worth * (1 - unaided.accuracy) + 1
    factor = (wrong + prior) / (np.sum(1 - unaided.confidences[places]) + prior)
    accuracy = max(1 / classes, float(1 - factor * (1 - lesson.accuracy)))
    unadapted = min(accuracy, lesson.unadapted * accuracy / lesson.accuracy)
    sure = interval(accuracy, 1 / (1 / (constants.worth + len(places)) + 1 / len(given)))
    return replace(lesson, accuracy=accuracy, interval=sure, unadapted=unadapted)


def teach(
    source: Array,
    labels: Array,
    target: Array,
    logits: Array,
    constants: Constants,
    seed: int = 0,
    given: Array | None = None,
) -> Lesson:
    """The domains are embedded. The `logits` are for the target, and so are the labels that a user
    has `given`: UNLABELLED for most, and the number of classes for an unknown thing."""
    given = np.full(len(target), UNLABELLED) if given is None else given
    (count, classes), guesses = logits.shape, logits.argmax(axis=1)
    neighbours = nearest_neighbours(target, constants.neighbours)
    familiar = familiarity(source, labels, target, guesses, neighbours)
    unknown, usual = chance_of_unknown(familiar, constants)
    unknown = np.where(given == UNLABELLED, unknown, given == classes)
    known, given = 1 - unknown + 1e-6, np.where(given == classes, UNLABELLED, given)
    logits = corrected(logits, target, given)

    rows, first = with_neighbours(target, logits, neighbours)
    eligible = unknown <= max(0.5, unknown.min())
    # The mean logit is partly shift, and partly the class mix. Each member takes off another share.
    # If the source is lopsided itself, a lopsided mean is to be expected.
    most = min(1, evenness(np.bincount(labels, minlength=classes)) / constants.even)
    biases = np.linspace(0, most, MEMBERS, dtype=np.float32)[:, None] * logits.mean(axis=0)

    def member(number: int) -> Array:
        drawn = bootstrap(labels, np.random.default_rng([seed, number]))
        prototypes = Prototypes(source[drawn], labels[drawn], classes, constants)
        return self_train(prototypes, rows, first - biases[number], eligible, given)

    # Small products run faster side by side than each on all cores. Large ones take much memory.
    workers = min(cores(), max(1, SIDE_BY_SIDE // logits.size))
    with threadpool_limits(1 if workers > 1 else None), ThreadPoolExecutor(workers) as pool:
        votes = reduce(np.add, pool.map(member, range(MEMBERS))) / MEMBERS
    starts = [(logits - bias).argmax(axis=1) for bias in biases]

    agreed = agreement(votes, starts, known)
    trust = float(np.clip(agreed / constants.blind - 1, 0, 1))
    # Prototypes treat all classes alike, and would find a very rare one too often.
    say, accuracy = (
        trust * (1 - constants.vote) * min(1, 2 * most),
        expected_accuracy(agreed, classes),
    )
    blend = np.log(say * votes + (1 - say) * special.softmax(logits, axis=1) + 1e-6)
    blend = corrected(blend, target, given) * (familiar / usual).clip(max=1)[:, None]
    blend[given != UNLABELLED] = np.where(
        given[given != UNLABELLED, None] == np.arange(classes), 0, blend.min()
    )
    calibrated = special.softmax(softening(blend, known, accuracy) * blend, axis=1)
    return Lesson(
        special.softmax(2 * blend, axis=1),  # A student follows flatter labels less well.
        calibrated.max(axis=1),
        unknown,
        guesses,
        agreed,
        trust,
        float(np.mean(blend.argmax(axis=1) != guesses)),
        accuracy,
        interval(accuracy, 1 / (1 / constants.worth + 1 / count)),
        float(np.average(calibrated[np.arange(count), guesses], weights=known)),
    )
