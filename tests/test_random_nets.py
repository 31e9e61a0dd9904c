"""Random small nets train alike on the fast engine and the stock one."""

import os
import tempfile
from unittest import mock

import numpy as np
from helpers import layer
from hypothesis import given, settings
from hypothesis import strategies as st

import caffe


class RandomNet:
    """Every layer keeps the shape of its input, so any blob can feed any layer."""

    def __init__(self, random, channels, side):
        self.random, self.channels, self.side = random, channels, side
        self.text = layer(
            "Input", "", "x", f"input_param {{ shape {{ dim: [2, {channels}, {side}, {side}] }} }}"
        )
        self.blobs, self.layers = ["x"], 0
        for _ in range(random.integers(2, 8)):
            self.blobs.append(self.pick(self.BLOCKS)(self, self.pick(self.blobs)))
        for blob in {self.blobs[-1]: 0, self.pick(self.blobs): 0}:
            self.add(
                "Reduction",
                blob,
                "reduction_param { operation: SUMSQ coeff: 0.01 } loss_weight: 0.7",
            )

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def add(self, kind, bottoms, rest="", in_place=False):
        self.layers += 1
        top = bottoms if in_place else f"b{self.layers}"
        self.text += layer(kind, bottoms, top, rest, f"l{self.layers}")
        return top

    def params(self, shared):
        """Trained, frozen, or shared with the other layers of its shape."""
        return self.pick(
            ["", "param { lr_mult: 0 } param { lr_mult: 0 }", f'param {{ name: "{shared}" }}']
        )

    def followers(self, blob):
        """The in-place layers that the fast engine may fuse."""
        if self.random.random() < 0.4:
            stored = self.pick(["true", "false"])
            self.add(
                "BatchNorm",
                blob,
                f"batch_norm_param {{ use_global_stats: {stored} eps: 0.1 }}",
                True,
            )
        if self.random.random() < 0.4:
            self.add(
                "Scale", blob, f"scale_param {{ bias_term: true }} {self.params('scale')}", True
            )
        elif self.random.random() < 0.6:
            self.add("ReLU", blob, f"relu_param {{ negative_slope: {self.pick([0, 0.1])} }}", True)
        return blob

    def convolution(self, blob, inputs=1):
        kernel, groups = self.pick([1, 3]), self.pick([1, 2])
        shape = (
            f"num_output: {self.channels} kernel_size: {kernel} pad: {kernel // 2} group: {groups}"
        )
        shared = self.params(f"conv{kernel}{groups}{inputs}")
        return self.followers(
            self.add("Convolution", blob, f"convolution_param {{ {shape} }} {shared}")
        )

    def inner_product(self, blob):
        outputs = f"inner_product_param {{ num_output: {self.channels * self.side**2} }}"
        flat = self.add("InnerProduct", blob, outputs + self.params("fc"))
        if self.random.random() < 0.5:
            self.add("ReLU", flat, in_place=True)
        return self.add(
            "Reshape",
            flat,
            f"reshape_param {{ shape {{ dim: [0, {self.channels}, {self.side}, -1] }} }}",
        )

    def branches(self, blob):
        operation = self.pick(["operation: SUM", "coeff: [0.5, -1]", "operation: PROD"])
        both = f"{self.add('TanH', blob)} {self.pick(self.blobs)}"
        return self.followers(self.add("Eltwise", both, f"eltwise_param {{ {operation} }}"))

    def concat(self, blob):
        return self.convolution(self.add("Concat", f"{blob} {self.pick(self.blobs)}"), inputs=2)

    def pooling(self, blob):
        kind = self.pick(["MAX", "AVE"])
        return self.add("Pooling", blob, f"pooling_param {{ pool: {kind} kernel_size: 3 pad: 1 }}")

    def other(self, blob):
        return self.add(self.pick(["LRN", "Sigmoid", "ReLU"]), blob)

    BLOCKS = (convolution, convolution, inner_product, branches, concat, pooling, other)


def train(engine, solver_text, batches, shape, release):
    """Each weight's change, and the losses, over a step at each batch size."""
    with mock.patch.dict(os.environ, CAFFE_ENGINE=engine), tempfile.NamedTemporaryFile("w") as file:
        print(solver_text, file=file, flush=True)
        solver = caffe.get_solver(file.name)
        net, random, losses = solver.net, np.random.default_rng(0), []
        weights = [blob for each in net.layers for blob in each.blobs]
        for each in net.layers:
            for blob in each.blobs:
                spread = (blob.count / blob.shape[0]) ** -0.5
                positive = each.type == "BatchNorm"
                blob.data[...] = random.uniform(0.5 if positive else -spread, spread, blob.shape)
        before = [blob.data.copy() for blob in weights]
        if release:
            net.release_early()
        for rows in batches:
            net.blobs["x"].reshape(rows, *shape)
            net.blobs["x"].data[...] = random.normal(size=(rows, *shape))
            solver.step(1)
            losses += [
                float(net.blobs[name].data) for name in net.outputs if not net.blobs[name].shape
            ]
    return [blob.data - start for blob, start in zip(weights, before, strict=True)], losses


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.sampled_from([1, 2]), st.booleans())
def test_the_fast_engine_trains_as_the_stock_one(seed, iter_size, release):
    random = np.random.default_rng(seed)
    channels, side = int(random.choice([2, 6, 16])), int(random.integers(2, 6))
    net = RandomNet(random, channels, side).text
    # At batch 1, upstream's Scale overwrites its gradient where it should add.
    batches = random.integers(2 if '"Scale"' in net else 1, 5, 3).tolist()
    solver = f"net_param {{ {net} }} iter_size: {iter_size} "
    solver += "base_lr: 0.01 momentum: 0.9 weight_decay: 0.01 lr_policy: 'fixed'"
    (fast, fast_losses), (stock, stock_losses) = (
        train(engine, solver, batches, (channels, side, side), release)
        for engine in ("fast", "stock")
    )
    np.testing.assert_allclose(fast_losses, stock_losses, rtol=1e-3, atol=1e-7, equal_nan=False)
    for actual, expected in zip(fast, stock, strict=True):
        # float32 weights near 1 resolve a change to about 1e-7.
        assert np.abs(actual - expected).max() <= 2e-3 * np.abs(expected).max() + 1e-6
