"""A domain on disk: an LMDB of Caffe's Datum records, with its description beside it.

data.mdb        the records
manifest.json   the format's version, and the fields of Domain
paths.json      where each record came from, in the records' order
classes.txt     line i names class i, loosely and exactly; the Data layer matches classes by it
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import lmdb
import msgspec
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from caffe.proto import caffe_pb2

from .classes import class_line, numbered_folders
from .images import decode
from .samples import UNLABELLED
from .support.atomic import flush
from .support.errors import InputError
from .support.json_files import damaged, read_json
from .support.parallel import fork_safe_lock

FORMAT = 2
READING = fork_safe_lock()
Record = tuple[bytes, bytes]  # key, serialised Datum


@dataclass(frozen=True)
class Domain:
    path: Path
    count: int
    shape: tuple[int, ...]  # channels, height, width
    classes: tuple[str, ...]  # empty when unlabelled
    columns: tuple[str, ...] = ()  # the names of features, if they have any

    @property
    def holds_features(self) -> bool:
        return self.shape[1:] == (1, 1)

    @property
    def content(self) -> str:
        if self.holds_features:
            return f"vectors of {self.shape[0]} features"
        return " x ".join(map(str, self.shape)) + " images"

    def __str__(self) -> str:
        labels = f"{len(self.classes)} classes" if self.classes else "unlabelled"
        return f"{self.count} {self.content if self.holds_features else 'images'}, {labels}"


Positive = Annotated[int, msgspec.Meta(gt=0)]


@dataclass(frozen=True)
class Manifest:
    format: Positive
    count: Positive
    shape: tuple[Positive, Positive, Positive]
    classes: tuple[str, ...]
    columns: tuple[str, ...] = ()


def is_database(path: Path) -> bool:
    return (path / "data.mdb").is_file()


def put_growing(environment: lmdb.Environment, batch: list[Record]) -> None:
    while True:
        try:
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(batch)
            return
        except lmdb.MapFullError:
            environment.set_mapsize(2 * environment.info()["map_size"])


def write_records(folder: Path, records: Iterable[Record]) -> None:
    """The disk catches up in the background, so the caller's last flush has little to wait for."""
    records = iter(records)
    try:
        with (
            lmdb.open(str(folder), map_size=1 << 26, sync=False, lock=False) as environment,
            ThreadPoolExecutor(1) as disk,
        ):
            flushing = disk.submit(flush, folder / "data.mdb")
            while batch := list(islice(records, 32)):
                put_growing(environment, batch)
                if flushing.done():
                    flushing.result()
                    flushing = disk.submit(flush, folder / "data.mdb")
            flushing.result()
    except lmdb.Error as error:
        raise OSError(f"Could not write the LMDB {folder.name}: {error}") from None


def write_description(folder: Path, domain: Domain, paths: list[str]) -> None:
    fields = {name: value for name, value in asdict(domain).items() if name != "path"}
    (folder / "manifest.json").write_text(json.dumps({"format": FORMAT, **fields}, indent=1))
    (folder / "paths.json").write_text(json.dumps(paths, indent=0))
    keys = "".join(map(class_line, domain.classes))
    (folder / "classes.txt").write_text(keys, encoding="utf-8", errors="surrogateescape")


@contextmanager
def opened(path: Path) -> Iterator[lmdb.Environment]:
    """Briefly: py-lmdb opens a path once per process, and keeps the pages that were read."""
    if (path / "CURRENT").exists():
        raise InputError(
            f"{path} is a LevelDB, which is not supported. Convert the images to an LMDB."
        )
    if not is_database(path):
        raise InputError(f"There is no LMDB at {path}. 'c2dan prepare' makes one.")
    try:
        with READING, lmdb.open(str(path), readonly=True, lock=False, map_size=1) as environment:
            used = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
            if (path / "data.mdb").stat().st_size < used:
                raise InputError(f"The LMDB {path} is cut short.")
            if not environment.stat()["entries"]:
                raise InputError(f"The LMDB {path} is empty.")
            yield environment
    except lmdb.Error as error:
        raise InputError(f"Cannot read the LMDB {path}: {error}") from None


def read_records(path: Path) -> Iterator[tuple[bytes, Any]]:
    """Each key with its Datum."""
    records: list[Record] = []
    while True:
        with opened(path) as environment, environment.begin() as transaction:
            cursor = transaction.cursor()
            if records and not (cursor.set_key(records[-1][0]) and cursor.next()):
                return
            records = [(bytes(key), bytes(value)) for key, value in islice(cursor, 64)]
        try:
            yield from ((key, caffe_pb2.Datum.FromString(value)) for key, value in records)
        except DecodeError as error:
            raise InputError(f"Cannot read the LMDB {path}: {error}") from None


def read_domain(path: Path) -> Domain:
    """Describes one of our LMDBs from its manifest, and any other by reading it through."""
    first = next(read_records(path))[1]
    shape = (first.channels, first.height, first.width)
    if not (manifest := path / "manifest.json").exists():
        if (path / "paths.json").exists():
            raise InputError(f"{manifest} is missing. Make the LMDB again.")
        if first.encoded:
            shape = decode(first.data).transpose(2, 0, 1).shape
        labels = [datum.label for _, datum in read_records(path)]
        return Domain(path, len(labels), shape, tuple(map(str, range(max(labels) + 1))))
    fields = read_json(manifest, Manifest, FORMAT)
    with opened(path) as environment:
        count = environment.stat()["entries"]
    if count != fields.count:
        raise InputError(
            f"The LMDB {path} has {count} records, but {manifest} says {fields.count}."
        )
    if not first.encoded and shape != fields.shape:
        raise damaged(manifest, f"the records have the shape {shape}")
    if (path / "classes.txt").read_bytes().count(b"\n") != len(fields.classes):
        raise damaged(manifest, "it and classes.txt differ in their classes")
    return Domain(path, count, fields.shape, fields.classes, fields.columns)


def require_same_columns(domain: Domain, columns: Sequence[str]) -> None:
    if columns and domain.columns and domain.columns != tuple(columns):
        raise InputError(f"{domain.path} has other columns than the source, or in another order.")


def stored_folders(domain: Domain, most: int | None) -> dict[str, str]:
    """`numbered_folders` of the first records."""
    names, paths = dict(enumerate(domain.classes)), (read_paths(domain) or [])[:most]
    if not (names and all(map(str.isdecimal, domain.classes)) and any("/" in p for p in paths)):
        return {}
    records = islice(read_records(domain.path), most)
    return numbered_folders(paths, (names.get(datum.label, "") for _, datum in records))


def read_paths(domain: Domain) -> list[str] | None:
    """Where each record came from, if the LMDB says."""
    if not (file := domain.path / "paths.json").exists():
        return None
    if len(paths := read_json(file, list[str])) != domain.count:
        raise damaged(file, f"it has {len(paths)} paths for {domain.count} records")
    return paths


def packed_floats(field: int, values: NDArray[Any]) -> bytes:
    """A repeated float field, to append to a serialised message. Assigning a list is far slower.

    Packed floats are encoded like bytes, under their own field's tag.
    """
    as_bytes = caffe_pb2.Datum(data=np.asarray(values, "<f4").tobytes()).SerializeToString()
    return bytes([field << 3 | 2]) + bytes(as_bytes[1:])


def vector_datum(values: NDArray[Any], label: int = UNLABELLED) -> bytes:
    header = caffe_pb2.Datum(channels=values.size, height=1, width=1, label=label)
    return bytes(header.SerializeToString()) + packed_floats(header.FLOAT_DATA_FIELD_NUMBER, values)
