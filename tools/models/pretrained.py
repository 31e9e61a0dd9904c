"""Pretrained weights: fetched or converted, checked against the backbone, saved as a .caffemodel."""

import tempfile
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

import caffe
from caffe.proto import caffe_pb2

from ...data_prep.database import packed_floats
from ...data_prep.support.atomic import atomic_write, require_new, write_bytes
from ...data_prep.support.cache import cached, remembered
from ...data_prep.support.errors import InputError, listed
from ...prototxt.backbones import BACKBONES, Backbone
from ...prototxt.blocks import Builder, stage_of
from ...prototxt.settings import Settings
from ...prototxt.transformer import TRANSFORMERS, Transformer
from .caffenet_weights import READERS, Layers, caffenet_layers
from .checkpoints import Arrays, read_arrays
from .download import HubFile, WebFile
from .forward import open_net, quiet
from .transformer_weights import read_config, read_folder, transformer_layers

MEAN_FILE = "imagenet_mean.binaryproto"
DOWNLOADS: dict[str, WebFile | HubFile] = {
    "caffenet": WebFile(
        "http://dl.caffe.berkeleyvision.org/bvlc_reference_caffenet.caffemodel",
        "sha1:4c8d77deb20ea792f84eb5e6d0a11ca0a8660a46",
        240,
    ),
    "alexnet": WebFile(
        "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
        "sha256:7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02",
        240,
    ),
    "resnet50": HubFile(
        "timm/resnet50.tv_in1k",
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
        102,
    ),
    "siglip-base": HubFile(
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        813,
    ),
    "dinov2-small": HubFile(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        88,
    ),
    "dinov2-base": HubFile(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        346,
    ),
}
TORCHVISION_ALEXNET = {
    "conv1": "features.0",
    "conv2": "features.3",
    "conv3": "features.6",
    "conv4": "features.8",
    "conv5": "features.10",
    "fc6": "classifier.1",
    "fc7": "classifier.4",
}


def layers_in(model: Path) -> list[str]:
    return remembered("layers", model, partial(read_layer_names, model))


def read_layer_names(model: Path) -> list[str]:
    """The layers that a .caffemodel, of the current or the older kind, has weights for."""
    try:
        net = caffe_pb2.NetParameter.FromString(model.read_bytes())
    except DecodeError:
        raise InputError(
            f"{model} is cut short, or is not a .caffemodel. 'c2dan weights' converts other formats."
        ) from None
    return [layer.name for layer in (*net.layer, *net.layers) if layer.blobs]


def backbone_net(name: str, last: str) -> Any:
    """The backbone up to and including the stage or layer `last`."""
    backbone, net = BACKBONES[name], Builder()
    assert backbone.crop
    images = net.add(
        "data", caffe.layers.Input(shape={"dim": [1, 3, backbone.crop, backbone.crop]})
    )
    backbone.head(net, backbone.trunk(net, images, (3, backbone.crop, backbone.crop)))
    proto = net.spec.to_proto()
    while stage_of(proto.layer[-1].name) != last:
        del proto.layer[-1]
    return open_net(proto)


def fold_input(net: Any, backbone: Backbone) -> None:
    """Makes the first filters take BGR images, less their mean and times one scale."""
    filters = next(iter(net.params.values()))[0].data
    divisors = 255 * backbone.transform["scale"] * np.reshape(backbone.deviation, (3, 1, 1))
    filters[...] = (filters / divisors)[:, ::-1]


def alexnet_layers(arrays: Arrays) -> Layers:
    """From torchvision's names, or from conv1_w, conv1_b and so on."""
    layers = {}
    for name, torch_name in TORCHVISION_ALEXNET.items():
        for keys in ((f"{torch_name}.weight", f"{torch_name}.bias"), (f"{name}_w", f"{name}_b")):
            if all(key in arrays for key in keys):
                layers[name] = [arrays[key] for key in keys]
    return layers


def resnet_layers(arrays: Arrays) -> Layers:
    """PyTorch's batch norm is two layers in Caffe."""
    modules: dict[str, Arrays] = {}
    for key, values in arrays.items():
        module, _, field = key.rpartition(".")
        modules.setdefault(module, {})[field] = values
    layers = {}
    for name, fields in modules.items():
        if fields.keys() >= {"running_mean", "running_var", "weight", "bias"}:
            layers[name] = [fields["running_mean"], fields["running_var"], np.ones(1)]
            layers[f"{name}.scale"] = [fields["weight"], fields["bias"]]
        elif fields.keys() == {"weight"}:
            layers[name] = [fields["weight"]]
    return layers


