"""One domain's images into one LMDB."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from caffe.proto import caffe_pb2

from .database import Domain, Record, is_database, write_description, write_records
from .folders import read_folder
from .images import Image, planes
from .lists import read_list
from .samples import Samples, has_image_suffix
from .support.atomic import atomic_write, require_new
from .support.errors import InputError
from .support.parallel import map_ahead

PAPER_SIZE = 256
MAX_SIZE = 4096


def find_samples(
    source: Path, root: Path | None = None, labelled: bool = True, skip_bad: bool = False
) -> Samples:
    if is_database(source):
        raise InputError(f"{source} is an LMDB already.")
    if not source.exists():
        raise InputError(f"There is no folder or list file at {source}.")
    if not source.is_dir() and not has_image_suffix(source.name):
        return read_list(source, root, labelled)
    if root:
        raise InputError(f"--root is for lists, and {source} is none.")
    if source.is_dir():
        return read_folder(source, labelled, skip_bad)
    return Samples.unlabelled(source.parent, [source.name])


def decode_all(
    samples: Samples,
    size: tuple[int, int] | None,
    grey: bool = False,
    skip_bad: bool = False,
    resize: str = "bilinear",
) -> Iterator[tuple[int, bytes, Image]]:
    """Yields each image's index, the hash of its file, and its planes. Names every bad file at the end."""

    def load(path: str) -> tuple[bytes, Image] | str:
        try:
            content = samples.read(path)
            return hashlib.sha256(content).digest(), planes(content, size, grey, resize)
        except OSError as error:
            return f"{samples.root / path}: {error.strerror}"
        except ValueError as error:
            return f"{samples.root / path}: {error}"

    bad = []
    for index, loaded in enumerate(map_ahead(load, samples.paths, "Images")):
        if isinstance(loaded, str):
            bad.append(loaded)
        elif skip_bad or not bad:
            yield index, *loaded
    if bad and len(bad) == len(samples.paths):
        raise InputError(f"None of the {len(bad)} images can be read. The first is {bad[0]}.")
    summary, names = (
        f"{len(bad)} of {len(samples.paths)} images cannot be read",
        "\n  ".join(["", *bad]),
    )
    if bad and not skip_bad:
        raise InputError(f"{summary}. Mend or remove them (c2dan also takes --skip-bad).{names}")
    if bad:
        print(f"{summary}, and are left out:{names}", file=sys.stderr)


@lru_cache(maxsize=16)
def before_the_pixels(channels: int, height: int, width: int) -> bytes:
    size = channels * height * width
    datum = caffe_pb2.Datum(channels=channels, height=height, width=width, data=bytes(size))
    return bytes(datum.SerializeToString()[:-size])


def datum_of(values: Image, label: int) -> bytes:
    """Serialised fields can be joined, which copies the pixels once and not four times."""
    after = caffe_pb2.Datum(label=label).SerializeToString()
    return b"".join([before_the_pixels(*values.shape), values.data, after])


def record_key(digest: bytes) -> str:
    return digest[:16].hex()


def write_domain(
    samples: Samples, out: Path, shape: tuple[int, ...], skip_bad: bool = False
) -> Domain:
    """Records are keyed, and so ordered, by their files' hashes.

    That mixes the classes for readers that do not shuffle, and owes nothing to labels or paths.
    """
    paths: dict[bytes, str] = {}

    def records() -> Iterator[Record]:
        copies: Counter[bytes] = Counter()
        for index, digest, image in decode_all(
            samples, (shape[1], shape[2]), shape[0] == 1, skip_bad
        ):
            key = f"{record_key(digest)}_{copies[digest]}".encode()
            copies[digest] += 1
            paths[key] = samples.paths[index]
            yield key, datum_of(image, samples.labels[index])

    write_records(out, records())
    domain = Domain(out, len(paths), shape, tuple(samples.classes))
    write_description(out, domain, [paths[key] for key in sorted(paths)])
    return domain


def prepare(samples: Samples, out: Path, size: int = PAPER_SIZE, skip_bad: bool = False) -> Domain:
    if not 1 <= size <= MAX_SIZE:
        raise InputError(f"The size is {size}; it must be from 1 to {MAX_SIZE}.")
    with atomic_write(out) as draft:
        require_new(out)
        return replace(write_domain(samples, draft, (3, size, size), skip_bad), path=out)
