"""A run's two domains under its backbone: trains nets on them, and runs nets over their images."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import caffe

from ...data_prep.database import vector_datum, write_records
from ...data_prep.features import Array
from ...data_prep.image_sets import ImageSet, Repeated
from ...data_prep.support.atomic import atomic_write
from ...data_prep.support.own_files import write_own
from ...prototxt.files import prototxts
from ...prototxt.methods import has_teacher
from ...prototxt.nets import deploy_net, input_shape, transform, trunk_net
from ...prototxt.recipe import Recipe
from ..models.forward import Floats, Model, centre, up_to
from .caffe_process import CaffeProcess
from .feature_cache import FeatureCache
from .recipes import fixed_files

Requests = Sequence[tuple[ImageSet, Sequence[int]]]  # images, by their indices in each set
MOST_TAUGHT = 25_000  # images of each domain that the teacher sees
RARE_SHARE = 0.2  # of the mean class size. A smaller class is repeated up to that.


def copies_of(labels: Array) -> Array:
    """How often each image stands in an epoch: a rare class is too seldom in a batch to be learnt."""
    sizes = np.bincount(labels)
    return np.asarray(np.ceil(RARE_SHARE * sizes[sizes > 0].mean() / sizes[labels]), int)


def loaded(requests: Requests) -> Iterator[Any]:
    return (image for images, indices in requests for image in images.load(indices))


def head(recipe: Recipe, weights: Path, width: int, blob: str = "prob") -> Model:
    """The part of a trained net that takes the trunk's output."""
    return Model(up_to(deploy_net(recipe, width), blob), [weights], {})


class DomainPair:
    def __init__(
        self,
        source: ImageSet,
        target: ImageSet,
        recipe: Recipe,
        process: CaffeProcess,
        labelled: Collection[int] = (),
    ) -> None:
        """The `labelled` images of the target are in any sample of it."""
        self.source, self.target, self.recipe, self.process = source, target, recipe, process
        frozen_trunk = recipe.weights and recipe.settings.wholly_frozen
        self.cache = FeatureCache(recipe) if frozen_trunk else None
        write_own(recipe.folder, fixed_files(recipe, source), ours=True)
        self.labels = labels = np.array(source.labels)[source.order]
        self.copies = copies_of(labels) if recipe.settings.repeat_rare else np.ones_like(labels)
        self.trained_on = Repeated(source, self.copies) if self.copies.max() > 1 else source
        # The target's images that training reads, and the same as a set.
        self.taught, self.adapted_to = target.order, target
        if has_teacher(recipe.settings.method) and len(target.order) > MOST_TAUGHT:
            self.adapted_to = Repeated(
                target, np.isin(target.order, [*target.sample(MOST_TAUGHT), *labelled])
            )
            self.taught = self.adapted_to.indices

    def with_databases(self, recipe: Recipe) -> Recipe:
        if recipe.settings.unknown:  # Caffe's test knows only the source's classes.
            recipe = replace(recipe, target=replace(recipe.target, classes=()))
        if self.cache:
            source, adapted = (
                self.cache.database(x, self.cache.views) for x in (self.trained_on, self.adapted_to)
            )
            test = self.cache.database(self.target, 1) if recipe.target.classes else adapted
            return replace(recipe, cached=(source, adapted, test))
        recipe = replace(recipe, source=replace(recipe.source, path=self.trained_on.database()))
        sample = (
            self.adapted_to is not self.target
        )  # A test of a sample would pass for the whole's.
        classes = () if sample else recipe.target.classes
        target = replace(recipe.target, path=self.adapted_to.database(), classes=classes)
        return replace(recipe, target=target)

    def write_labels(self, labels: Array, out: Path) -> None:
        """An LMDB to pair with a domain's, unless it is there. `labels` follow that domain's `order`."""
        views = enumerate(
            labels.reshape(len(labels), -1).repeat(self.cache.views if self.cache else 1, 0)
        )
        if not out.exists():
            with atomic_write(out) as draft:
                write_records(draft, ((b"%010d" % i, vector_datum(x)) for i, x in views))

    def train(self, recipe: Recipe, title: str = "Training") -> Path:
        """Does what is left to do in the recipe's folder, and returns the trained weights."""
        folder, iterations = recipe.folder, recipe.settings.iterations
        # On a GPU, a snapshot takes about as long as the steps between two tests.
        interval = max(200, iterations // 40) * (10 if caffe.gpu_count() else 1)
        ready = replace(self.with_databases(recipe).relative(), snapshot_every=interval)
        write_own(folder, prototxts(ready), ours=True)
        self.process.train(folder, iterations, title)
        return folder / f"snapshot_iter_{iterations}.caffemodel"

    def over_images(self, net: Any, weights: Path, requests: Requests) -> Iterator[Floats]:
        return Model(net, [weights], transform(self.recipe, False)).run(loaded(requests))

    def outputs(
        self, recipe: Recipe, blob: str, weights: Path, requests: Requests
    ) -> Iterator[Floats]:
        """A trained net's `blob`."""
        if not self.cache:
            return self.over_images(up_to(deploy_net(recipe), blob), weights, requests)
        width = len(next(self.trunk_outputs([(self.target, [0])])))
        rows = (row[:, None, None] for row in self.trunk_outputs(requests))
        return head(recipe, weights, width, blob).run(rows)

    def trunk_outputs(self, requests: Requests) -> Iterator[Floats]:
        """Before training. Without pretrained weights, the images stand for themselves."""
        recipe = self.recipe
        if self.cache:
            return (views[0] for request in requests for views in self.cache.read(*request))
        weights = recipe.scaling or recipe.weights
        if weights and set(recipe.backbone.stages) <= set(recipe.pretrained):
            return self.over_images(trunk_net(recipe), weights, requests)
        crops = (centre(image, input_shape(recipe)) for image in loaded(requests))
        return (crop.ravel()[:: 1 + crop.size // 10_000].astype(np.float32) for crop in crops)

    def descriptors(self, weights: Path, requests: Requests) -> Iterator[Floats]:
        """The best features at hand: the mean of the stored views, or the trained trunk's output."""
        if self.cache:
            return (v.mean(axis=0) for request in requests for v in self.cache.read(*request))
        return self.over_images(trunk_net(self.recipe), weights, requests)
