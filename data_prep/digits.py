"""The demo's two domains: digits drawn in OpenCV's fonts, and handwritten ones.

The handwritten digits ship with scikit-learn: UCI's "Optical Recognition of Handwritten Digits"
(Alpaydin and Kaynak, 1998), 1797 images of 8 x 8.
"""

from pathlib import Path

import numpy as np

from .images import Image, cv2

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
    """In a random font, weight and slant, as tall as the image."""
    canvas = np.zeros((128, 128), np.uint8)
    cv2.putText(
        canvas,
        str(digit),
        (40, 88),
        int(random.choice(FONTS)),
        2,
        (255,),
        int(random.integers(1, 5)),
    )
    turn = cv2.getRotationMatrix2D((64, 64), random.uniform(-12, 12), 1)
    turned = cv2.warpAffine(canvas, turn, canvas.shape)
    left, top, width, height = cv2.boundingRect(turned)
    left += (width - height) // 2
    square = turned[top : top + height, left : left + height]
    return np.asarray(cv2.resize(square, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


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
