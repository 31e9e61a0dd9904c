"""CaffeNet from ONNX and from NumPy dictionaries. The files are stand-ins, with a narrow fc6 and fc7."""

import os
import pickle

import numpy as np
import onnx
import pytest
from helpers import c2dan, refusal

from c2dan.tools.models.pretrained import backbone_net


@pytest.fixture
def layers(small_passes):
    random, net = np.random.default_rng(0), backbone_net("caffenet", "fc7")
    return {
        name: [random.standard_normal(tuple(blob.shape), np.float32) for blob in blobs]
        for name, blobs in net.params.items()
    }


def assert_converts(path, layers):
    c2dan("weights", "caffenet", "--from", path, "--out", out := path.with_suffix(".caffemodel"))
    net = backbone_net("caffenet", "fc7")
    net.copy_from(out)
    for name, blobs in layers.items():
        for blob, values in zip(net.params[name], blobs, strict=True):
            np.testing.assert_array_equal(blob.data, values)


def write_onnx(path, layers, between=("MaxPool", "LRN")):
    nodes, stored = [], []
    for name, blobs in layers.items():
        names = [f"{name}_w_0", f"{name}_b_0"]
        stored += map(onnx.numpy_helper.from_array, blobs, names)
        kind, fields = ("Conv", {}) if "conv" in name else ("Gemm", {"transB": 1})
        nodes.append(onnx.helper.make_node(kind, ["x", *names], ["x"], **fields))
        nodes += [onnx.helper.make_node(x, ["x"], ["x"]) for x in between if name == "conv1"]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "net", [], [], stored)), path)
    return path


def test_onnx(layers, tmp_path, capsys):
    assert_converts(write_onnx(tmp_path / "caffenet-12.onnx", layers), layers)
    other = write_onnx(tmp_path / "other.onnx", layers, ("LRN", "MaxPool"))
    assert "AlexNet" in refusal(
        capsys, "weights", "caffenet", "--from", other, "--out", tmp_path / "x"
    )


def test_a_dictionary_in_caffes_axes(layers, tmp_path):
    np.save(tmp_path / "caffenet.npy", layers)
    assert_converts(tmp_path / "caffenet.npy", layers)


def test_a_dictionary_in_tensorflows_axes(layers, tmp_path):
    """There fc6 multiplies pool5 as it lies, with its channels last."""
    saved = {}
    for name, (weights, bias) in layers.items():
        maps = weights.reshape(-1, 256, 6, 6) if name == "fc6" else weights
        moved = maps.transpose(2, 3, 1, 0) if maps.ndim == 4 else maps.T
        flat = moved.reshape(9216, -1) if name == "fc6" else moved
        saved[name.encode()] = {b"weights": flat, b"biases": bias}
    with (path := tmp_path / "reference_pretrain.npy").open("wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": ()}
        np.lib.format.write_array_header_1_0(file, header)
        pickle.dump(np.array(saved), file, protocol=2)
    assert_converts(path, layers)


def test_pickled_code_is_not_run(tmp_path, capsys):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(path := tmp_path / "caffenet.npy", {"conv1": Marker()})
    message = refusal(capsys, "weights", "caffenet", "--from", path, "--out", tmp_path / "x")
    assert "only arrays" in message and not (tmp_path / "ran").exists()
