"""Trainings before the run's own, without the labels of some source images.

A source-only trial starts the teacher of c2dan-plus off. Short trials of the run's own method give its
accuracy on those held-out images, by which --tune chooses its loss weights. None reads a target label.
"""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.features import Array
from ..data_prep.json_files import read_json
from ..data_prep.samples import UNLABELLED
from ..data_prep.whole import write_text
from ..prototxt.recipe import ALL_METHODS, LossWeights, Recipe
from . import training
from .run_format import Json, Teacher
from .trainer import Trainer

TRIALS = "trials"
PSEUDO_LABELS = "pseudo_labels"
SHORTENING = 4


@dataclass(frozen=True)
class Trial:
    loss_weights: LossWeights
    iterations: int
    held_out: int
    held_out_right: int
    held_out_class_mean: float


def hold_out(labels: Array) -> Array:
    """The places of a tenth of each class, or of about 1000 images. A class under 5 keeps all."""
    step = max(10, len(labels) // 1000)
    return np.sort(
        np.concatenate([np.flatnonzero(labels == c)[4::step] for c in np.unique(labels)])
    )


class Trials:
    """Arrays follow each domain's `order`, which owes nothing to labels or paths."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.recipe, source = trainer, trainer.recipe, trainer.source
        self.folder = self.recipe.folder / TRIALS
        self.labels = np.array(source.labels)[source.order]
        self.held_out = hold_out(self.labels)
        self.kept_labels = self.labels.copy()
        self.kept_labels[self.held_out] = UNLABELLED

    def train(self, name: str, title: str, **changes: Any) -> tuple[Recipe, Path]:
        if not (labels := self.folder / "source_labels").exists():
            self.trainer.write_labels(self.kept_labels.repeat(self.trainer.copies).tolist(), labels)
        recipe = replace(
            self.recipe,
            target=replace(self.recipe.target, classes=()),
            folder=self.folder / name,
            snapshots=self.folder / name,
            source_labels=labels,
            **changes,
        )
        return recipe, self.trainer.train(recipe, title)

    def teach(self, trusting: bool) -> Json:
        """Writes the run's pseudo-labels, and for trials a set made without the held-out labels.

        Returns what the teacher found.
        """
        if not (notes := self.folder / "teacher.json").exists():
            from .lesson import Lesson  # SciPy is slow to import.

            trainer = self.trainer
            recipe, weights = self.train("source-only", "Source only", method="source-only")
            lesson = Lesson(trainer, recipe, weights, self.labels)
            if trusting:
                lesson.notes["declined"] = None
            if not lesson.notes["declined"]:
                for labels, folder in (
                    (lesson.teacher.probabilities(self.kept_labels).argmax(axis=1), self.folder),
                    (lesson.labels, self.recipe.folder),
                ):
                    if not (folder / PSEUDO_LABELS).exists():
                        trainer.write_labels(labels.tolist(), folder / PSEUDO_LABELS)
            write_text(notes, json.dumps(lesson.notes))
        return dict(read_json(notes, Teacher))

    def trial(self, number: int, method: str, loss_weights: LossWeights) -> Trial:
        recipe, weights = self.train(
            str(number),
            f"Trial {number}",
            method=method,
            loss_weights=loss_weights,
            iterations=-(-self.recipe.iterations // SHORTENING),
            pseudo_labels=self.folder / PSEUDO_LABELS if ALL_METHODS[method].taught else None,
        )
        source = self.trainer.source
        requests = [(source, [source.order[place] for place in self.held_out])]
        guesses = [p.argmax() for p in self.trainer.outputs(recipe, "prob", weights, requests)]
        truth = self.labels[self.held_out]
        right = np.equal(guesses, truth)
        by_class = [right[truth == label].mean() for label in np.unique(truth)] or [0]
        mean = float(np.mean(by_class))
        return Trial(loss_weights, recipe.iterations, len(guesses), int(right.sum()), mean)

    def rank(self, method: str, candidates: list[LossWeights]) -> list[Trial]:
        """Best first. Weights at which training diverges are left out, unless all do."""
        trials = []
        for number, loss_weights in enumerate(candidates, start=1):
            try:
                trials.append(self.trial(number, method, loss_weights))
            except training.Diverged as error:
                if number == len(candidates) and not trials:
                    raise
                print(f"Trial {number} is left out. {error}", file=sys.stderr)
        return sorted(trials, key=lambda trial: -trial.held_out_right)
