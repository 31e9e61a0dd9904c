"""Makes shifted domains from Fashion-MNIST (Xiao et al., 2017), for the studies of plus.py.

OUT/images holds a folder for each domain, and OUT/pixels an .npz file. No two share an image.
"""

import argparse
import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

SIZE = 1000
TURN = cv2.getRotationMatrix2D((13.5, 13.5), 20, 1)
NOISE = np.random.default_rng(0)
DOMAINS: dict[str, Callable[[Any], Any]] = {
    "clean": lambda image: image,
    "rotated": lambda image: cv2.warpAffine(image, TURN, (28, 28)),
    "soft": lambda image: cv2.GaussianBlur(image, (0, 0), 1),
    "washed-out": lambda image: (60 + image / 2 + NOISE.normal(0, 10, image.shape)).clip(0, 255),
    "hazy": lambda image: 50 + 0.8 * image,
    "blocky": lambda image: image[::2, ::2].repeat(2, axis=0).repeat(2, axis=1),
    "tiny": lambda image: np.pad(cv2.resize(image, (20, 20), interpolation=cv2.INTER_AREA), 4),
    "posterised": lambda image: 255 * (image > 60),
}


def read_idx(path: Path, header: int) -> Any:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with t10k-images-idx3-ubyte.gz")
    parser.add_argument("out", type=Path)
    parser.add_argument("--domains", nargs="+", choices=DOMAINS, default=DOMAINS)
    parser.add_argument("--count", type=int, default=SIZE, help="images of each")
    given = parser.parse_args()
    images = read_idx(given.data / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, SIZE, 28, 28)
    labels = read_idx(given.data / "t10k-labels-idx1-ubyte.gz", 8).reshape(-1, SIZE)
    (given.out / "pixels").mkdir(parents=True)
    for (name, change), originals, classes in zip(DOMAINS.items(), images, labels, strict=False):
        if name not in given.domains:
            continue
        classes = classes[: given.count]
        changed = np.stack([change(image) for image in originals[: given.count]]).astype(np.uint8)
        np.savez(
            given.out / "pixels" / name, features=changed.reshape(len(changed), -1), labels=classes
        )
        for index, (image, label) in enumerate(zip(changed, classes, strict=True)):
            folder = given.out / "images" / name / str(label)
            folder.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"{index}.png"), image)


if __name__ == "__main__":
    main()
