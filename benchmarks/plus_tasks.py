"""The tasks of plus.py, and whole runs on them. Target labels shape targets and score runs, no more."""

import multiprocessing
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import permutations
from pathlib import Path

import numpy as np

from c2dan.data_prep.features import Array, read_features
from c2dan.data_prep.folders import read_folder
from c2dan.data_prep.image_sets import FeatureFile, FileImages, ImageSet
from c2dan.data_prep.samples import UNKNOWN, Samples
from c2dan.data_prep.support.cache import key_of
from c2dan.data_prep.support.parallel import cores
from c2dan.prototxt.backbones import BACKBONES, DEFAULT_BACKBONE, FEATURES
from c2dan.prototxt.recipe import Recipe
from c2dan.prototxt.settings import Settings
from c2dan.tools.models.forward import Model, after
from c2dan.tools.runs.adaptation import Adaptation
from c2dan.tools.runs.caffe_process import CaffeProcess
from c2dan.tools.runs.domain_pair import DomainPair
from c2dan.tools.runs.evaluation import Evaluation
from c2dan.tools.runs.feature_cache import FeatureCache
from c2dan.tools.runs.recipes import recipe_for, with_fetched_weights
from c2dan.tools.runs.run import Run
from c2dan.tools.runs.schema import Json

QUIET = CaffeProcess(quiet=True)
TASKS = {
    "office31": list(permutations(("amazon", "webcam", "dslr"), 2)),
    "aerial": list(permutations(("aid", "nwpu", "rsscn7"), 2)),
    "digits": [("mnist", "mnist_m"), ("mnist", "usps"), ("usps", "mnist")],
}
SHARED = "back_pack bike calculator headphones keyboard laptop_computer monitor mouse mug projector"
Random = np.random.Generator


def dirichlet(labels: Array, random: Random) -> Array:
    shares = random.dirichlet(np.ones(labels.max() + 1))
    return np.asarray(random.random(len(labels)) < (shares / shares.max())[labels])


def dominated(labels: Array, random: Random) -> Array:
    """One class whole, and of the others two thirds as many, or a twelfth if that is more."""
    main = labels == random.choice(labels)
    return np.asarray(
        main | (random.random(len(main)) < max(2 / 3 * main.sum() / (~main).sum(), 1 / 12))
    )


def third(labels: Array, random: Random) -> Array:
    classes = labels.max() + 1
    return np.isin(labels, random.permutation(classes)[: max(2, round(classes / 3))])


# Which images a target keeps.
LOPSIDED: dict[str, Callable[[Array, Random], Array]] = {
    "a third of the classes": third,
    "Dirichlet(1) shares": dirichlet,
    "one dominant class": dominated,
    "50 images": lambda labels, random: random.permutation(len(labels)) < 50,
}


@cache
def domain(path: Path, backbone: str) -> ImageSet:
    if backbone == FEATURES:
        return FeatureFile(read_features(path.with_suffix(".npz")))
    side, resize = BACKBONES[backbone].side, BACKBONES[backbone].resize
    return FileImages(path, read_folder(path), (3, side, side), resize=resize)


def names_of(images: ImageSet) -> Array:
    return np.array(images.domain.classes)[images.labels]


def subset(images: ImageSet, kept: Array) -> ImageSet:
    if isinstance(images, FeatureFile):
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, features=images.rows[kept], labels=names_of(images)[kept])
            return FeatureFile(read_features(Path(file.name)))
    assert isinstance(images, FileImages)
    paths, names = np.array(images.paths)[kept].tolist(), names_of(images)[kept].tolist()
    samples = Samples.named(images.samples.root, paths, names)
    part = FileImages(images.domain.path, samples, images.domain.shape, resize=images.resize)
    part.ids = np.array(images.ids)[kept].tolist()
    return part


