"""The paper's data sets and tasks, and the prototxts that are committed for them.

`python -m c2dan.prototxt.paper`, from the repository's root, writes those again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..data_prep.database import Domain
from ..data_prep.support.atomic import write_text
from .backbones import BACKBONES
from .files import prototxts
from .methods import PAPER_METHODS, default_weights
from .recipe import Recipe
from .settings import Settings

Task = tuple[str, str]


@dataclass(frozen=True)
class Dataset:
    classes: int
    sizes: dict[str, int]  # the paper's images per domain
    tasks: tuple[Task, ...]  # in the order of the paper's tables


A, W, D, C = "amazon", "webcam", "dslr", "caltech"
DATASETS = {
    "office31": Dataset(
        31, {A: 2817, W: 795, D: 498}, ((A, W), (D, W), (W, D), (A, D), (D, A), (W, A))
    ),
    "office-caltech": Dataset(
        10, {A: 958, W: 295, D: 157, C: 1123}, ((A, C), (W, C), (D, C), (C, A), (C, W), (C, D))
    ),
    "compcars": Dataset(20, {"web": 6425, "surveillance": 6960}, (("web", "surveillance"),)),
}


# Sections 4.4 and 5.2 choose the loss weights by the source.
GENTLE = {"mmd": 0.1, "confusion": 0.01, "entropy": 0.05}
SOURCE_WEIGHTS = {W: GENTLE, D: GENTLE, "web": {"entropy": 0.1}}
# The paper does not say which surveillance images it used, so all of its makes' are prepared.
PREPARED_SIZES = {"surveillance": 24_900}


@dataclass(frozen=True)
class Grid:
    """Section 4.4 tunes one loss weight at a time, each on the method that adds its term."""

    method: str
    values: tuple[float, ...]
    tasks: tuple[Task, ...]


GRIDS = {
    "mmd": Grid("dan", (0.1, 0.4, 0.7, 1, 1.4, 1.7, 2), ((A, D), (W, A))),
    "confusion": Grid("dan-dc7", (0.01, 0.05, 0.1, 0.15, 0.2), ((A, W), (W, A))),
    "entropy": Grid("c2dan", (0.05, 0.1, 0.15, 0.2, 0.25), ((A, W), (W, A))),
}


def task_weights(method: str, dataset: str | None, source: str) -> dict[str, float]:
    """A method's usual loss weights on one of the paper's tasks; or, without a data set, on any."""
    own = SOURCE_WEIGHTS.get(source, {}) if dataset in DATASETS and method in PAPER_METHODS else {}
    return {name: own.get(name, value) for name, value in default_weights(method).items()}


def committed_recipes() -> Iterator[Recipe]:
    """Every method on Office-31 amazon to webcam, and C2DAN on each task."""
    files = Path("models/caffenet.caffemodel"), BACKBONES["caffenet"].pretrained
    mean = Path("models/imagenet_mean.binaryproto")
    for name, dataset in DATASETS.items():
        classes, sizes = tuple(map(str, range(dataset.classes))), dataset.sizes | PREPARED_SIZES
        for task in dataset.tasks:
            source, target = (
                Domain(Path("data", name, d), sizes[d], (3, 256, 256), classes) for d in task
            )
            for method in PAPER_METHODS if (name, task) == ("office31", (A, W)) else ["c2dan"]:
                place, weights = (
                    Path(name, "_".join(task), method),
                    task_weights(method, name, task[0]),
                )
                settings = Settings(method, "caffenet", loss_weights=weights).resolved()
                yield Recipe(
                    source, target, settings, "prototxt" / place, "runs" / place, *files, mean
                )


def committed_files() -> dict[Path, str]:
    return {
        recipe.folder / name: text
        for recipe in committed_recipes()
        for name, text in prototxts(recipe).items()
    }


if __name__ == "__main__":
    for path, text in committed_files().items():
        write_text(path, text)
