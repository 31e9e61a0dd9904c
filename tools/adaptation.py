"""One run from images to a finished run folder. Every step can be interrupted and taken again."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path

import numpy as np

import caffe

from ..data_prep.cache import file_hash
from ..data_prep.classes import require_same_numbers
from ..data_prep.errors import InputError
from ..data_prep.image_sets import ImageSet
from ..data_prep.own_files import require_unedited
from ..data_prep.whole import locked, remove_drafts, whole, write_text
from ..prototxt.files import check
from ..prototxt.nets import deploy_net, transform
from ..prototxt.recipe import ALL_METHODS, Recipe, domain_name
from . import training, tuning
from .domain_distance import principal_components, proxy_a_distance
from .model import open_net
from .nets import Options, recipe_for, with_fetched_weights
from .run import Run, score
from .run_format import FORMAT, Json, checksums, read_description
from .trainer import Trainer, local
from .trials import PSEUDO_LABELS, TRIALS, Trials

SAMPLE = 200  # images per domain behind the domain distance and the t-SNE plots
KEPT_COMPONENTS = 50
PENDING = ".c2dan-result"  # result.json, until the folder is tidied
PACKAGES = ("c2dan", "numpy", "opencv-python-headless", "pillow", "protobuf")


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
    validate: bool = True  # whether a trial measures the accuracy on held-out source images
    repeat_rare: bool = True  # whether training sees the images of a rare class more often
    tune: bool = False
    trust_teacher: bool = False  # even where the run would fall back to source-only

    def run(self) -> Run:
        self.out = self.out.absolute()
        if self.tune and not tuning.free_terms(self.options):
            raise InputError(f"{self.options.method} has no loss weight left to tune.")
        if self.trust_teacher and not ALL_METHODS[self.options.method].taught:
            raise InputError(f"{self.options.method} has no teacher to trust.")
        check(local(self.make_recipe(self.options)))  # before any download
        require_same_numbers(
            self.source.numbered_folders, self.target.numbered_folders, self.target.domain.path
        )
        if self.options.tf32 and not caffe.gpu_count():
            raise InputError("--tf32 has no effect without a GPU. Leave it out.")
        self.recipe = self.make_recipe(with_fetched_weights(self.options))
        description = self.describe()
        with locked(self.out) as lock:
            self.claim(description)
            if (self.out / "result.json").exists():
                return Run(self.out)
            if not (self.out / PENDING).exists():
                write_text(self.out / "run.json", json.dumps(description, indent=1))
                self.train(
                    Trainer(
                        self.source,
                        self.target,
                        self.recipe,
                        self.environment,
                        lock,
                        self.quiet,
                        self.repeat_rare,
                    )
                )
            self.tidy()
            (self.out / PENDING).replace(self.out / "result.json")
        return Run(self.out)

    def train(self, trainer: Trainer) -> None:
        recipe, trials, teacher = self.recipe, Trials(trainer), None
        candidates = tuning.candidates(recipe, self.options) if self.tune else [recipe.loss_weights]
        if ALL_METHODS[recipe.method].taught:
            if (teacher := trials.teach(self.trust_teacher))["declined"]:
                recipe, candidates = replace(recipe, method="source-only"), candidates[:1]
            else:
                recipe = replace(recipe, pseudo_labels=self.out / PSEUDO_LABELS)
        ranked = trials.rank(recipe.method, candidates) if self.tune or self.validate else []
        if ranked:
            recipe = replace(recipe, loss_weights=ranked[0].loss_weights)
        notes = {
            "method": recipe.method,
            "checksums": checksums(self.describe(), deploy_net(recipe)),
            "loss_weights": asdict(recipe.loss_weights),
            "trials": list(map(asdict, ranked)),
            "teacher": teacher,
        }
        self.finish(trainer, recipe, trainer.train(recipe), notes)

    def tidy(self) -> None:
        """Removes the snapshots, the trials, and any drafts that a killed process left."""
        training.remove_snapshots(self.out, before=self.recipe.iterations + 1)
        shutil.rmtree(self.out / TRIALS, ignore_errors=True)
        for draft in self.out.glob("model.caffemodel.partial-*"):
            draft.unlink()
        remove_drafts(self.out)

    def make_recipe(self, options: Options) -> Recipe:
        return recipe_for(self.source.domain, self.target.domain, self.out, options)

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
            "tf32",
        )
        settings = {name: getattr(recipe, name) for name in names} | {
            "loss_weights": asdict(recipe.loss_weights),
            "tune": self.tune and tuning.free_terms(self.options),
            "trust_teacher": self.trust_teacher,
            "repeat_rare": self.repeat_rare,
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
            "transform": transform(local(recipe), training=False),
            "columns": recipe.source.columns,
            "numbered_folders": self.source.numbered_folders,
            "versions": versions(),
        }
        return dict(json.loads(json.dumps(description)))

    def claim(self, description: Json) -> None:
        """The folder must be new, or hold this very run, or one that never began to train."""
        refusal = f"{self.out} is not empty, and is not a run folder. Choose a new folder."
        if not (self.out / "run.json").exists():
            if any(not name.startswith(".") for name in os.listdir(self.out)):
                raise InputError(refusal)
            return
        try:
            earlier = read_description(self.out)
        except InputError as error:
            raise InputError(f"{refusal} If it is one: {error}") from None
        require_unedited(self.out)
        folders = (self.out, *self.out.glob(f"{TRIALS}/*"))
        made = (self.out / name for name in ("result.json", PENDING, "model.caffemodel"))
        if not any(map(Path.exists, made)) and not any(map(training.newest_snapshot, folders)):
            shutil.rmtree(self.out / TRIALS, ignore_errors=True)
            (self.out / "train.log").unlink(missing_ok=True)
            return
        now = description["settings"]
        self.repeat_rare = now["repeat_rare"] = earlier["settings"]["repeat_rare"]
        if changed := [name for name in now if earlier["settings"][name] != now[name]]:
            raise InputError(
                f"{self.out} holds a run with another {' and '.join(changed)}. Choose a new folder."
            )

    def finish(self, trainer: Trainer, recipe: Recipe, trained: Path, notes: Json) -> None:
        """Writes the model and the measurements. The result comes last."""
        if self.keep_model:
            trunk = [recipe.weights] if trainer.features and recipe.weights else []
            open_net(deploy_net(recipe), [*trunk, trained]).save(self.out / "model.caffemodel")
        classes = list(recipe.source.classes)
        predicted = [
            int(p.argmax())
            for p in trainer.outputs(
                recipe, "prob", trained, [(self.target, range(recipe.target.count))]
            )
        ]
        count = min(SAMPLE, recipe.source.count, recipe.target.count)
        sample = [
            (images, images.order[:: len(images.order) // count][:count])
            for images in (self.source, self.target)
        ]
        features = {
            "before": trainer.trunk_outputs(sample),
            "after": trainer.outputs(recipe, "fc7", trained, sample),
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
        write_text(self.out / PENDING, json.dumps(result | notes))
