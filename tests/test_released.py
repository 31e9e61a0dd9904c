"""What earlier releases stored opens whole. released/ has the files, and what made them."""

import csv
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, c2dan, last_value, run_caffe, small_nets, weights_in

import c2dan as api
import caffe
from c2dan.data_prep.database import read_domain


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("released") / "8570e4f.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "inputs", "method"),
    [
        ("fell_back", "target_images", "source-only"),
        ("fell_back", "target", "source-only"),
        ("taught", "target.npz", "c2dan-plus"),
        ("whole", "target.npz", "dan"),
    ],
)
def test_a_run_predicts_as_it_did(name, inputs, method):
    run = api.Run(f"runs/{name}")
    rows = list(csv.reader(Path(f"{name}.csv").read_text().splitlines()))[1:]
    found = {path: (label, confidence) for path, label, confidence in run.predict(inputs)}
    assert found == {path: (label, pytest.approx(float(p), abs=1e-4)) for path, label, p in rows}
    assert run.evaluate(inputs) == run.evaluation and run.method == method
    assert "probabilities" in api.export(run, "model.onnx")


@pytest.mark.parametrize(
    ("finished", "advice"), [(True, "predicts as before"), (False, "Only 0.1")]
)
def test_a_run_of_the_earlier_default_is_left_as_it_is(finished, advice):
    if not finished:
        Path("runs/taught/result.json").unlink()
    before = {path: path.read_bytes() for path in Path("runs/taught").rglob("[!.]*.*")}
    with pytest.raises(api.InputError, match=f"{advice}.* choose a new folder"):
        api.adapt("source.npz", "target.npz", "runs/taught", iterations=100)
    assert before == {path: path.read_bytes() for path in before}


def test_finished_runs_are_reported_and_not_trained_again():
    before = Path("runs/whole/result.json").read_bytes()
    api.adapt("source.npz", "target.npz", "runs/whole", iterations=1000, method="dan")
    assert Path("runs/whole/result.json").read_bytes() == before
    c2dan("report", "runs", "--out", "runs/taught/report")
    tables = Path("runs/taught/report/tables.md").read_text()
    assert "| dan " in tables and "source-only (c2dan-plus (of 0.1) fell back)" in tables


def test_a_stopped_run_continues():
    run = api.adapt("source.npz", "target.npz", "stopped", iterations=1000, method="dan")
    assert "Resuming from" in Path("stopped/train.log").read_text()
    found, expected = (weights_in(Path(f, "model.caffemodel")) for f in ("stopped", "runs/whole"))
    for name, blobs in expected.items():
        assert_close(np.concatenate(found[name]), np.concatenate(blobs), 0.05)
    steps = [
        [step for step, _ in each.result["curves"]["mmd_fc7"]]
        for each in (run, api.Run("runs/whole"))
    ]
    assert steps[0] == steps[1]


def test_lmdbs_keep_their_classes_and_train_beside_new_ones():
    images, vectors = read_domain(Path("source")), read_domain(Path("vectors"))
    assert (images.count, images.shape, images.classes) == (
        9,
        (3, 4, 4),
        ("Back Pack", "bike", "mug"),
    )
    assert (vectors.count, vectors.shape, vectors.classes) == (90, (4, 1, 1), ("a", "b", "c"))
    Path("target_images/Back Pack").rename("no_longer_first")
    c2dan("prepare", "target_images", "--out", "new", "--size", 4)
    solver = small_nets(
        Path(), Path("nets"), "--method", "source-only", target="new", iterations=80
    )
    assert last_value(run_caffe("train", "-solver", solver), "accuracy") > 0.8


@pytest.mark.parametrize(("form", "suffix"), [("BINARYPROTO", ""), ("HDF5", ".h5")])
def test_a_snapshot_continues_with_its_seed_and_layer_state(form, suffix):
    expected = caffe.Net(
        "net.prototxt", caffe.TRAIN, weights=f"snapshots/{form}_iter_10.caffemodel{suffix}"
    )
    solver = caffe.get_solver(f"{form}.prototxt")
    solver.restore(f"snapshots/{form}_iter_5.solverstate{suffix}")
    solver.step(5)
    assert_close(solver.net.params["fc"][0].data, expected.params["fc"][0].data, 1e-4)
