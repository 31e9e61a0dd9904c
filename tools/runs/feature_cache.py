"""A frozen trunk's output, computed once per image and view, and kept in the cache by content."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data_prep.database import Record, vector_datum, write_description, write_records
from ...data_prep.image_sets import ImageSet
from ...data_prep.support.cache import cached, file_hash, key_of
from ...data_prep.support.locks import locked
from ...prototxt.nets import transform, trunk_net
from ...prototxt.recipe import Recipe
from ..models.forward import Floats, Model
from .cluster import CURRENT, passes
from .feature_store import DamagedStore, FeatureStore


class FeatureCache:
    def __init__(self, recipe: Recipe) -> None:
        assert recipe.weights
        self.weights, self.trunk = recipe.weights, trunk_net(recipe)
        self.transform, self.views = transform(recipe, training=False), recipe.backbone.views
        self.key = key_of(recipe.settings.backbone, file_hash(recipe.weights), str(self.trunk))

    def store(self, images: ImageSet) -> FeatureStore:
        return FeatureStore(key_of(self.key, images.domain.shape))

    def missing(self, images: ImageSet) -> list[int]:
        """One index for each image that has no features yet."""
        known, ids = self.store(images).known(images.ids), images.ids
        return sorted({ids[i]: i for i in images.order if ids[i] not in known}.values())

    def fill(self, images: ImageSet) -> None:
        if not self.missing(images):  # Then another process's work need not be waited for.
            return
        with locked(self.store(images).folder):
            if missing := self.missing(images):
                net, weights, mirrored = self.trunk, self.weights, self.views > 1
                if cluster := CURRENT.get():
                    outputs = passes(
                        cluster, net, weights, self.transform, images, missing, mirrored
                    )
                else:
                    model = Model(net, [weights], self.transform)
                    outputs = model.run(images.load(missing), mirrored)
                each = zip(missing, *[outputs] * self.views, strict=True)
                self.store(images).add((images.ids[i], np.stack(views)) for i, *views in each)

    def read(self, images: ImageSet, indices: Sequence[int], tries: int = 2) -> Iterator[Floats]:
        """Views x features for each image."""
        done = 0
        try:
            self.fill(images)
            for views in self.store(images).read((images.ids[i] for i in indices), self.views):
                yield views
                done += 1
        except DamagedStore:
            if not tries:
                raise
            yield from self.read(images, indices[done:], tries - 1)

    def database(self, images: ImageSet, views: int) -> Path:
        """An LMDB with a record for each image and each of its first `views`."""

        def make(out: Path) -> None:
            widths = set()

            def records() -> Iterator[Record]:
                for place, rows in enumerate(self.read(images, images.order)):
                    widths.add(rows.shape[1])
                    label = images.labels[images.order[place]]
                    for view in range(views):
                        yield b"%08d_%d" % (place, view), vector_datum(rows[view], label)

            write_records(out, records())
            domain = replace(
                images.domain, count=views * images.domain.count, shape=(*widths, 1, 1)
            )
            write_description(
                out, domain, [images.paths[i] for i in images.order for _ in range(views)]
            )

        return cached("lmdbs", key_of(self.key, images.fingerprint, views), make)
