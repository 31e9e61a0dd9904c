"""Trials: trainings before the run's own, without the labels of some source images.

They give the accuracy on those held-out images, by which --tune chooses. None reads a target label.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data_prep.features import Array
from ...data_prep.samples import UNLABELLED
from ...prototxt.recipe import Recipe
from .caffe_process import Diverged
from .domain_pair import DomainPair
from .folder import TRIALS

SHORTENING = 4


@dataclass(frozen=True)
class Trial:
    loss_weights: Mapping[str, float]
    iterations: int
    held_out: int
    held_out_right: int
    held_out_class_mean: float


def hold_out(labels: Array) -> Array:
    """The places of a tenth of each class, or of about 1000 images. A class under 5 keeps all."""
    step = max(10, len(labels) // 1000)
    places = [np.flatnonzero(labels == label)[4::step] for label in np.unique(labels)]
    return np.sort(np.concatenate(places))


def shortened(recipe: Recipe) -> Recipe:
    return recipe.with_settings(iterations=-(-recipe.settings.iterations // SHORTENING))


class Validation:
    """Arrays follow each domain's `order`, which owes nothing to labels or paths."""

    def __init__(self, pair: DomainPair) -> None:
        self.pair, self.folder = pair, pair.recipe.folder / TRIALS
        self.held_out = hold_out(pair.labels)
        self.kept_labels = pair.labels.copy()
        self.kept_labels[self.held_out] = UNLABELLED

    def train(self, recipe: Recipe, name: str, title: str) -> Path:
        labels, folder = self.folder / "source_labels", self.folder / name
        self.pair.write_labels(self.kept_labels.repeat(self.pair.copies), labels)
        recipe = replace(recipe, source_labels=labels)
        target = replace(recipe.target, classes=())
        return self.pair.train(
            replace(recipe, target=target, folder=folder, snapshots=folder), title
        )

    def trial(self, recipe: Recipe, number: int) -> Trial:
        return self.score(recipe, self.train(recipe, str(number), f"Trial {number}"))

    def score(self, recipe: Recipe, weights: Path) -> Trial:
        source = self.pair.source
        requests = [(source, [source.order[place] for place in self.held_out])]
        guesses = [p.argmax() for p in self.pair.outputs(recipe, "prob", weights, requests)]
        right = np.equal(guesses, truth := self.pair.labels[self.held_out])
        mean = float(np.mean([right[truth == label].mean() for label in np.unique(truth)] or 0))
        settings = recipe.settings
        return Trial(settings.loss_weights, settings.iterations, len(right), int(right.sum()), mean)

    def rank(self, recipe: Recipe, candidates: Sequence[Mapping[str, float]]) -> list[Trial]:
        """Best first. Weights at which training diverges are left out, unless all do."""
        trials, short = [], shortened(recipe)
        for number, weights in enumerate(candidates, start=1):
            try:
                trials.append(self.trial(short.with_settings(loss_weights=weights), number))
            except Diverged as error:
                if number == len(candidates) and not trials:
                    raise
                print(f"Trial {number} is left out. {error}", file=sys.stderr)
        return sorted(trials, key=lambda trial: -trial.held_out_right)
