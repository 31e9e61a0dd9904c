"""The one image decoder: files in, Caffe's BGR planes out, as a viewer would show the picture.

Pillow decodes. It keeps 8 bits of each colour, so deep PNG and TIFF files go to libraries that keep
all. OpenCV resizes, which gives the pixels of upstream's `convert_imageset`.
"""

import io
from typing import Any

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from .support.errors import InputError
from .support.parallel import fork_safe_lock

Image = NDArray[np.uint8]
Array = NDArray[Any]
MAX_PIXELS = 1 << 28
FORMATS = ["JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "JPEG2000", "TIFF"]
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
ORIENTATION = 0x112  # the tag, in EXIF and TIFF
FULL_SCALES = (1, 255, 4095, 65535)

OPENING = fork_safe_lock()


def require_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"more than {MAX_PIXELS} pixels")


def upright(image: Array, orientation: object) -> Array:
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    flipped, mirrored = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return image[:: -1 if flipped else 1, :: -1 if mirrored else 1]


def eight_bits(samples: Array) -> Image:
    """Files do not say how much of their range they use, so white is the least full scale that
    holds the picture. One that would then be nearly flat, or has negative values, is stretched."""
    if samples.dtype == np.uint8:
        return samples
    values = samples.astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    black, white = 0.0, next((scale for scale in FULL_SCALES if high <= scale), high)
    if high > low and (low < 0 or high - low < white / 8):
        black, white = low, high
    levels = np.nan_to_num((values - black) * (255 / (white - black)))
    return np.asarray(levels.clip(0, 255).round(), np.uint8)


def on_white(colours: Image, alpha: Array) -> Image:
    if not alpha.any():  # A spare byte, as in many bitmaps: no picture is wholly transparent.
        return colours
    opacity = eight_bits(alpha).astype(np.uint16)
    return np.asarray((colours * opacity + 255 * (255 - opacity) + 127) // 255, np.uint8)


def decode_tiff(content: bytes) -> Image | None:
    """The first page, if it is grey or RGB. Further bands count only if they are called alpha."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        require_size(page.imagelength, page.imagewidth)
        kind = page.photometric
        if page.bitspersample not in (8, 12, 16, 32, 64) or kind not in (1, 2):
            return None
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        orientation = page.tags.valueof(ORIENTATION)
    bands = np.concatenate(list(planes), axis=2)
    extra = list(enumerate(page.extrasamples, bands.shape[2] - len(page.extrasamples)))
    alpha = [band for band, meaning in extra if meaning]
    image = eight_bits(bands[..., : 3 if bands.shape[2] - len(alpha) >= 3 else 1])
    if alpha and page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA:
        clear = 255 - eight_bits(bands[..., alpha[:1]])  # The colours are multiplied already.
        image = np.minimum(image, 255 - clear) + clear
    elif alpha:
        image = on_white(image, bands[..., alpha[:1]])
    return upright(image, orientation)


def open_picture(content: bytes) -> PIL.Image.Image:
    formats = FORMATS
    if content[4:8] == b"ftyp":
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats = [*FORMATS, "HEIF"]
    with OPENING:  # Pillow's own limit, which is the whole program's, is below a phone's photos.
        limit, PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS, None
        try:
            return PIL.Image.open(io.BytesIO(content), formats=formats)
        finally:
            PIL.Image.MAX_IMAGE_PIXELS = limit


def decode_picture(content: bytes) -> Image:
    picture = open_picture(content)
    require_size(*picture.size)
    if picture.format in ("JPEG", "MPO") and picture.mode == "RGB":
        # The same libjpeg-turbo as Pillow's, but straight into an array: a third faster.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        if (pixels := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is not None:
            return upright(pixels, picture.getexif().get(ORIENTATION))
    picture.load()
    grey, clear = PIL.Image.getmodebase(picture.mode) == "L", picture.has_transparency_data
    if picture.format == "PNG" and content[24] == 16:
        from imagecodecs import png_decode

        samples = png_decode(content)
    elif picture.mode in ("RGB", "L", "I", "F", "I;16", "I;16B") and not clear:
        samples = np.asarray(picture)
    else:
        samples = np.asarray(picture.convert(("L" if grey else "RGB") + "A" * clear))
    samples = np.atleast_3d(samples)
    if samples.shape[2] in (2, 4):
        image = on_white(eight_bits(samples[..., :-1]), samples[..., -1:])
    else:
        image = eight_bits(samples)
    return upright(image, picture.getexif().get(ORIENTATION))


def decode(content: bytes) -> Image:
    """Height x width x RGB, or x 1 for a grey picture."""
    if not content:
        raise InputError("the file is empty")
    try:
        image = decode_tiff(content) if content.startswith(TIFF_STARTS) else None
        return np.ascontiguousarray(decode_picture(content) if image is None else image)
    except (InputError, MemoryError):
        raise
    except Exception:  # A damaged file raises errors of many kinds.
        raise InputError("cut short, damaged, or in a format that cannot be read") from None


def is_grey(content: bytes) -> bool:
    return bool(decode(content).shape[2] == 1)


def bicubic(image: Image, size: tuple[int, int], crop: bool) -> Image:
    """With antialiasing. With `crop`, the picture keeps its proportions, and its middle is taken."""
    picture = PIL.Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    (height, width), (rows, columns) = image.shape[:2], size
    if crop:
        rows, columns = max(rows, columns * height // width), max(columns, rows * width // height)
    top, left = (rows - size[0]) // 2, (columns - size[1]) // 2
    box = (
        left * width / columns,
        top * height / rows,
        (left + size[1]) * width / columns,
        (top + size[0]) * height / rows,
    )
    return np.asarray(picture.resize(size[::-1], PIL.Image.Resampling.BICUBIC, box))


def planes(
    content: bytes, size: tuple[int, int] | None, grey: bool = False, resize: str = "bilinear"
) -> Image:
    """Channels x height x width, resized to `size` (height, width).

    `resize` is bilinear, bicubic or bicubic-crop, as convert_imageset, SigLIP and DINOv2 do it.
    """
    image: cv2.typing.MatLike = decode(content)
    if size and resize != "bilinear":
        image = np.atleast_3d(bicubic(np.asarray(image, np.uint8), size, resize == "bicubic-crop"))
    if grey and image.shape[2] == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if size and resize == "bilinear":
        image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_LINEAR)
    out = np.empty((1 if grey else 3, *image.shape[:2]), np.uint8)
    if image.shape[2:] == (3,):
        cv2.split(image, list(out[::-1]))
    else:
        out[:] = image.reshape(out.shape[1:])
    return out
