import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, c2dan, refusal
from numpy.lib.stride_tricks import sliding_window_view

from c2dan.prototxt.backbones import TORCH_INPUT
from c2dan.tools.models.checkpoints import read_arrays
from c2dan.tools.models.pretrained import backbone_net

SHAPES = {"conv1": (64, 3, 11, 11), "conv2": (192, 64, 5, 5), "conv3": (384, 192, 3, 3)}


def alexnet_arrays():
    random = np.random.default_rng(0)
    return {
        f"{name}_{kind}": random.normal(size=shape if kind == "w" else shape[0])
        for name, shape in SHAPES.items()
        for kind in "wb"
    }


def test_converted_alexnet_sees_what_torchvision_sees(tmp_path):
    arrays = alexnet_arrays()
    np.savez(tmp_path / "in.npz", **arrays)
    c2dan("weights", "alexnet", "--from", tmp_path / "in.npz", "--out", tmp_path / "out.caffemodel")
    net = backbone_net("alexnet", "conv1")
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
