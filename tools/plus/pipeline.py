"""From a source-only net to the teacher's soft labels, and from the student to its temperature."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from ...data_prep.features import Array
from ...data_prep.image_sets import ImageSet
from ...data_prep.samples import UNKNOWN, UNLABELLED
from ...data_prep.support.atomic import atomic_write, write_text
from ...data_prep.support.json_files import read_json
from ...prototxt.backbones import bottleneck_head
from ...prototxt.nets import CLASSIFIER
from ...prototxt.recipe import Recipe
from ..runs.domain_pair import MOST_TAUGHT, DomainPair
from ..runs.folder import FIRST_GUESSES, SOFT_LABELS
from ..runs.schema import Json, Taught
from ..runs.validation import Validation, shortened
from .calibration import softening
from .constants import Constants
from .embedding import CHUNK, WIDTH, Embedding
from .teacher import Lesson, teach, with_labels

NOTES = "teacher.json"
AXES_SAMPLE = 1024  # images of each domain that give the principal components
BLIND = "The backbone does not seem to tell these classes apart in the target."


def material(
    pair: DomainPair, plain: Recipe, weights: Path, labels: Array
) -> tuple[Array, Array, Array, Array]:
    """What `teach` takes.

    `plain` and `weights` are a source-only net's. `labels` follow the source's order.
    """

    def chunks(images: ImageSet, indices: Sequence[int]) -> Iterator[Array]:
        """Of the wide features, which would not all fit in memory. Narrow ones, such as a table's,
        are joined by the net's hidden layer, in which straight lines part the classes."""
        requests = [(images, indices)]
        rows, hidden = pair.descriptors(weights, requests), None
        while chunk := list(islice(rows, CHUNK)):
            if len(chunk[0]) < WIDTH:
                hidden = hidden or pair.outputs(plain, "fc7", weights, requests)
                chunk = [np.concatenate(both) for both in zip(chunk, hidden, strict=False)]
            yield np.stack(chunk)

    domains = pair.source, pair.target
    sample = [chunk for images in domains for chunk in chunks(images, images.sample(AXES_SAMPLE))]
    embedding = Embedding(np.concatenate(sample))
    places = np.flatnonzero(labels >= 0)
    places = places[:: -(-len(places) // MOST_TAUGHT)]
    picked = [pair.source.order[place] for place in places], pair.taught
    source, target = (
        np.concatenate([embedding.of(chunk) for chunk in each])
        for each in map(chunks, domains, picked)
    )
    return source, labels[places], target, first_logits(pair, plain, weights)


def first_logits(pair: DomainPair, plain: Recipe, weights: Path) -> Array:
    return np.stack(list(pair.outputs(plain, CLASSIFIER, weights, [(pair.target, pair.taught)])))


def soft_labels(lesson: Lesson, recipe: Recipe) -> Array:
    """Without a class for them, unknown images keep a third of their probabilities."""
    unknown, labels = lesson.unknown[:, None], lesson.probabilities
    if not recipe.settings.unknown:
        return np.asarray(labels + 2 / 3 * unknown * (1 / labels.shape[1] - labels))
    labels = np.pad((1 - unknown) * labels, [(0, 0), (0, len(recipe.classes) - labels.shape[1])])
    labels[:, recipe.classes.index(UNKNOWN)] += lesson.unknown
    return labels


def notes_on(lesson: Lesson, labels: int) -> Json:
    low, high = lesson.interval
    estimate = {"value": lesson.accuracy, "low": low, "high": high}
    return {
        "estimated_accuracy": estimate if lesson.trust else None,
        "no_estimate_reason": None if lesson.trust else BLIND,
        "teacher": {
            "agreement": lesson.agreement,
            "labels": labels,
            "trust": lesson.trust,
            "changed": lesson.changed,
            "confidence": lesson.accuracy,
            "unadapted": lesson.unadapted,
            "unknown": float(lesson.unknown.mean()),
        },
    }


def head_alone(pair: DomainPair) -> bool:
    return pair.recipe.backbone.head is bottleneck_head and bool(pair.cache or pair.recipe.scaling)


def first_net(validation: Validation) -> tuple[Recipe, Path]:
    """The source-only net that gives the first guesses, and its weights."""
    plain = validation.pair.recipe.with_settings(method="source-only")
    if head_alone(validation.pair):
        plain = shortened(replace(plain, brisk=True))
    return plain, validation.train(plain, "source-only", "Source only")


def lesson_for(
    validation: Validation, labels: Array, weights: Path, labelled: Mapping[int, int]
) -> Lesson:
    pair, settings, constants = validation.pair, validation.pair.recipe.settings, Constants()
    plain = pair.recipe.with_settings(method="source-only")
    source, labels, target, logits = material(pair, plain, weights, labels)
    teach_from = partial(teach, source, labels, target, constants=constants, seed=settings.seed)
    unaided = teach_from(logits)
    if not labelled:
        return unaided
    if not unaided.trust and head_alone(pair) and not settings.tune:
        # Without labels the run would be this net's, so that is what they must improve on.
        folder = validation.folder / "whole"
        plain = replace(plain, target=replace(plain.target, classes=()))
        weights = pair.train(replace(plain, folder=folder, snapshots=folder), "Source only")
        unaided = teach_from(logits := first_logits(pair, plain, weights))
    given = np.array([labelled.get(index, UNLABELLED) for index in pair.taught])
    return with_labels(unaided, teach_from(logits, given=given), given, constants)


def with_teacher(validation: Validation, labelled: Mapping[int, int]) -> tuple[Recipe, Json]:
    """Writes the run's soft labels. Returns the recipe to go on with, and entries for result.json."""
    pair, recipe, folder = validation.pair, validation.pair.recipe, validation.folder
    plain = recipe.with_settings(method="source-only")
    if not (folder / NOTES).exists():
        short, weights = first_net(validation)
        # --tune scores on the held-out images, so their labels must not reach it by the teacher.
        labels = validation.kept_labels if recipe.settings.tune else pair.labels
        lesson = lesson_for(validation, labels, weights, labelled)
        pair.write_labels(soft_labels(lesson, recipe), recipe.folder / SOFT_LABELS)
        with atomic_write(recipe.folder / FIRST_GUESSES) as draft:
            ids = np.array([pair.target.ids[index] for index in pair.taught], bytes)
            np.savez(draft, ids=ids, guesses=lesson.guesses, unknown=lesson.unknown)
        trials = {"trials": [asdict(validation.score(short, weights))]}
        write_text(folder / NOTES, json.dumps(notes_on(lesson, len(labelled)) | trials))
    notes = dict(read_json(folder / NOTES, Taught))
    if not (notes["estimated_accuracy"] or recipe.settings.unknown or labelled):
        return plain, notes
    return replace(recipe, soft_labels=recipe.folder / SOFT_LABELS, brisk=head_alone(pair)), notes


def calibrated(validation: Validation, recipe: Recipe, trained: Path, confidence: float) -> Recipe:
    """With the factor on the logits that gives the target's known images that mean confidence."""
    pair, known = validation.pair, 1 - np.load(recipe.folder / FIRST_GUESSES)["unknown"]
    step = -(-len(known) * len(recipe.classes) // 10**6)
    logits = pair.outputs(recipe, CLASSIFIER, trained, [(pair.target, pair.taught[::step])])
    return replace(recipe, softening=softening(np.stack(list(logits)), known[::step], confidence))
