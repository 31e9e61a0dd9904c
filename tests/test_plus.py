"""c2dan-plus and --tune, from start to end."""

import shutil

import numpy as np
import onnxruntime
import pytest
from helpers import c2dan, clusters, refusal, run_caffe, weights_in, write_features

import c2dan as api
import caffe
from c2dan.data_prep.database import read_records
from c2dan.prototxt.methods import OWN_WEIGHTS
from c2dan.tools.runs import tuning
from c2dan.tools.runs.caffe_process import CaffeProcess
from c2dan.tools.runs.validation import hold_out

on_the_cpu = pytest.mark.skipif(caffe.gpu_count() > 0, reason="runs are repeatable on the CPU")
QUICK = {"iterations": 200, "batch": (32, 24)}
TARGET, TRUTH = clusters([40] * 6, 2, shift=1.2)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_features(tmp_path_factory.mktemp("plus") / "source.npz", *clusters([50] * 6, 1))


@pytest.fixture(scope="module")
def target(source):
    return write_features(source.with_name("target.npz"), TARGET, TRUTH)


@pytest.fixture(scope="module")
def run(source, target):
    return api.adapt(source, target, source.with_name("run"), **QUICK)


def model_of(run):
    return weights_in(run.folder / "model.caffemodel")


def test_the_default_beats_source_only_on_new_rows_too(run, source, target, tmp_path):
    plain = api.adapt(source, target, tmp_path / "plain", method="source-only", **QUICK)
    assert (run.settings.method, run.settings.backbone) == ("c2dan-plus", "features")
    assert run.evaluation.accuracy > plain.evaluation.accuracy + 0.05
    fresh = write_features(tmp_path / "fresh.npz", *clusters([40] * 6, 3, shift=1.2))
    assert run.evaluate(fresh).accuracy > plain.evaluate(fresh).accuracy + 0.05


@pytest.mark.parametrize(
    ("source_sizes", "sizes", "shift", "gain"),
    [
        ([50] * 6, [90, 0, 0, 90, 0, 0], 1.2, -0.01),
        ([50] * 6, [8, 200, 8, 8, 8, 8], 0.5, -0.01),
        ([50] * 6, [6] * 6, 0.5, -0.01),
        ([50] * 6, [50] * 6, 0, -0.01),
        ([100, 100], [30, 270], 0.5, -0.01),
        ([50] * 6, [60, 50, 40, 40, 30, 20], 1.2, 0.05),
    ],
    ids=["lacking", "dominated", "few", "the source's own", "two classes", "uneven"],
)
def test_it_gains_where_it_can_and_does_no_harm(tmp_path, source_sizes, sizes, shift, gain):
    source = write_features(tmp_path / "source.npz", *clusters(source_sizes, 1))
    target = write_features(tmp_path / "target.npz", *clusters(sizes, 2, shift))
    plain, plus = (
        api.adapt(source, target, tmp_path / method, method=method, **QUICK).evaluation.accuracy
        for method in ("source-only", "c2dan-plus")
    )
    assert plus >= plain + gain


def confidences(run, path):
    return np.array([confidence for *_, confidence in run.predict(path)])


