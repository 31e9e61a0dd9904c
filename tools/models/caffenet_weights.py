"""BVLC's CaffeNet from the conversions that people keep: ONNX's, and a NumPy dictionary."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ...data_prep.support.errors import InputError
from .checkpoints import MALFORMED

Layers = dict[str, list[Any]]  # each layer's blobs
NAMES = ("conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7")
OTHER_NET = "BVLC's AlexNet, which has CaffeNet's shapes but normalises before it pools"


def from_onnx(path: Path) -> Layers:
    import onnx  # It is slow to import.

    graph = onnx.load(path, load_external_data=False).graph
    kinds = [node.op_type for node in graph.node]
    if "LRN" not in kinds or "MaxPool" not in kinds:
        raise ValueError("it is another net")
    if kinds.index("LRN") < kinds.index("MaxPool"):
        raise ValueError(f"it is {OTHER_NET}")
    stored = {
        each.name: onnx.numpy_helper.to_array(each)
        for each in graph.initializer
        if each.data_type == each.FLOAT and each.data_location == each.DEFAULT
    }
    products = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    if not products or any(name not in stored for node in products for name in node.input[1:]):
        raise ValueError("its weights are not plain float32. Take the model that is not quantised")
    layers = {}
    for name, node in zip(NAMES, products, strict=False):
        weights, bias = (stored[each] for each in node.input[1:])
        by_output = node.op_type == "Conv" or any(
            a.name == "transB" and a.i for a in node.attribute
        )
        layers[name] = [weights if by_output else weights.T, bias]
    return layers


class Pickled:
    """Stands for an array or its type, and only keeps what the file says of it."""

    state: Any

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def values(self) -> Any:
        _, shape, kind, fortran, content = self.state
        if isinstance(content, list):  # an array of objects
            return content
        content = content.encode("latin1") if isinstance(content, str) else content
        flat = np.frombuffer(content, kind.state[1] + kind.arguments[0])
        return flat.reshape(shape, order="F" if fortran else "C")


class DictionaryReader(pickle.Unpickler):
    """Nothing that the file names is imported or run."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return Pickled
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("_codecs", "encode"):  # bytes, in protocol 2
            return lambda text, _: text
        raise pickle.UnpicklingError(f"it holds a {module}.{name}, and may hold only arrays")


def with_text_keys(entries: Any) -> dict[str, Any]:
    return {k.decode() if isinstance(k, bytes) else k: v for k, v in entries.items()}


def from_dictionary(path: Path) -> Layers:
    """Each layer has [weights, biases], or those two keys; in Caffe's axes or in TensorFlow's."""
    if "alexnet" in path.name.lower():
        raise ValueError(f"by its name it is {OTHER_NET}. If it is CaffeNet, rename it")
    with path.open("rb") as file:
        version = np.lib.format.read_magic(file)
        file.seek(int.from_bytes(file.read(2 if version[0] == 1 else 4), "little"), 1)
        (saved,) = DictionaryReader(file, encoding="latin1").load().values()
    layers = {}
    for name, entry in with_text_keys(saved).items():
        if name in NAMES:
            keys = with_text_keys(entry) if isinstance(entry, dict) else None
            pair = [keys["weights"], keys["biases"]] if keys else entry
            weights, bias = (each.values() for each in pair)
            layers[name] = [weights, bias.ravel()]
    if layers["conv1"][0].shape[-1] == 96:
        for name, blobs in layers.items():
            # TensorFlow's fc6 takes pool5 with its channels last.
            weights = blobs[0].reshape(6, 6, 256, -1) if name == "fc6" else blobs[0]
            blobs[0] = weights.transpose(3, 2, 0, 1) if weights.ndim == 4 else weights.T
    for name in {"fc6", "fc7"} & layers.keys():
        layers[name][0] = layers[name][0].reshape(len(layers[name][1]), -1)
    return layers


READERS = {".onnx": from_onnx, ".npy": from_dictionary}


def caffenet_layers(path: Path) -> Layers:
    try:
        return READERS[path.suffix.lower()](path)
    except (*MALFORMED, DecodeError) as error:
        raise InputError(f"Cannot read CaffeNet from {path}: {error}.") from None
