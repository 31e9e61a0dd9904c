"""Unpacks the wanted files of a tar or zip archive, and only inside their folder."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from ..support.cache import cached, key_of, stamp
from ..support.errors import InputError

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")


def members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Regular files only: no link or device is ever made."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as packed:
            yield from ((m.filename, packed.open(m)) for m in packed.infolist() if not m.is_dir())
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield member.name, file


def unpack(archive: Path, folders: frozenset[str]) -> Path:
    """Into the cache: the files that lie under a folder with one of these names."""

    def make(out: Path) -> None:
        try:
            for name, file in members(archive):
                path = PurePosixPath(name)
                if path.is_absolute() or ".." in path.parts:
                    raise InputError(
                        f"{archive} holds {name!r}, which lies outside the archive's folder."
                    )
                if folders.intersection(path.parts[:-1]):
                    (out / path).parent.mkdir(parents=True, exist_ok=True)
                    with (out / path).open("wb") as copy:
                        shutil.copyfileobj(file, copy)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{archive} is cut short or damaged: {error}") from None

    return cached("archives", key_of(archive.resolve(), stamp(archive), sorted(folders)), make)
