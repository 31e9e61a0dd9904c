"""What a Python program may pass in place of a path: images, arrays, lists, DataFrames, (X, y)."""

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps

from . import tables
from .features import Features, as_matrix, finite_features, in_order, label_names
from .images import eight_bits
from .samples import Samples, has_image_suffix
from .support.errors import InputError, listed

ORIGIN = Path("<memory>")  # what messages call it
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def is_one_image(given: Any) -> bool:
    pixels = isinstance(given, np.ndarray) and given.ndim == 3 and given.shape[2] in (1, 3, 4)
    return isinstance(given, PIL.Image.Image) or (pixels and given.shape[1:] != (1, 1))


def is_pair(given: Any) -> bool:
    """(X, y), and not two images or two paths."""
    return (
        isinstance(given, tuple)
        and len(given) == 2
        and not any(is_path(part) or is_one_image(part) for part in given)
    )


def encoded(image: Any) -> bytes:
    """As a file, so that it is read as files are. An array is height x width (x RGB or RGBA)."""
    if not isinstance(image, PIL.Image.Image):
        pixels = np.asarray(image)
        if pixels.dtype.kind not in "biuf" or not (pixels.ndim == 2 or is_one_image(pixels)):
            raise InputError(f"{pixels.dtype} of shape {pixels.shape} is not height x width x RGB")
        if pixels.dtype.kind in "iu" and 0 <= pixels.min() <= pixels.max() < 256:
            pixels = pixels.astype(np.uint8)
        image = PIL.Image.fromarray(
            eight_bits(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
        )
    image, file = PIL.ImageOps.exif_transpose(image), io.BytesIO()
    image.save(file, "PNG" if image.mode in PNG_MODES else "TIFF", compress_level=0)
    return file.getvalue()


def from_frame(frame: Any) -> tuple[Any, Any, tuple[str, ...]]:
    """A DataFrame's images or features, its labels, and the features' names. Headings mean what
    they do in a file."""
    header = list(map(str, frame.columns))
    label = tables.label_columns(header)
    if len(label) > 1:
        raise InputError(f"Which of {[header[i] for i in label]} is the label? Name one 'label'.")
    labels = frame.iloc[:, label[0]] if label else None
    for column, first in enumerate(frame.iloc[0] if len(frame) else ()):
        if is_one_image(first) or (is_path(first) and has_image_suffix(os.fspath(first))):
            return list(frame.iloc[:, column]), labels, ()
    others = {*label, *tables.headed(header, tables.INDEX), *tables.headed(header, tables.SPLIT)}
    kept = [column for column in range(len(header)) if column not in others]
    if words := [header[i] for i in kept if frame.dtypes.iloc[i].kind not in "biuf"]:
        raise InputError(f"These columns hold no numbers: {listed(words)}. The labels' is 'label'.")
    names = () if tables.is_numbering(header) else tuple(header[i] for i in kept)
    return frame.iloc[:, kept].to_numpy(np.float64, na_value=np.nan), labels, names


def read_in_memory(
    given: Any, labelled: bool, skip_bad: bool, columns: Sequence[str]
) -> Samples | Features:
    """Whatever has no path is named by its number, from 0."""
    items, labels = given if is_pair(given) else (given, None)
    names: tuple[str, ...] = ()
    if hasattr(items, "columns"):
        items, own, names = from_frame(items)
        labels = own if labels is None else labels
    if is_one_image(items):
        items = [items]
    try:
        items = items if isinstance(items, np.ndarray) else list(items)
        first = items[0]
    except (TypeError, IndexError):
        raise InputError(f"This {type(given).__name__} holds no images and no features.") from None
    classes = []
    if labelled and labels is not None:
        values = np.array(np.asarray(labels).tolist())  # pandas keeps text as objects.
        classes = label_names(ORIGIN, values, len(items))
    paths = [os.fspath(x) if is_path(x) else str(i) for i, x in enumerate(items)]
    samples = (
        Samples.named(ORIGIN, paths, classes) if classes else Samples.unlabelled(ORIGIN, paths)
    )
    if is_path(first) or is_one_image(first) or (np.ndim(first) == 2 and min(np.shape(first)) > 1):
        held: dict[str, Callable[[], bytes]] = {
            path: partial(encoded, x)
            for path, x in zip(paths, items, strict=True)
            if not is_path(x)
        }
        return replace(samples, root=Path().absolute(), held=held)
    try:
        matrix = as_matrix(ORIGIN, np.asarray(items))
    except ValueError as error:
        raise InputError(str(error)) from None
    return finite_features(*in_order(ORIGIN, matrix, names, columns), samples, skip_bad)
