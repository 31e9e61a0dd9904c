"""Time and peak memory of `c2dan` commands on 4 to 40,000 generated images."""

import shutil
import sys
import tempfile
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


def measure(folder: Path, count: int) -> list[str]:
    images, run = folder / "images", folder / "run"
    write_images(images, count)
    commands: list[list[object]] = [
        ["prepare", images, "--out", folder / "lmdb"],
        [
            "adapt",
            "--source",
            images,
            "--target",
            images,
            "--out",
            run,
            "--backbone",
            "small",
            "--iterations",
            200,
        ],
        ["predict", run, images, "--out", folder / "predictions.csv"],
    ]
    finished = [
        execute([C2DAN, *command], {"C2DAN_CACHE": str(folder / "cache")}) for command in commands
    ]
    shutil.rmtree(folder)
    return [f"{each.seconds:.1f} s, {each.peak_megabytes:.0f} MB" for each in finished]


if __name__ == "__main__":
    print("| Images | `prepare` | `adapt` | `predict` |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary:
        for count in (4, 4000, 40_000):
            print(
                f"| {count:,} | {' | '.join(measure(Path(temporary, 'work'), count))} |", flush=True
            )