def test_confidences_and_the_estimate_are_near_the_truth(run, tmp_path):
    fresh = write_features(tmp_path / "fresh.npz", *clusters([200] * 6, 3, shift=1.2))
    estimate = run.result["estimated_accuracy"]
    assert estimate["low"] < run.evaluation.accuracy < estimate["high"] < estimate["low"] + 0.35
    sure = confidences(run, fresh)
    right = np.array([int(label) for _, label, _ in run.predict(fresh)]) == np.arange(1200) // 200
    assert sure.mean() == pytest.approx(right.mean(), abs=0.12)
    assert right[sure > 0.9].mean() > 0.87 > 0.75 > right[sure < 0.6].mean()
    api.export(run, tmp_path / "x.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "x.onnx")
    found = session.run(None, {"features": np.load(fresh)["features"]})[0]
    assert found.max(axis=1) == pytest.approx(sure, abs=1e-4)


@on_the_cpu
def test_where_the_features_miss_the_classes_it_says_so_and_keeps_to_source_only(tmp_path, capsys):
    source = write_features(tmp_path / "source.npz", *clusters([50] * 6, 1, width=300))
    random = np.random.default_rng(
        5
    )  # The target has groups of its own, which are not the classes.
    rows = random.normal(size=(12, 300)).repeat(20, axis=0) + random.normal(size=(240, 300))
    target = write_features(tmp_path / "target.npz", rows)
    for method in ("source-only", "c2dan-plus"):
        command = ["adapt", "--source", source, "--target", target, "--iterations", 200]
        c2dan(*command, "--method", method, "--out", tmp_path / method)
    printed = capsys.readouterr().out
    assert "Cannot tell" in printed and "Label a few" in printed
    plain, run = api.Run(tmp_path / "source-only"), api.Run(tmp_path / "c2dan-plus")
    assert model_of(run) == model_of(plain) and run.method == "source-only"
    assert run.result["estimated_accuracy"] is None and run.result["no_estimate_reason"]
    assert confidences(run, target).mean() < 0.4 < confidences(plain, target).mean()
    c2dan("report", run.folder)
    assert "source-only (c2dan-plus fell back)" in (run.folder / "report/tables.md").read_text()


@pytest.fixture(scope="module")
def open_set(source):
    """Of ten classes, the source has eight."""
    rows, labels = clusters([40] * 10, 1, width=100)
    known = write_features(source.with_name("known.npz"), rows[:320], labels[:320])
    return known, *(
        write_features(source.with_name(f"{seed}.npz"), *clusters([40] * 10, seed, 0.7, 100))
        for seed in (2, 3)
    )


def test_unknown_things_get_their_own_label(open_set, tmp_path, capsys):
    known, mixed, fresh = open_set
    command = [
        "adapt",
        "--source",
        known,
        "--target",
        mixed,
        "--iterations",
        300,
        "--out",
        tmp_path,
    ]
    assert "--unknown" in refusal(capsys, *command)
    assert "no effect" in refusal(capsys, *command, "--unknown", "--method", "dan")
    c2dan(*command, "--unknown")
    assert "H-score" in capsys.readouterr().out
    run = api.Run(tmp_path)
    assert run.classes[-1] == "unknown" and run.evaluate(mixed) == run.evaluation
    assert run.evaluation.h_score > 0.9 and run.evaluate(fresh).h_score > 0.9
    api.export(run, tmp_path / "x.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "x.onnx")
    labels = session.run(["labels"], {"features": np.load(fresh)["features"]})[0]
    assert labels.tolist() == [label for _, label, _ in run.predict(fresh)]
    c2dan("report", tmp_path)


def test_without_the_flag_they_get_low_confidences_and_the_flag_is_suggested(
    open_set, tmp_path, capsys
):
    known, mixed, _ = open_set
    c2dan(
        "adapt",
        "--source",
        known,
        "--target",
        mixed,
        "--unlabelled",
        "--iterations",
        300,
        "--out",
        tmp_path,
    )
    assert "adapt again with --unknown" in capsys.readouterr().out
    run = api.Run(tmp_path)
    sure = confidences(run, mixed)
    assert sure[320:].mean() < 0.6 < 0.9 < sure[:320].mean()
    assert run.evaluate(mixed).accuracy == pytest.approx(0.8, abs=0.01)


def test_a_large_target_is_taught_by_a_sample_and_scored_whole(
    source, target, tmp_path, monkeypatch
):
    for module in ("runs.domain_pair", "plus.pipeline"):
        monkeypatch.setattr(f"c2dan.tools.{module}.MOST_TAUGHT", 150)
    run = api.adapt(source, target, tmp_path, **QUICK)
    assert len(list(read_records(tmp_path / "soft_labels"))) == 150
    assert run.evaluation.count == 240 and run.evaluation.accuracy > 0.75


@on_the_cpu
@pytest.mark.parametrize("labels", [None, np.random.default_rng(0).permutation(TRUTH)])
def test_target_labels_and_row_order_change_nothing(run, source, tmp_path, labels):
    target = write_features(tmp_path / "target.npz", TARGET[::-1], labels)
    again = api.adapt(source, target, tmp_path / "run", **QUICK)
    assert model_of(again) == model_of(run) and again.result["trials"] == run.result["trials"]


def test_the_runs_prototxts_train_again_and_pair_each_row_with_its_soft_label(run, tmp_path):
    moved = shutil.copytree(run.folder, tmp_path / "moved")
    assert "soft_label_loss" in run_caffe("train", "-solver", "solver.prototxt", cwd=moved)
    labels = [np.argmax(datum.float_data) for _, datum in read_records(moved / "soft_labels")]
    assert np.abs(np.bincount(np.int64(labels)) - run.result["predicted_class_sizes"]).sum() < 20
    assert run.result["curves"]["soft_label_loss"][-1][1] < 0.8  # Unpaired, it stays at ln 6.


def test_held_out_labels_do_not_reach_a_trial(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 300))  # A net can only learn these by heart.
    noise = write_features(tmp_path / "noise.npz", rows, np.arange(200) % 4)
    run = api.adapt(noise, noise, tmp_path / "run", **QUICK)
    (trial,) = run.result["trials"]
    assert run.evaluate(noise).accuracy > 0.9
    assert trial["held_out"] == 20 and trial["held_out_right"] <= 10


def test_a_tenth_of_each_class_is_held_out():
    labels = np.repeat([0, 1, 2], [100, 5, 4])
    assert np.bincount(labels[hold_out(labels)], minlength=3).tolist() == [10, 1, 0]


@on_the_cpu
@pytest.mark.parametrize("finished", [1, 2])
def test_a_run_stopped_between_its_trainings_continues_after_a_move(
    run, source, target, tmp_path, monkeypatch, finished
):
    done, train = [], CaffeProcess.train

    def train_and_stop(*arguments):
        done.append(train(*arguments))
        if len(done) == finished:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CaffeProcess, "train", train_and_stop)
        api.adapt(source, target, tmp_path / "stopped", **QUICK)
    moved = (tmp_path / "stopped").rename(tmp_path / "moved")
    with pytest.raises(api.InputError, match="another seed"):
        api.adapt(source, target, moved, seed=1, **QUICK)
    continued = api.adapt(source, target, moved, **QUICK)
    assert model_of(continued) == model_of(run) and continued.result == run.result


