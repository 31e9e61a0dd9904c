"""LMDBs in a given order, as `convert_imageset` writes them and as image layers read them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from caffe.proto import caffe_pb2

from .database import Domain, Record, read_records, write_description, write_records
from .images import is_grey, planes
from .lists import read_caffe_list
from .prepare import datum_of, decode_all
from .samples import Samples
from .support.cache import cached, key_of, stamp
from .support.errors import InputError


def requested_size(height: int, width: int) -> tuple[int, int] | None:
    if min(height, width) < 0 or (height == 0) != (width == 0):
        raise InputError(
            f"Cannot resize to {height} x {width}: give both the height and the width."
        )
    return (height, width) if height else None


def write_in_order(
    samples: Samples,
    out: Path,
    size: tuple[int, int] | None,
    grey: bool,
    encoding: str | None = None,
    same_size: bool = False,
    skip_bad: bool = False,
    numbers: Sequence[int] = (),
) -> int:
    """`encoding` is a suffix such as "png", or "" for each file's own. Keys start with the rising
    `numbers`, or else count from 0. Returns the records written."""
    paths: list[str] = []
    shapes: list[tuple[int, ...]] = []

    def records() -> Iterator[Record]:
        for index, _, image in decode_all(samples, size, grey, skip_bad):
            path, label = samples.paths[index], samples.labels[index]
            shapes[:] = shapes or [image.shape]
            if same_size and image.shape != shapes[0]:
                raise InputError(f"{path} is {image.shape}, but {paths[0]} is {shapes[0]}.")
            if encoding is None:
                value = datum_of(image, label)
            else:
                suffix = f".{encoding.lstrip('.')}" if encoding else Path(path).suffix
                if not cv2.haveImageWriter(suffix):
                    raise InputError(f"Cannot encode images as {suffix}.")
                packed = cv2.imencode(suffix, np.dstack(list(image)))[1].tobytes()
                value = caffe_pb2.Datum(data=packed, label=label, encoded=True).SerializeToString()
            paths.append(path)
            yield (
                f"{numbers[index] if numbers else index:08d}_{path}".encode(errors="replace")[:511],
                value,
            )

    write_records(out, records())
    write_description(out, Domain(out, len(paths), shapes[0], tuple(samples.classes)), paths)
    return len(paths)


def decoded_database(path: Path, grey: bool | None = None) -> Path:
    """`path` if its records are raw, or else a raw copy in the cache. None keeps grey images grey."""
    first = next(read_records(path))[1]
    if not first.encoded:
        return path

    def records() -> Iterator[Record]:
        for key, datum in read_records(path):
            try:
                yield (
                    key,
                    datum_of(
                        planes(datum.data, None, is_grey(first.data) if grey is None else grey),
                        datum.label,
                    ),
                )
            except InputError as error:
                raise InputError(
                    f"{path}, record {key.decode(errors='replace')}: {error}."
                ) from None

    def make(out: Path) -> None:
        write_records(out, records())
        for name in ("classes.txt", "manifest.json", "paths.json"):
            if (path / name).exists():
                (out / name).write_bytes((path / name).read_bytes())

    return cached("decoded", key_of(path.resolve(), stamp(path / "data.mdb"), grey), make)


def database_for_layer(serialised: bytes) -> Path:
    """Caffe calls this for an ImageData layer, or a Data layer on encoded records."""
    layer = caffe_pb2.LayerParameter.FromString(serialised)
    if layer.type != "ImageData":
        forced = layer.transform_param
        colour = forced.force_color or layer.data_param.force_encoded_color
        return decoded_database(
            Path(layer.data_param.source), False if colour else forced.force_gray or None
        )
    param = layer.image_data_param
    samples, lines = read_caffe_list(Path(param.source), param.root_folder)
    size, grey = requested_size(param.new_height, param.new_width), not param.is_color
    files = [samples.root.absolute() / path for path in samples.paths]
    stamps = [(file, file.exists() and stamp(file)) for file in files]
    key = key_of(stamps, lines, samples.labels, samples.classes, size, grey)
    return cached(
        "decoded", key, lambda out: write_in_order(samples, out, size, grey, numbers=lines)
    )
