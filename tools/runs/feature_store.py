"""One trunk's features in the cache, by each image's content."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from ...data_prep.support.cache import entry_path, mark_used
from ..models.forward import Floats

COMMIT_EVERY = 64  # images, so that an interruption loses little


class DamagedStore(OSError):
    """It has been emptied, so the caller may try again."""


class FeatureStore:
    def __init__(self, key: str) -> None:
        self.key, self.folder = key, entry_path("features", key)
        self.path = self.folder / "features.sqlite"

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as store:
                store.execute(
                    "CREATE TABLE IF NOT EXISTS features (id TEXT PRIMARY KEY, crc INT, views BLOB)"
                )
                yield store
        except sqlite3.DatabaseError as error:
            kind = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if not kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise OSError(f"{self.path}: {error}") from None  # such as a full disk
            self.path.unlink(missing_ok=True)
            raise DamagedStore(f"{self.path} keeps getting damaged.") from None

    def known(self, ids: Iterable[str]) -> set[str]:
        """Those of `ids` that it holds."""
        if not self.path.exists():
            return set()
        mark_used(self.folder)
        query = "SELECT id FROM features WHERE id IN (SELECT value FROM json_each(?))"
        with self.connect() as store:
            return {row[0] for row in store.execute(query, (json.dumps(list(ids)),))}

    def add(self, features: Iterable[tuple[str, Floats]]) -> None:
        with self.connect() as store:
            for done, (name, views) in enumerate(features, start=1):
                row = (name, zlib.crc32(values := views.tobytes()), values)
                store.execute("INSERT INTO features VALUES (?, ?, ?)", row)
                if done % COMMIT_EVERY == 0:
                    store.commit()
            store.commit()

    def read(self, ids: Iterable[str], views: int) -> Iterator[Floats]:
        """Views x features for each image."""
        with self.connect() as store:
            for name in ids:
                found = store.execute("SELECT crc, views FROM features WHERE id = ?", (name,))
                crc, values = found.fetchone() or (0, None)
                if not isinstance(values, bytes) or zlib.crc32(values) != crc:
                    raise sqlite3.DatabaseError
                yield np.frombuffer(values, np.float32).reshape(views, -1)
