import functools
import hashlib
import http.server
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, c2dan, refusal, write_caffenet_stand_in
from numpy.lib.stride_tricks import sliding_window_view

import caffe
from c2dan.prototxt.backbones import TORCH_INPUT
from c2dan.tools import weights
from c2dan.tools.checkpoints import read_arrays
from c2dan.tools.download import Download
from caffe.proto import caffe_pb2

SHAPES = {"conv1": (64, 3, 11, 11), "conv2": (192, 64, 5, 5), "conv3": (384, 192, 3, 3)}


def alexnet_arrays():
    random = np.random.default_rng(0)
    return {
        f"{name}_{kind}": random.normal(size=shape if kind == "w" else shape[0])
        for name, shape in SHAPES.items()
        for kind in "wb"
    }


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()
    shutil.rmtree(tmp_path)


def test_caffenet_is_downloaded_checked_and_gets_its_mean(server, tmp_path, monkeypatch, capsys):
    served, out = (
        write_caffenet_stand_in(tmp_path / "served"),
        tmp_path / "models/caffenet.caffemodel",
    )
    monkeypatch.setitem(
        weights.DOWNLOADS, "caffenet", Download(f"{server}/{served.name}", "sha1", "0")
    )
    assert "sha1" in refusal(capsys, "weights", "caffenet", "--out", out)
    assert not list(out.parent.iterdir())
    digest = hashlib.sha1(served.read_bytes()).hexdigest()
    monkeypatch.setitem(
        weights.DOWNLOADS, "caffenet", Download(f"{server}/{served.name}", "sha1", digest)
    )
    c2dan("weights", "caffenet", "--out", out)
    assert weights.layers_in(out) == ["conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7"]
    mean = caffe_pb2.BlobProto.FromString(out.with_name("imagenet_mean.binaryproto").read_bytes())
    assert caffe.io.blobproto_to_array(mean).mean(axis=(0, 2, 3)) == pytest.approx(
        [104, 117, 123], abs=0.5
    )


def test_converted_alexnet_sees_what_torchvision_sees(tmp_path):
    arrays = alexnet_arrays()
    np.savez(tmp_path / "in.npz", **arrays)
    c2dan("weights", "alexnet", "--from", tmp_path / "in.npz", "--out", tmp_path / "out.caffemodel")
    net = weights.backbone_net("alexnet", "conv1")
    net.copy_from(tmp_path / "out.caffemodel")
    rgb = np.random.default_rng(1).uniform(0, 255, (224, 224, 3))
    ours = (rgb[..., ::-1] - TORCH_INPUT["mean_value"]) * TORCH_INPUT["scale"]
    theirs = np.pad(
        (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], [(2, 2), (2, 2), (0, 0)]
    )
    patches = sliding_window_view(theirs, (11, 11), (0, 1))[::4, ::4]
    expected = (
        np.einsum("yxcij,kcij->kyx", patches, arrays["conv1_w"]) + arrays["conv1_b"][:, None, None]
    )
    assert_close(net.forward(data=ours.transpose(2, 0, 1)[None])["conv1"][0], expected, 1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"conv2_w": None}, "no weights for alexnet's conv2"),
        ({"conv3_b": np.zeros(5)}, "(384, 192, 3, 3), (5,)"),
        ({"conv1_b": np.full(64, np.nan)}, "NaN"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, capsys, change, message):
    np.savez(
        tmp_path / "in.npz",
        **{k: v for k, v in (alexnet_arrays() | change).items() if v is not None},
    )
    assert message in refusal(
        capsys, "weights", "alexnet", "--from", tmp_path / "in.npz", "--out", tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name", ["zip.pth", "legacy.pth", "checkpoint.pth", "bfloat16.safetensors"]
)
def test_other_frameworks_files(name):
    """The files hold {"a": Parameter(x), "b": x.t()[1:]} with x = arange(6.).reshape(2, 3).

    checkpoint.pth has them in bfloat16, as `module.a` and `module.b` of its `state_dict`, beside an
    epoch, a Namespace, a NumPy score and an optimiser's state.
    """
    arrays = read_arrays(Path(__file__).with_name("torch_formats") / name)
    assert arrays["a"].tolist() == [[0, 1, 2], [3, 4, 5]] and arrays["b"].tolist() == [
        [1, 4],
        [2, 5],
    ]


def test_a_pickle_is_not_executed(tmp_path, capsys):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    (tmp_path / "in.pth").write_bytes(pickle.dumps(MakesAFile()))
    assert "Cannot read weights" in refusal(
        capsys, "weights", "alexnet", "--from", tmp_path / "in.pth", "--out", tmp_path / "out"
    )
    assert not (tmp_path / "made").exists()
