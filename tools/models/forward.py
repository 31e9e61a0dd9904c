"""Forward passes over a stream of images, preprocessed as Caffe's data layer does in a test."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import caffe
from caffe.proto import caffe_pb2

from ...data_prep.support.parallel import fork_safe_lock
from ...prototxt.blocks import Fields

Floats = NDArray[np.float32]
# Every pass has this shape, the last one too. Convolutions choose their method by shape, so this
# keeps an image's result the same to the bit in any company.
BATCH = 16
# On the CPU more gains little, one image waits for all, and ResNet-50's maps are large.
DEEP_BATCH, RESNET_BATCH = 4, 2
RUNNING = fork_safe_lock()


@contextmanager
def quiet() -> Iterator[None]:
    earlier = caffe.set_quiet(True)
    try:
        yield
    finally:
        caffe.set_quiet(earlier)


@contextmanager
def on_best_device() -> Iterator[None]:
    """One thread at a time. Caffe's mode is left as the calling program had it."""
    with RUNNING, quiet():
        switched = caffe.gpu_count() and not caffe.in_gpu_mode()
        if switched:
            caffe.set_mode_gpu()
        try:
            yield
        finally:
            if switched:
                caffe.set_mode_cpu()


def open_net(proto: Any, weights: Sequence[Path] = ()) -> Any:
    with tempfile.NamedTemporaryFile("w", suffix=".prototxt") as file, quiet():
        print(proto, file=file, flush=True)
        net = caffe.Net(file.name, caffe.TEST)
        if weights:
            net.load_weights(list(weights))
    return net


def up_to(proto: Any, blob: str) -> Any:
    """The net as far as the last layer that writes `blob`."""
    shorter = caffe_pb2.NetParameter(layer=proto.layer)
    while blob not in shorter.layer[-1].top:
        del shorter.layer[-1]
    return shorter


def after(proto: Any, layers: int, width: int) -> Any:
    """The net without its first layers, whose output of that width it takes as input."""
    rest = caffe_pb2.NetParameter(layer=[proto.layer[0], *proto.layer[layers:]])
    rest.layer[0].input_param.shape[0].dim[1:] = [width, 1, 1]
    rest.layer[1].bottom[0] = "data"
    return rest


def in_int8(proto: Any, names: Collection[str]) -> Any:
    """The net, with those layers' products in 8 bits."""
    rounded = caffe_pb2.NetParameter(layer=proto.layer)
    for layer in (layer for layer in rounded.layer if layer.name in names):
        options = "convolution_param" if layer.type == "Convolution" else "inner_product_param"
        getattr(layer, options).int8 = True
    return rounded


def centre(image: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    _, height, width = shape
    top, left = (image.shape[1] - height) // 2, (image.shape[2] - width) // 2
    return image[:, top : top + height, left : left + width]


class Model:
    """A net with one input and one output. `transform` holds the fields of a transform_param."""

    def __init__(self, proto: Any, weights: Sequence[Path], transform: Fields) -> None:
        proto = caffe_pb2.NetParameter(layer=proto.layer)
        deep = len(proto.layer) > 100 and not caffe.gpu_count()
        most = RESNET_BATCH if any(x.type == "BatchNorm" for x in proto.layer) else DEEP_BATCH
        self.batch = min(BATCH, most) if deep else BATCH
        proto.layer[0].input_param.shape[0].dim[0] = self.batch
        with on_best_device():
            self.net = open_net(proto, weights)
            self.net.release_early()
        self.shape = self.net.blobs["data"].shape[1:]
        self.scale = np.float32(transform.get("scale", 1))
        self.mean = np.reshape(transform.get("mean_value", 0), (-1, 1, 1)).astype(np.float32)
        if "mean_file" in transform:
            stored = caffe_pb2.BlobProto.FromString(Path(transform["mean_file"]).read_bytes())
            self.mean = centre(
                caffe.io.blobproto_to_array(stored)[0].astype(np.float32), self.shape
            )

    def prepare(self, image: NDArray[Any]) -> NDArray[Any]:
        prepared = (centre(image, self.shape) - self.mean) * self.scale
        return np.asarray(prepared).reshape(self.shape)

    def run(self, images: Iterable[NDArray[Any]], mirrored: bool = False) -> Iterator[Floats]:
        """A flat output for each image; with `mirrored`, another for its mirror image after it."""
        inputs = map(self.prepare, images)
        views = (view[..., ::step] for view in inputs for step in ((1, -1) if mirrored else (1,)))
        while batch := list(islice(views, self.batch)):
            with on_best_device():
                np.stack(batch, out=self.net.blobs["data"].data[: len(batch)])
                outputs = self.net.forward()[self.net.outputs[0]][: len(batch)].copy()
            yield from outputs.reshape(len(batch), -1)
