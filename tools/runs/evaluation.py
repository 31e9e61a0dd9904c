"""Predictions against labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import harmonic_mean, mean
from typing import NamedTuple

import numpy as np

from ...data_prep.classes import class_key, match_classes
from ...data_prep.image_sets import ImageSet
from ...data_prep.samples import UNKNOWN
from ...data_prep.support.errors import InputError, listed


class Mistake(NamedTuple):
    path: str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True)
class Evaluation:
    classes: list[str]
    confusion: list[list[int]]  # [true class][predicted class]
    mistakes: list[Mistake] = field(default_factory=list, compare=False, repr=False)  # by evaluate

    @property
    def count(self) -> int:
        return sum(map(sum, self.confusion))

    @property
    def accuracy(self) -> float:
        return sum(row[i] for i, row in enumerate(self.confusion)) / self.count

    @property
    def per_class(self) -> dict[str, float]:
        """For the classes that have images."""
        rows = enumerate(zip(self.classes, self.confusion, strict=True))
        return {name: row[i] / sum(row) for i, (name, row) in rows if sum(row)}

    @property
    def class_mean(self) -> float:
        """Here a rare class counts as much as a common one."""
        return mean(self.per_class.values())

    @property
    def h_score(self) -> float | None:
        """The harmonic mean of the unknown images' recall and the other classes' mean recall."""
        others = [share for name, share in self.per_class.items() if name != UNKNOWN]
        if not others or UNKNOWN not in self.per_class:
            return None
        return harmonic_mean([self.per_class[UNKNOWN], mean(others)])


def true_labels(classes: list[str], images: ImageSet, unknown: bool) -> tuple[list[str], list[int]]:
    """A class that the run lacks counts as `unknown`, or without that as one more, never predicted."""
    names, keys = images.domain.classes, set(map(class_key, classes))
    if not names:
        raise InputError(f"{images.domain.path} has no labels to score against.")
    places = dict(zip(names, match_classes(names, classes), strict=True))
    lacking = [name for name in names if places[name] is None]
    if unclear := [name for name in lacking if class_key(name) in keys]:
        raise InputError(
            f"{images.domain.path} has classes spelt in several ways: {listed(unclear)}."
        )
    if lacking == list(names) and not unknown:
        raise InputError(
            f"{images.domain.path} has only classes that the run lacks: {listed(names)}."
        )
    numbers = {name: place for name, place in places.items() if place is not None}
    numbers |= {
        n: classes.index(UNKNOWN) if unknown else len(classes) + i for i, n in enumerate(lacking)
    }
    return classes + lacking * (not unknown), [numbers[names[label]] for label in images.labels]


def score(
    classes: list[str], images: ImageSet, predicted: Iterable[tuple[int, float]], unknown: bool
) -> Evaluation:
    classes, truth = true_labels(classes, images, unknown)
    confusion = np.zeros((len(classes), len(classes)), int)
    mistakes = []
    for path, label, (guess, confidence) in zip(images.paths, truth, predicted, strict=True):
        confusion[label, guess] += 1
        if guess != label:
            mistakes.append(Mistake(path, classes[label], classes[guess], confidence))
    return Evaluation(classes, confusion.tolist(), mistakes)
