"""A finished run as one ONNX model: preprocessing, backbone, classifier and class names."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ...data_prep.support.atomic import atomic_write, require_new
from ...data_prep.support.errors import InputError
from ..runs.run import Run

OPSET, IR_VERSION = 17, 8  # of 2022, which runtimes in use can read


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(self, kind: str, *inputs: Any, out: str = "", **attributes: Any) -> str:
        """Inputs are the names of earlier outputs, or else constants. Returns the output's name."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        out = out or f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [out], out, **attributes))
        return out


def preprocess(graph: Graph, run: Run, images: str) -> str:
    """From RGB bytes of any size to the net's input, as data_prep and Model do it."""
    shape, model = np.array(run.description["image_shape"]), run.model
    x = graph.add("Transpose", graph.add("Cast", images, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    sizes = graph.add("Concat", graph.add("Shape", x, end=1), shape, axis=0)
    x = graph.add("Round", graph.add("Resize", x, "", "", sizes, mode="linear"))
    crop = np.array(model.net.blobs["data"].shape[2:])
    corner = (shape[1:] - crop) // 2
    x = graph.add("Slice", x, corner, corner + crop, [2, 3])
    x = graph.add("Gather", x, np.arange(shape[0])[::-1], axis=1)
    return graph.add("Mul", graph.add("Sub", x, model.mean), model.scale)


def convolution(graph: Graph, param: Any, x: str, weights: list[Any]) -> str:
    stride, pad = list(param.stride) or [1], list(param.pad) or [0]
    return graph.add("Conv", x, *weights, group=param.group, strides=stride * 2, pads=pad * 4)


def pooling(graph: Graph, param: Any, x: str, before: Any, after: Any) -> str:
    """Caffe rounds the output's size up, which is more padding at the end."""
    kind = "MaxPool" if param.pool == param.MAX else "AveragePool"
    if param.global_pooling:
        return graph.add(f"Global{kind}", x)
    ends = [
        max(0, (after[axis] - 1) * param.stride + param.kernel_size - before[axis] - param.pad)
        for axis in (2, 3)
    ]
    return graph.add(
        kind,
        x,
        kernel_shape=[param.kernel_size] * 2,
        strides=[param.stride] * 2,
        pads=[param.pad, param.pad, *ends],
    )


def convert(graph: Graph, net: Any, layer: Any, inputs: list[str]) -> str:
    """The layers of our deploy nets, with the fields that those set."""
    weights, x = [blob.data for blob in net.params.get(layer.name, [])], inputs[0]
    match layer.type:
        case "Convolution":
            return convolution(graph, layer.convolution_param, x, weights)
        case "Pooling":
            before, after = (net.blobs[name].shape for name in (*layer.bottom, *layer.top))
            return pooling(graph, layer.pooling_param, x, before, after)
        case "InnerProduct":
            return graph.add("Gemm", graph.add("Flatten", x), *weights, transB=1)
        case "BatchNorm":
            mean, variance = (values / weights[2] for values in weights[:2])
            unchanged = np.ones_like(mean), np.zeros_like(mean)
            epsilon = layer.batch_norm_param.eps
            return graph.add("BatchNormalization", x, *unchanged, mean, variance, epsilon=epsilon)
        case "Scale":
            scale, bias = (values.reshape(-1, 1, 1) for values in weights)
            return graph.add("Add", graph.add("Mul", x, scale), bias)
        case "LRN":
            lrn = layer.lrn_param
            return graph.add(
                "LRN", x, size=lrn.local_size, alpha=lrn.alpha, beta=lrn.beta, bias=lrn.k
            )
        case "Eltwise":
            return graph.add("Add", *inputs)
        case "ReLU":
            return graph.add("Relu", x)
        case "Clip":
            limits = np.array([layer.clip_param.min, layer.clip_param.max], np.float32)
            return graph.add("Clip", x, *limits)
        case "Dropout":
            return x
        case "Softmax":
            return graph.add("Softmax", x, out="probabilities")
    raise InputError(f"The layer '{layer.name}' is a {layer.type}, which export does not convert.")


def to_onnx(run: Run) -> onnx.ModelProto:
    graph, (channels, *size) = Graph(), run.description["image_shape"]
    value = helper.make_tensor_value_info
    if size == [1, 1]:
        given = value("features", TensorProto.FLOAT, ["N", channels])
        data = graph.add("Unsqueeze", given.name, [2, 3])
        meaning = f"features (float32, N x {channels})"
    else:
        given = value("images", TensorProto.UINT8, ["N", "height", "width", channels])
        data = preprocess(graph, run, given.name)
        meaning = f"images (uint8, N x height x width x {'RGB' if channels == 3 else channels})"
    blobs = {"data": data}
    for layer in run.deploy.layer[1:]:
        blobs[layer.top[0]] = convert(graph, run.model.net, layer, [blobs[b] for b in layer.bottom])
    names = np.array([name.encode(errors="backslashreplace") for name in run.classes], object)
    graph.add("Gather", names, graph.add("ArgMax", blobs["prob"], axis=1, keepdims=0), out="labels")
    outputs = [
        value("probabilities", TensorProto.FLOAT, ["N", len(names)]),
        value("labels", TensorProto.STRING, ["N"]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, run.deploy.name, [given], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="c2dan",
        producer_version=metadata.version("c2dan"),
        doc_string=f"{meaning} in; probabilities (N x {len(names)}) and labels (N names) out",
    )
    notes = {"classes": json.dumps(run.classes), "method": run.method}
    if columns := run.description["columns"]:
        notes["columns"] = json.dumps(columns)
    helper.set_model_props(model, notes)
    return model


def write_onnx(run: Run, out: Path) -> str:
    with atomic_write(out) as draft:
        require_new(out)
        model = to_onnx(run)
        draft.write_bytes(model.SerializeToString())
    return model.doc_string
