import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffe
from c2dan.data_prep.database import packed_floats, write_records
from c2dan.tools.cli import main as cli
from c2dan.tools.models.pretrained import backbone_net
from caffe.proto import caffe_pb2

# Long runs on a few toy images stay stable with these, on any processor.
STEADY = ["--batch", 14, 10, "--conventions", "paper", "--lambda", 0.1, "--gamma", 0.01]

repeatable = pytest.mark.skipif(
    caffe.gpu_count() > 0, reason="only the CPU repeats a run to the bit"
)


def make_net(layers, double=False, phase=caffe.TRAIN, backward=True, **inputs):
    """A net of prototxt `layers` on Input blobs that hold the given arrays."""
    text = f"force_backward: {str(backward).lower()}\n"
    for name, values in inputs.items():
        dims = " ".join(f"dim: {n}" for n in np.shape(values))
        text += f'layer {{ name: "{name}" type: "Input" top: "{name}" input_param {{ shape {{ {dims} }} }} }}\n'
    with tempfile.NamedTemporaryFile("w") as file:
        print(text + layers, file=file, flush=True)
        net = (caffe._caffe.Net64 if double else caffe.Net)(file.name, phase)
    for name, values in inputs.items():
        blobs(net)[name].data[...] = values
    return net


def layer(kind, bottoms, tops, rest="", name=None):
    wires = [f'bottom: "{b}"' for b in bottoms.split()] + [f'top: "{t}"' for t in tops.split()]
    return f'layer {{ name: "{name or kind + tops}" type: "{kind}" {" ".join(wires)} {rest} }}\n'


def blobs(net):
    return dict(zip(net._blob_names, net._blobs, strict=True))


def forward(net, seed=1):
    """Returns the weighted loss."""
    caffe.set_random_seed(seed)
    return net._forward(0, len(net.layers) - 1)


def backward(net):
    net.clear_param_diffs()
    net._backward(len(net.layers) - 1, 0)


def assert_close(actual, expected, tolerance):
    """Relative to the largest expected value, so small gradients count. NaN fails."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def finite_differences(function, values, step=1e-5):
    gradient = np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        kept = values[index]
        values[index] = kept + step
        above = function()
        values[index] = kept - step
        gradient[index] = (above - function()) / (2 * step)
        values[index] = kept
    return gradient


def write_classes(folder, classes, count, seed=0, side=12, suffix=".png"):
    """Noisy images whose brightness tells their class."""
    random = np.random.default_rng(seed)
    for number, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            image = random.integers(0, 80, (side, side, 3), np.uint8) + 70 * (number % 3)
            cv2.imwrite(str(folder / name / f"{index}{suffix}"), image)
    return folder


def write_lmdb(path, arrays, labels):
    """As stock Caffe's users write them: no description, in the given order."""
    datums = (
        caffe.io.array_to_datum(np.asarray(a), int(n)) for a, n in zip(arrays, labels, strict=True)
    )
    write_records(path, ((b"%08d" % i, d.SerializeToString()) for i, d in enumerate(datums)))
    return path


def overriding(arguments):
    """Of a flag that a test gives twice, the last: `c2dan` itself refuses the repeat."""
    groups = {"": []}
    for word in map(str, arguments):
        if word.startswith("--"):
            groups.pop(word, None)
            groups[word] = []
        groups[next(reversed(groups))].append(word)
    return [word for group in groups.values() for word in group]


def c2dan(*arguments):
    assert cli.main(overriding(arguments)) == 0


def c2dan_command(*arguments):
    return [Path(sys.executable).with_name("c2dan"), *overriding(arguments)]


def refusal(capsys, *arguments):
    """The message with which `c2dan` refuses."""
    assert cli.main(overriding(arguments)) == 1
    return capsys.readouterr().err


def caffe_command(*arguments):
    return [sys.executable, "-m", "caffe", *map(str, arguments)]


