"""Against what the original DAN code's layers compute (docs/fidelity.md)."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, backward, blobs, forward, layer, make_net

from c2dan.layers import numpy_layers as reference

ORIGINAL = json.loads(Path(__file__).with_name("original_layers.json").read_text())


def diffs(calls):
    return np.vstack([calls["source_diff"], calls["target_diff"]])


@pytest.mark.parametrize("case", ORIGINAL["MMDLoss"])
def test_mmd_with_the_originals_quadruples(case):
    sources, targets, call = len(case["source"]), len(case["target"]), case["one_call"]
    rows = np.vstack([case["source"], case["target"]])
    distances = reference.squared_distances(rows)
    bandwidth = reference.bandwidth_of(distances, "MEAN")
    rates = reference.kernel_rates(bandwidth, case["kernel_num"], case["kernel_mul"])

    def mmd(quadruples):
        weights = reference.pair_weights("LINEAR", sources, targets, quadruples)
        return reference.mmd(rows, distances, weights, rates, np.ones(len(rates)))

    assert 1 / bandwidth == pytest.approx(case["gamma"], abs=1e-9)
    assert mmd(call["forward_quadruples"])[0] == pytest.approx(
        call["top"] / max(sources, targets), abs=1e-9
    )
    assert_close(case["loss_weight"] * mmd(call["backward_quadruples"])[1], diffs(call), 1e-9)


def test_unbiased_gradient_is_the_originals_mean(device):
    case = ORIGINAL["MMDLoss"][-1]
    assert len(case["source"]) == len(case["target"]) == 64
    net = make_net(
        layer("MMDLoss", "s t", "loss", "mmd_param { estimator: UNBIASED }"),
        True,
        s=case["source"],
        t=case["target"],
    )
    forward(net)
    backward(net)
    gradient, expected = (
        np.vstack([blobs(net)[name].diff for name in "st"]),
        diffs(case["mean_of_calls"]),
    )
    assert np.linalg.norm(gradient - expected) < 0.04 * np.linalg.norm(expected)


@pytest.mark.parametrize("case", ORIGINAL["EntropyLoss"])
def test_entropy(device, case):
    p, weight = np.array(case["probabilities"]), case["loss_weight"]
    net = make_net(
        layer("EntropyLoss", "p", "loss", f"entropy_param {{ threshold: {case['threshold']} }}"),
        True,
        p=p,
    )
    blobs(net)["loss"].diff[...] = weight  # A prototxt's loss_weight is only a float.
    forward(net)
    backward(net)
    value, gradient = reference.entropy(p, False, case["threshold"])
    for top, diff in ((blobs(net)["loss"].data, blobs(net)["p"].diff), (value, weight * gradient)):
        assert top == pytest.approx(-case["top"] / len(p), abs=1e-3)
        assert_close(diff, case["diff"], 1e-9)
