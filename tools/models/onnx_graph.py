"""Caffe's layers as ONNX's operators."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ...data_prep.support.errors import InputError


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


def gelu(graph: Graph, x: str, tanh: bool) -> str:
    if tanh:  # As a sigmoid: OpenCV 5.1 crashes when it fuses the usual form.
        linear, cubic = np.float32((8 / np.pi) ** 0.5) * np.array([1, 0.044715], np.float32)
        slope = graph.add("Add", graph.add("Mul", graph.add("Mul", x, x), cubic), linear)
        return graph.add("Mul", x, graph.add("Sigmoid", graph.add("Mul", x, slope)))
    twice = graph.add(
        "Add", graph.add("Erf", graph.add("Div", x, np.float32(2**0.5))), np.float32(1)
    )
    return graph.add("Mul", graph.add("Mul", x, twice), np.float32(0.5))


def attention(graph: Graph, heads: int, x: str, shapes: list[Any], weights: list[Any]) -> str:
    """`shapes` are the bottom's and the top's."""
    (_, tokens, _), (_, asking, width) = shapes
    depth = width // heads

    def part(number: int, rows: int, order: list[int]) -> str:
        cut = graph.add("Slice", x, [0, number * width], [rows, (number + 1) * width], [1, 2])
        return graph.add(
            "Transpose", graph.add("Reshape", cut, [-1, rows, heads, depth]), perm=order
        )

    keys = part(1 - len(weights), tokens, [0, 2, 3, 1])
    if weights:  # OpenCV cannot take a constant as MatMul's first operand.
        products = graph.add("Mul", keys, weights[0].reshape(1, heads, depth, 1))
        scores = graph.add("ReduceSum", products, [2])
    else:
        scores = graph.add("MatMul", part(0, asking, [0, 2, 1, 3]), keys)
    shares = graph.add("Softmax", graph.add("Mul", scores, np.float32(depth**-0.5)), axis=-1)
    mixed = graph.add("MatMul", shares, part(2 - len(weights), tokens, [0, 2, 1, 3]))
    return graph.add(
        "Reshape", graph.add("Transpose", mixed, perm=[0, 2, 1, 3]), [-1, asking, width]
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
            if layer.inner_product_param.axis == 2:
                return graph.add("Add", graph.add("MatMul", x, weights[0].T), weights[1])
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
        case "LayerNorm":
            return graph.add("LayerNormalization", x, *weights, epsilon=layer.layer_norm_param.eps)
        case "GELU":
            return gelu(graph, x, layer.gelu_param.tanh)
        case "Tokens":
            x = graph.add("Reshape", x, [0, weights[0].shape[1], -1])
            if layer.tokens_param.class_token:
                x = graph.add("Pad", x, [0, 0, 1, 0, 0, 0])
            return graph.add("Add", graph.add("Transpose", x, perm=[0, 2, 1]), weights[0])
        case "Attention":
            shapes = [net.blobs[name].shape for name in (*layer.bottom, *layer.top)]
            return attention(graph, layer.attention_param.heads, x, shapes, weights)
        case "Slice":  # Only its first top is read.
            return graph.add("Slice", x, [0], layer.slice_param.slice_point[:1], [1])
        case "Power":
            return graph.add("Mul", x, np.float32(layer.power_param.scale))
        case "Dropout":
            return x
        case "Softmax":
            return graph.add("Softmax", x, out="probabilities")
    raise InputError(f"The layer '{layer.name}' is a {layer.type}, which export does not convert.")
