"""Runs a case for a few solver steps, and compares all that they leave behind."""

import os
from collections.abc import Iterable
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

import caffe

from .cases import Case
from .fixtures import open_solver

Arrays = dict[str, NDArray[np.float32]]
# The largest error that passes, as a share of an array's largest value.
TOLERANCES = {"FLOAT32": 2e-4, "TF32": 3e-3, "BFLOAT16": 3e-2}


def net_of(case: Case) -> Any:
    inputs = [caffe.layers.Input(shape={"dim": list(shape)}) for shape in case.shapes]
    outputs = case.build(*inputs)
    net = caffe.to_proto(*(outputs if isinstance(outputs, tuple) else [outputs]))
    net.force_backward = case.backward
    return net


def randomise(blobs: Iterable[Any], draw: Any, part: str = "data") -> None:
    for blob in blobs:
        getattr(blob, part)[...] = draw(tuple(blob.shape))


def run(case: Case, engine: str = "fast", precision: str = "FLOAT32") -> Arrays:
    """In the current mode. The second step meets the first one's layouts, caches and history."""
    random = np.random.default_rng(0)
    with mock.patch.dict(os.environ, case.environment, CAFFE_ENGINE=engine):
        solver = open_solver(net_of(case), precision=precision, **case.solver)
        net = solver.net
        for layer in net.layers:
            if layer.type == "BatchNorm":
                randomise(layer.blobs, lambda shape: random.uniform(0.5, 2, shape))
            else:
                randomise(
                    layer.blobs, lambda shape: random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
                )
        for _ in range(case.steps):
            randomise(
                (net.blobs[name] for name in net.inputs),
                lambda shape: (
                    random.normal(size=shape) if shape[1:] else random.integers(2, size=shape)
                ),
            )
            for name in net.inputs[:1]:  # Losses between equal distributions would be mere noise.
                net.blobs[name].data[...] += 0.3
            unweighted = (name for name in net.outputs if not net.blob_loss_weights[name])
            randomise(
                (net.blobs[name] for name in unweighted),
                lambda shape: random.normal(size=shape),
                "diff",
            )
            solver.step(1)
    blobs = dict(net.blobs) | {
        f"{name}[{i}]": blob for name, params in net.params.items() for i, blob in enumerate(params)
    }
    parts = ("data", "diff") if case.backward else ("data",)
    return {
        f"{name}.{part}": getattr(blob, part).copy()
        for name, blob in blobs.items()
        for part in parts
    }


def worst_error(actual: Arrays, expected: Arrays) -> tuple[float, str]:
    """With the array that has it. NaN counts as infinity."""

    def error(name: str) -> float:
        gap = float(np.abs(actual[name] - expected[name]).max())
        share = gap / max(float(np.abs(expected[name]).max()), 1e-30)
        return share if np.isfinite(share) else np.inf

    return max((error(name), name) for name in expected)


def on_cpu(case: Case, precision: str) -> tuple[float, str]:
    return worst_error(run(case, precision=precision), run(case, engine="stock"))


def on_gpu(case: Case, precision: str) -> tuple[float, str]:
    expected = run(case)
    caffe.set_mode_gpu()
    try:
        return worst_error(run(case, precision=precision), expected)
    finally:
        caffe.set_mode_cpu()
