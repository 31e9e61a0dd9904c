"""The baselines' layers against their definitions, and each method through a training step."""

import json

import numpy as np
import pytest
from helpers import (
    assert_close,
    backward,
    blobs,
    c2dan,
    clusters,
    finite_differences,
    forward,
    layer,
    make_net,
    small_nets,
    write_features,
)
from scipy.spatial.distance import cdist, pdist
from scipy.special import entr, log_softmax, softmax

import caffe
from c2dan import Run
from c2dan.prototxt.baselines import BASELINES

JAN = {"label_kernel_mode": "PROB_RBF", "label_back_propagate": True, "sigma": 1.3}


def drawn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("f4")


def run(kind, message, inputs, weights=(0.7,), python=False, **options):
    """The net, after a pass each way."""
    fields = " ".join(f"{k}: {json.dumps(v).strip('"')}" for k, v in options.items())
    rest = f"{message} {{ {fields} }}" * bool(message)
    if python:
        where = f"module: 'c2dan.layers.numpy_layers' layer: '{kind}'"
        kind, rest = "Python", f"python_param {{ {where} param_str: '{json.dumps(options)}' }}"
    rest += "".join(f" loss_weight: {weight}" for weight in weights)
    tops = " ".join(["loss", "second"][: len(weights)])
    net = make_net(layer(kind, " ".join(inputs), tops, rest), not python, **inputs)
    forward(net)
    backward(net)
    return net


def assert_gradient(net, name, loss):
    values = blobs(net)[name].data.astype(float)
    assert_close(blobs(net)[name].diff, finite_differences(lambda: loss(values), values), 1e-6)


def assert_twins(kind, message, inputs, *weights, **options):
    nets = [blobs(run(kind, message, inputs, *weights, python=x, **options)) for x in (False, True)]
    assert_close(nets[1]["loss"].data, nets[0]["loss"].data, 1e-5)
    for name in inputs:
        assert_close(nets[1][name].diff, nets[0][name].diff, 1e-5)


def joint_inputs():
    p, q = (softmax(2 * drawn(rows, 3), axis=1) for rows in (5, 4))
    return {"s": drawn(5, 6), "t": drawn(4, 6) + 1, "p": p, "q": q}


def test_jmmd_is_mmd_under_the_product_kernel(device):
    inputs = {name: x.astype(float) for name, x in joint_inputs().items()}
    bandwidth = pdist(np.vstack([inputs["s"], inputs["t"]]), "sqeuclidean").mean()

    def jmmd(s, t, p, q):
        def mean_kernel(x, y, u, v):
            d, e = cdist(x, y, "sqeuclidean"), cdist(u, v, "sqeuclidean")
            features = sum(np.exp(-d * 2.0**n / bandwidth) for n in range(-2, 3))
            return (features * (np.exp(-e / 0.75) + np.exp(-e / 1.5))).mean()

        return mean_kernel(s, s, p, p) + mean_kernel(t, t, q, q) - 2 * mean_kernel(s, t, p, q)

    options = JAN | {"sigma": 1.5, "label_kernel_num": 2, "estimator": "BIASED"}
    net = run("JMMDLoss", "jmmd_param", inputs, (0.5, 2), **options)
    assert blobs(net)["loss"].data == blobs(net)["second"].data == pytest.approx(jmmd(**inputs))
    for name, weight in zip("stpq", (0.5, 0.5, 2, 2), strict=True):
        assert_gradient(net, name, lambda x, n=name, w=weight: w * jmmd(**inputs | {n: x}))


@pytest.mark.parametrize("estimator", ["LINEAR", "UNBIASED"])
@pytest.mark.parametrize(
    "options",
    [
        {"label_kernel_num": 1},
        {"auto_sigma": True, "kernel_num": 4},
        {"label_back_propagate": False},
    ],
)
def test_jmmd_equals_its_reference(device, estimator, options):
    options = JAN | options | {"estimator": estimator}
    assert_twins("JMMDLoss", "jmmd_param", joint_inputs(), (0.3, 0.6), **options)


@pytest.mark.parametrize(
    ("options", "cause"), [({"sigma": 1}, "PROB_RBF"), (JAN | {"sigma": 0}, "sigma is 0")]
)
def test_jmmd_refuses_what_it_would_compute_otherwise_than_the_original(options, cause):
    with pytest.raises(caffe.Error, match=cause):
        run("JMMDLoss", "jmmd_param", joint_inputs(), **options)


def test_coral_is_the_distance_between_covariances(device):
    def coral(s, t):
        return ((np.cov(s.T) - np.cov(t.T)) ** 2).sum() / (4 * 6**2)

    inputs = {"s": drawn(5, 6) + 100, "t": 2 * drawn(9, 6)}
    net = run("CORALLoss", "", inputs, (0.5,))
    assert blobs(net)["loss"].data == pytest.approx(coral(**inputs))
    for name in inputs:
        assert_gradient(net, name, lambda x, n=name: 0.5 * coral(**inputs | {n: x}))
    assert_twins("CORALLoss", "", inputs)


def test_mcc_is_the_confusion_off_the_diagonal(device):
    logits = 4 * drawn(7, 5).astype(float)
    weights = 1 + np.exp(-entr(softmax(logits / 2, axis=1)).sum(axis=1))

    def mcc(x):
        p = softmax(x / 2, axis=1)
        confusion = p.T @ np.diag(len(x) * weights / weights.sum()) @ p
        confusion /= confusion.sum(axis=1, keepdims=True)
        return (confusion.sum() - confusion.trace()) / 5

    net = run("MCCLoss", "mcc_param", {"x": logits}, (0.5,), temperature=2)
    assert blobs(net)["loss"].data == pytest.approx(mcc(logits))
    assert_gradient(net, "x", lambda x: 0.5 * mcc(x))
    assert_twins("MCCLoss", "mcc_param", {"x": logits})


def test_mcc_bears_a_class_that_nothing_is_near(device):
    logits = np.array([[1000, 0, -1000], [0, 1000, -1000]])
    net = make_net(layer("MCCLoss", "x", "loss"), x=logits)
    assert forward(net) == pytest.approx(1 / 3)
    backward(net)
    assert np.abs(blobs(net)["x"].diff).max() < 1


@pytest.mark.parametrize(("method", "widest"), [("dann", 0), ("cdan", 4096), ("cdan", 1)])
def test_features_climb_the_discriminators_loss(domains, tmp_path, monkeypatch, method, widest):
    """A NumPy discriminator gives the loss. The features get minus its gradient, on the ramp."""
    monkeypatch.setattr("c2dan.prototxt.baselines.WIDEST_PRODUCT", widest)
    solver = caffe.get_solver(
        str(small_nets(domains, tmp_path, "--method", method, "--trade-off", 0.5))
    )
    solver.step(3)
    net = solver.net
    net.forward()
    net.backward()
    weights = {n: [blob.data.astype(float) for blob in x] for n, x in net.params.items()}
    p = softmax(net.blobs["fc8_task"].data.astype(float), axis=1)

    def loss(x):
        if "random_features" in weights:
            x = (x @ weights["random_features"][0].T) * (p @ weights["random_predictions"][0].T)
        elif method == "cdan":
            x = (x[:, :, None] * p[:, None]).reshape(len(x), -1)
        for number in "123":
            matrix, bias = weights[f"discriminator{number}"]
            x = (x @ matrix.T + bias).clip(None if number == "3" else 0)
        return -log_softmax(x, axis=1)[range(12), [0] * 7 + [1] * 5].mean()

    features = net.blobs["reversed"].data.astype(float)
    assert net.blobs["domain_loss"].data == pytest.approx(loss(features), 1e-5)
    assert ("random_features" in weights) == (widest == 1)
    # The pass after iteration 2 counts as the next, which is half of the six.
    expected = -0.5 * np.tanh(10 * 0.5 / 2) * finite_differences(lambda: loss(features), features)
    assert_close(net.blobs[net.bottom_names["reversed"][0]].diff, expected, 1e-3)
    assert not net.blobs["fc8_task"].diff[7:].any()  # The predictions get none.


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_trains_and_logs_only_its_losses(tmp_path, method):
    source = write_features(tmp_path / "s.npz", *clusters([30] * 3, 0))
    target = write_features(tmp_path / "t.npz", *clusters([30] * 3, 1, 0.5))
    options = ["--method", method, "--iterations", 100, "--batch", 16, 16]
    c2dan("adapt", "--source", source, "--target", target, "--out", tmp_path / "run", *options)
    run = Run(tmp_path / "run")
    assert run.evaluation.accuracy > 0.8 and len(run.result["curves"]) == 3
    assert "output #2" not in (tmp_path / "run/train.log").read_text()
