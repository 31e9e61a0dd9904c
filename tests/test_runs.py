"""adapt, predict and evaluate."""

import csv
import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
from helpers import (
    STEADY,
    c2dan,
    c2dan_command,
    last_value,
    refusal,
    repeatable,
    run_caffe,
    wait_for,
    weights_in,
    write_classes,
    write_trunk_stand_in,
)

import c2dan as api
from c2dan.data_prep.database import read_records
from c2dan.data_prep.support.locks import locked
from c2dan.tools.models.pretrained import backbone_net

QUICK = [
    "--backbone",
    "small",
    "--iterations",
    30,
    "--batch",
    7,
    5,
    "--lambda",
    0.1,
]


def pair(domains, target="target_images"):
    return ["--source", domains / "source_images", "--target", domains / target]


@pytest.fixture(scope="module")
def run(domains, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    c2dan("adapt", *pair(domains), "--out", folder / "first", *QUICK)
    return (folder / "first").rename(folder / "moved")


def test_the_folder_describes_the_run(run):
    names = {
        "solver.prototxt",
        "train_val.prototxt",
        "deploy.prototxt",
        "train.log",
        "model.caffemodel",
        "run.json",
        "result.json",
        "features.npz",
        "teacher.npz",
        "report.html",
        "soft_labels",
    }
    assert {path.name for path in run.glob("[!.]*")} == names
    description = json.loads((run / "run.json").read_text())
    assert description["classes"] == ["ant", "bee", "cat"] and description["settings"]["seed"] == 0
    assert description["transform"]["mean_value"] == 80 and "caffe" in description["versions"]


def test_a_moved_run_predicts_the_accuracy_that_training_reported(run, domains, tmp_path, capsys):
    reported = last_value((run / "train.log").read_text(), "accuracy")
    c2dan("predict", run, domains / "target_images", "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert list(rows[0]) == ["path", "label", "confidence"] and len(rows) == 21
    assert np.mean([row["path"].startswith(row["label"]) for row in rows]) == pytest.approx(
        reported, abs=1e-6
    )
    assert api.evaluate(run, domains / "target_images") == api.Run(run).evaluation
    c2dan("evaluate", run, domains / "target_images")
    assert f"Accuracy: {100 * reported:.2f}% of 21" in capsys.readouterr().out
    assert "exists already" in refusal(
        capsys, "predict", run, domains / "target_images", "--out", tmp_path / "out.csv"
    )
    scored = run_caffe(
        "test", "-model", "train_val.prototxt", "-weights", "model.caffemodel", cwd=run
    )
    assert last_value(scored, "accuracy") == reported


def test_an_images_prediction_does_not_depend_on_its_company(run, domains):
    together = {p.path: p for p in api.predict(run, domains / "target_images")}
    (alone,) = api.predict(run, domains / "target_images/cat/6.png")
    assert alone[1:] == together["cat/6.png"][1:]


def test_evaluation_matches_classes_by_name(run, domains, tmp_path, capsys):
    shutil.copytree(domains / "target_images/cat", tmp_path / "some/CAT")
    assert api.evaluate(run, tmp_path / "some").per_class == {
        "cat": api.Run(run).evaluation.per_class["cat"]
    }
    assert "no labels" in refusal(capsys, "evaluate", run, tmp_path / "some/CAT")
    write_classes(tmp_path / "some", ["dog"], 1)
    scores = api.evaluate(run, tmp_path / "some")
    assert (scores.count, scores.per_class["dog"], scores.classes[-1]) == (8, 0, "dog")
    shutil.rmtree(tmp_path / "some/CAT")
    assert "lacks: dog" in refusal(capsys, "evaluate", run, tmp_path / "some")


@repeatable
def test_lmdbs_and_an_unlabelled_target_train_the_same_model(run, domains, tmp_path):
    c2dan("prepare", domains / "source_images", "--out", tmp_path / "source", "--size", 32)
    trained = api.adapt(
        tmp_path / "source",
        domains / "target_images",
        tmp_path / "run",
        backbone="small",
        iterations=30,
        batch=(7, 5),
        mmd=0.1,
        unlabelled=True,
    )
    assert trained.evaluation is None
    assert weights_in(tmp_path / "run/model.caffemodel") == weights_in(run / "model.caffemodel")
    assert trained.evaluate(tmp_path / "source") == trained.evaluate(domains / "source_images")


def test_other_folders_and_other_runs_are_left_alone(run, domains, tmp_path, capsys):
    before = (run / "result.json").stat().st_mtime_ns
    c2dan("adapt", *pair(domains), "--out", run, *QUICK)
    assert "another seed" in refusal(
        capsys, "adapt", *pair(domains), "--out", run, *QUICK, "--seed", 1
    )
    assert "another target" in refusal(
        capsys, "adapt", *pair(domains, "source_images"), "--out", run, *QUICK
    )
    assert (run / "result.json").stat().st_mtime_ns == before
    (tmp_path / "notes.txt").touch()
    assert "not a run folder" in refusal(capsys, "adapt", *pair(domains), "--out", tmp_path, *QUICK)
    assert "not a run folder" in refusal(capsys, "evaluate", tmp_path, domains / "target_images")


def test_bad_images_are_named_before_training_and_the_folder_stays_usable(
    domains, tmp_path, capsys
):
    target = shutil.copytree(domains / "target_images", tmp_path / "target")
    (target / "ant/empty.jpg").touch()
    arguments = ["adapt", *pair(domains, target), "--out", tmp_path / "run", *QUICK]
    assert "empty.jpg" in refusal(capsys, *arguments) and not (tmp_path / "run/train.log").exists()
    c2dan(*arguments, "--skip-bad")
    assert api.Run(tmp_path / "run").evaluation.count == 21


@repeatable
def test_a_stopped_run_continues_after_a_move(domains, tmp_path):
    lmdbs = ["--source", domains / "source", "--target", domains / "target"]
    arguments = ["adapt", *lmdbs, *QUICK, *STEADY, "--iterations", 600, "--out"]
    c2dan(*arguments, tmp_path / "whole")
    log = tmp_path / "stopped/train.log"
    with subprocess.Popen(c2dan_command(*arguments, log.parent)) as process:
        wait_for(lambda: log.exists() and "Iteration 20 " in log.read_text())
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    with pytest.raises(api.InputError, match="unfinished"):
        api.Run(log.parent)
    moved = log.parent.rename(tmp_path / "moved")
    c2dan(*arguments, moved)
    assert "Resuming from" in (moved / "train.log").read_text()
    assert weights_in(moved / "model.caffemodel") == weights_in(tmp_path / "whole/model.caffemodel")
    assert api.Run(moved).result == api.Run(tmp_path / "whole").result


@pytest.mark.usefixtures("small_passes")
def test_a_frozen_trunks_features_are_computed_once_and_shared(tmp_path, monkeypatch):
    monkeypatch.setenv("C2DAN_CACHE", str(tmp_path / "cache"))
    source, target = (write_classes(tmp_path / str(n), ["a", "b"], n, n) for n in (3, 4))
    options = {"weights": write_trunk_stand_in(tmp_path, "resnet50", "avgpool"), "iterations": 3}
    options["backbone"] = "resnet50"
    first = api.adapt(source, target, tmp_path / "first", **options)
    assert "conv1" not in (tmp_path / "first/train_val.prototxt").read_text()
    assert len(list(read_records(tmp_path / "first/soft_labels"))) == 8 * 2  # views
    assert first.evaluate(target) == first.evaluation
    logged = first.result["curves"]["accuracy"][-1][1]
    assert first.evaluation.accuracy == pytest.approx(logged, abs=1e-6)

    # To compute more features, a run would wait for this lock, and change the store.
    (store,) = tmp_path.glob("cache/features/*/features.sqlite")
    before, renamed = store.read_bytes(), shutil.copytree(source / "b", tmp_path / "renamed")
    with locked(store.parent):
        second = api.adapt(target, renamed, tmp_path / "second", method="dan", seed=1, **options)
    assert second.evaluation is None and store.read_bytes() == before


@pytest.mark.usefixtures("small_passes")
def test_resnet50s_upper_blocks_can_be_tuned(tmp_path, capsys):
    images, weights = (
        write_classes(tmp_path / "images", ["a", "b"], 1),
        write_trunk_stand_in(tmp_path, "resnet50", "avgpool"),
    )
    arguments = [
        "adapt",
        "--source",
        images,
        "--target",
        images,
        "--backbone",
        "resnet50",
        "--weights",
        weights,
        "--out",
        tmp_path / "run",
        "--iterations",
        1,
        "--batch",
        2,
        2,
    ]
    assert "no fc6" in refusal(capsys, *arguments, "--method", "dan-dc6")
    c2dan(*arguments, "--freeze", "layer3", "--method", "dan")
    tuned, start = api.Run(tmp_path / "run").model.net, backbone_net("resnet50", "avgpool")
    start.copy_from(weights)
    changed = {
        name.split(".")[0]
        for name, blobs in start.params.items()
        if (blobs[0].data != tuned.params[name][0].data).any()
    }
    assert changed == {"layer4"}
