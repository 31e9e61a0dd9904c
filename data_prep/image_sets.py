"""A domain's images behind one interface, whether they are files or an LMDB."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from .cache import cached, key_of
from .convert import decoded_database
from .database import Domain, is_database, read_domain, read_records
from .errors import InputError
from .images import Image
from .prepare import decode_all, find_samples, record_key, write_domain
from .samples import Samples


class ImageSet(ABC):
    domain: Domain  # Its path is where the images came from.
    paths: list[str]
    labels: list[int]

    @property
    @abstractmethod
    def ids(self) -> list[str]:
        """Equal for equal images."""

    @property
    @abstractmethod
    def order(self) -> list[int]:
        """The images as they stand in the LMDB that training reads."""

    @abstractmethod
    def load(self, indices: Sequence[int]) -> Iterator[Image]:
        """`indices` follow `order`, or rise."""

    @abstractmethod
    def database(self) -> Path: ...

    @cached_property
    def fingerprint(self) -> str:
        return key_of(
            [(self.ids[i], self.labels[i]) for i in self.order],
            self.domain.classes,
            self.domain.shape,
        )


class FileImages(ImageSet):
    def __init__(
        self, origin: Path, samples: Samples, shape: tuple[int, ...], skip_bad: bool = False
    ) -> None:
        if skip_bad:
            samples = samples.only(
                [index for index, _, _ in decode_all(samples, (1, 1), skip_bad=True)]
            )
        self.samples, self.paths, self.labels = samples, samples.paths, samples.labels
        self.domain = Domain(origin, len(samples.paths), shape, tuple(samples.classes))

    @cached_property
    def ids(self) -> list[str]:
        try:
            return [
                record_key(hashlib.sha256((self.samples.root / path).read_bytes()).digest())
                for path in self.paths
            ]
        except OSError:
            for _ in decode_all(self.samples, (1, 1)):  # It names every bad file.
                pass
            raise

    @cached_property
    def order(self) -> list[int]:
        return sorted(range(len(self.paths)), key=self.ids.__getitem__)

    def load(self, indices: Sequence[int]) -> Iterator[Image]:
        channels, height, width = self.domain.shape
        return (
            image
            for _, _, image in decode_all(
                self.samples.only(indices), (height, width), channels == 1
            )
        )

    def database(self) -> Path:
        return cached(
            "decoded",
            self.fingerprint,
            lambda out: write_domain(self.samples, out, self.domain.shape),
        )


class StoredImages(ImageSet):
    def __init__(self, origin: Path) -> None:
        self.stored = decoded_database(origin)
        self.domain = read_domain(origin)
        self.keys, self.labels = [], []
        for key, datum in read_records(self.stored):
            self.keys.append(key.decode(errors="replace"))
            self.labels.append(datum.label)
        listed = origin / "paths.json"
        self.paths = json.loads(listed.read_text()) if listed.exists() else self.keys

    @cached_property
    def ids(self) -> list[str]:
        return [
            record_key(hashlib.sha256(image.tobytes()).digest()) for image in self.load(self.order)
        ]

    @property
    def order(self) -> list[int]:
        return list(range(len(self.labels)))

    def load(self, indices: Sequence[int]) -> Iterator[Image]:
        wanted, last = set(indices), max(indices, default=0)
        for index, (_, datum) in zip(range(last + 1), read_records(self.stored), strict=False):
            if index not in wanted:
                continue
            if (datum.channels, datum.height, datum.width) != self.domain.shape or not datum.data:
                raise InputError(
                    f"The records of {self.domain.path} must be 8-bit images of one size."
                )
            yield np.frombuffer(datum.data, np.uint8).reshape(self.domain.shape)

    def database(self) -> Path:
        return self.domain.path


def open_images(
    source: Path, shape: tuple[int, ...], labelled: bool = True, skip_bad: bool = False
) -> ImageSet:
    """Files are stretched to `shape`; an LMDB keeps its own."""
    source = source.absolute()
    if is_database(source):
        return StoredImages(source)
    return FileImages(source, find_samples(source, labelled=labelled), shape, skip_bad)