CONVERTERS = {"alexnet": alexnet_layers, "resnet50": resnet_layers}


def loadable(backbone: str, source: Path, found: list[str]) -> list[str]:
    """The backbone's stages that the file has: all the frozen ones, and no gap after them."""
    wanted, found = BACKBONES[backbone].pretrained, list(map(stage_of, found))
    if extra := [name for name in found if name.startswith("block") and name not in wanted]:
        raise InputError(f"{source} has a {extra[0]}, which {backbone} lacks.")
    present = [name for name in wanted if name in found]
    needed = wanted[: max(len(present), len(Settings(backbone=backbone).resolved().frozen))]
    if missing := [name for name in needed if name not in found]:
        raise InputError(f"{source} has no weights for {backbone}'s {listed(missing)}.")
    return present


def backbone_in(backbone: str, source: Path | None) -> str:
    """A folder's configuration may be that of a relative of the backbone that was named."""
    if not source or not source.is_dir():
        return backbone
    named, found = BACKBONES[backbone].trunk, read_config(source)
    if not isinstance(named, Transformer) or named.family != found.family:
        raise InputError(f"{source} holds a {found.family} model, and {backbone} is none.")
    return next((name for name, each in TRANSFORMERS.items() if each == found), str(found))


def foreign_layers(backbone: str, source: Path) -> Layers:
    if backbone == "caffenet":
        return caffenet_layers(source)
    arrays = read_folder(source) if source.is_dir() else read_arrays(source)
    if not isinstance(model := BACKBONES[backbone].trunk, Transformer):
        return CONVERTERS[backbone](arrays)
    try:
        return transformer_layers(model, arrays)
    except (KeyError, ValueError) as error:
        raise InputError(f"{source} does not hold {backbone}'s weights: {error!r}.") from None


def convert(backbone: str, source: Path) -> Any:
    suffix = source.suffix.lower()
    native = suffix not in READERS if backbone == "caffenet" else suffix == ".caffemodel"
    layers = {} if native else foreign_layers(backbone, source)
    found = layers_in(source) if native else list(layers)
    net = backbone_net(backbone, loadable(backbone, source, found)[-1])
    if missing := [name for name in net.params if name not in found]:
        raise InputError(f"{source} has no weights for {backbone}'s {listed(missing)}.")
    if native:
        with quiet():
            net.copy_from(source)
    else:
        for name, blobs in net.params.items():
            shapes, wanted = [a.shape for a in layers[name]], [tuple(b.shape) for b in blobs]
            if shapes != wanted:
                raise InputError(f"{source}: {name} has the shapes {shapes}, not {wanted}.")
            for blob, values in zip(blobs, layers[name], strict=True):
                blob.data[...] = values
        if backbone != "caffenet":  # Its conversions keep Caffe's input.
            fold_input(net, BACKBONES[backbone])
    for name, blobs in net.params.items():
        if not all(np.isfinite(blob.data).all() for blob in blobs):
            raise InputError(f"{source}: {name} holds NaN or infinity.")
    return net


def mean_file() -> bytes:
    """The ImageNet mean image, which ships with Caffe."""
    with (resources.files("caffe") / "imagenet/ilsvrc_2012_mean.npy").open("rb") as file:
        mean = np.load(file)
    blob = caffe_pb2.BlobProto(num=1, channels=3, height=256, width=256)
    return bytes(blob.SerializeToString()) + packed_floats(blob.DATA_FIELD_NUMBER, mean)


def save_weights(backbone: str, out: Path, source: Path | None = None) -> None:
    with tempfile.TemporaryDirectory(dir=out.parent) as folder:
        convert(backbone, source or DOWNLOADS[backbone].fetch(Path(folder))).save(out)


def cached_weights(backbone: str) -> Path:
    """Downloaded and converted once."""
    if backbone not in DOWNLOADS:
        raise InputError(
            f"{backbone} has no download. Pass the file from 'c2dan weights' as --weights."
        )
    name = f"{backbone}.caffemodel"
    return cached("weights", name, lambda out: save_weights(backbone, out / name)) / name


def write_weights(backbone: str, out: Path, source: Path | None = None) -> list[str]:
    """With the mean file beside them, if the backbone has one. Returns the stages that `out` holds."""
    with atomic_write(out) as draft:
        require_new(out)
        save_weights(backbone, draft, source)
        if BACKBONES[backbone].mean_image and not out.with_name(MEAN_FILE).exists():
            write_bytes(out.with_name(MEAN_FILE), mean_file())
    return loadable(backbone, out, layers_in(out))
