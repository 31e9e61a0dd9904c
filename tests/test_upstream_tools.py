"""Upstream's smaller programs and pycaffe's helpers, as they are installed."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import run_caffe, small_nets

import caffe
from c2dan.data_prep.database import read_records
from caffe.proto import caffe_pb2


def tool(name, *arguments, status=0):
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def trained(domains, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "train.log").write_text(run_caffe("train", "-solver", small_nets(domains, folder)))
    return folder


def test_parse_log(trained, tmp_path):
    tool("parse_log", trained / "train.log", tmp_path, "--verbose", "--delimiter", ";")
    train, test = (
        list(csv.DictReader((tmp_path / f"train.log.{x}").read_text().splitlines(), delimiter=";"))
        for x in ("train", "test")
    )
    assert [float(row["NumIters"]) for row in train] == list(range(6)) and "mmd_fc7" in train[0]
    assert 0 <= float(test[-1]["accuracy"]) <= 1
    assert "missing.log" in tool("parse_log", "missing.log", tmp_path, status=1)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_draw_net(trained, tmp_path):
    tool("draw_net", trained / "train_val.prototxt", tmp_path / "net.svg", "--phase", "TRAIN")
    assert "MMDLoss" in (tmp_path / "net.svg").read_text()


def test_extract_features(trained, tmp_path):
    net, weights = trained / "train_val.prototxt", trained / "snapshot_iter_6.caffemodel"
    tool("extract_features", weights, net, "fc7", tmp_path / "fc7", 1, "lmdb")
    rows = [datum.float_data for _, datum in read_records(tmp_path / "fc7")]
    expected = caffe.Net(str(net), caffe.TEST, weights=str(weights)).forward(["fc7"])["fc7"]
    np.testing.assert_allclose(rows, expected, atol=1e-5)
    (other := tmp_path / "other.prototxt").write_text(net.read_text().replace('"fc7"', '"new"'))
    message = tool("extract_features", weights, other, "new", tmp_path / "new", 1, "lmdb", status=1)
    assert "gets no weights" in message


def test_upgrades(tmp_path):
    (old := tmp_path / "old").write_text('layers { name: "r" type: RELU }')
    tool("upgrade_net_proto_text", old, new := tmp_path / "new")
    assert 'type: "ReLU"' in new.read_text()
    old.write_bytes(caffe_pb2.NetParameter(layers=[{"type": "RELU"}]).SerializeToString())
    tool("upgrade_net_proto_binary", old, new)
    assert caffe_pb2.NetParameter.FromString(new.read_bytes()).layer[0].type == "ReLU"
    old.write_text("solver_type: ADAM")
    tool("upgrade_solver_proto_text", old, new)
    assert 'type: "Adam"' in new.read_text()
    assert "line 1" in tool("upgrade_net_proto_text", old, new, status=1)


def test_classifier(trained, domains):
    model = [str(trained / name) for name in ("deploy.prototxt", "snapshot_iter_6.caffemodel")]
    options = {"mean": np.full(3, 80.0), "raw_scale": 255, "input_scale": 1 / 128}
    classifier = caffe.Classifier(*model, channel_swap=(2, 1, 0), **options)
    image = caffe.io.load_image(str(domains / "target_images/cat/0.png"))
    small = caffe.io.resize_image(image, (8, 8))
    inputs = (255 * small[None, :, :, ::-1].transpose(0, 3, 1, 2) - 80) / 128
    expected = caffe.Net(model[0], caffe.TEST, weights=model[1]).forward(data=inputs)["prob"]
    np.testing.assert_allclose(classifier.predict([image], oversample=False), expected, atol=1e-5)
    assert classifier.predict([image, image]).shape == (2, 3)
    detector = caffe.Detector(*model, channel_swap=(2, 1, 0), context_pad=1, **options)
    windows = [(str(domains / "target_images/cat/0.png"), np.array([[2, 2, 9, 9]]))]
    assert detector.detect_windows(windows)[0]["prediction"].shape == (3,)
