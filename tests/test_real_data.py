"""On Office-31 and real AlexNet convolutions. They run when C2DAN_DATA names the folder."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import c2dan, last_value, run_caffe, write_caffenet_stand_in

from c2dan.data_prep.database import read_domain

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def workplace(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    for domain in ("amazon", "webcam"):
        c2dan(
            "prepare", real_data / "office31" / domain, "--out", folder / "data/office31" / domain
        )
    yield folder
    shutil.rmtree(folder)


def test_office31_sizes(workplace):
    amazon, webcam = (
        read_domain(workplace / "data/office31" / name) for name in ("amazon", "webcam")
    )
    assert (amazon.count, webcam.count, len(amazon.classes)) == (2817, 795, 31)
    assert amazon.classes == webcam.classes


def test_the_committed_solver_runs_from_the_root(workplace):
    folder = Path("prototxt/office31/amazon_webcam/c2dan")
    shutil.copytree(ROOT / folder, workplace / folder)
    solver = folder / "solver.prototxt"
    assert "Could not open file models/" in run_caffe(
        "train", "-solver", solver, status=1, cwd=workplace
    )
    c2dan(
        "weights",
        "caffenet",
        "--from",
        write_caffenet_stand_in(workplace),
        "--out",
        workplace / "models/caffenet.caffemodel",
    )
    (workplace / solver).write_text(
        (ROOT / solver).read_text().replace("max_iter: 20000", "max_iter: 2")
    )
    log = run_caffe("train", "-solver", solver, cwd=workplace)
    assert len(set(re.findall(r"Train net output #\d+: (\w+)", log))) == 7
    assert "Layers that start new: fc8_task, fc_dc, residual1, residual2" in log


def test_alexnet_learns_amazon_to_webcam(real_data, workplace):
    weights, data, out = (
        workplace / "alexnet.caffemodel",
        workplace / "data/office31",
        workplace / "alexnet",
    )
    c2dan(
        "weights", "alexnet", "--from", real_data / "torchvision_alexnet_conv.npz", "--out", weights
    )
    c2dan(
        "nets",
        "--source",
        data / "amazon",
        "--target",
        data / "webcam",
        "--backbone",
        "alexnet",
        "--weights",
        weights,
        "--iterations",
        40,
        "--out",
        out,
    )
    log = run_caffe("train", "-solver", out / "solver.prototxt")
    assert "Scored 795 of 795" in log and last_value(log, "accuracy") > 0.25  # Chance is 0.03.
    scored = run_caffe(
        "test",
        "-model",
        out / "train_val.prototxt",
        "-weights",
        out / "snapshot_iter_40.caffemodel",
    )
    assert last_value(scored, "accuracy") == last_value(log, "accuracy")
