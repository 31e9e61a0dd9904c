"""Time and peak memory of `c2dan` commands on 10 to 40,000 generated images."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from timing import execute

C2DAN = Path(sys.executable).with_name("c2dan")


def write_images(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for label in range(2):
        (folder / str(label)).mkdir(parents=True)
        for index in range(count // 2):
            image = (
                cv2.resize(random.integers(0, 128, (8, 8, 3), np.uint8), (160, 120)) + 100 * label
            )
            cv2.imwrite(str(folder / str(label) / f"{index}.jpg"), image)


def measure(folder: Path, count: int) -> dict[str, str]:
    images, lmdb, run = folder / "images", folder / "lmdb", folder / "run"
    write_images(images, count)
    (given := folder / "given.csv").write_text("path,label\n0/0.jpg,0\n1/0.jpg,1\n")
    small = ["--backbone", "small", "--iterations", 200]
    commands: dict[str, Sequence[object]] = {
        "prepare": [images, "--out", lmdb],
        "nets": ["--source", lmdb, "--target", lmdb, "--out", folder / "nets", *small],
        "adapt": ["--source", images, "--target", images, "--out", run, *small],
        "suggest": [run, images, "--out", folder / "labels.csv"],
        "adapt --labels": [
            given,
            "--source",
            images,
            "--target",
            images,
            "--out",
            folder / "better",
            *small,
        ],
        "predict --top 2": [run, images, "--out", folder / "two.csv"],
        "evaluate --mistakes": [folder / "wrong.csv", run, images],
        "export": [run, "--out", folder / "model.onnx"],
        "report": [run],
    }
    finished = {
        name: execute([C2DAN, *name.split(), *arguments], {"C2DAN_CACHE": str(folder / "cache")})
        for name, arguments in commands.items()
    }
    shutil.rmtree(folder)
    return {
        name: f"{each.seconds:.1f} s, {each.peak_megabytes:.0f} MB"
        for name, each in finished.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        columns = {count: measure(Path(temporary, "work"), count) for count in (10, 4000, 40_000)}
    print("| Command |", *(f"{count:,} images |" for count in columns))
    print("|", *["--- |"] * (1 + len(columns)))
    for name in columns[10]:
        print(f"| `{name}` |", *(f"{column[name]} |" for column in columns.values()))
