import itertools
import json
import re

import numpy as np
import pytest
from helpers import (
    assert_close,
    backward,
    blobs,
    edit,
    finite_differences,
    forward,
    layer,
    make_net,
    run_caffe,
    small_nets,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

import caffe
from c2dan.layers import numpy_layers

ESTIMATORS = ["LINEAR", "UNBIASED", "BIASED"]
BANDWIDTHS = ["MEAN", "MEDIAN"]
KERNEL_WEIGHTS = ["SUM", "UNIFORM", "LEARNED"]


def mmd_net(source, target, double=True, weight=1.0, **options):
    fields = " ".join(
        f"{name}: {str(v).lower() if isinstance(v, bool) else v}" for name, v in options.items()
    )
    text = layer("MMDLoss", "s t", "loss", f"loss_weight: {weight} mmd_param {{ {fields} }}")
    return make_net(text, double, s=source, t=target)


def numpy_net(source, target, weight=1.0, **options):
    python = (
        f"module: 'c2dan.layers.numpy_layers' layer: 'MMDLoss' param_str: '{json.dumps(options)}'"
    )
    return make_net(
        layer("Python", "s t", "loss", f"loss_weight: {weight} python_param {{ {python} }}"),
        s=source,
        t=target,
    )


def run(net, seed=1):
    loss = forward(net, seed)
    backward(net)
    return loss, np.concatenate(
        [blobs(net)[name].diff.reshape(blobs(net)[name].shape[0], -1) for name in "st"]
    )


def batches(sources=5, targets=4, shape=(3,), seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(sources, *shape)).astype("f4"), random.normal(
        0.8, 1.3, (targets, *shape)
    ).astype("f4")


@pytest.mark.parametrize(
    ("estimator", "bandwidth", "weights"),
    list(itertools.product(ESTIMATORS, BANDWIDTHS, KERNEL_WEIGHTS)),
)
def test_finite_differences(device, estimator, bandwidth, weights):
    net = mmd_net(
        *batches(),
        weight=3.7,
        fix_gamma=True,
        estimator=estimator,
        bandwidth=bandwidth,
        kernel_weights=weights,
        learn_interval=1000,
    )
    for seed in range(
        1000 if weights == "LEARNED" else 1
    ):  # Past the first solve, far from the next.
        forward(net, seed)
    gradient = run(net)[1]
    expected = []
    for name in "st":
        values = blobs(net)[name].data.copy()

        def loss(name=name, values=values):
            blobs(net)[name].data[...] = values
            return forward(net)

        expected.append(finite_differences(loss, values))
        loss()
    assert_close(gradient, np.concatenate(expected), 1e-7)


@given(
    st.integers(2, 40),
    st.integers(2, 40),
    st.sampled_from([(1,), (3,), (31,), (2, 3, 5), (257,)]),
    st.booleans(),
    st.fixed_dictionaries(
        {
            "estimator": st.sampled_from(ESTIMATORS),
            "bandwidth": st.sampled_from(BANDWIDTHS),
            "kernel_weights": st.sampled_from(KERNEL_WEIGHTS),
            "kernel_num": st.sampled_from([5, 5, 1, 4, 9]),
            "kernel_mul": st.sampled_from([2, 2, 1.5]),
            "fix_gamma": st.booleans(),
            "learn_interval": st.just(2),
        }
    ),
)
def test_matches_numpy_over_several_batches(sources, targets, shape, double, options):
    first = batches(sources, targets, shape)
    nets = mmd_net(*first, double, 0.7, **options), numpy_net(*first, 0.7, **options)
    for step in range(5):
        for net in nets:
            blobs(net)["s"].data[...], blobs(net)["t"].data[...] = batches(
                sources, targets, shape, step
            )
        (loss, gradient), (expected_loss, expected_gradient) = (run(net, step) for net in nets)
        assert loss == pytest.approx(expected_loss, abs=1e-6 if double else 1e-4)
        assert_close(gradient, expected_gradient, 1e-6 if double else 2e-3)


def test_is_equation_2_with_the_median_bandwidth(device):
    source, target = (x.astype(float) for x in batches(9, 7))
    bandwidth = np.median(pdist(np.vstack([source, target]), "sqeuclidean"))

    def mean_kernel(a, b):
        return np.mean(
            [np.exp(-cdist(a, b, "sqeuclidean") * m / bandwidth) for m in (0.25, 0.5, 1, 2, 4)]
        )

    expected = (
        mean_kernel(source, source) + mean_kernel(target, target) - 2 * mean_kernel(source, target)
    )
    net = mmd_net(source, target, estimator="BIASED", bandwidth="MEDIAN", kernel_weights="UNIFORM")
    assert forward(net) == pytest.approx(expected, abs=1e-12)


def test_linear_draws_anew_and_averages_to_unbiased(device):
    data = batches(4, 3)
    net = mmd_net(*data)
    losses, gradients = zip(*(run(net, seed) for seed in range(4000)), strict=True)
    loss, gradient = run(mmd_net(*data, estimator="UNBIASED"))
    assert np.std(losses) > 0.1
    assert np.mean(losses) == pytest.approx(loss, abs=0.04)
    assert_close(np.mean(gradients, axis=0), gradient, 0.05)


def test_unbiased_is_not_clamped(device):
    source, _ = batches()
    assert forward(mmd_net(source, source, estimator="UNBIASED")) < -0.1


@pytest.mark.parametrize("outlier", [False, True])
def test_float_is_accurate_far_from_the_origin(device, outlier):
    source, target = (x + np.float32(1e4) for x in batches(16, 16, (64,)))
    source[0] *= not outlier
    options = {"estimator": "UNBIASED", "bandwidth": "MEDIAN"}
    loss, gradient = run(mmd_net(source, target, False, **options))
    expected_loss, expected_gradient = run(numpy_net(source, target, **options))
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    assert_close(gradient, expected_gradient, 1e-4)


@pytest.mark.parametrize(
    ("estimator", "bandwidth"), list(itertools.product(ESTIMATORS, BANDWIDTHS))
)
def test_identical_rows_give_zero(device, estimator, bandwidth):
    rows = np.tile([0.1, 7.3, -900.7], (5, 1))
    loss, gradient = run(mmd_net(rows, rows[:3], False, estimator=estimator, bandwidth=bandwidth))
    assert loss == 0 and not gradient.any()


def test_a_median_of_zero_falls_back_to_the_mean(device):
    source, target = batches(8, 8, (50,))
    source[1:] = target[1:] = source[1].copy()
    median, mean = (
        run(mmd_net(source, target, False, estimator="BIASED", bandwidth=b))
        for b in BANDWIDTHS[::-1]
    )
    assert median[0] == mean[0] > 0


@given(st.integers(0, 1000), st.integers(1, 9))
def test_kernel_weights_solve_the_papers_program(seed, kernels):
    random = np.random.default_rng(seed)
    covariance = np.atleast_2d(np.cov(random.normal(size=(kernels, 12)) + random.normal(size=12)))
    discrepancies, before = random.normal(0.3, 0.5, kernels), np.full(kernels, 1 / kernels)
    betas = numpy_layers.solve_kernel_weights(discrepancies, covariance, before)
    if discrepancies.max() <= 0:
        assert betas is before
        return
    matrix = covariance + 0.001 * np.eye(kernels)
    start = np.eye(kernels)[discrepancies.argmax()] / discrepancies.max()
    best = minimize(
        lambda b: b @ matrix @ b,
        start,
        bounds=[(0, None)] * kernels,
        tol=1e-12,
        constraints={"type": "eq", "fun": lambda b: b @ discrepancies - 1},
    ).x
    assert_close(betas, best / best.sum(), 1e-3)


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        ((1, 3), (4, 3), {}, "two rows or more"),
        ((4, 3), (4, 2), {}, "3 values and target rows 2"),
        ((9000, 1), (9000, 1), {}, "at most 16384 rows"),
        ((4, 3), (4, 3), {"kernel_num": 0}, "kernel_num is 0"),
        ((4, 3), (4, 3), {"kernel_mul": -2}, "kernel_mul is -2"),
    ],
)
def test_refusals_name_the_layer(source, target, options, message):
    with pytest.raises(caffe.Error, match=f"Layer 'MMDLossloss': .*{message}"):
        mmd_net(np.zeros(source), np.zeros(target), **options)


def test_learned_kernel_weights_are_logged(domains, tmp_path):
    solver = small_nets(domains, tmp_path, "--method", "dan")
    edit(
        tmp_path / "train_val.prototxt",
        "kernel_weights: SUM",
        "kernel_weights: LEARNED learn_interval: 3",
    )
    lines = re.findall(r"Kernel weights of mmd_fc7:(.*)", run_caffe("train", "-solver", solver))
    assert [sum(map(float, line.split())) for line in lines] == pytest.approx([1, 1], abs=1e-4)
