"""Generated nets, and training them with `caffe train`."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from helpers import (
    STEADY,
    assert_close,
    c2dan,
    last_value,
    refusal,
    run_caffe,
    small_nets,
    weights_in,
)

import c2dan as api
import caffe
from c2dan.prototxt.methods import METHODS, PAPER_METHODS
from c2dan.prototxt.paper import committed_files
from c2dan.prototxt.terms import ENTROPY
from caffe.proto import caffe_pb2

ROOT = Path(__file__).parent.parent
DAN, DC, RTN = (
    {"mmd_fc6", "mmd_fc7", "mmd_fc8"},
    {"domain_loss", "confusion_loss"},
    {"mmd_joint", "entropy"},
)
TERMS = {
    "source-only": set(),
    "dan": DAN,
    "dan-dc6": DAN | DC,
    "dan-dc7": DAN | DC,
    "rtn": RTN,
    "rtn-dc": RTN | DC,
    "c2dan": DAN | DC | {"entropy"},
}


def parse(path, kind=caffe_pb2.NetParameter):
    return text_format.Parse(path.read_text(), kind())


def test_committed_prototxts_are_current():
    committed = {
        path.relative_to(ROOT): path.read_text() for path in ROOT.glob("prototxt/**/*.prototxt")
    }
    assert committed == committed_files(), "run `make prototxts`"
    assert len(committed) == 3 * (7 + 12)


@pytest.mark.parametrize(
    ("task", "weights"),
    [
        ("office31/amazon_webcam", (1, 0.1, 0.2)),
        ("office31/dslr_amazon", (0.1, 0.01, 0.05)),
        ("office-caltech/webcam_caltech", (0.1, 0.01, 0.05)),
        ("compcars/web_surveillance", (1, 0.1, 0.1)),
    ],
)
def test_committed_nets_have_the_papers_settings(task, weights):
    folder = ROOT / "prototxt" / task / "c2dan"
    layers = {layer.name: layer for layer in parse(folder / "train_val.prototxt").layer}
    assert [
        layers[name].loss_weight[0] for name in ("mmd_fc7", "fc_dc", "entropy")
    ] == pytest.approx(weights)
    rates = [
        layers[name].param[0].lr_mult for name in ("conv1", "conv3", "conv4", "fc7", "fc8_task")
    ]
    assert rates == [0, 0, 1, 1, 10]
    solver = parse(folder / "solver.prototxt", caffe_pb2.SolverParameter)
    assert (solver.base_lr, solver.momentum, solver.power) == pytest.approx((0.001, 0.9, 0.75))
    assert not solver.HasField("solver_mode")


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_each_method_trains_logs_its_terms_and_deploys(domains, tmp_path, method):
    steady = STEADY[: 9 if TERMS[method] > DC else 7 if TERMS[method] else 3]
    log = run_caffe(
        "train",
        "-solver",
        small_nets(domains, tmp_path, "--method", method, *steady, iterations=60),
    )
    assert set(re.findall(r"Train net output #\d+: (\w+)", log)) == TERMS[method] | {"class_loss"}
    assert "Scored 21 of 21 records" in log and last_value(log, "accuracy") > 0.6
    model = tmp_path / "snapshot_iter_60.caffemodel"
    scored = run_caffe("test", "-model", tmp_path / "train_val.prototxt", "-weights", model)
    assert last_value(scored, "accuracy") == last_value(log, "accuracy")
    deployed = caffe.Net(tmp_path / "deploy.prototxt", caffe.TEST, weights=model)
    assert deployed.forward()["prob"].shape == (1, 3)


def test_numpy_layers_train_like_the_compiled_ones(domains, tmp_path):
    start = caffe.get_solver(small_nets(domains, tmp_path / "start"))
    start.net.save(tmp_path / "start.caffemodel")
    trained = []
    for name, options in {"compiled": [], "numpy": ["--numpy-layers"]}.items():
        run_caffe(
            "train",
            "-solver",
            small_nets(domains, tmp_path / name, *options),
            "-weights",
            tmp_path / "start.caffemodel",
        )
        trained.append(weights_in(tmp_path / name / "snapshot_iter_6.caffemodel"))
    assert (tmp_path / "numpy/train_val.prototxt").read_text().count('type: "Python"') == 5
    for name, before in weights_in(tmp_path / "start.caffemodel").items():
        assert_close(*(np.subtract(weights[name][0], before[0]) for weights in trained), 1e-3)


def test_target_labels_do_not_reach_training(domains, tmp_path):
    paths = sorted((domains / "target_images").glob("*/*"))
    labels = np.random.default_rng(0).permutation([path.parent.name for path in paths])
    (tmp_path / "list.csv").write_text(
        "".join(f"{p},{n}\n" for p, n in zip(paths, labels, strict=True))
    )
    c2dan("prepare", tmp_path / "list.csv", "--out", tmp_path / "permuted", "--size", 8)
    c2dan(
        "prepare",
        domains / "target_images",
        "--out",
        tmp_path / "bare",
        "--size",
        8,
        "--unlabelled",
    )
    weights, logs = [], []
    for number, target in enumerate([domains / "target", tmp_path / "permuted", tmp_path / "bare"]):
        solver = small_nets(
            domains, tmp_path / str(number), *STEADY, target=target, iterations=400
        )  # A test at 200.
        logs.append(run_caffe("train", "-solver", solver))
        weights.append(weights_in(solver.with_name("snapshot_iter_400.caffemodel")))
    assert weights[0] == weights[1] == weights[2]
    assert (
        last_value(logs[0], "accuracy") > last_value(logs[1], "accuracy")
        and "accuracy =" not in logs[2]
    )


def test_odd_paths_stay_text(domains, tmp_path):
    odd = shutil.copytree(domains, tmp_path / 'a "b" \\ é }\n#')
    assert "Optimization Done" in run_caffe("train", "-solver", small_nets(odd, odd / "out"))


def test_refusals(domains, tmp_path, capsys):
    def message(*options, source=domains / "source"):
        return refusal(
            capsys,
            "nets",
            "--source",
            source,
            "--target",
            domains / "target",
            "--out",
            tmp_path / "out",
            *options,
        )

    assert "no LMDB" in message(source=tmp_path / "absent")
    assert "3 x 8 x 8" in message("--weights", "none")
    assert "no weights file" in message("--weights", tmp_path / "absent.caffemodel")
    assert not (tmp_path / "out").exists()
    small_nets(domains, tmp_path / "out")
    assert "exists, and differs" in message("--backbone", "small")


def test_the_demo_gains_eight_points(capsys):
    c2dan("demo", "--seeds", 1)
    means = dict(
        re.findall(r"^(source-only|dan|c2dan) .* (\S+)$", capsys.readouterr().out, re.MULTILINE)
    )
    assert float(means["c2dan"]) >= float(means["source-only"]) + 8 and "dan" in means


def test_a_method_needs_no_mmd_and_is_one_entry(domains, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "entropy-only", (ENTROPY,))
    options = {"method": "entropy-only", "backbone": "small", "iterations": 4, "entropy": 0.3}
    run = api.adapt(domains / "source", domains / "target", tmp_path, **options)
    assert set(run.result["curves"]) == {"accuracy", "class_loss", "entropy"}
    assert run.result["loss_weights"] == {"entropy": 0.3}


def test_a_folders_name_changes_no_loss_weight(domains, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(domains / "source", "dslr_photos")
    run = api.adapt(
        "dslr_photos", domains / "target", "run", method="dan", backbone="small", iterations=1
    )
    assert run.result["loss_weights"] == {"mmd": 1}
