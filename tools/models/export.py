"""A finished run as one ONNX model: preprocessing, backbone, classifier and class names."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ...data_prep.support.atomic import atomic_write, require_new
from ..runs.run import Run
from .onnx_graph import Graph, convert

IR_VERSION = 8  # of 2022, which runtimes in use can read
OPSET, ANTIALIASING_OPSET = 17, 18


def resized(graph: Graph, run: Run, images: str) -> str:
    """From RGB bytes of any size to planes of the run's size, as data_prep does it."""
    shape, resize = np.array(run.description["image_shape"]), run.backbone.resize
    x = graph.add("Transpose", graph.add("Cast", images, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    size = graph.constant(shape[1:])
    if resize == "bicubic-crop":
        given = graph.add("Shape", x, start=2)
        size = graph.add("Div", graph.add("Mul", given, shape[1]), graph.add("ReduceMin", given))
    sizes = graph.add("Concat", graph.add("Shape", x, end=2), size, axis=0)
    if resize == "bilinear":
        return graph.add("Round", graph.add("Resize", x, "", "", sizes, mode="linear"))
    cubic: dict[str, Any] = {
        "mode": "cubic",
        "cubic_coeff_a": -0.5,
        "antialias": 1,
        "exclude_outside": 1,
    }
    x = graph.add("Round", graph.add("Resize", x, "", "", sizes, **cubic))
    corner = graph.add("Div", graph.add("Sub", size, shape[1:]), np.int64(2))
    x = graph.add("Slice", x, corner, graph.add("Add", corner, shape[1:]), [2, 3])
    return graph.add("Clip", x, np.float32(0), np.float32(255))


def normalised(graph: Graph, run: Run, x: str) -> str:
    """From those planes to the net's input, as Model does it."""
    shape, model = np.array(run.description["image_shape"]), run.model
    corner = (shape[1:] - model.shape[1:]) // 2
    x = graph.add("Slice", x, corner, corner + model.shape[1:], [2, 3])
    x = graph.add("Gather", x, np.arange(shape[0])[::-1], axis=1)
    return graph.add("Mul", graph.add("Sub", x, model.mean), model.scale)


def to_onnx(run: Run, portable: bool) -> onnx.ModelProto:
    graph, (channels, *size), opset = Graph(), run.description["image_shape"], OPSET
    value, colours = helper.make_tensor_value_info, "RGB" if channels == 3 else channels
    if size == [1, 1]:
        given = value("features", TensorProto.FLOAT, ["N", channels])
        data = graph.add("Unsqueeze", given.name, [2, 3])
        meaning = f"features (float32, N x {channels})"
    elif portable:
        given = value("images", TensorProto.FLOAT, ["N", channels, *size])
        data = normalised(graph, run, given.name)
        meaning = f"images (float32, 0 to 255, N x {colours} x {size[0]} x {size[1]})"
    else:
        given = value("images", TensorProto.UINT8, ["N", "height", "width", channels])
        data = normalised(graph, run, resized(graph, run, given.name))
        meaning = f"images (uint8, N x height x width x {colours})"
        opset = OPSET if run.backbone.resize == "bilinear" else ANTIALIASING_OPSET
    blobs = {"data": data}
    for layer in (layer for layer in run.deploy.layer[1:] if layer.top):
        blobs[layer.top[0]] = convert(graph, run.model.net, layer, [blobs[b] for b in layer.bottom])
    outputs = [value("probabilities", TensorProto.FLOAT, ["N", len(run.classes)])]
    meaning += f" in; probabilities (N x {len(run.classes)})"
    if not portable:
        names = np.array([name.encode(errors="backslashreplace") for name in run.classes], object)
        best = graph.add("ArgMax", blobs["prob"], axis=1, keepdims=0)
        outputs.append(
            value(graph.add("Gather", names, best, out="labels"), TensorProto.STRING, ["N"])
        )
        meaning += " and labels (N names)"
    model = helper.make_model(
        helper.make_graph(graph.nodes, run.deploy.name, [given], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=IR_VERSION,
        producer_name="c2dan",
        producer_version=metadata.version("c2dan"),
        doc_string=f"{meaning} out",
    )
    notes = {"classes": json.dumps(run.classes), "method": run.method}
    if columns := run.description["columns"]:
        notes["columns"] = json.dumps(columns)
    helper.set_model_props(model, notes)
    return model


def write_onnx(run: Run, out: Path, portable: bool = False) -> str:
    with atomic_write(out) as draft:
        require_new(out)
        model = to_onnx(run, portable)
        draft.write_bytes(model.SerializeToString())
    return model.doc_string