def run_caffe(*arguments, status=0, env=None, **options):
    """Returns the log, or for a refusal its one-line message."""
    done = subprocess.run(
        caffe_command(*arguments),
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **options,
    )
    assert done.returncode == status, done.stderr[-2000:]
    if status != 1:
        return done.stderr
    assert "Traceback" not in done.stderr and "stack trace" not in done.stderr
    return done.stderr.splitlines()[-1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def last_value(log, name):
    return float(re.findall(rf"\b{name} = (\S+)", log)[-1])


def weights_in(model):
    net = caffe_pb2.NetParameter.FromString(model.read_bytes())
    return {
        layer.name: [list(blob.data) for blob in layer.blobs] for layer in net.layer if layer.blobs
    }


def without_curves(path):
    """A run's JSON file. Curves come from the log, whose last lines a kill may take with it."""
    return {name: value for name, value in json.loads(path.read_text()).items() if name != "curves"}


def small_nets(domains, out, *options, target="target", iterations=6):
    """Writes nets for the `domains` fixture, and returns the solver."""
    c2dan(
        "nets",
        "--source",
        domains / "source",
        "--target",
        domains / target,
        "--backbone",
        "small",
        "--iterations",
        iterations,
        "--batch",
        7,
        5,
        "--out",
        out,
        *options,
    )
    return out / "solver.prototxt"


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def write_caffenet_stand_in(folder, last="fc8"):
    """Random weights under the names, shapes and older message type of BVLC's file."""
    shapes = {
        "conv1": (96, 3, 11, 11),
        "conv2": (256, 48, 5, 5),
        "conv3": (384, 256, 3, 3),
        "conv4": (384, 192, 3, 3),
        "conv5": (256, 192, 3, 3),
        "fc6": (1, 1, 4096, 9216),
        "fc7": (1, 1, 4096, 4096),
        "fc8": (1, 1, 1000, 4096),
    }
    net, random = caffe_pb2.NetParameter(), np.random.default_rng(0)
    for name, shape in list(shapes.items())[: list(shapes).index(last) + 1]:
        convolution = name.startswith("conv")
        added = net.layers.add(name=name, type="CONVOLUTION" if convolution else "INNER_PRODUCT")
        for size in (shape, (1, 1, 1, shape[0 if convolution else 2])):
            blob = added.blobs.add(
                **dict(zip(("num", "channels", "height", "width"), size, strict=True))
            )
            values = 0.01 * random.standard_normal(size, np.float32)
            blob.MergeFromString(packed_floats(blob.DATA_FIELD_NUMBER, values))
    (folder / "stand_in.caffemodel").write_bytes(net.SerializeToString())
    return folder / "stand_in.caffemodel"


def write_trunk_stand_in(folder, backbone, last):
    """Random weights that keep the activations of moderate size."""
    caffe.set_random_seed(0)
    net = backbone_net(backbone, last)
    for each in net.layers:
        if each.type == "BatchNorm":
            each.blobs[1].data[...], each.blobs[2].data[...] = 2, 1
    net.save(folder / "trunk.caffemodel")
    return folder / "trunk.caffemodel"


OFFICE_CLASSES = ["back_pack", "bike", "stapler"]


def write_office(folder, count=4):
    """A tiny Office-31, laid out as its archive is."""
    for seed, domain in enumerate(("amazon", "webcam", "dslr")):
        write_classes(folder / domain / "images", OFFICE_CLASSES, count + seed, seed, suffix=".jpg")
    return folder


def clusters(sizes, seed, shift=0.0, width=24):
    """Feature vectors and labels: `sizes[c]` rows around class c's centre, all moved by `shift`."""
    world, random = np.random.default_rng(0), np.random.default_rng(seed)
    direction, centres = world.normal(size=width), 0.7 * world.normal(size=(len(sizes), width))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = centres[labels] + shift * direction + random.normal(size=(len(labels), width))
    return rows.astype(np.float32), labels


def write_features(path, features, labels=None):
    np.savez(path, features=features, **({} if labels is None else {"labels": labels}))
    return path


def squeezed(text):
    """A table without its padding."""
    return re.sub(" +", " ", text)
