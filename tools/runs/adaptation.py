"""One run from images to a finished run folder. Every step can be interrupted and taken again."""

import json
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import caffe

from ...data_prep.classes import require_same_numbers
from ...data_prep.image_sets import ImageSet
from ...data_prep.support.atomic import write_text
from ...data_prep.support.cache import file_hash, key_of
from ...data_prep.support.errors import InputError
from ...data_prep.support.locks import locked
from ...data_prep.support.own_files import write_own
from ...prototxt.files import check, readable
from ...prototxt.methods import has_teacher
from ...prototxt.nets import deploy_net
from ...prototxt.settings import Settings
from ..models.forward import open_net
from .caffe_process import CaffeProcess
from .diagnostics import measure
from .domain_pair import DomainPair
from .folder import PENDING, claim, tidy
from .recipes import recipe_for, with_fetched_weights
from .run import Run
from .schema import NO_TEACHER, Identity, Json, checksums, describe
from .tuning import candidates
from .validation import Validation

STEPS_PER_CLASS = 12  # at least, by default: with fewer, a head of many classes learns little


@dataclass(frozen=True)
class Adaptation:
    source: ImageSet
    target: ImageSet
    out: Path
    settings: Settings
    # For sweeps:
    task: Json | None = None  # the data set's and domains' names
    keep_model: bool = True
    validate: bool = True  # whether a trial measures the accuracy on held-out source images
    process: CaffeProcess = CaffeProcess()  # noqa: RUF009  # It is frozen.
    labels: Mapping[int, int] = field(default_factory=dict)  # given for some target indices

    def run(self) -> Run:
        source, target, out = self.source, self.target, self.out.absolute()
        domains = source.domain, target.domain
        check(recipe_for(*domains, out, self.settings).relative())  # before any download
        require_same_numbers(source.numbered_folders, target.numbered_folders, target.domain.path)
        if self.labels and not has_teacher(self.settings.method):
            raise InputError(f"--labels has no effect on {self.settings.method}. Leave it out.")
        if self.settings.tf32 and not caffe.gpu_count():
            raise InputError("--tf32 has no effect without a GPU. Leave it out.")
        gains_by_int8 = platform.machine() == "x86_64" and not caffe.gpu_count()
        settings = replace(self.settings, float32=self.settings.float32 or not gains_by_int8)
        if has_teacher(settings.method) and not settings.iterations:
            enough = STEPS_PER_CLASS * len(source.domain.classes)
            settings = replace(settings, iterations=max(settings.resolved().iterations, enough))
        recipe = recipe_for(*domains, out, with_fetched_weights(settings))
        identity = Identity.of(recipe, self.settings.tuned, source, target)
        if given := sorted((target.ids[index], label) for index, label in self.labels.items()):
            identity = identity._replace(labels=key_of(given))
        with locked(out) as lock:
            recipe = replace(recipe, settings=claim(out, identity))
            if (out / "result.json").exists():
                return Run(out)
            if not (out / PENDING).exists():
                identity = identity._replace(settings=recipe.settings)
                description = describe(recipe, identity, source, self.task)
                write_text(out / "run.json", json.dumps(description, indent=1))
                pair = DomainPair(
                    source, target, recipe, replace(self.process, locks=(lock,)), self.labels
                )
                write_text(out / PENDING, json.dumps(self.train(pair, description)))
            tidy(out)
            (out / PENDING).replace(out / "result.json")
        return Run(out)

    def train(self, pair: DomainPair, description: Json) -> Json:
        """Writes the model, and returns the result."""
        recipe, validation = pair.recipe, Validation(pair)
        notes: Json = {
            "teacher": None,
            "estimated_accuracy": None,
            "no_estimate_reason": NO_TEACHER,
        }
        if taught := has_teacher(recipe.settings.method):
            from ..plus.pipeline import calibrated, with_teacher  # SciPy is slow to import.

            recipe, notes = with_teacher(validation, self.labels)
        if self.settings.tune or (self.validate and not taught):
            trials = validation.rank(recipe, candidates(recipe.settings, self.settings.tuned))
            recipe = recipe.with_settings(loss_weights=trials[0].loss_weights)
            notes["trials"] = list(map(asdict, trials))
        trained = pair.train(recipe)
        if taught:
            recipe = calibrated(validation, recipe, trained, notes["teacher"]["confidence"])
        deploy = deploy_net(recipe)
        write_own(recipe.folder, {"deploy.prototxt": readable(deploy)}, ours=True)
        stored, model = None, recipe.folder / "model.caffemodel"
        if self.keep_model:
            trunk = [recipe.weights] if pair.cache and recipe.weights else []
            open_net(deploy, [*trunk, trained]).save(model)
            if cache := pair.cache:
                stored = {"key": cache.store(self.target).key, "model": file_hash(model)}
        return measure(pair, recipe, trained) | {
            "method": recipe.settings.method,
            "loss_weights": recipe.settings.loss_weights,
            "trials": [],
            **notes,
            "stored_features": stored,
            "checksums": checksums(description, deploy),
        }
