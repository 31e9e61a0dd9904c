"""A run folder, and what a finished one can do. docs/runs.md describes its files."""

import os
from collections.abc import Iterable, Iterator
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
from ...data_prep.image_sets import ImageSet, open_images
from ...data_prep.support.cache import file_hash
from ...data_prep.support.errors import InputError
from ...data_prep.support.json_files import damaged
from ...prototxt.backbones import BACKBONES
from ..models.forward import Floats, Model, after, in_int8
from .evaluation import Evaluation, score
from .feature_store import FeatureStore
from .schema import checksums, read_description, read_result

Location = str | os.PathLike[str]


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

    @cached_property
    def model(self) -> Model:
        transform, deploy, weights = dict(self.description["transform"]), self.deploy, self.weights
        if "mean_file" in transform:
            transform["mean_file"] = self.folder / transform["mean_file"]
        try:
            model = Model(in_int8(deploy, self.description["int8_layers"]), [weights], transform)
            model.prepare(np.zeros(self.description["image_shape"], np.uint8))
        except (caffe.Error, DecodeError, ValueError, KeyError) as error:
            raise damaged(
                self.folder, f"deploy.prototxt, run.json or the weights: {error}"
            ) from None
        if (count := model.net.blobs["prob"].shape[1]) != len(self.classes):
            raise damaged(self.folder / "run.json", f"the model has {count} classes")
        return model

    def open(self, source: Location, labelled: bool, skip_bad: bool) -> ImageSet:
        shape = tuple(self.description["image_shape"])
        images = open_images(
            as_path(source),
            shape,
            labelled,
            skip_bad,
            self.description["columns"],
            self.backbone.resize,
        )
        wanted = replace(images.domain, shape=shape)
        if images.domain != wanted:
            raise InputError(
                f"{source} holds {images.domain.content}; the run takes {wanted.content}."
            )
        return images

    def from_stored_features(self, images: ImageSet) -> dict[int, Floats]:
        """The probabilities of the images whose features are in the cache."""
        if not (stored := self.result["stored_features"]):
            return {}
        with suppress(OSError):  # The cache only saves time.
            known = (store := FeatureStore(stored["key"])).known()
            indices = [i for i, name in enumerate(images.ids if known else ()) if name in known]
            if indices and file_hash(self.weights) == stored["model"]:
                views = store.read((images.ids[i] for i in indices), self.backbone.views)
                rows = chain([first := next(views)], views)
                head = after(self.deploy, stored["trunk_layers"], first.shape[1])
                outputs = Model(head, [self.weights], {}).run(x[0, :, None, None] for x in rows)
                return dict(zip(indices, outputs, strict=True))
        return {}

    def probabilities(self, images: ImageSet) -> Iterator[Floats]:
        ready, every = self.from_stored_features(images), range(images.domain.count)
        rest = [index for index in every if index not in ready]
        computed = self.model.run(images.load(rest)) if rest else iter(())
        yield from (ready[index] if index in ready else next(computed) for index in every)
        next(computed, None)  # The decoder names bad files at its end.

    def classify(self, images: ImageSet) -> Iterable[tuple[int, float]]:
        for path, p in zip(images.paths, self.probabilities(images), strict=True):
            if not np.isfinite(p).all():
                raise InputError(f"The model gives NaN for {path}.")
            yield int(p.argmax()), float(p.max())

    def predict(self, images: Location, *, skip_bad: bool = False) -> list[Prediction]:
        found = self.open(images, False, skip_bad)
        return [
            Prediction(path, self.classes[label], confidence)
            for path, (label, confidence) in zip(found.paths, self.classify(found), strict=True)
        ]

    def evaluate(self, labelled: Location, *, skip_bad: bool = False) -> Evaluation:
        found = self.open(labelled, True, skip_bad)
        numbers = self.description["numbered_folders"]
        require_same_numbers(numbers, found.numbered_folders, found.domain.path)
        return score(
            self.classes, found, (label for label, _ in self.classify(found)), self.settings.unknown
        )
