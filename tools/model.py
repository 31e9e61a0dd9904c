"""Forward passes over a stream of images, preprocessed as Caffe's data layer does in a test."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import caffe
from caffe.proto import caffe_pb2

from ..prototxt.blocks import Fields

Floats = NDArray[np.float32]
# Every pass has this shape, the last one too. Convolutions choose their method by shape, so this
# keeps an image's result the same to the bit in any company.
BATCH = 16


def open_net(proto: Any, weights: Sequence[Path] = ()) -> Any:
    caffe.init_log(2, True)
    with tempfile.NamedTemporaryFile("w", suffix=".prototxt") as file:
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


class Model:
    """A net with one input and one output. `transform` holds the fields of a transform_param."""

    def __init__(self, proto: Any, weights: Sequence[Path], transform: Fields) -> None:
        if caffe.gpu_count():
            caffe.set_mode_gpu()
        proto = caffe_pb2.NetParameter(layer=proto.layer)
        proto.layer[0].input_param.shape[0].dim[0] = BATCH
        self.net = open_net(proto, weights)
        self.net.release_early()
        self.scale = np.float32(transform.get("scale", 1))
        self.mean = np.reshape(transform.get("mean_value", 0), (-1, 1, 1)).astype(np.float32)
        if "mean_file" in transform:
            stored = caffe_pb2.BlobProto.FromString(Path(transform["mean_file"]).read_bytes())
            self.mean = self.centre(caffe.io.blobproto_to_array(stored)[0].astype(np.float32))

    def centre(self, image: NDArray[Any]) -> NDArray[Any]:
        height, width = self.net.blobs["data"].shape[2:]
        top, left = (image.shape[1] - height) // 2, (image.shape[2] - width) // 2
        return image[:, top : top + height, left : left + width]

    def run(self, images: Iterable[NDArray[Any]], mirrored: bool = False) -> Iterator[Floats]:
        """A flat output for each image; with `mirrored`, another for its mirror image after it."""
        inputs = ((self.centre(image) - self.mean) * self.scale for image in images)
        views = (view[..., ::step] for view in inputs for step in ((1, -1) if mirrored else (1,)))
        while batch := list(islice(views, BATCH)):
            np.stack(batch, out=self.net.blobs["data"].data[: len(batch)])
            yield from (
                self.net.forward()[self.net.outputs[0]][: len(batch)].reshape(len(batch), -1).copy()
            )
