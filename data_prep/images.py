"""The one image decoder: files in, Caffe's BGR planes out, as a viewer would show the picture."""

import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

MAX_PIXELS = 1 << 28
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))  # OpenCV reads both on import.
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")

import cv2 as cv2  # noqa: E402  # Other modules take it from here.

Image = NDArray[np.uint8]
JPEG_START = b"\xff\xd8"


def orientations(image: Image) -> Iterator[Image]:
    for turns in range(4):
        yield np.rot90(image, turns)
        yield np.rot90(image, turns)[:, ::-1]


def on_white(colours: Image, stored: NDArray[np.generic]) -> Image:
    """Applies the alpha of `stored`, which OpenCV gives only without turning the picture upright."""
    layers = (stored.astype(np.uint16) >> 8 if stored.itemsize == 2 else stored).astype(np.uint8)
    fitting = [turned for turned in orientations(layers) if turned.shape[:2] == colours.shape[:2]]
    upright = min(
        fitting, key=lambda turned: cv2.norm(turned[..., :3].copy(), colours, cv2.NORM_L1)
    )
    alpha = upright[..., 3:].astype(np.uint16)
    return np.asarray((upright[..., :3] * alpha + 255 * (255 - alpha) + 127) // 255, np.uint8)


def decode(content: bytes) -> Image:
    """Height x width x BGR."""
    if not content:
        raise InputError("the file is empty")
    buffer = np.frombuffer(content, np.uint8)
    try:
        image = cv2.imdecode(buffer, cv2.IMREAD_COLOR)
        if image is None:
            raise InputError("cut short, damaged, or in a format that OpenCV does not read")
        if not content.startswith(JPEG_START):
            stored = cv2.imdecode(buffer, cv2.IMREAD_UNCHANGED)
            if stored is not None and stored.shape[2:] == (4,) and stored.dtype.kind == "u":
                return on_white(np.asarray(image, np.uint8), stored)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from None
        too_large = "MAX_IMAGE" in str(error)
        raise InputError(
            f"more than {MAX_PIXELS} pixels" if too_large else "cannot be decoded"
        ) from None
    return np.asarray(image, np.uint8)


def is_grey(content: bytes) -> bool:
    stored = cv2.imdecode(np.frombuffer(content or b" ", np.uint8), cv2.IMREAD_ANYCOLOR)
    return stored is not None and stored.ndim == 2


def planes(content: bytes, size: tuple[int, int] | None, grey: bool = False) -> Image:
    """Channels x height x width, stretched to `size` (height, width) as `convert_imageset` does."""
    image: cv2.typing.MatLike = decode(content)
    if grey:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if size:
        image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_LINEAR)
    out = np.empty((1 if grey else 3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(out))
    return out
