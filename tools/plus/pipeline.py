"""From a source-only trial to the teacher's labels, and the decision whether to trust them."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from ...data_prep.features import Array
from ...data_prep.image_sets import ImageSet
from ...data_prep.support.atomic import write_text
from ...data_prep.support.json_files import read_json
from ...prototxt.recipe import Recipe
from ..runs import schema
from ..runs.domain_pair import DomainPair, head
from ..runs.validation import Validation
from .embedding import CHUNK, Embedding
from .evidence import evidence, nearest_source_labels, reason_to_decline
from .offset import estimate_offset
from .teacher import Teacher, imbalance_of

PSEUDO_LABELS = "pseudo_labels"
SAMPLE = 2000  # images of each domain from which the offset is estimated
ANCHORS = 1500  # images that span the kernel's space
# An offset of this size is taken off the target, if it explains the shift this well.
LARGE_OFFSET, GOOD_FIT = 0.3, 0.25


def teach(validation: Validation, without: Collection[str] = ()) -> tuple[Recipe, schema.Json]:
    """The recipe to go on with, and what the teacher found.

    Writes the run's pseudo-labels, and for trials a set made without the held-out labels.
    """
    pair, recipe = validation.pair, validation.pair.recipe
    plain = recipe.with_settings(method="source-only")
    if not (stored := validation.folder / "teacher.json").exists():
        teacher, notes = fit_teacher(
            pair, plain, validation.train(plain, "source-only", "Source only"), without
        )
        if recipe.settings.trust_teacher:
            notes["declined"] = None
        uses = (validation.kept_labels, validation.folder), (pair.labels, recipe.folder)
        for labels, folder in () if notes["declined"] else uses:
            pair.write_labels(teacher.probabilities(labels).argmax(axis=1), folder / PSEUDO_LABELS)
        write_text(stored, json.dumps(notes))
    notes = dict(read_json(stored, schema.Teacher))
    taught = replace(recipe, pseudo_labels=recipe.folder / PSEUDO_LABELS)
    return plain if notes["declined"] else taught, notes


def fit_teacher(
    pair: DomainPair, recipe: Recipe, weights: Path, without: Collection[str]
) -> tuple[Teacher, schema.Json]:
    """`recipe` and `weights` are a source-only net's."""

    def chunks(images: ImageSet, indices: list[int]) -> Iterator[Array]:
        """Of the wide features, which would not all fit in memory."""
        rows = pair.descriptors(weights, [(images, indices)])
        while chunk := list(islice(rows, CHUNK)):
            yield np.stack(chunk)

    def guessed(rows: Array) -> Array:
        return np.stack(list(net.run(rows[..., None, None])))

    domains = pair.source, pair.target
    picked = [images.sample(SAMPLE) for images in domains]
    source, target = (np.concatenate(list(each)) for each in map(chunks, domains, picked))
    found = estimate_offset(source, np.array(pair.source.labels)[picked[0]], target)
    net = head(recipe, weights, target.shape[1])
    removed = (
        "offset" not in without
        and found.size > LARGE_OFFSET
        and found.misfit < GOOD_FIT
        # In a lopsided target, a wrong offset may lay the largest class neatly over another.
        and not imbalance_of(guessed(target - found.vector))
    )
    offset = found.vector if removed else 0.0
    both = np.concatenate([source, target - offset])
    embedding = Embedding(both[np.unique(np.arange(ANCHORS) * len(both) // ANCHORS)])

    source_chunks, target_chunks = (chunks(images, images.order) for images in domains)
    source = np.concatenate([embedding.of(rows) for rows in source_chunks])
    moved = (rows - offset for rows in target_chunks)
    parts = ((embedding.of(rows), guessed(rows)) for rows in moved)
    target, guesses = map(np.concatenate, zip(*parts, strict=True))
    unmoved = map(guessed, chunks(pair.target, pair.target.order)) if removed else [guesses]
    before = np.concatenate(list(unmoved)).argmax(axis=1)
    teacher = Teacher(source, target, guesses, without)
    taught = teacher.probabilities(pair.labels)

    strength = evidence(
        before, taught, *nearest_source_labels(source, pair.labels, target, guesses.argmax(axis=1))
    )
    return teacher, {
        "offset": found.size,
        "offset_removed": removed,
        "caution": teacher.imbalance,
        "changed": float(np.mean(taught.argmax(axis=1) != before)),
        "evidence": strength,
        "declined": reason_to_decline(len(target), found.size, teacher.imbalance, strength),
    }
