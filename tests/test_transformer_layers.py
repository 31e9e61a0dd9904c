"""LayerNorm, GELU, Tokens and Attention, and inner products in 8 bits."""

import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import assert_close, backward, blobs, finite_differences, forward, layer, make_net
from scipy import special

import caffe

RANDOM = np.random.default_rng(0)


def attention(q, k, v, heads):
    q, k, v = (x.reshape(*x.shape[:2], heads, -1) for x in (q, k, v))
    shares = special.softmax(np.einsum("nqhd,nkhd->nhqk", q, k) / q.shape[3] ** 0.5, axis=3)
    return np.einsum("nhqk,nkhd->nqhd", shares, v).reshape(*q.shape[:2], -1)


def tokens(x, positions):
    patches = x.reshape(*x.shape[:2], -1).swapaxes(1, 2)
    return np.pad(patches, [(0, 0), (len(positions) - patches.shape[1], 0), (0, 0)]) + positions


def normed(x, gain, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.125) * gain + bias


CASES = [
    ("LayerNorm", "layer_norm_param { eps: 0.125 }", (2, 3, 19), normed),
    ("GELU", "", (3, 21), lambda x: x * special.ndtr(x)),
    (
        "GELU",
        "gelu_param { tanh: true }",
        (3, 21),
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
    ("Tokens", "", (2, 5, 2, 3), tokens),
    ("Tokens", "tokens_param { class_token: true }", (2, 5, 2, 3), tokens),
    (
        "Attention",
        "attention_param { heads: 2 }",
        (2, 5, 18),
        lambda x: attention(*np.split(x, 3, 2), 2),
    ),
    (
        "Attention",
        "attention_param { heads: 3 queries: FIRST }",
        (2, 4, 18),
        lambda x: attention(*np.split(x, 3, 2), 3)[:, :1],
    ),
    (
        "Attention",
        "attention_param { heads: 2 queries: LEARNED }",
        (3, 4, 12),
        lambda x, q: attention(np.tile(q, (3, 1, 1)), *np.split(x, 2, 2), 2),
    ),
]


def randomised(kind, fields, shape, double):
    random = np.random.default_rng(1)
    net = make_net(layer(kind, "x", "y", fields), double=double, x=2 * random.normal(size=shape))
    for blob in net.layers[-1].blobs:
        blob.data[...] = random.normal(size=blob.shape)
    forward(net)
    blobs(net)["y"].diff[...] = random.normal(size=blobs(net)["y"].shape)
    backward(net)
    return net, [blobs(net)["x"], *net.layers[-1].blobs]


@pytest.mark.parametrize(("kind", "fields", "shape", "reference"), CASES)
def test_values_and_gradients(device, kind, fields, shape, reference):
    (net, inputs), (single, rounded) = (randomised(kind, fields, shape, d) for d in (True, False))
    expected, weights = reference(*(blob.data for blob in inputs)), blobs(net)["y"].diff.copy()
    assert_close(blobs(net)["y"].data, expected, 1e-12)
    assert_close(blobs(single)["y"].data, expected, 3e-6)
    arrays = [blob.data.copy() for blob in inputs]
    for blob, in_float, values in zip(inputs, rounded, arrays, strict=True):
        gradient = finite_differences(lambda: (reference(*arrays) * weights).sum(), values)
        assert_close(blob.diff, gradient, 1e-7)
        assert_close(in_float.diff, gradient, 1e-5)


@pytest.mark.parametrize("fields", ["", "gelu_param { tanh: true }"])
def test_gelu_far_from_zero_and_of_nan(fields):
    y = make_net(layer("GELU", "x", "y", fields), x=[-1e4, 1e4, np.nan]).forward()["y"]
    assert y == pytest.approx([0, 1e4, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (layer("Attention", "x", "y", "attention_param { heads: 4 }"), "multiple of 3 times 4"),
        (layer("LayerNorm", "x", "x"), "in place"),
    ],
)
def test_what_does_not_fit_is_refused(text, message):
    with pytest.raises(caffe.Error, match=message):
        make_net(text, x=np.ones((1, 2, 6)))


def in_int8(x, weights):
    fields = f"inner_product_param {{ num_output: {len(weights)} int8: true }}"
    net = make_net(layer("InnerProduct", "x", "y", fields), phase=caffe.TEST, backward=False, x=x)
    net.layers[-1].blobs[0].data[...], net.layers[-1].blobs[1].data[...] = weights, 1
    return net.forward()["y"] - 1


@pytest.mark.parametrize("width", [7, 40, 768])
def test_int8_is_close_and_owes_nothing_to_the_batch(width):
    x, weights = RANDOM.normal(size=(9, width)), RANDOM.normal(size=(21, width))
    x[0] *= 1000
    found = in_int8(x, weights)
    errors = np.linalg.norm(found - x @ weights.T, axis=1) / np.linalg.norm(x @ weights.T, axis=1)
    assert errors.min() > 1e-4 and errors.max() < 0.04
    assert (in_int8(x[3:4], weights) == found[3]).all()
    x[1, 2] = np.nan
    assert np.isnan(in_int8(x, weights)).any(axis=1).tolist() == [i == 1 for i in range(9)]


@pytest.mark.parametrize(
    "filters", ["1", "3 pad: 1", "3 kernel_size: 2 stride: 2 pad: 2 dilation: 2"]
)
def test_int8_in_a_convolution_with_fused_layers(filters):
    x, outputs = RANDOM.normal(size=(2, 64, 5, 3)), []
    for rounded in ("true", "false"):
        fields = f"num_output: 40 kernel_size: {filters} int8: {rounded} weight_filler {{ type: 'msra' }}"
        text = layer("Convolution", "x", "y", f"convolution_param {{ {fields} }}")
        scale = "bias_term: true filler { type: 'gaussian' } bias_filler { type: 'gaussian' }"
        text += layer("Scale", "y", "y", f"scale_param {{ {scale} }}") + layer("ReLU", "y", "y")
        caffe.set_random_seed(0)
        outputs.append(make_net(text, phase=caffe.TEST, backward=False, x=x).forward()["y"])
    assert_close(*outputs, 0.02)
    assert (outputs[0] != outputs[1]).any() and outputs[0].min() == 0


def test_int8_does_not_saturate():
    """A single large input becomes the largest byte in each place that it is mixed into."""
    x = np.tile(np.arange(1024) < 32, (2, 1)).astype(float)
    assert in_int8(x, x) == pytest.approx(32, rel=1e-4)


def test_int8_on_avx2_alone():
    command = [sys.executable, "-m", "pytest", "-q", "--assert=plain", __file__, "-k", "saturate"]
    subprocess.run(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
