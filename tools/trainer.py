"""Trains nets on one pair of domains with one backbone, and runs them on its images."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import caffe

from ..data_prep.database import vector_datum, write_records
from ..data_prep.features import Array
from ..data_prep.image_sets import ImageSet, Repeated
from ..data_prep.own_files import write_own
from ..data_prep.whole import whole
from ..prototxt.backbones import BACKBONES
from ..prototxt.files import prototxts
from ..prototxt.nets import deploy_net, input_shape, transform, trunk_net
from ..prototxt.recipe import CachedFeatures, Recipe
from . import training
from .features import VIEWS, FeatureCache
from .model import Floats, Model, centre, up_to
from .nets import fixed_files

Requests = Sequence[tuple[ImageSet, Sequence[int]]]  # images, by their indices in each set
RARE_SHARE = 0.2  # of the mean class size. A smaller class is repeated up to that.
OWN_FILES = ("folder", "snapshots", "mean_file", "scaling", "source_labels", "pseudo_labels")


def local(recipe: Recipe) -> Recipe:
    """With the run's own files named from the folder of its prototxts, which may move."""
    paths: dict[str, Any] = {
        name: Path(os.path.relpath(path, recipe.folder))
        for name in OWN_FILES
        if (path := getattr(recipe, name))
    }
    return replace(recipe, **paths)


def copies_of(labels: Array) -> Array:
    """How often each image stands in an epoch: a rare class is too seldom in a batch to be learnt."""
    sizes = np.bincount(labels)
    return np.asarray(np.ceil(RARE_SHARE * sizes[sizes > 0].mean() / sizes[labels]), int)


def loaded(requests: Requests) -> Iterator[Any]:
    return (image for images, indices in requests for image in images.load(indices))


def head(recipe: Recipe, weights: Path, width: int, blob: str = "prob") -> Model:
    """The part of a trained net that takes feature vectors."""
    return Model(up_to(deploy_net(recipe, width), blob), [weights], {})


class Trainer:
    def __init__(
        self,
        source: ImageSet,
        target: ImageSet,
        recipe: Recipe,
        environment: Mapping[str, str],
        lock: int,
        quiet: bool,
        repeat_rare: bool,
    ) -> None:
        self.source, self.target, self.recipe = source, target, recipe
        self.environment, self.lock, self.quiet = environment, lock, quiet
        frozen_trunk = (
            recipe.weights and recipe.frozen and recipe.frozen == BACKBONES[recipe.backbone].stages
        )
        self.features = FeatureCache(recipe) if frozen_trunk else None
        write_own(recipe.folder, fixed_files(recipe, lambda: source), ours=True)
        labels = np.array(source.labels)[source.order]
        self.copies = copies_of(labels) if repeat_rare else np.ones_like(labels)
        self.trained_on = Repeated(source, self.copies) if self.copies.max() > 1 else source

    def with_databases(self, recipe: Recipe) -> Recipe:
        if self.features:
            source, target = (
                self.features.database(images, VIEWS) for images in (self.trained_on, self.target)
            )
            test = self.features.database(self.target, 1) if recipe.target.classes else target
            return replace(recipe, cached=CachedFeatures(source, target, test))
        return replace(
            recipe,
            source=replace(recipe.source, path=self.trained_on.database()),
            target=replace(recipe.target, path=self.target.database()),
        )

    def write_labels(self, labels: Sequence[int], out: Path) -> None:
        """An LMDB to pair with a domain's. `labels` follow that domain's `order`."""
        views = np.repeat(labels, VIEWS if self.features else 1)
        with whole(out) as draft:
            write_records(
                draft, ((b"%010d" % i, vector_datum(x)) for i, x in enumerate(views[:, None]))
            )

    def train(self, recipe: Recipe, title: str = "Training") -> Path:
        """Does what is left to do in the recipe's folder, and returns the trained weights."""
        folder, iterations = recipe.folder, recipe.iterations
        # On a GPU, a snapshot takes about as long as the steps between two tests.
        interval = max(200, iterations // 40) * (10 if caffe.gpu_count() else 1)
        ready = replace(local(self.with_databases(recipe)), snapshot_every=interval)
        write_own(folder, prototxts(ready), ours=True)
        training.train(folder, iterations, self.environment, self.lock, self.quiet, title)
        return folder / f"snapshot_iter_{iterations}.caffemodel"

    def outputs(
        self, recipe: Recipe, blob: str, weights: Path, requests: Requests
    ) -> Iterator[Floats]:
        """A trained net's `blob`."""
        if not self.features:
            net = up_to(deploy_net(recipe), blob)
            return Model(net, [weights], transform(recipe, False)).run(loaded(requests))
        width = len(next(self.trunk_outputs([(self.target, [0])])))
        return head(recipe, weights, width, blob).run(
            row[:, None, None] for row in self.trunk_outputs(requests)
        )

    def trunk_outputs(self, requests: Requests) -> Iterator[Floats]:
        """Before training. Without pretrained weights, the images stand for themselves."""
        recipe = self.recipe
        if self.features:
            return (views[0] for request in requests for views in self.features.read(*request))
        if recipe.scaling:
            return Model(trunk_net(recipe), [recipe.scaling], {}).run(loaded(requests))
        if not recipe.weights or not set(BACKBONES[recipe.backbone].stages) <= set(
            recipe.pretrained
        ):
            crops = (centre(image, input_shape(recipe)) for image in loaded(requests))
            return (crop.ravel()[:: 1 + crop.size // 10_000].astype(np.float32) for crop in crops)
        return Model(trunk_net(recipe), [recipe.weights], transform(recipe, False)).run(
            loaded(requests)
        )

    def descriptors(self, weights: Path, requests: Requests) -> Iterator[Floats]:
        """The best features at hand: the mean of the stored views, or else the trained trunk's output."""
        recipe = self.recipe
        if self.features:
            return (
                views.mean(axis=0) for request in requests for views in self.features.read(*request)
            )
        return Model(trunk_net(recipe), [weights], transform(recipe, False)).run(loaded(requests))
