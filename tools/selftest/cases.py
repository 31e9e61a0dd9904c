"""Small nets that between them take every fast path, on awkward shapes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import caffe

from ...data_prep.database import packed_floats
from .fixtures import write_random_images

L = caffe.layers
FROZEN = {"lr_mult": 0}


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable[..., Any]  # from the inputs to the net's outputs
    shapes: list[tuple[int, ...]]  # of the inputs; one with a single axis holds labels 0 and 1
    # A fused ReLU is checked forwards only: rounding moves values across its kink.
    backward: bool = True
    rounds: bool = False  # whether the solver's precision bears on it
    twin: bool = True  # whether stock layers compute the same
    steps: int = 2
    solver: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)


def single(kind: str, *shapes: tuple[int, ...], twin: bool = True, **options: Any) -> Case:
    def build(*inputs: Any) -> Any:
        return getattr(L, kind)(*inputs, **options)

    name = " ".join([kind, *map(str, shapes), *(f"{k}={v}" for k, v in options.items())])
    return Case(
        name, build, list(shapes), rounds=kind in ("Convolution", "InnerProduct"), twin=twin
    )


def convolutions() -> Iterator[Case]:
    shapes: list[tuple[tuple[int, ...], int, dict[str, Any]]] = [
        ((8, 3, 227, 227), 96, {"kernel_size": 11, "stride": 4}),
        ((8, 3, 100, 70), 64, {"kernel_size": 11, "stride": 4, "pad": 2}),
        ((3, 3, 33, 40), 16, {"kernel_size": 7, "stride": 2, "pad": 3, "bias_term": False}),
        ((8, 96, 27, 27), 256, {"kernel_size": 5, "pad": 2, "group": 2}),
        ((32, 384, 13, 13), 256, {"kernel_size": 3, "pad": 1, "group": 2}),
        ((9, 67, 24, 36), 75, {"kernel_size": 3, "pad": 1}),
        ((20, 80, 10, 8), 80, {"kernel_size": 3, "pad": [3, 0]}),
        ((90, 200, 2, 2), 200, {"kernel_size": 3, "pad": 1}),
        ((5, 64, 14, 14), 32, {"kernel_size": 1, "stride": 2}),
        ((2, 6, 11, 9), 9, {"kernel_size": [3, 2], "stride": [2, 1], "dilation": 2, "group": 3}),
        ((4, 8, 9, 9), 8, {"kernel_size": 3, "group": 8}),
        ((1, 1, 5, 5), 1, {"kernel_size": 5}),
    ]
    for shape, outputs, options in shapes:
        yield single("Convolution", shape, num_output=outputs, **options)

    def unit(x: Any) -> Any:
        y = L.Convolution(x, num_output=64, kernel_size=3, pad=1, param=[FROZEN] * 2)
        y = L.BatchNorm(y, use_global_stats=True, in_place=True)
        y = L.Scale(y, bias_term=True, in_place=True, param=[FROZEN] * 2)
        return L.ReLU(L.Eltwise(L.ReLU(y, in_place=True), x), in_place=True)

    for shape in ((2, 64, 3, 5), (16, 64, 24, 24)):
        yield Case(f"Fused residual unit {shape}", unit, [shape], backward=False, rounds=True)


def other_layers() -> Iterator[Case]:
    for shape in ((3, 7, 12, 9), (40, 36, 13, 14)):
        for pool in ("MAX", "AVE"):
            yield single("Pooling", shape, pool=pool, kernel_size=3, stride=2, pad=1)
        yield single("Pooling", shape, pool="MAX", kernel_size=2, stride=2)
        yield single("Pooling", shape, pool="AVE", global_pooling=True)
        yield single("LRN", shape, local_size=5, alpha=0.5)
        yield single("LRN", shape, local_size=3, alpha=2, beta=0.6, k=2)
        yield single("ReLU", shape, negative_slope=0.1)
        yield single("Dropout", shape, twin=False, dropout_ratio=0.3)
        yield single("BatchNorm", shape)
        yield single("BatchNorm", shape, use_global_stats=True)
        yield single("Scale", shape, bias_term=True)
        yield single("Eltwise", shape, shape, shape, coeff=[1, -2, 0.5])
    yield single("InnerProduct", (7, 5, 3, 2), num_output=11, transpose=True)
    yield single("InnerProduct", (1001, 700), num_output=196)
    yield single("InnerProduct", (67, 2052), num_output=1028)
    yield single("InnerProduct", (130, 2049), num_output=1027, bias_term=False)
    for size in ((24, 300), (8, 1400)):  # The solver's update forms the second's gradient itself.
        yield Case(
            f"InnerProduct with a gradient of mostly zeros {size}",
            lambda x: L.Pooling(
                L.Reshape(L.InnerProduct(x, num_output=200), shape={"dim": [0, 1, 8, 25]}),
                pool="MAX",
                kernel_size=2,
                stride=3,
            ),
            [size],
        )
    yield Case(
        "Fused ReLU",
        lambda x: L.ReLU(L.InnerProduct(x, num_output=9), in_place=True),
        [(5, 8)],
        backward=False,
    )
    yield single("SoftmaxWithLoss", (37, 45), (37,), loss_weight=0.7)
    yield single("SoftmaxWithLoss", (37, 3), (37,), loss_param={"ignore_label": 1})

    def branches(x: Any) -> Any:
        a, b = L.LRN(x), L.Sigmoid(x)
        joined = L.Concat(L.Concat(a, b, axis=1), L.Concat(b, x, axis=1), axis=0)
        return L.Slice(joined, ntop=2, axis=2)

    yield Case("Fast and stock layers mixed", branches, [(3, 5, 6, 7)])


def solvers() -> Iterator[Case]:
    def shared(x: Any) -> Any:
        weights = [{"name": "w", "lr_mult": 2}, {"name": "b", "decay_mult": 0}]
        return L.InnerProduct(
            L.InnerProduct(x, num_output=1500, param=weights), num_output=1500, param=weights
        )

    for settings in (
        {"weight_decay": 3.0, "iter_size": 2},
        {"clip_gradients": 1.0},
        {"type": "Nesterov"},
    ):
        yield Case(f"Solver {settings}", shared, [(6, 1500)], solver=settings)


def adaptation_layers() -> Iterator[Case]:
    for shapes in ([(7, 5), (4, 5)], [(64, 300), (64, 300)], [(300, 1028), (212, 1028)]):
        for options in (
            {},
            {"estimator": "BIASED", "bandwidth": "MEDIAN", "kernel_weights": "UNIFORM"},
            {"estimator": "UNBIASED", "kernel_weights": "LEARNED", "learn_interval": 1},
            {"bandwidth": "MEDIAN", "kernel_num": 3, "kernel_mul": 1.5, "fix_gamma": True},
        ):
            yield replace(single("MMDLoss", *shapes, twin=False, mmd_param=options), steps=5)
    yield single("MMDLoss", (801, 3), (800, 3), twin=False, mmd_param={"bandwidth": "MEDIAN"})
    yield single("DomainConfusionLoss", (21, 300), (21,), twin=False, ntop=2, loss_weight=[2, 3])
    yield single("EntropyLoss", (21, 31), twin=False, entropy_param={"from_logits": True})
    yield Case(
        "EntropyLoss of probabilities",
        lambda x: L.EntropyLoss(L.Softmax(x)),
        [(6, 5, 2)],
        twin=False,
    )
    for more in (
        {"label_kernel_num": 1, "sigma": 60, "label_back_propagate": True, "estimator": "UNBIASED"},
        {"kernel_num": 4, "auto_sigma": True},
    ):
        fields = {"label_kernel_mode": "PROB_RBF", **more}
        yield single(
            "JMMDLoss", (40, 70), (33, 70), (40, 9), (33, 9), twin=False, jmmd_param=fields
        )
    yield single("CORALLoss", (40, 70), (33, 70), twin=False, loss_weight=0.7)
    yield single("MCCLoss", (21, 45), twin=False, loss_weight=0.7)
    yield single("SoftLabelLoss", (21, 45), (21, 45, 1, 1), twin=False, loss_weight=0.7)
    yield single("OuterProduct", (5, 7), (5, 300), twin=False)
    yield single("GradientScaler", (5, 7), twin=False)


def transformer_layers() -> Iterator[Case]:
    yield single("LayerNorm", (3, 50, 67), twin=False)
    for choice in (False, True):
        yield single("GELU", (3, 1001), twin=False, gelu_param={"tanh": choice})
        yield single("Tokens", (3, 21, 4, 5), twin=False, class_token=choice)
    for queries in ("ALL", "FIRST", "LEARNED"):
        yield single("Attention", (3, 37, 126), twin=False, heads=3, queries=queries)
    for shape in ((2, 1, 18), (2, 5, 9)):  # one token; heads one value wide
        yield single("Attention", shape, twin=False, heads=3)


def data_layers(folder: Path) -> Iterator[Case]:
    source = write_random_images(folder / "images", 11, 21, 3)
    mean = caffe.proto.caffe_pb2.BlobProto(num=1, channels=3, height=21, width=21)
    values = packed_floats(mean.DATA_FIELD_NUMBER, np.arange(3 * 21 * 21) % 17)
    (folder / "mean").write_bytes(mean.SerializeToString() + values)
    transforms: dict[str, dict[str, Any]] = {
        "a mean image": {"crop_size": 13, "mirror": True, "mean_file": str(folder / "mean")},
        "mean values": {"mean_value": [1, 20, 30], "scale": 0.5},
    }
    for name, transform in transforms.items():

        def build(transform: dict[str, Any] = transform) -> Any:
            return L.Data(
                source=str(source),
                backend="LMDB",
                batch_size=7,
                shuffle=True,
                transform_param=transform,
                ntop=2,
            )

        for place, megabytes in (("kept", "1"), ("streamed", "0")):
            environment = {"CAFFE_GPU_DATA_MB": megabytes}
            yield Case(
                f"Data with {name}, {place}",
                build,
                [],
                twin=False,
                solver={"iter_size": 5},
                environment=environment,
            )


def all_cases(folder: Path) -> list[Case]:
    return [
        *convolutions(),
        *other_layers(),
        *solvers(),
        *adaptation_layers(),
        *transformer_layers(),
        *data_layers(folder),
    ]
