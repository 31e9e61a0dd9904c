"""The fast layers against Caffe's stock ones: outputs, and the gradients of inputs and weights."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from helpers import (
    assert_close,
    backward,
    blobs,
    forward,
    layer,
    make_net,
    run_caffe,
    small_nets,
    weights_in,
)
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import caffe


def both_engines(text, shape, **options):
    """The same net twice, with the same random weights and input."""
    nets = []
    for engine in ("fast", "stock"):
        random = np.random.default_rng(0)
        with mock.patch.dict(os.environ, CAFFE_ENGINE=engine):
            net = make_net(text, x=random.normal(size=shape), **options)
        for each in net.layers:
            for blob in each.blobs:
                size = np.sqrt(blob.count / blob.shape[0])
                blob.data[...] = (
                    random.uniform(0.5, 2, blob.shape)
                    if each.type == "BatchNorm"
                    else random.normal(0, 1 / size, blob.shape)
                )
        nets.append(net)
    return nets


def compare(text, shape, tolerance=1e-4, **options):
    fast, stock = both_engines(text, shape, **options)
    for _ in range(2):  # The second pass finds the first one's layouts, and adds to its gradients.
        for net in (fast, stock):
            forward(net)
            for name in net.outputs:
                net.blobs[name].diff[...] = np.random.default_rng(1).normal(
                    size=net.blobs[name].shape
                )
            net._backward(len(net.layers) - 1, 0)
    pairs = [(fast.blobs[name], stock.blobs[name]) for name in fast.blobs]
    pairs += [
        pair
        for name in fast.params
        for pair in zip(fast.params[name], stock.params[name], strict=True)
    ]
    for actual, expected in pairs:
        assert_close(actual.data, expected.data, tolerance)
        assert_close(actual.diff, expected.diff, tolerance)


def convolution(bottom, top, outputs, options="kernel_size: 3 pad: 1"):
    return layer(
        "Convolution", bottom, top, f"convolution_param {{ num_output: {outputs} {options} }}"
    )


def sizes(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=80)
@given(
    st.integers(1, 3),
    st.integers(1, 3),
    sizes(1, 20),
    sizes(1, 17),
    sizes(1, 5),
    sizes(1, 3),
    sizes(0, 3),
    sizes(1, 2),
    st.booleans(),
)
def test_convolution(images, groups, widths, size, kernel, stride, pad, dilation, bias):
    assume(
        all(n + 2 * p > (k - 1) * d for n, p, k, d in zip(size, pad, kernel, dilation, strict=True))
    )
    options = f"group: {groups} bias_term: {str(bias).lower()} kernel_size: {list(kernel)} "
    options += f"stride: {list(stride)} pad: {list(pad)} dilation: {list(dilation)}"
    compare(convolution("x", "y", groups * widths[1], options), (images, groups * widths[0], *size))


@pytest.mark.parametrize(
    ("shape", "outputs", "options"),
    [
        ((3, 96, 13, 13), 112, "kernel_size: 3 pad: 1"),
        ((20, 130, 13, 14), 134, "kernel_size: 3 pad: 1 group: 2"),
        ((5, 67, 24, 35), 45, "kernel_size: 3 pad: 1"),
        ((9, 64, 10, 10), 64, "kernel_size: 3"),
        ((1, 256, 6, 6), 256, "kernel_size: 3 pad: 1"),
        ((4, 80, 9, 20), 80, "kernel_size: 3 pad: [3, 0]"),
        ((4, 96, 27, 27), 100, "kernel_size: 5 pad: 2 group: 2"),
        ((6, 20, 12, 12), 50, "kernel_size: 5 bias_term: false"),
        ((2, 3, 227, 227), 96, "kernel_size: 11 stride: 4"),
        ((2, 3, 224, 150), 64, "kernel_size: 11 stride: 4 pad: 2"),
        ((3, 32, 37, 40), 128, "kernel_size: 5 stride: 2 pad: 1 group: 2"),
    ],
)
def test_convolutions_large_enough_for_winograd(shape, outputs, options):
    compare(convolution("x", "y", outputs, options), shape, 5e-5)


def test_convolutions_left_to_the_stock_layer():
    compare(convolution("x", "y", 3, "kernel_size: 2") + layer("ReLU", "y", "y"), (2, 2, 4, 4, 4))


@settings(max_examples=80)
@given(
    st.sampled_from(["MAX", "AVE"]),
    st.sampled_from([1, 3, 8, 45]),
    sizes(4, 14),
    sizes(1, 4),
    sizes(1, 3),
    sizes(0, 2),
    st.sampled_from(["CEIL", "FLOOR"]),
)
def test_pooling(method, channels, size, kernel, stride, pad, rounding):
    assume(all(p < k and s <= k for p, k, s in zip(pad, kernel, stride, strict=True)))
    fields = {"kernel": kernel, "stride": stride, "pad": pad}
    options = " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in fields.items())
    pool = layer(
        "Pooling", "r", "y", f"pooling_param {{ pool: {method} round_mode: {rounding} {options} }}"
    )
    compare(layer("ReLU", "x", "r") + pool, (2, channels, *size))  # ReLU's zeros make ties.


@pytest.mark.parametrize("engine", ["fast", "stock"])
@pytest.mark.parametrize("size", [(6, 5), (5, 6)])
def test_a_pooling_window_outside_the_input_is_refused(monkeypatch, engine, size):
    monkeypatch.setenv("CAFFE_ENGINE", engine)
    pool = layer("Pooling", "x", "y", "pooling_param { kernel_size: 2 stride: 3 round_mode: CEIL }")
    x = np.ones((1, 1, *size))
    with pytest.raises(caffe.Error, match="wholly outside"):
        make_net(pool, x=x)
    net = make_net(pool.replace("CEIL", "FLOOR"), x=x)
    forward(net)
    assert net.blobs["y"].data.tolist() == [[[[1, 1], [1, 1]]]]


@given(st.integers(1, 40), sizes(1, 6), st.sampled_from([1, 3, 5, 9]), st.sampled_from([0.75, 0.6]))
def test_lrn(channels, size, window, beta):
    compare(
        layer(
            "LRN", "x", "y", f"lrn_param {{ local_size: {window} alpha: 0.3 beta: {beta} k: 2 }}"
        ),
        (2, channels, *size),
    )


@given(
    st.sampled_from([(1, 1), (1, 700), (2, 900), (7, 3, 4, 5), (70, 33)]),
    st.sampled_from([1, 31, 600]),
    st.booleans(),
    st.booleans(),
)
def test_inner_product(shape, outputs, transpose, bias):
    options = f"num_output: {outputs} transpose: {transpose} bias_term: {bias}".lower()
    compare(layer("InnerProduct", "x", "y", f"inner_product_param {{ {options} }}"), shape)


@pytest.mark.parametrize("shape", [(6, 5), (3, 4, 7), (9, 19, 6, 5)])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("BatchNorm", "batch_norm_param { use_global_stats: false }"),
        ("BatchNorm", "batch_norm_param { use_global_stats: true }"),
        ("Scale", "scale_param { bias_term: true }"),
        ("Scale", ""),
        ("ReLU", "relu_param { negative_slope: 0.1 }"),
    ],
)
def test_channel_layers(shape, in_place, kind, options):
    compare(layer("Power", "x", "a") + layer(kind, "a", "a" if in_place else "y", options), shape)


def normalised(name):
    return layer("BatchNorm", name, name, "batch_norm_param { use_global_stats: true }") + layer(
        "Scale", name, name, "scale_param { bias_term: true }"
    )


RESIDUAL = (
    convolution("x", "a", 40)
    + normalised("a")
    + layer("ReLU", "a", "a")
    + convolution("a", "b", 40)
    + normalised("b")
    + convolution("x", "c", 40, "kernel_size: 1")
    + normalised("c")
    + layer("Eltwise", "b c a", "sum", "eltwise_param { coeff: [1, -2, 0.5] }")
    + layer("ReLU", "sum", "sum")
    + layer("Pooling", "sum", "y", "pooling_param { pool: AVE global_pooling: true }")
)


@pytest.mark.parametrize("training", [False, True])
def test_residual_block_fused_and_not(training):
    compare(
        RESIDUAL, (2, 8, 12, 12), backward=training, phase=caffe.TRAIN if training else caffe.TEST
    )


@pytest.mark.parametrize("axis", [0, 1, 2, 3])
def test_concat_and_stock_layers_between_fast_ones(axis):
    text = (
        convolution("x", "a", 4)
        + layer("TanH", "x", "b")
        + layer("Concat", "a b", "c", f"concat_param {{ axis: {axis} }}")
    )
    text += layer(
        "Reshape", "c", "d", "reshape_param { shape { dim: [0, 2, -1, 3] } }"
    ) + convolution("d", "y", 5)
    compare(text + layer("Flatten", "c", "flat") + layer("Sigmoid", "flat", "z"), (2, 4, 6, 6))


def test_a_pass_that_ends_inside_a_fused_chain():
    nets = both_engines(RESIDUAL, (2, 8, 12, 12), backward=False)
    for start, end in [
        (None, None),
        (None, "Convolutiona"),
        ("BatchNorma", "Scalea"),
        ("ReLUa", None),
    ]:
        fast, stock = (net.forward(start=start, end=end, blobs=["a"]) for net in nets)
        for name in stock:
            assert_close(fast[name], stock[name], 1e-4)


def test_arrays_held_across_passes_stay_live():
    nets = both_engines(RESIDUAL, (2, 8, 12, 12), backward=False)
    held = [
        (net.blobs["x"].data, net.params["Convolutionb"][0].data, net.blobs["b"].data)
        for net in nets
    ]
    for _ in range(3):
        for net, (x, weights, _) in zip(nets, held, strict=True):
            x[:, 0] += 1
            weights[3] *= -2
            net.params["Scalea"][0].data[5] += 1
            forward(net)
        assert_close(held[0][2], held[1][2], 1e-4)


def test_reshaping_and_releasing_early():
    fast, stock = both_engines(RESIDUAL, (2, 8, 12, 12), backward=False)
    fast.release_early()
    for shape in [(2, 8, 12, 12), (5, 8, 20, 9), (1, 8, 3, 3), (1, 8, 3, 3)]:
        x = np.random.default_rng(2).normal(size=shape)
        for net in (fast, stock):
            net.blobs["x"].reshape(*shape)
        assert_close(fast.forward(x=x)["y"], stock.forward(x=x)["y"], 1e-4)


def test_memory_data_leaves_the_callers_array_alone():
    data = np.random.default_rng(0).normal(size=(2, 3, 5, 5)).astype("f4")
    kept = data.copy()
    memory = layer(
        "MemoryData",
        "",
        "x label",
        "memory_data_param { batch_size: 2 channels: 3 height: 5 width: 5 }",
    )
    net = make_net(memory + convolution("x", "y", 4))
    net.set_input_arrays(data, np.zeros(2, "f4"))
    for _ in range(2):
        forward(net)
        assert (data == kept).all() and (net.blobs["x"].data == kept).all()


def test_dropout_drops_its_share_and_backpropagates_the_same_mask():
    net = make_net(
        layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.25 }"),
        x=np.ones((50, 40, 5, 5)),
    )
    masks = []
    for seed in (1, 2):
        forward(net, seed)
        blobs(net)["y"].diff[...] = 1
        backward(net)
        masks.append(blobs(net)["y"].data.ravel().copy())
        assert (blobs(net)["x"].diff.ravel() == masks[-1]).all()
        assert set(masks[-1]) == {0, np.float32(4 / 3)} and masks[-1].mean() == pytest.approx(
            1, abs=0.01
        )
    assert (
        abs(np.corrcoef(*masks)[0, 1]) < 0.02
        and abs(np.corrcoef(masks[0][1:], masks[0][:-1])[0, 1]) < 0.02
    )


@pytest.mark.parametrize(
    ("filler", "mean", "deviation", "within"),
    [
        ("type: 'gaussian' mean: 1 std: 2", 1, 2, 0.6827),
        ("type: 'uniform' min: -1 max: 5", 2, 3**0.5, 3**-0.5),
    ],
)
def test_large_fills(filler, mean, deviation, within):
    net = make_net(
        layer(
            "InnerProduct",
            "x",
            "y",
            f"inner_product_param {{ num_output: 999 weight_filler {{ {filler} }} }}",
        ),
        x=np.zeros((1, 999)),
    )
    weights = net.layers[-1].blobs[0].data
    assert [
        weights.mean(),
        weights.std(),
        np.mean(abs(weights - mean) < deviation),
    ] == pytest.approx([mean, deviation, within], abs=0.015)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "weight_decay: 0.01",
        "iter_size: 2",
        "clip_gradients: 0.5",
        "type: 'Adam'",
        "weight_decay: 0.01 regularization_type: 'L1'",
    ],
)
def test_solver_steps(tmp_path, monkeypatch, options):
    frozen = "param { lr_mult: 0 } param { lr_mult: 0 } convolution_param { num_output: 9 kernel_size: 3 }"
    text = layer(
        "Input",
        "",
        "x wanted",
        "input_param { shape { dim: [3, 2, 12, 12] } shape { dim: [3, 300] } }",
    )
    text += (
        layer("Convolution", "x", "a", frozen) + convolution("a", "b", 7) + layer("TanH", "b", "b")
    )
    text += layer("InnerProduct", "b", "y", "inner_product_param { num_output: 300 }") + layer(
        "EuclideanLoss", "y wanted", "loss"
    )
    (tmp_path / "solver").write_text(
        f"net_param {{ {text} }} base_lr: 0.001 momentum: 0.9 lr_policy: 'fixed' {options}"
    )
    results = []
    for engine in ("fast", "stock"):
        monkeypatch.setenv("CAFFE_ENGINE", engine)
        solver, random = caffe.get_solver(tmp_path / "solver"), np.random.default_rng(0)
        params = [blob for pair in solver.net.params.values() for blob in pair]
        for blob in [solver.net.blobs["x"], solver.net.blobs["wanted"], *params]:
            blob.data[...] = random.normal(0, 0.2, blob.shape)
        solver.step(4)
        results.append([array.copy() for blob in params for array in (blob.data, blob.diff)])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, 1e-3)


def test_bfloat16_rounds_operands_and_nothing_else(tmp_path):
    text = layer(
        "Input",
        "",
        "x wanted",
        "input_param { shape { dim: [8, 32, 9, 9] } shape { dim: [8, 20] } }",
    )
    text += convolution("x", "a", 32) + convolution("a", "b", 48, "kernel_size: 3 stride: 2")
    text += layer("InnerProduct", "b", "y", "inner_product_param { num_output: 20 }") + layer(
        "EuclideanLoss", "y wanted", "loss"
    )
    results = []
    for precision in ("BFLOAT16", "FLOAT32"):
        (tmp_path / "solver").write_text(
            f"net_param {{ {text} }} base_lr: 0.001 lr_policy: 'fixed' precision: {precision}"
        )
        solver, random = caffe.get_solver(tmp_path / "solver"), np.random.default_rng(0)
        params = [blob for pair in solver.net.params.values() for blob in pair]
        for blob in [solver.net.blobs["x"], *params]:
            blob.data[...] = random.normal(0, 0.1, blob.shape)
        solver.step(1)
        results.append([solver.net.blobs["y"].data, *(blob.diff for blob in params)])
        assert (params[0].data.view(np.uint32) & 0xFFFF).any()  # The weights keep all their bits.
    for rounded, exact in zip(*results, strict=True):
        assert_close(rounded, exact, 2e-2)
    assert np.abs(results[0][0] - results[1][0]).max() > 1e-4 * np.abs(results[1][0]).max()


def test_freeing_blobs_early_changes_no_weight(domains, tmp_path):
    """`caffe train` frees them; pycaffe does not."""
    solver = small_nets(domains, tmp_path, "--batch", 24, 20)
    model = tmp_path / "snapshot_iter_6.caffemodel"
    caffe.get_solver(solver).solve()
    kept = weights_in(model)
    run_caffe("train", "-solver", solver, env={"CUDA_VISIBLE_DEVICES": ""})
    assert weights_in(model) == kept


@pytest.mark.parametrize(("isa", "threads"), [("SSE41", "1"), ("AVX2", "5")])
def test_other_instruction_sets_and_thread_counts(isa, threads):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--assert=plain",
        __file__,
        "-k",
        "winograd or inner_product or steps or lrn",
    ]
    subprocess.run(
        command,
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": isa, "OMP_NUM_THREADS": threads},
        check=True,
    )
