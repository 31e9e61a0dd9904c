"""Converted ResNet-50 against a NumPy implementation that reads torchvision's weights directly."""

import numpy as np
import safetensors.numpy
from helpers import assert_close, c2dan
from numpy.lib.stride_tricks import sliding_window_view

from c2dan.prototxt.backbones import TORCH_INPUT
from c2dan.tools.models.pretrained import backbone_net


def windows(x, size, stride, fill=0):
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2], constant_values=fill)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def torchvision_resnet50(x, unit):
    """`unit(conv's name, norm's name, outputs, kernel, stride, x)` is a convolution and its batch norm."""
    x = windows(unit("conv1", "bn1", 64, 7, 2, x).clip(0), 3, 2, -np.inf).max(axis=(3, 4))
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            name, width, stride = (
                f"layer{stage + 1}.{block}.",
                64 * 2**stage,
                2 if stage and not block else 1,
            )
            y = unit(name + "conv1", name + "bn1", width, 1, 1, x).clip(0)
            y = unit(name + "conv2", name + "bn2", width, 3, stride, y).clip(0)
            y = unit(name + "conv3", name + "bn3", 4 * width, 1, 1, y)
            x = (
                y
                + (
                    x
                    if block
                    else unit(name + "downsample.0", name + "downsample.1", 4 * width, 1, stride, x)
                )
            ).clip(0)
    return x.mean(axis=(1, 2))


def test_features_match(tmp_path):
    random, state = np.random.default_rng(0), {}

    def unit(conv, norm, outputs, kernel, stride, x):
        weights = random.standard_normal(
            (outputs, len(x), kernel, kernel), np.float32
        ) / np.float32(kernel * len(x) ** 0.5)
        mean, variance, scale, shift = random.uniform(
            [[-0.3], [0.5], [0.5], [-0.3]], [[0.3], [1.5], [1.5], [0.3]], (4, outputs)
        ).astype("f4")
        state.update(
            {
                f"{conv}.weight": weights,
                f"{norm}.running_mean": mean,
                f"{norm}.running_var": variance,
                f"{norm}.weight": scale,
                f"{norm}.bias": shift,
            }
        )
        y = np.tensordot(windows(x, kernel, stride), weights, [(0, 3, 4), (1, 2, 3)])
        return ((y - mean) / np.sqrt(variance + 1e-5) * scale + shift).transpose(2, 0, 1)

    rgb = random.uniform(0, 255, (224, 224, 3))
    expected = torchvision_resnet50(
        ((rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        .transpose(2, 0, 1)
        .astype("f4"),
        unit,
    )
    safetensors.numpy.save_file(state, tmp_path / "model.safetensors")
    c2dan(
        "weights",
        "resnet50",
        "--from",
        tmp_path / "model.safetensors",
        "--out",
        tmp_path / "model.caffemodel",
    )
    net = backbone_net("resnet50", "avgpool")
    net.load_weights([tmp_path / "model.caffemodel"])
    bgr = (rgb[..., ::-1] - TORCH_INPUT["mean_value"]) * TORCH_INPUT["scale"]
    assert_close(net.forward(data=bgr.transpose(2, 0, 1)[None])["avgpool"].ravel(), expected, 1e-4)
