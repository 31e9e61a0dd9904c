"""A domain's images behind one interface, whether they are files or an LMDB.

A feature vector counts as an image of one pixel, with a channel for each feature.
"""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from .classes import numbered_folders
from .convert import decoded_database
from .database import (
    Domain,
    is_database,
    read_domain,
    read_paths,
    read_records,
    require_same_columns,
    vector_datum,
    write_description,
    write_records,
)
from .features import Array, Features, is_feature_file, read_features
from .prepare import datum_of, decode_all, find_samples, record_key
from .samples import UNLABELLED, Samples
from .support.cache import cached, key_of
from .support.errors import InputError
from .support.json_files import damaged


class ImageSet(ABC):
    domain: Domain  # Its path is where the images came from.
    paths: list[str]
    labels: list[int]
    resize = "bilinear"  # of files

    @cached_property
    def ids(self) -> list[str]:
        """Equal for equal images."""
        images = self.load(range(self.domain.count))
        return [record_key(hashlib.sha256(image.tobytes()).digest()) for image in images]

    @cached_property
    def order(self) -> list[int]:
        """The images as they stand in the LMDB that training reads."""
        return sorted(range(self.domain.count), key=self.ids.__getitem__)

    @abstractmethod
    def load(self, indices: Sequence[int]) -> Iterator[Array]:
        """`indices` follow `order`, or rise."""

    def write(self, out: Path) -> None:
        """An LMDB, in `order`."""
        datum = vector_datum if self.domain.holds_features else datum_of
        records = (
            (b"%010d" % place, datum(image, self.labels[self.order[place]]))
            for place, image in enumerate(self.load(self.order))
        )
        write_records(out, records)
        write_description(out, self.domain, [self.paths[index] for index in self.order])

    def database(self) -> Path:
        return cached("lmdbs", key_of(self.fingerprint, self.resize), self.write)

    def sample(self, most: int) -> list[int]:
        """Indices spread evenly over `order`."""
        count = min(most, len(self.order))
        return [self.order[i * len(self.order) // count] for i in range(count)]

    @cached_property
    def numbered_folders(self) -> dict[str, str]:
        if not self.domain.classes:
            return {}
        return numbered_folders(self.paths, (self.domain.classes[n] for n in self.labels))

    @cached_property
    def fingerprint(self) -> str:
        return key_of(
            [(self.ids[i], self.labels[i]) for i in self.order],
            self.domain.classes,
            self.domain.shape,
        )


class FileImages(ImageSet):
    def __init__(
        self,
        origin: Path,
        samples: Samples,
        shape: tuple[int, ...],
        skip_bad: bool = False,
        resize: str = "bilinear",
    ) -> None:
        if skip_bad:
            samples = samples.only(
                [index for index, _, _ in decode_all(samples, (1, 1), skip_bad=True)]
            )
        self.samples, self.paths, self.labels = samples, samples.paths, samples.labels
        self.resize = resize
        self.domain = Domain(origin, len(samples.paths), shape, tuple(samples.classes))

    @cached_property
    def ids(self) -> list[str]:
        try:
            return [
                record_key(hashlib.sha256(self.samples.read(path)).digest()) for path in self.paths
            ]
        except (OSError, InputError):
            for _ in decode_all(self.samples, (1, 1)):  # It names every bad file.
                pass
            raise

    def load(self, indices: Sequence[int]) -> Iterator[Array]:
        channels, height, width = self.domain.shape
        return (
            image
            for _, _, image in decode_all(
                self.samples.only(indices), (height, width), channels == 1, resize=self.resize
            )
        )


class StoredImages(ImageSet):
    def __init__(self, origin: Path, labelled: bool = True) -> None:
        self.domain, self.stored = read_domain(origin), decoded_database(origin)
        keys, labels = [], []
        for key, datum in read_records(self.stored):
            keys.append(key.decode(errors="replace"))
            labels.append(datum.label)
        self.paths = read_paths(self.domain) or keys
        classes, used = self.domain.classes, sorted(set(labels))
        if used[-1] >= len(classes):
            raise damaged(origin / "manifest.json", f"it has no class for the label {used[-1]}")
        if not labelled or not classes:
            classes, labels = (), [UNLABELLED] * len(labels)
        elif used[0] < 0:
            raise InputError(
                f"{origin}: record {keys[labels.index(used[0])]} has no label, but others have. "
                "Label them all; a target also takes --unlabelled."
            )
        # Caffe's tools keep a list's numbers. Those that no record has are no classes.
        self.renumbered = len(used) < len(classes) and all(map(str.isdecimal, classes))
        if self.renumbered:
            classes, labels = (
                tuple(classes[n] for n in used),
                np.searchsorted(used, labels).tolist(),
            )
        self.domain, self.labels = replace(self.domain, classes=classes), labels

    @cached_property
    def order(self) -> list[int]:
        return list(range(len(self.labels)))

    def load(self, indices: Sequence[int]) -> Iterator[Array]:
        wanted, last = set(indices), max(indices, default=0)
        for index, (_, datum) in zip(range(last + 1), read_records(self.stored), strict=False):
            if index not in wanted:
                continue
            if (datum.channels, datum.height, datum.width) != self.domain.shape or not (
                datum.data or self.domain.holds_features
            ):
                raise InputError(
                    f"The records of {self.domain.path} must be 8-bit images, or vectors, of one size."
                )
            values = (
                np.frombuffer(datum.data, np.uint8)
                if datum.data
                else np.array(datum.float_data, np.float32)
            )
            yield values.reshape(self.domain.shape)

    def database(self) -> Path:
        return super().database() if self.renumbered else self.domain.path


class FeatureFile(ImageSet):
    def __init__(self, features: Features) -> None:
        self.rows, samples = features.rows, features.samples
        self.paths, self.labels = samples.paths, samples.labels
        shape, classes = (self.rows.shape[1], 1, 1), tuple(samples.classes)
        self.domain = Domain(samples.root, len(self.rows), shape, classes, features.columns)

    def load(self, indices: Sequence[int]) -> Iterator[Array]:
        return (self.rows[index].reshape(self.domain.shape) for index in indices)


class Repeated(ImageSet):
    """`images` in their order, each as often as `copies` says."""

    def __init__(self, images: ImageSet, copies: Array) -> None:
        self.images, self.indices = images, np.repeat(images.order, copies.astype(int)).tolist()
        self.domain = replace(images.domain, count=len(self.indices))
        self.paths = [images.paths[i] for i in self.indices]
        self.labels = [images.labels[i] for i in self.indices]
        self.ids = [images.ids[i] for i in self.indices]
        self.order, self.resize = list(range(len(self.indices))), images.resize

    def load(self, indices: Sequence[int]) -> Iterator[Array]:
        copies = Counter(self.indices[i] for i in indices)
        for image, count in zip(self.images.load([*copies]), copies.values(), strict=True):
            yield from [image] * count


def open_images(
    source: Path,
    shape: tuple[int, ...],
    labelled: bool = True,
    skip_bad: bool = False,
    columns: Sequence[str] = (),
    resize: str = "bilinear",
) -> ImageSet:
    """Files are resized to `shape`; an LMDB and features keep their own. Named features are put
    in the order of `columns`."""
    source, width = source.absolute(), shape[0] if shape[1:] == (1, 1) else 0
    if is_database(source):
        stored = StoredImages(source, labelled)
        require_same_columns(stored.domain, columns)
        return stored
    if is_feature_file(source):
        return FeatureFile(read_features(source, labelled, skip_bad, width, columns))
    samples = find_samples(source, labelled=labelled, skip_bad=skip_bad)
    if width:
        raise InputError(f"{source} holds images, where a file of features is needed.")
    return FileImages(source, samples, shape, skip_bad, resize)
