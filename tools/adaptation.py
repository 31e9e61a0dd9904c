"""One run from images to a finished run folder. Every step can be interrupted and taken again."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path

import numpy as np

import caffe

from ..data_prep.cache import file_hash
from ..data_prep.errors import InputError
from ..data_prep.image_sets import ImageSet
from ..data_prep.whole import locked, whole, write_text
from ..prototxt.backbones import BACKBONES
from ..prototxt.files import check, prototxts
from ..prototxt.nets import deploy_net, transform, trunk_net
from ..prototxt.recipe import CachedFeatures, Recipe, domain_name
from ..prototxt.solver import test_interval
from . import training
from .domain_distance import principal_components, proxy_a_distance
from .features import VIEWS, FeatureCache
from .model import Floats, Model, open_net, up_to
from .nets import Options, recipe_for, with_fetched_weights
from .run import FORMAT, Json, Run, read_json, score
from .weights import MEAN_FILE, write_mean_file

SAMPLE = 200  # images per domain behind the domain distance and the t-SNE plots
KEPT_COMPONENTS = 50
PACKAGES = ("c2dan", "numpy", "opencv-python-headless", "protobuf")


def versions() -> dict[str, str]:
    found = {
        name: next((d.version for d in metadata.distributions(name=name)), "absent")
        for name in PACKAGES
    }
    return found | {"caffe": caffe.__version__, "device": "GPU" if caffe.gpu_count() else "CPU"}


@dataclass
class Adaptation:
    source: ImageSet
    target: ImageSet
    out: Path
    options: Options
    # For sweeps:
    task: Json = field(default_factory=dict)  # the data set's and domains' names
    keep_model: bool = True
    environment: Mapping[str, str] = field(default_factory=dict)
    quiet: bool = False

    def run(self) -> Run:
        self.out = self.out.absolute()
        check(self.make_recipe(self.options))  # before any download
        self.recipe = recipe = self.make_recipe(with_fetched_weights(self.options))
        description = self.describe()
        with locked(self.out) as lock:
            self.claim(description)
            if not (self.out / "result.json").exists():
                write_text(self.out / "run.json", json.dumps(description, indent=1))
                if recipe.mean_file:
                    write_mean_file(recipe.mean_file)
                frozen_trunk = (
                    recipe.weights
                    and recipe.frozen
                    and recipe.frozen == BACKBONES[recipe.backbone].stages
                )
                self.features = FeatureCache(recipe) if frozen_trunk else None
                self.write_nets()
                training.train(self.out, recipe.iterations, self.environment, lock, self.quiet)
                self.finish()
            self.tidy()
        return Run(self.out)

    def tidy(self) -> None:
        """Removes the snapshots, and any drafts that a killed process left."""
        training.remove_snapshots(self.out, before=self.recipe.iterations + 1)
        for draft in self.out.glob("model.caffemodel.partial-*"):
            draft.unlink()
        for workshop in self.out.glob(".*.partial"):
            shutil.rmtree(workshop)

    def make_recipe(self, options: Options) -> Recipe:
        return recipe_for(self.source.domain, self.target.domain, self.out, options)

    def local(self, recipe: Recipe) -> Recipe:
        """With the run's own files named from its folder, which may move."""
        return replace(
            recipe, folder=Path(), snapshots=Path(), mean_file=recipe.mean_file and Path(MEAN_FILE)
        )

    def describe(self) -> Json:
        recipe = self.recipe
        names = (
            "method",
            "backbone",
            "iterations",
            "seed",
            "conventions",
            "frozen",
            "batch",
            "numpy_layers",
            "bfloat16",
        )
        settings = {name: getattr(recipe, name) for name in names} | {
            "loss_weights": asdict(recipe.loss_weights),
            "weights": recipe.weights and file_hash(recipe.weights),
            "source": self.source.fingerprint,
            "target": self.target.fingerprint,
        }
        sizes = Counter(self.source.labels)
        description = {
            "format": FORMAT,
            "settings": settings,
            "task": {
                "source": domain_name(recipe.source.path),
                "target": domain_name(recipe.target.path),
            }
            | self.task,
            "classes": recipe.source.classes,
            "source_class_sizes": [sizes[label] for label in range(len(recipe.source.classes))],
            "image_shape": recipe.target.shape,
            "transform": transform(self.local(recipe), training=False),
            "versions": versions(),
        }
        return dict(json.loads(json.dumps(description)))

    def claim(self, description: Json) -> None:
        """The folder must be new, or hold this very run, or one that never began to train."""
        if (self.out / "run.json").exists():
            if not (self.out / "result.json").exists() and not training.newest_snapshot(self.out):
                (self.out / "train.log").unlink(missing_ok=True)
                return
            earlier, now = read_json(self.out / "run.json")["settings"], description["settings"]
            if changed := [name for name in now if earlier.get(name) != now[name]]:
                raise InputError(
                    f"{self.out} holds a run with another {' and '.join(changed)}. Choose a new folder."
                )
        elif any(not name.startswith(".") for name in os.listdir(self.out)):
            raise InputError(
                f"{self.out} is not empty, and is not a run folder. Choose a new folder."
            )

    def write_nets(self) -> None:
        recipe = replace(
            self.local(self.recipe), snapshot_every=test_interval(self.recipe.iterations)
        )
        if self.features:
            source, target = (
                self.features.database(images, VIEWS) for images in (self.source, self.target)
            )
            test = self.features.database(self.target, 1) if recipe.target.classes else target
            recipe = replace(recipe, cached=CachedFeatures(source, target, test))
        else:
            source, target = self.source.database(), self.target.database()
            recipe = replace(
                recipe,
                source=replace(recipe.source, path=source),
                target=replace(recipe.target, path=target),
            )
        for name, text in prototxts(recipe).items():
            write_text(self.out / name, text)

    def outputs(
        self, blob: str, weights: Path, requests: Sequence[tuple[ImageSet, Sequence[int]]]
    ) -> Iterator[Floats]:
        """The trained net's `blob` for the images asked for."""
        if not self.features:
            model = Model(
                up_to(deploy_net(self.recipe), blob), [weights], transform(self.recipe, False)
            )
            return model.run(
                image for images, indices in requests for image in images.load(indices)
            )
        rows = self.trunk_outputs(requests)
        width = len(next(self.trunk_outputs([(self.target, [0])])))
        return Model(up_to(deploy_net(self.recipe, width), blob), [weights], {}).run(
            row[:, None, None] for row in rows
        )

    def trunk_outputs(self, requests: Sequence[tuple[ImageSet, Sequence[int]]]) -> Iterator[Floats]:
        """Before training. Without pretrained weights, the images stand for themselves."""
        if self.features:
            return (
                views[0]
                for images, indices in requests
                for views in self.features.read(images, indices)
            )
        loaded = (image for images, indices in requests for image in images.load(indices))
        if not self.recipe.weights or not set(BACKBONES[self.recipe.backbone].stages) <= set(
            self.recipe.pretrained
        ):
            return (
                image.ravel()[:: 1 + image.size // 10_000].astype(np.float32) for image in loaded
            )
        return Model(
            trunk_net(self.recipe), [self.recipe.weights], transform(self.recipe, False)
        ).run(loaded)

    def finish(self) -> None:
        """Writes the model and the measurements. result.json comes last, and marks the run finished."""
        recipe = self.recipe
        trained = self.out / f"snapshot_iter_{recipe.iterations}.caffemodel"
        if self.keep_model:
            trunk = [recipe.weights] if self.features and recipe.weights else []
            open_net(deploy_net(recipe), [*trunk, trained]).save(self.out / "model.caffemodel")
        classes = list(recipe.source.classes)
        predicted = [
            int(p.argmax())
            for p in self.outputs("prob", trained, [(self.target, range(recipe.target.count))])
        ]
        count = min(SAMPLE, recipe.source.count, recipe.target.count)
        sample = [
            (images, images.order[:: len(images.order) // count][:count])
            for images in (self.source, self.target)
        ]
        features = {
            "before": self.trunk_outputs(sample),
            "after": self.outputs("fc7", trained, sample),
        }
        components = {
            when: principal_components(np.stack(list(rows))) for when, rows in features.items()
        }
        with whole(self.out / "features.npz") as draft:
            np.savez(
                draft,
                allow_pickle=False,
                **{
                    when: rows[:, :KEPT_COMPONENTS].astype(np.float32)
                    for when, rows in components.items()
                },
            )
        result = {
            "confusion": score(classes, self.target, predicted).confusion
            if recipe.target.classes
            else None,
            "predicted_class_sizes": np.bincount(predicted, minlength=len(classes)).tolist(),
            "a_distance": {when: proxy_a_distance(rows) for when, rows in components.items()},
            "curves": {
                name: sorted(curve.items())
                for name, curve in training.read_curves(self.out).items()
            },
        }
        write_text(self.out / "result.json", json.dumps(result))
