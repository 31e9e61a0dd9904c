"""A domain on disk: an LMDB of Caffe's Datum records, with its description beside it.

data.mdb        the records
manifest.json   the format's version, and the fields of Domain
paths.json      where each record came from, in the records' order
classes.txt     line i is the key of class i; the Data layer matches classes by it
"""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import lmdb

from caffe.proto import caffe_pb2

from .errors import InputError
from .samples import class_key
from .whole import flush

FORMAT = 1
Record = tuple[bytes, bytes]  # key, serialised Datum


@dataclass(frozen=True)
class Domain:
    path: Path
    count: int
    shape: tuple[int, ...]  # channels, height, width
    classes: tuple[str, ...]  # empty when unlabelled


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
    keys = "".join(class_key(name).replace("\n", " ") + "\n" for name in domain.classes)
    (folder / "classes.txt").write_text(keys, encoding="utf-8", errors="surrogateescape")


def read_datums(path: Path) -> Iterator[Any]:
    if not is_database(path):
        raise InputError(f"There is no LMDB at {path}. 'c2dan prepare' makes one.")
    try:
        with lmdb.open(str(path), readonly=True, lock=False, map_size=1) as environment:
            used = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
            if (path / "data.mdb").stat().st_size < used:
                raise InputError(f"The LMDB {path} is cut short.")
            if not environment.stat()["entries"]:
                raise InputError(f"The LMDB {path} is empty.")
            with environment.begin() as transaction:
                for _, value in transaction.cursor():
                    yield caffe_pb2.Datum.FromString(value)
    except lmdb.Error as error:
        raise InputError(f"Cannot read the LMDB {path}: {error}") from None


def read_domain(path: Path) -> Domain:
    """Describes one of our LMDBs from its manifest, and any other by reading it through."""
    manifest = path / "manifest.json"
    if is_database(path) and manifest.exists():
        fields = json.loads(manifest.read_text())
        if fields["format"] > FORMAT:
            raise InputError(f"{path} was written by a later release of c2dan; upgrade.")
        return Domain(path, fields["count"], tuple(fields["shape"]), tuple(fields["classes"]))
    seen = [
        (datum.label, (datum.channels, datum.height, datum.width)) for datum in read_datums(path)
    ]
    classes = max(label for label, _ in seen) + 1
    return Domain(path, len(seen), seen[0][1], tuple(map(str, range(classes))))
