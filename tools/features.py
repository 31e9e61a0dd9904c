"""A frozen trunk's output, computed once per image and view, and kept in the cache by content."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data_prep.cache import cache_folder, cached, file_hash, key_of
from ..data_prep.database import Record, vector_datum, write_description, write_records
from ..data_prep.image_sets import ImageSet
from ..data_prep.whole import locked
from ..prototxt.nets import transform, trunk_net
from ..prototxt.recipe import Recipe
from .model import BATCH, Floats, Model

VIEWS = 2  # the centre crop, and its mirror image


class FeatureCache:
    def __init__(self, recipe: Recipe) -> None:
        assert recipe.weights
        self.weights, self.trunk = recipe.weights, trunk_net(recipe)
        self.transform = transform(recipe, training=False)
        self.key = key_of(recipe.backbone, file_hash(recipe.weights), str(self.trunk))

    def folder(self, images: ImageSet) -> Path:
        return cache_folder() / "features" / key_of(self.key, images.domain.shape)

    def connect(self, images: ImageSet) -> "closing[sqlite3.Connection]":
        self.folder(images).mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.folder(images) / "features.sqlite", timeout=600)
        connection.execute("CREATE TABLE IF NOT EXISTS features (id TEXT PRIMARY KEY, views BLOB)")
        return closing(connection)

    def missing(self, images: ImageSet) -> list[int]:
        """One index for each image that has no features yet."""
        with self.connect(images) as store:
            known = {row[0] for row in store.execute("SELECT id FROM features")}
        return sorted(
            {images.ids[i]: i for i in images.order if images.ids[i] not in known}.values()
        )

    def fill(self, images: ImageSet) -> None:
        """Commits as it goes, so an interruption loses little."""
        if not self.missing(images):  # Then another process's work need not be waited for.
            return
        with locked(self.folder(images)), self.connect(images) as store:
            if not (missing := self.missing(images)):
                return
            outputs = Model(self.trunk, [self.weights], self.transform).run(
                images.load(missing), mirrored=True
            )
            for done, (index, *views) in enumerate(
                zip(missing, *[outputs] * VIEWS, strict=True), start=1
            ):
                store.execute(
                    "INSERT INTO features VALUES (?, ?)",
                    (images.ids[index], np.stack(views).tobytes()),
                )
                if done % (4 * BATCH) == 0:
                    store.commit()
            store.commit()

    def read(self, images: ImageSet, indices: Sequence[int]) -> Iterator[Floats]:
        """Views x features for each image."""
        self.fill(images)
        with self.connect(images) as store:
            for index in indices:
                (views,) = store.execute(
                    "SELECT views FROM features WHERE id = ?", (images.ids[index],)
                ).fetchone()
                yield np.frombuffer(views, np.float32).reshape(VIEWS, -1)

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

        return cached("feature-lmdbs", key_of(self.key, images.fingerprint, views), make)
