"""The demo's two domains: digits drawn in OpenCV's fonts, and handwritten ones.

The handwritten digits ship with scikit-learn: UCI's "Optical Recognition of Handwritten Digits"
(Alpaydin and Kaynak, 1998), 1797 images of 8 x 8.
"""

from pathlib import Path

import cv2
import numpy as np

from ..images import Image

SIDE = 8
FONTS = (
    cv2.FONT_HERSHEY_SIMPLEX,
    cv2.FONT_HERSHEY_PLAIN,
    cv2.FONT_HERSHEY_DUPLEX,
    cv2.FONT_HERSHEY_COMPLEX,
    cv2.FONT_HERSHEY_TRIPLEX,
    cv2.FONT_HERSHEY_SCRIPT_SIMPLEX,
)


def draw_digit(digit: int, random: np.random.Generator) -> Image:
    """In a random font, weight, slant and width, a little warped, and as tall as the image."""
    canvas = np.zeros((128, 128), np.uint8)
    cv2.putText(canvas, str(digit), (40, 88), int(random.choice(FONTS)), 2, (255,))
    bold = cv2.dilate(canvas, np.ones([random.integers(1, 4)] * 2, np.uint8))
    turn = cv2.getRotationMatrix2D((64, 64), random.uniform(-12, 12), 1)
    slant = turn + random.uniform(-0.3, 0.3) * np.array([[0, 1, -64], [0, 0, 0]])
    warp = cv2.resize(random.normal(0, 2.5, (7, 7, 2)), canvas.shape, interpolation=cv2.INTER_CUBIC)
    y, x = (np.indices(canvas.shape) + warp.transpose(2, 0, 1)).astype(np.float32)
    drawn = cv2.remap(cv2.warpAffine(bold, slant, canvas.shape), x, y, cv2.INTER_LINEAR)
    left, top, width, height = cv2.boundingRect(drawn)
    frame = int(height * random.uniform(1, 1.4))
    left = max(0, left + (width - frame) // 2)
    framed = drawn[top : top + height, left : left + frame]
    return np.asarray(cv2.resize(framed, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


def save(folder: Path, digit: int, index: int, image: Image) -> None:
    (folder / str(digit)).mkdir(parents=True, exist_ok=True)
    (folder / str(digit) / f"{index}.png").write_bytes(cv2.imencode(".png", image)[1].tobytes())


def write_fonts(folder: Path, count: int = 2000) -> None:
    random = np.random.default_rng(0)
    for index in range(count):
        save(folder, index % 10, index, draw_digit(index % 10, random))


def write_handwriting(folder: Path) -> None:
    from sklearn.datasets import load_digits  # It takes a second to import.

    digits = load_digits()
    for index, (image, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        save(folder, digit, index, np.round(image * 255 / 16).astype(np.uint8))
