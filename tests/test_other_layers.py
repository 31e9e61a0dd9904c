"""DomainConfusionLoss, EntropyLoss, SoftLabelLoss, OuterProduct and GradientScaler."""

import json

import numpy as np
import pytest
from helpers import assert_close, backward, blobs, finite_differences, forward, layer, make_net
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

import caffe

RANDOM = np.random.default_rng(0)


def numeric_gradient(net, blob, value=None):
    values = blob.data.copy()

    def loss():
        blob.data[...] = values
        total = forward(net)
        return value() if value else total

    gradient = finite_differences(loss, values, 1e-6)
    loss()
    return gradient


def python_layer(name, bottoms, tops, rest, **options):
    python = (
        f"module: 'c2dan.layers.numpy_layers' layer: '{name}' param_str: '{json.dumps(options)}'"
    )
    return layer("Python", bottoms, tops, f"{rest} python_param {{ {python} }}")


def confusion_net(x, weights=(0.7, 1.9), double=True, python=False, domains=None):
    rest = f"loss_weight: {weights[0]} loss_weight: {weights[1]} propagate_down: true propagate_down: false"
    text = (python_layer if python else layer)(
        "DomainConfusionLoss", "x y", "domain confusion", rest
    )
    net = make_net(text, double, x=x, y=np.arange(len(x)) % 3 == 0 if domains is None else domains)
    for seed, blob in enumerate(net.layers[-1].blobs):
        blob.data[...] = np.random.default_rng(seed).normal(0, 0.5, blob.shape).astype("f4")
    forward(net)
    backward(net)
    return net


def test_each_domain_loss_has_the_gradient_of_its_own_parameters(device):
    net = confusion_net(RANDOM.normal(size=(7, 2, 3)))
    named = blobs(net)
    for blob, top in [
        (named["x"], "confusion"),
        *((param, "domain") for param in net.layers[-1].blobs),
    ]:
        expected = numeric_gradient(
            net, blob, lambda top=top: float(named[top].data * named[top].diff)
        )
        assert_close(blob.diff, expected, 1e-7)


def test_each_domain_loss_reaches_only_its_own_parameters(device):
    x = RANDOM.normal(size=(7, 5))
    only_domain, only_confusion = confusion_net(x, (1, 0)), confusion_net(x, (0, 1))
    assert not blobs(only_domain)["x"].diff.any()
    assert all(blob.diff.all() for blob in only_domain.layers[-1].blobs)
    assert blobs(only_confusion)["x"].diff.all()
    assert not any(blob.diff.any() for blob in only_confusion.layers[-1].blobs)


@pytest.mark.parametrize("size", [1, 1000])
def test_domain_losses_are_equations_6_and_7(device, size):
    x = RANDOM.normal(0, size, (6, 4))
    net = confusion_net(x)
    weights, bias = (blob.data for blob in net.layers[-1].blobs)
    logits = x @ weights.T + bias
    log_q = logits - np.logaddexp(*logits.T)[:, None]
    assert blobs(net)["domain"].data == pytest.approx(-log_q[range(6), [1, 0, 0, 1, 0, 0]].mean())
    assert blobs(net)["confusion"].data == pytest.approx(-log_q.mean())


@given(st.integers(1, 70), st.sampled_from([(1,), (31,), (3, 2, 5), (300,)]), st.booleans())
def test_domain_confusion_matches_numpy(rows, shape, double):
    x = np.random.default_rng(rows).normal(size=(rows, *shape)).astype("f4")
    ours, reference = confusion_net(x, double=double), confusion_net(x, double=False, python=True)
    for name in ("domain", "confusion"):
        assert blobs(ours)[name].data == pytest.approx(blobs(reference)[name].data, abs=2e-5)
    for actual, expected in zip(
        *([blobs(net)["x"], *net.layers[-1].blobs] for net in (ours, reference)), strict=True
    ):
        np.testing.assert_allclose(actual.diff, expected.diff, atol=1e-5, equal_nan=False)


def test_domain_labels_are_checked():
    with pytest.raises(caffe.Error, match="a domain label is 2"):
        confusion_net(np.zeros((2, 3)), domains=[0, 2])


@pytest.mark.parametrize("spread", [1, 1000])
def test_soft_label_value_and_finite_differences(device, spread):
    logits, labels = spread * RANDOM.normal(size=(4, 37)), RANDOM.random((4, 37, 1, 1))
    text = layer("SoftLabelLoss", "x q", "loss", "loss_weight: 2.5")
    net = make_net(text, True, x=logits, q=labels)
    expected = -2.5 * np.sum(labels[..., 0, 0] * log_softmax(logits, axis=1)) / 4
    assert forward(net) == pytest.approx(expected, rel=1e-12)
    backward(net)
    assert_close(blobs(net)["x"].diff, numeric_gradient(net, blobs(net)["x"]), 1e-7 * spread)
    with pytest.raises(caffe.Error, match="samples x classes"):
        make_net(text, x=logits, q=np.zeros(4))


