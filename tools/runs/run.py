"""A run folder, and what a finished one can do. docs/runs.md describes its files."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError, EncodeError

import caffe
from caffe.proto import caffe_pb2

from ...data_prep.classes import require_same_numbers
from ...data_prep.domains import open_domain
from ...data_prep.image_sets import ImageSet
from ...data_prep.support.cache import file_hash
from ...data_prep.support.errors import InputError
from ...data_prep.support.json_files import damaged
from ...prototxt.backbones import BACKBONES
from ...prototxt.blocks import Fields
from ..models.forward import Floats, Model, after, in_int8, up_to
from ..plus.suggestions import CANDIDATES, MOST_SUGGESTED, worth_labelling
from .cluster import CURRENT, passes
from .evaluation import Evaluation, score
from .feature_store import FeatureStore
from .schema import checksums, read_description, read_result

Location = str | os.PathLike[str]
# A path or several; PIL images, arrays or paths in a list; an array; a DataFrame; or (X, y).
Images = Any


def as_path(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"Expected one path, not a {type(location).__name__}.")
    return Path(location)


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float


class Run:
    """A finished run."""

    def __init__(self, folder: Location) -> None:
        self.folder = as_path(folder).absolute()
        if not (self.folder / "run.json").is_file():
            raise InputError(f"{folder} is not a run folder: it has no run.json.")
        self.description, self.identity = read_description(self.folder)
        if not (self.folder / "result.json").is_file():
            raise InputError(f"{folder} is unfinished. The command that began it continues it.")
        self.result = read_result(self.folder, self.description)
        self.settings = self.identity.settings
        self.backbone = BACKBONES[self.settings.backbone]
        self.classes: list[str] = self.description["classes"]
        self.method: str = self.result[
            "method"
        ]  # as trained: source-only, where it could not adapt

    @property
    def evaluation(self) -> Evaluation | None:
        """The last iteration on every target image; None if the target has no labels."""
        confusion = self.result["confusion"]
        return Evaluation(self.classes, confusion) if confusion else None

    @cached_property
    def deploy(self) -> Any:
        path = self.folder / "deploy.prototxt"
        try:
            net = text_format.Parse(path.read_text("utf-8-sig"), caffe_pb2.NetParameter())
            found = checksums(self.description, net)
        except (ValueError, IndexError, text_format.ParseError, EncodeError) as error:
            raise damaged(path, error) from None
        if list(net.layer[-1].top) != ["prob"]:
            raise damaged(path, "it does not end in the layer 'prob'")
        for name, checksum in self.result["checksums"].items():
            if found.get(name) != checksum:
                raise damaged(self.folder / name, "it differs from its checksum in result.json")
        return net

    @property
    def weights(self) -> Path:
        if not (path := self.folder / "model.caffemodel").exists():
            raise InputError(f"There is no {path}. A sweep keeps models only with --keep-models.")
        return path

    def arguments(self, net: Any) -> tuple[Any, Path, Fields]:
        """What a model of the deploy net, or of its start, is made from."""
        transform = dict(self.description["transform"])
        if "mean_file" in transform:
            transform["mean_file"] = self.folder / transform["mean_file"]
        return in_int8(net, self.description["int8_layers"]), self.weights, transform

    def loaded(self, net: Any) -> Model:
        net, weights, transform = self.arguments(net)
        try:
            model = Model(net, [weights], transform)
            model.prepare(np.zeros(self.description["image_shape"], np.uint8))
        except (caffe.Error, DecodeError, ValueError, KeyError) as error:
            raise damaged(
                self.folder, f"deploy.prototxt, run.json or the weights: {error}"
            ) from None
        return model

    @cached_property
    def trunk_layers(self) -> int:
        return next(i for i, layer in enumerate(self.deploy.layer) if layer.name in ("fc6", "fc7"))

    @cached_property
    def trunk(self) -> Model:
        return self.loaded(up_to(self.deploy, self.deploy.layer[self.trunk_layers].bottom[0]))

    def head(self, features: Iterable[Floats]) -> Iterator[Floats]:
        rows = iter(features)
        for first in rows:
            net = Model(after(self.deploy, self.trunk_layers, len(first)), [self.weights], {})
            yield from net.run(row[:, None, None] for row in chain([first], rows))

    @cached_property
    def model(self) -> Model:
        model = self.loaded(self.deploy)
        if (count := model.net.blobs["prob"].shape[1]) != len(self.classes):
            raise damaged(self.folder / "run.json", f"the model has {count} classes")
        return model

    def open(self, source: Images, labelled: bool, skip_bad: bool) -> ImageSet:
        shape, columns = tuple(self.description["image_shape"]), self.description["columns"]
        images = open_domain(source, shape, labelled, skip_bad, columns, self.backbone.resize)
        wanted = replace(images.domain, shape=shape)
        if images.domain != wanted:
            raise InputError(
                f"{images.domain.path} holds {images.domain.content}; the run takes {wanted.content}."
            )
        return images

    def from_cache(
        self,
        images: ImageSet,
        indices: Sequence[int],
        finish: Callable[[Iterator[Floats]], Iterable[Floats]],
    ) -> dict[int, Floats]:
        """What `finish` makes of the features that are in the cache."""
        if not (stored := self.result["stored_features"]):
            return {}
        with suppress(OSError):  # The cache only saves time.
            store = FeatureStore(stored["key"])
            known = store.known(images.ids[index] for index in indices)
            indices = [index for index in indices if known and images.ids[index] in known]
            if indices and file_hash(self.weights) == stored["model"]:
                views = store.read((images.ids[i] for i in indices), self.backbone.views)
                return dict(zip(indices, finish(each[0] for each in views), strict=True))
        return {}

    def outputs(self, images: ImageSet, indices: Sequence[int], whole: bool) -> Iterator[Floats]:
        """The `whole` net's, or else the trunk's."""
        ready = self.from_cache(images, indices, self.head if whole else iter)
        rest = [index for index in indices if index not in ready]
        computed: Iterator[Floats] = iter(())
        if rest:
            model = self.model if whole else self.trunk  # Loading it checks the run's files.
            if whole and (cluster := CURRENT.get()):
                computed = passes(cluster, *self.arguments(self.deploy), images, rest)
            else:
                computed = model.run(images.load(rest))
        for index in indices:
            output = ready[index] if index in ready else next(computed)
            if not np.isfinite(output).all():
                raise InputError(f"The model gives NaN for {images.paths[index]}.")
            yield output
        next(computed, None)  # The decoder names bad files at its end.

    def probabilities(self, images: ImageSet) -> Iterator[Floats]:
        return self.outputs(images, range(images.domain.count), True)

    def classify(self, images: ImageSet) -> Iterable[tuple[int, float]]:
        return ((int(p.argmax()), float(p.max())) for p in self.probabilities(images))

    def predict(self, images: Images, *, skip_bad: bool = False) -> list[Prediction]:
        """A path, label and confidence for each image. What has no path gets its number."""
        found = self.open(images, False, skip_bad)
        return [
            Prediction(path, self.classes[label], confidence)
            for path, (label, confidence) in zip(found.paths, self.classify(found), strict=True)
        ]

    def predict_proba(self, images: Images, *, skip_bad: bool = False) -> Floats:
        """Images x `classes`, in the order of `predict`."""
        return np.stack(list(self.probabilities(self.open(images, False, skip_bad))))

    def embed(self, images: Images, *, skip_bad: bool = False) -> Floats:
        """Images x the backbone's features, in the order of `predict`."""
        found = self.open(images, False, skip_bad)
        return np.stack(list(self.outputs(found, range(found.domain.count), False)))

    def worth_labelling(self, images: ImageSet, count: int) -> list[int]:
        indices = images.sample(CANDIDATES)
        features = np.stack(list(self.outputs(images, indices, False)))
        confidences = np.array([p.max() for p in self.head(features)])
        return [indices[place] for place in worth_labelling(features, confidences, count)]

    def suggest(self, images: Images, count: int = 30, *, skip_bad: bool = False) -> list[str]:
        """The paths of the images that are most worth labelling, best first."""
        if not 0 < count <= MOST_SUGGESTED:
            raise InputError(f"The count is {count}; it must be from 1 to {MOST_SUGGESTED}.")
        found = self.open(images, False, skip_bad)
        return [found.paths[index] for index in self.worth_labelling(found, count)]

    def evaluate(self, labelled: Images, *, skip_bad: bool = False) -> Evaluation:
        """Accuracy on labelled images, whose classes are matched to the run's by name."""
        found = self.open(labelled, True, skip_bad)
        numbers = self.description["numbered_folders"]
        require_same_numbers(numbers, found.numbered_folders, found.domain.path)
        return score(self.classes, found, self.classify(found), self.settings.unknown)
