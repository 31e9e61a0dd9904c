"""The fields of run.json and result.json, and reading those of every released version."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from caffe.proto import caffe_pb2

from ..data_prep.database import Positive
from ..data_prep.json_files import damaged, read_json
from ..prototxt.backbones import BACKBONES
from ..prototxt.paper import DATASETS
from ..prototxt.recipe import ALL_METHODS

FORMAT = 2
Json = dict[str, Any]
Count = Annotated[int, msgspec.Meta(ge=0)]


class Weights(TypedDict):
    mmd: float
    confusion: float
    entropy: float


class Settings(TypedDict):
    method: str
    backbone: str
    iterations: Positive
    seed: Count
    conventions: str
    frozen: list[str]
    batch: Annotated[list[Positive], msgspec.Meta(min_length=2, max_length=2)]
    numpy_layers: bool
    bfloat16: bool
    tf32: bool
    loss_weights: Weights
    tune: list[str] | bool
    trust_teacher: bool
    repeat_rare: NotRequired[bool]
    weights: str | None
    source: str
    target: str


class Task(TypedDict):
    source: str
    target: str
    dataset: NotRequired[str]


class Transform(TypedDict, total=False):
    mean_value: list[float] | float
    mean_file: str
    scale: float
    crop_size: Positive
    mirror: bool


class Description(TypedDict):
    format: Literal[1, 2]
    settings: Settings
    task: Task
    classes: list[str]
    source_class_sizes: list[Count]
    image_shape: Annotated[list[Positive], msgspec.Meta(min_length=3, max_length=3)]
    transform: Transform
    versions: dict[str, str]
    columns: NotRequired[list[str]]
    numbered_folders: NotRequired[dict[str, Annotated[str, msgspec.Meta(pattern=r"^\d+$")]]]


class Trial(TypedDict):
    loss_weights: Weights
    iterations: Positive
    held_out: Count
    held_out_right: Count
    held_out_class_mean: NotRequired[float]


class Teacher(TypedDict):
    offset: float
    offset_removed: bool
    caution: float
    changed: float
    evidence: float
    declined: str | None


class Distance(TypedDict):
    before: float
    after: float


class Result(TypedDict):
    confusion: list[list[Count]] | None
    predicted_class_sizes: list[Count]
    a_distance: Distance
    curves: dict[str, list[Annotated[list[int | float], msgspec.Meta(min_length=2, max_length=2)]]]
    loss_weights: Weights
    trials: list[Trial]
    teacher: Teacher | None
    checksums: NotRequired[dict[str, str]]


def read_description(folder: Path) -> Json:
    path = folder / "run.json"
    fields: Json = dict(read_json(path, Description, FORMAT))
    settings = fields["settings"]
    settings.setdefault("repeat_rare", False)
    if settings["method"] not in ALL_METHODS or settings["backbone"] not in BACKBONES:
        raise damaged(path, "its method or backbone is unknown")
    if fields["task"].get("dataset") not in (None, *DATASETS):
        raise damaged(path, "its data set is unknown")
    if len(set(fields["classes"])) != len(fields["source_class_sizes"]):
        raise damaged(path, "its classes and their sizes do not match")
    return {"columns": [], "numbered_folders": {}} | fields


def read_result(folder: Path, description: Json) -> Json:
    path, classes = folder / "result.json", len(description["classes"])
    fields: Json = dict(read_json(path, Result))
    confusion, sizes = fields["confusion"], fields["predicted_class_sizes"]
    rows = [sizes] if confusion is None else [sizes, confusion, *confusion]
    if any(len(row) != classes for row in rows) or not sum(sizes):
        raise damaged(path, f"it does not count run.json's {classes} classes")
    if confusion and list(map(sum, zip(*confusion, strict=True))) != sizes:
        raise damaged(path, "its counts do not add up")
    fell_back = fields["teacher"] and fields["teacher"]["declined"]
    trained = "source-only" if fell_back else description["settings"]["method"]
    return {"checksums": {}} | fields | {"method": trained}


def checksums(description: Json, deploy: Any) -> dict[str, str]:
    """Of what decides a prediction beside the weights. The net's batch size may be edited."""
    inputs = [description[name] for name in ("image_shape", "transform", "columns")]
    net = caffe_pb2.NetParameter(layer=deploy.layer)
    del net.layer[0].input_param.shape[0].dim[0]
    contents = {
        "run.json": json.dumps(
            json.loads(json.dumps(inputs), parse_int=float), sort_keys=True
        ).encode(),
        "deploy.prototxt": net.SerializeToString(deterministic=True),
    }
    return {name: hashlib.sha256(each).hexdigest()[:16] for name, each in contents.items()}
