"""run.json and result.json: writing their fields, and reading those of every released version."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, fields
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import msgspec

import caffe
from caffe.proto import caffe_pb2

from ...data_prep.database import Positive
from ...data_prep.image_sets import ImageSet
from ...data_prep.support.cache import file_hash
from ...data_prep.support.json_files import damaged, read_json
from ...prototxt.methods import PLUS, default_weights
from ...prototxt.nets import int8_layers, transform
from ...prototxt.recipe import Recipe
from ...prototxt.settings import NONE, Settings

FORMAT = 2
PACKAGES = ("c2dan", "numpy", "opencv-python-headless", "pillow", "protobuf")
NO_TEACHER = "Only today's c2dan-plus makes an estimate."
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Json = dict[str, Any]
Count = Annotated[int, msgspec.Meta(ge=0)]


class Identity(NamedTuple):
    """All that decides a run's model. Files count by their contents."""

    settings: Settings
    tuned: list[str]
    weights: str | None
    source: str
    target: str
    labels: str | None = None  # those given for the target

    @classmethod
    def of(cls, recipe: Recipe, tuned: list[str], source: ImageSet, target: ImageSet) -> "Identity":
        weights = file_hash(recipe.weights) if recipe.weights else None
        return cls(recipe.settings, tuned, weights, source.fingerprint, target.fingerprint)

    def to_json(self) -> Json:
        hashes = {
            "weights": self.weights,
            "source": self.source,
            "target": self.target,
            "labels": self.labels,
        }
        return asdict(self.settings) | {"tune": self.tuned} | hashes

    @classmethod
    def from_json(cls, stored: Json, version: int) -> "Identity":
        """A setting that is newer than the run has its default."""
        if version == 1:
            stored = stored | {"freeze": (NONE, *stored["frozen"])[-1], "repeat_rare": False}
        stored = {"float32": not stored.get("int8")} | stored
        if not all(stored[name] for name in ("method", "backbone", "iterations", "freeze")):
            raise ValueError("a setting is empty")
        known = {each.name: stored[each.name] for each in fields(Settings) if each.name in stored}
        tuned = stored["tune"] or []
        known |= {"tune": bool(tuned), "seed": stored["seed"]}
        settings = Settings(**known).resolved()
        return cls(
            settings,
            tuned,
            settings.weights,
            stored["source"],
            stored["target"],
            stored.get("labels"),
        )


class Transform(TypedDict, total=False):
    mean_value: list[float] | float
    mean_file: str
    scale: float
    crop_size: Positive
    mirror: bool


class Description(TypedDict):
    format: Literal[1, 2]
    settings: Json
    task: dict[Literal["dataset", "source", "target"], str]
    classes: list[str]
    source_class_sizes: list[Count]
    image_shape: Annotated[list[Positive], msgspec.Meta(min_length=3, max_length=3)]
    transform: Transform
    versions: dict[str, str]
    usual_weights: NotRequired[dict[str, float]]  # so that a user's code is not run again for them
    columns: NotRequired[list[str]]
    int8_layers: NotRequired[list[str]]
    numbered_folders: NotRequired[dict[str, Annotated[str, msgspec.Meta(pattern=r"^\d+$")]]]


class Trial(TypedDict):
    loss_weights: dict[str, float]
    iterations: Positive
    held_out: Count
    held_out_right: Count
    held_out_class_mean: NotRequired[float]


class Teacher(TypedDict, total=False):
    agreement: Share
    trust: Share
    changed: Share
    confidence: Share
    unadapted: Share
    unknown: Share
    labels: Count
    declined: str | None  # why release 0.1 fell back to source-only


class Estimate(TypedDict):
    value: Share
    low: Share
    high: Share


class Taught(TypedDict):
    teacher: Teacher
    estimated_accuracy: Estimate | None
    no_estimate_reason: str | None
    trials: list[Trial]


class StoredFeatures(TypedDict):
    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]
    model: str  # the hash of the model whose trunk gives them