@dataclass(frozen=True)
class Case:
    folder: Path  # of the domains
    task: tuple[str, str]
    mix: str = "whole"  # or of LOPSIDED; no shift, half; open, universal, a fifth unknown
    seed: int = 0
    backbone: str = DEFAULT_BACKBONE
    labelled: tuple[int, ...] = ()  # the target's images whose labels training gets

    def sets(self) -> tuple[ImageSet, ImageSet, ImageSet]:
        """The source, the target, and the images to score."""
        source, target = (domain(self.folder / name, self.backbone) for name in self.task)
        random = np.random.default_rng([self.seed, *" ".join([*self.task, self.mix]).encode()])
        half, classes = random.random(len(target.labels)) < 0.5, list(source.domain.classes)
        if self.mix in LOPSIDED:
            target = subset(target, LOPSIDED[self.mix](np.array(target.labels), random))
        elif self.mix == "half":
            return source, subset(target, half), subset(target, ~half)
        elif self.mix == "no shift":
            source, target = subset(target, half), subset(target, ~half)
        elif self.mix == "a fifth unknown":
            source = subset(source, np.isin(names_of(source), classes[: len(classes) * 4 // 5]))
        elif self.mix != "whole":
            rest = [name for name in classes if name not in SHARED.split()]
            known = SHARED.split() + rest[:10] * (self.mix == "universal")
            source = subset(source, np.isin(names_of(source), known))
            target = subset(target, np.isin(names_of(target), SHARED.split() + rest[10:]))
        return source, target, target


class KeepingHead(Adaptation):
    """A whole model for each of hundreds of runs would fill the disk."""

    def train(self, pair: DomainPair, description: Json) -> Json:
        result = super().train(pair, description)
        last = f"snapshot_iter_{pair.recipe.settings.iterations}.caffemodel"
        shutil.copy(self.out / last, self.out / "head")
        return result


def settings_for(case: Case, choices: Json) -> Settings:
    return with_fetched_weights(Settings.of(backbone=case.backbone, seed=case.seed, **choices))


def recipe_of(case: Case, images: ImageSet, out: Path, choices: Json) -> Recipe:
    return recipe_for(images.domain, images.domain, out, settings_for(case, choices))


def adapt(case: Case, out: Path, choices: Json) -> Run:
    source, target, _ = case.sets()
    if choices.get("method") == "source-only":  # It never reads its target, so one run serves all.
        target = source
    labels = {i: source.domain.classes.index(names_of(target)[i]) for i in case.labelled}
    target = subset(target, np.ones(len(target.labels), bool))
    target.domain, target.labels = replace(target.domain, classes=()), [-1] * len(target.labels)
    name = key_of(
        source.fingerprint, target.fingerprint, case.backbone, case.seed, choices, *case.labelled
    )
    return KeepingHead(
        source, target, out / name, settings_for(case, choices), None, False, False, QUIET, labels
    ).run()


def features(case: Case, images: ImageSet, choices: Json) -> Array:
    if isinstance(images, FeatureFile):
        return images.rows
    cache = FeatureCache(recipe_of(case, images, Path(), choices))
    return np.stack([views[0] for views in cache.read(images, range(len(images.labels)))])


@dataclass(frozen=True)
class Outcome:
    truth: Array  # UNKNOWN for the classes that the source lacks
    predicted: Array
    confidence: Array
    result: Json

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.truth == self.predicted))

    @property
    def calibration_error(self) -> float:
        bins = (10 * self.confidence).astype(int).clip(max=9)
        gaps = np.bincount(bins, (self.truth == self.predicted) - self.confidence)
        return float(np.abs(gaps).sum() / len(bins))

    @property
    def h_score(self) -> float:
        names = np.unique([self.truth, self.predicted])
        counts = (self.truth == names[:, None]).astype(int) @ (self.predicted[:, None] == names)
        return Evaluation(names.tolist(), counts.tolist()).h_score or 0


def outcome(case: Case, out: Path, choices: Json) -> Outcome:
    run, images = adapt(case, out, choices), case.sets()[2]
    rows, net = features(case, images, choices), run.deploy
    if case.backbone != FEATURES:
        net = after(net, [layer.name for layer in net.layer].index("fc7"), rows.shape[1])
    p = np.stack(list(Model(net, [run.folder / "head"], {}).run(rows[..., None, None])))
    truth = np.where(np.isin(names_of(images), run.classes), names_of(images), UNKNOWN)
    return Outcome(truth, np.array(run.classes)[p.argmax(axis=1)], p.max(axis=1), run.result)


@cache
def pool() -> ProcessPoolExecutor:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn"))


def each[Result](work: Callable[[Case], Result], cases: Iterable[Case]) -> list[Result]:
    """On a core each."""
    return list(pool().map(work, cases))


def outcomes(cases: Iterable[Case], out: Path, **choices: object) -> list[Outcome]:
    return each(partial(outcome, out=out, choices=choices), cases)


def row(*cells: object) -> None:
    """Fractions are printed as percentages."""
    texts = (f"{100 * x:.1f}" if isinstance(x, float) else str(x) for x in cells)
    print("|", " | ".join(texts), "|", flush=True)