def entropy_net(x, options, double=True):
    return make_net(
        layer("EntropyLoss", "x", "loss", f"loss_weight: 2.5 entropy_param {{ {options} }}"),
        double,
        x=x,
    )


@pytest.mark.parametrize("shape", [(4, 6), (2, 3, 2, 2)])
@pytest.mark.parametrize("from_logits", [False, True])
def test_entropy_value_and_finite_differences(device, shape, from_logits):
    logits = RANDOM.normal(size=shape)
    p = softmax(logits, axis=1)
    net = (
        entropy_net(logits, "from_logits: true") if from_logits else entropy_net(p, "threshold: 0")
    )
    assert forward(net) == pytest.approx(2.5 * entropy(p, axis=1).mean(), abs=1e-12)
    backward(net)
    assert_close(blobs(net)["x"].diff, numeric_gradient(net, blobs(net)["x"]), 1e-7)


def test_entropy_is_safe_at_the_extremes(device):
    for x, options in (
        ([[1000, -1000, 0], [1000, 1000, -1000]], "from_logits: true"),
        ([[1, 0, 0], [0.5, 0.5, 0]], "threshold: 0"),
    ):
        net = entropy_net(x, options, double=False)
        assert forward(net) == pytest.approx(2.5 * np.log(2) / 2)
        backward(net)
        assert np.isfinite(blobs(net)["x"].diff).all()


def test_entropy_refuses_logits_as_probabilities():
    with pytest.raises(caffe.Error, match="not a probability"):
        forward(entropy_net([[3.0, -2.0]], ""))


def test_entropy_schedule(device):
    net = entropy_net([[0.5, 0.5]], "iterations_num: 2 ramp_iter: 20")
    factors = [forward(net) / (2.5 * np.log(2)) for _ in range(23)]
    expected = [(i >= 2) * (2 / (1 + np.exp(-10 * min(1, i / 20))) - 1) for i in range(23)]
    assert factors == pytest.approx(expected)


@given(st.integers(1, 70), st.sampled_from([(2,), (31,), (5, 3)]), st.booleans(), st.booleans())
def test_entropy_matches_numpy(rows, shape, from_logits, double):
    x = np.random.default_rng(rows).normal(0, 4, (rows, *shape))
    x = (x if from_logits else softmax(x, axis=1)).astype("f4")
    ours = entropy_net(x, f"from_logits: {str(from_logits).lower()} ramp_iter: 9", double)
    reference = make_net(
        python_layer(
            "EntropyLoss", "x", "loss", "loss_weight: 2.5", from_logits=from_logits, ramp_iter=9
        ),
        x=x,
    )
    for _ in range(3):
        assert forward(ours) == pytest.approx(forward(reference), abs=1e-5)
    backward(ours)
    backward(reference)
    assert_close(blobs(ours)["x"].diff, blobs(reference)["x"].diff, 1e-4)


@pytest.mark.parametrize(("rows", "height", "width"), [(1, 1, 1), (3, 5, 2), (2, 4, 19)])
def test_outer_product(device, rows, height, width):
    a, b = RANDOM.normal(size=(rows, height)), RANDOM.normal(size=(rows, width, 1))
    text = layer("OuterProduct", "a b", "y") + layer(
        "EuclideanLoss", "y wanted", "loss", "loss_weight: 1.3"
    )
    inputs = {"a": a, "b": b, "wanted": RANDOM.normal(size=(rows, 1, height, width))}
    net, single = make_net(text, True, **inputs), make_net(text, **inputs)
    for each in (net, single):
        forward(each)
        backward(each)
        assert_close(blobs(each)["y"].data, np.einsum("ni,njk->nkij", a, b), 1e-6)
    for name in "ab":
        assert_close(blobs(net)[name].diff, numeric_gradient(net, blobs(net)[name]), 1e-7)
        assert_close(blobs(single)[name].diff, blobs(net)[name].diff, 1e-5)


@pytest.mark.parametrize("double", [False, True])
def test_gradient_scaler_follows_its_formula(device, double):
    x, dy = RANDOM.normal(size=(2, 3, 4)).astype("f4")
    options = "lower_bound: 0.25 upper_bound: 2 alpha: 3 max_iter: 6 threshold_iter: 3"
    net = make_net(
        layer("GradientScaler", "x", "y", f"gradient_scaler_param {{ {options} }}"), double, x=x
    )
    for iteration in range(9):
        forward(net)
        blobs(net)["y"].diff[...] = dy
        backward(net)
        factor = -(2 * 1.75 / (1 + np.exp(-3 * min(1, iteration / 6))) - 1.75 + 0.25)
        assert (blobs(net)["y"].data == x).all()
        assert_close(blobs(net)["x"].diff, (iteration + 1 >= 3) * factor * dy, 1e-6)