class Result(TypedDict):
    confusion: list[list[Count]] | None
    predicted_class_sizes: list[Count]
    a_distance: Annotated[dict[Literal["before", "after"], float], msgspec.Meta(min_length=2)]
    curves: dict[str, list[Annotated[list[int | float], msgspec.Meta(min_length=2, max_length=2)]]]
    loss_weights: dict[str, Annotated[float, msgspec.Meta(ge=0)]]
    trials: list[Trial]
    teacher: Teacher | None
    estimated_accuracy: NotRequired[Estimate | None]
    no_estimate_reason: NotRequired[str | None]
    method: NotRequired[str]  # as trained
    stored_features: NotRequired[StoredFeatures | None]
    checksums: NotRequired[dict[str, str]]


def domain_name(path: Path) -> str:
    return path.parent.name if path.name == "images" else path.stem


def describe(recipe: Recipe, identity: Identity, source: ImageSet, task: Json | None) -> Json:
    sizes, names = (
        Counter(source.labels),
        map(domain_name, (recipe.source.path, recipe.target.path)),
    )
    versions = {
        n: next((d.version for d in metadata.distributions(name=n)), "absent") for n in PACKAGES
    }
    return {
        "format": FORMAT,
        "settings": identity.to_json(),
        "task": task or dict(zip(("source", "target"), names, strict=True)),
        "usual_weights": default_weights(recipe.settings.method),
        "classes": recipe.classes,
        "source_class_sizes": [sizes[label] for label in range(len(recipe.classes))],
        "image_shape": recipe.target.shape,
        "transform": transform(recipe.relative(), training=False),
        "columns": recipe.source.columns,
        "int8_layers": int8_layers(recipe),
        "numbered_folders": source.numbered_folders,
        "versions": versions
        | {"caffe": caffe.__version__, "device": "GPU" if caffe.gpu_count() else "CPU"},
    }


def read_description(folder: Path) -> tuple[Json, Identity]:
    stored: Json = dict(read_json(path := folder / "run.json", Description, FORMAT))
    try:
        identity = Identity.from_json(stored["settings"], stored["format"])
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise damaged(path, f"in its settings, {error!r}") from None
    task = stored["task"]
    if not task.keys() >= {"source", "target"}:
        raise damaged(path, "its task is unknown")
    if len(set(stored["classes"])) != len(stored["source_class_sizes"]):
        raise damaged(path, "its classes and their sizes do not match")
    return {"columns": [], "int8_layers": [], "numbered_folders": {}} | stored, identity


def has_earlier_teacher(description: Json) -> bool:
    """Whether it is a run of the c2dan-plus of release 0.1."""
    return "trust_teacher" in description["settings"] and description["settings"]["method"] == PLUS


def read_result(folder: Path, description: Json) -> Json:
    path, classes = folder / "result.json", len(description["classes"])
    stored: Json = dict(read_json(path, Result))
    confusion, sizes = stored["confusion"], stored["predicted_class_sizes"]
    rows = [sizes] if confusion is None else [sizes, confusion, *confusion]
    if any(len(row) != classes for row in rows) or not sum(sizes):
        raise damaged(path, f"it does not count run.json's {classes} classes")
    if confusion and list(map(sum, zip(*confusion, strict=True))) != sizes:
        raise damaged(path, "its counts do not add up")
    fell_back = stored["teacher"] and stored["teacher"].get("declined")
    trained = "source-only" if fell_back else description["settings"]["method"]
    if stored.get("method", trained) not in (trained, "source-only"):
        raise damaged(path, "its method is not run.json's")
    later: Json = {"checksums": {}, "stored_features": None, "method": trained}
    return later | {"estimated_accuracy": None, "no_estimate_reason": NO_TEACHER} | stored


def checksums(description: Json, deploy: Any) -> dict[str, str]:
    """Of what decides a prediction beside the weights. The net's batch size may be edited."""
    inputs = json.dumps([description[name] for name in ("image_shape", "transform", "columns")])
    net = caffe_pb2.NetParameter(layer=deploy.layer)
    del net.layer[0].input_param.shape[0].dim[0]
    contents = {
        "run.json": json.dumps(json.loads(inputs, parse_int=float), sort_keys=True).encode(),
        "deploy.prototxt": net.SerializeToString(deterministic=True),
    }
    return {name: hashlib.sha256(each).hexdigest()[:16] for name, each in contents.items()}