def test_tune_trains_with_the_best_trials_weights_and_prints_a_summary(
    source, target, tmp_path, capsys, monkeypatch
):
    monkeypatch.setitem(OWN_WEIGHTS, "c2dan", {"entropy": 30})  # The usual weight ruins training.
    command = ["adapt", "--source", source, "--target", target, "--iterations", 100, "--tune"]
    c2dan(*command, "--method", "c2dan", "--lambda", 0.2, "--gamma", 0, "--out", tmp_path / "run")
    printed, run = capsys.readouterr().out, api.Run(tmp_path / "run")
    right = {tuple(t["loss_weights"].values()): t["held_out_right"] for t in run.result["trials"]}
    assert sorted(right) == [(0.2, 0, entropy) for entropy in (*tuning.ENTROPIES, 30)]
    chosen = tuple(run.result["loss_weights"].values())
    assert right[chosen] == max(right.values()) > right[0.2, 0, 30]
    assert f"loss_weight: {chosen[2]}" in (run.folder / "train_val.prototxt").read_text()
    for words in ("Held-out source accuracy", "of 30 images", "Predicted class mix"):
        assert words in printed
    assert "--tune has no effect" in refusal(
        capsys, *command, "--method", "source-only", "--out", tmp_path / "other"
    )


@on_the_cpu
def test_tuning_reads_no_target_label(source, target, tmp_path):
    options = {"method": "dan", "iterations": 40, "tune": True}
    labelled = api.adapt(source, target, tmp_path / "labelled", **options)
    blind = api.adapt(source, target, tmp_path / "blind", unlabelled=True, **options)
    assert labelled.result["trials"] == blind.result["trials"] and len(blind.result["trials"]) == 3


def test_tuning_leaves_out_weights_that_diverge(source, target, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tuning, "ALIGNMENTS", [(2e9, 0)])
    run = api.adapt(source, target, tmp_path / "run", method="dan", iterations=40, tune=True)
    assert len(run.result["trials"]) == 1 and "Trial 2 is left out" in capsys.readouterr().err


def test_prototxts_alone_are_refused(domains, tmp_path, capsys):
    pair = ["--source", domains / "source", "--target", domains / "target", "--out", tmp_path]
    assert "'c2dan adapt' runs it" in refusal(capsys, "nets", *pair, "--method", "c2dan-plus")
