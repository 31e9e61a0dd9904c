"""Takes a run's images to the teacher, and decides whether to trust its answer."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from ..data_prep.features import Array
from ..data_prep.image_sets import ImageSet
from ..prototxt.recipe import Recipe
from .embedding import CHUNK, Embedding
from .evidence import evidence, reason_to_decline, testimony
from .offset import estimate_offset
from .run_format import Json
from .teacher import Teacher, caution_for
from .trainer import Trainer, head

SAMPLE = 2000  # images of each domain from which the offset is estimated
ANCHORS = 1500  # images that span the kernel's space
# An offset of this size is taken off the target, if it explains the shift this well.
LARGE_OFFSET, GOOD_FIT = 0.3, 0.25


class Lesson:
    """`recipe` and `weights` are a source-only net's, and `labels` the source's."""

    def __init__(self, trainer: Trainer, recipe: Recipe, weights: Path, labels: Array) -> None:
        def chunks(images: ImageSet, indices: list[int]) -> Iterator[Array]:
            """Of the wide features, which would not all fit in memory."""
            rows = trainer.descriptors(weights, [(images, indices)])
            while chunk := list(islice(rows, CHUNK)):
                yield np.stack(chunk)

        def guessed(rows: Array) -> Array:
            return np.stack(list(net.run(rows[..., None, None])))

        domains = trainer.source, trainer.target
        picked = [images.sample(SAMPLE) for images in domains]
        source, target = (np.concatenate(list(each)) for each in map(chunks, domains, picked))
        found = estimate_offset(source, np.array(trainer.source.labels)[picked[0]], target)
        net = head(recipe, weights, target.shape[1])
        removed = (
            found.size > LARGE_OFFSET
            and found.misfit < GOOD_FIT
            # In a lopsided target, a wrong offset may lay the largest class neatly over another.
            and not caution_for(guessed(target - found.vector))
        )
        offset = found.vector if removed else 0.0
        both = np.concatenate([source, target - offset])
        embedding = Embedding(both[np.unique(np.arange(ANCHORS) * len(both) // ANCHORS)])

        source_chunks, target_chunks = (chunks(images, images.order) for images in domains)
        source = np.concatenate([embedding.of(rows) for rows in source_chunks])
        moved = (rows - offset for rows in target_chunks)
        parts = ((embedding.of(rows), guessed(rows)) for rows in moved)
        target, guesses = map(np.concatenate, zip(*parts, strict=True))
        unmoved = (
            map(guessed, chunks(trainer.target, trainer.target.order)) if removed else [guesses]
        )
        before = np.concatenate(list(unmoved)).argmax(axis=1)
        self.teacher = Teacher(source, target, guesses)
        taught = self.teacher.probabilities(labels)
        self.labels = taught.argmax(axis=1)

        strength = evidence(
            before, taught, *testimony(source, labels, target, guesses.argmax(axis=1))
        )
        self.notes: Json = {
            "offset": found.size,
            "offset_removed": removed,
            "caution": self.teacher.caution,
            "changed": float(np.mean(self.labels != before)),
            "evidence": strength,
            "declined": reason_to_decline(len(target), found.size, self.teacher.caution, strength),
        }
