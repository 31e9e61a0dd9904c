"""A frozen trunk's output, computed once per image and view, and kept in the cache by content."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data_prep.database import Record, vector_datum, write_description, write_records
from ...data_prep.image_sets import ImageSet
from ...data_prep.support.cache import cached, entry_path, file_hash, key_of
from ...data_prep.support.locks import locked
from ...prototxt.nets import transform, trunk_net
from ...prototxt.recipe import Recipe
from ..models.forward import BATCH, Floats, Model

VIEWS = 2  # the centre crop, and its mirror image


class DamagedStore(OSError):
    pass


class FeatureCache:
    def __init__(self, recipe: Recipe) -> None:
        assert recipe.weights
        self.weights, self.trunk = recipe.weights, trunk_net(recipe)
        self.transform = transform(recipe, training=False)
        self.key = key_of(recipe.settings.backbone, file_hash(recipe.weights), str(self.trunk))

    def folder(self, images: ImageSet) -> Path:
        return entry_path("features", key_of(self.key, images.domain.shape))

    @contextmanager
    def connect(self, images: ImageSet) -> Iterator[sqlite3.Connection]:
        """A damaged store is emptied, and the caller gets a DamagedStore to try again on."""
        path = self.folder(images) / "features.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=600)) as store:
                store.execute(
                    "CREATE TABLE IF NOT EXISTS features (id TEXT PRIMARY KEY, crc INT, views BLOB)"
                )
                yield store
        except sqlite3.OperationalError as error:  # such as a full disk
            raise OSError(f"{path}: {error}") from None
        except sqlite3.DatabaseError:
            path.unlink(missing_ok=True)
            raise DamagedStore(f"{path} keeps getting damaged.") from None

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
                values = np.stack(views).tobytes()
                row = (images.ids[index], zlib.crc32(values), values)
                store.execute("INSERT INTO features VALUES (?, ?, ?)", row)
                if done % (4 * BATCH) == 0:
                    store.commit()
            store.commit()

    def read(self, images: ImageSet, indices: Sequence[int], tries: int = 2) -> Iterator[Floats]:
        """Views x features for each image."""
        done = 0
        try:
            self.fill(images)
            with self.connect(images) as store:
                for index in indices:
                    query = "SELECT crc, views FROM features WHERE id = ?"
                    crc, views = store.execute(query, (images.ids[index],)).fetchone() or (0, None)
                    if not isinstance(views, bytes) or zlib.crc32(views) != crc:
                        raise sqlite3.DatabaseError
                    yield np.frombuffer(views, np.float32).reshape(VIEWS, -1)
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
