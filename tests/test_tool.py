"""`caffe train`, `test`, `time` and `device_query`: nothing silently wrong, and no run lost."""

import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from helpers import (
    caffe_command,
    edit,
    forward,
    last_value,
    layer,
    make_net,
    repeatable,
    run_caffe,
    small_nets,
    weights_in,
    write_lmdb,
)

import caffe


@pytest.fixture
def solver(domains, tmp_path):
    path = small_nets(domains, tmp_path / "run", iterations=12)
    edit(path, "snapshot: 5000", "snapshot: 5")
    return path


@pytest.fixture
def scoring(tmp_path):
    """A net that always says class 0, on 23 records of which the first 10 are."""
    source = write_lmdb(tmp_path / "db", np.ones((23, 1, 1, 1), np.uint8), [0] * 10 + [1] * 13)
    text = layer(
        "Data", "", "x y", f'data_param {{ source: "{source}" batch_size: 5 shuffle: false }}'
    )
    text += layer("InnerProduct", "x", "scores", "inner_product_param { num_output: 2 }", "fc")
    text += layer("Accuracy", "scores y", "accuracy per_class")
    (tmp_path / "net").write_text("\ufeff" + text)
    net = caffe.Net(tmp_path / "net", caffe.TEST)
    net.params["fc"][1].data[0] = 1
    net.save(tmp_path / "weights")
    return ["-model", tmp_path / "net", "-weights", tmp_path / "weights"]


@pytest.mark.parametrize(
    ("options", "scored"), [([], 23), (["-iterations", 50], 23), (["-iterations", 3], 15)]
)
def test_no_record_is_scored_twice(scoring, options, scored):
    log = run_caffe("test", *scoring, *options)
    assert f"Scored {scored} of 23" in log
    assert last_value(log, "accuracy") == pytest.approx(10 / scored, abs=1e-6)
    assert [line.split("] ")[1] for line in log.splitlines()[-2:]] == [
        "per_class = 1",
        "per_class = 0",
    ]


def test_each_test_starts_at_the_first_record(scoring, tmp_path):
    (tmp_path / "solver").write_text(
        f'net: "{scoring[1]}" weights: "{scoring[3]}" test_iter: 2 test_interval: 1 '
        'max_iter: 3 base_lr: 0 lr_policy: "fixed"'
    )
    assert run_caffe("train", "-solver", tmp_path / "solver").count("accuracy = 1\n") == 4


@pytest.mark.parametrize(
    "kind", ["SoftmaxWithLoss", "Accuracy", "HingeLoss", "MultinomialLogisticLoss"]
)
@pytest.mark.parametrize("label", [-1, 3, 1.5])
def test_labels_outside_the_classes_are_refused(device, kind, label):
    net = make_net(layer(kind, "x y", "out"), x=np.ones((2, 3)), y=[0, label])
    with pytest.raises(caffe.Error, match=f"Layer '{kind}out': label {label} is not"):
        forward(net)


def test_an_ignored_label_is_not_refused(device):
    net = make_net(
        layer("SoftmaxWithLoss", "x y", "out", "loss_param { ignore_label: -1 }"),
        x=np.ones((2, 3)),
        y=[0, -1],
    )
    assert forward(net) == pytest.approx(np.log(3))


def test_nan_is_never_counted_as_correct(device):
    with pytest.raises(caffe.Error, match="NaN"):
        forward(make_net(layer("Accuracy", "x y", "out"), x=[[np.nan, 0]], y=[0]))


def test_divergence_stops_training_and_saves_nothing_bad(solver):
    edit(solver, 'lr_policy: "inv"', 'lr_policy: "step" stepsize: 6')
    edit(solver, "gamma: 0.001", "gamma: 1e30")
    message = run_caffe("train", "-solver", solver, status=1)
    assert "Layer '" in message and "iteration 7" in message
    assert [path.name for path in solver.parent.glob("*.caffemodel")] == [
        "snapshot_iter_5.caffemodel"
    ]


def test_weights_that_would_leave_the_net_random_are_refused(solver, scoring):
    assert "is empty" in run_caffe("train", "-solver", solver, "-weights", "", status=1)
    assert "absent" in run_caffe("train", "-solver", solver, "-weights", "absent", status=1)
    assert "no layer of this net" in run_caffe("train", "-solver", solver, *scoring[2:], status=1)
    model, net = solver.with_name("all.caffemodel"), solver.with_name("train_val.prototxt")
    caffe.get_solver(solver).net.save(model)
    edit(net, 'name: "conv1"', 'name: "renamed"')
    assert "Layers that start new: renamed\n" in run_caffe(
        "train", "-solver", solver, "-weights", model
    )
    assert "'renamed' gets no weights" in run_caffe(
        "test", "-model", net, "-weights", model, status=1
    )
    edit(net, "lr_mult: 1.0", "lr_mult: 0")
    assert "'renamed' gets no weights" in run_caffe(
        "train", "-solver", solver, "-weights", model, status=1
    )


def test_pycaffe_loads_weights_that_lack_a_layer_and_warns(solver):
    model, net = solver.with_name("all.caffemodel"), solver.with_name("deploy.prototxt")
    trained = caffe.get_solver(solver).net
    trained.save(model)
    edit(net, 'name: "fc7"', 'name: "renamed"')
    with pytest.warns(UserWarning, match="start new: renamed$"):
        loaded = caffe.Net(net, model, caffe.TEST)
    assert (loaded.params["fc6"][0].data == trained.params["fc6"][0].data).all()


def test_an_empty_test_net_is_named_as_such(tmp_path):
    only = "include { phase: TRAIN } dummy_data_param { shape { dim: 1 } }"
    settings = "test_iter: 1 test_interval: 1 max_iter: 1 base_lr: 1 lr_policy: 'fixed'"
    (tmp_path / "solver").write_text(
        f"net_param {{ {layer('DummyData', '', 'x', only)} }} {settings}"
    )
    assert "no layer for the phase TEST" in run_caffe(
        "train", "-solver", tmp_path / "solver", status=1
    )


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_prototxt_with_other_line_ends(tmp_path, end):
    text = "# a comment\n" + layer("Input", "", "x", "input_param { shape { dim: 3 } }")
    (tmp_path / "net").write_bytes(text.replace("\n", end).encode("utf-8-sig"))
    assert caffe.Net(tmp_path / "net", caffe.TEST).inputs == ["x"]
    (tmp_path / "net").write_bytes(text.encode("utf-16"))
    with pytest.raises(caffe.Error, match="not UTF-8"):
        caffe.Net(tmp_path / "net", caffe.TEST)


def test_gpus_that_are_not_there_are_refused(solver):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert "one GPU" in run_caffe("train", "-solver", solver, "-gpu", "0,1", status=1)
    assert "GPU was asked for" in run_caffe("device_query", "-gpu", "0", status=1, env=hidden)
    edit(solver, "max_iter", "solver_mode: GPU max_iter")
    assert "To use the CPU" in run_caffe("train", "-solver", solver, status=1, env=hidden)


def test_a_prototxt_error_names_the_file_and_line(solver):
    solver.write_text("base_lr: 1\nmomentun: 2\n")
    assert f"{solver}, line 2" in run_caffe("train", "-solver", solver, status=1)


def test_time(solver):
    log = run_caffe("time", "-model", solver.with_name("train_val.prototxt"), "-iterations", 2)
    assert "mmd_fc7\tbackward" in log and "Average Forward-Backward" in log


@repeatable
@pytest.mark.parametrize("variant", ["compiled", "numpy", "hdf5", "unseeded", "iter_size"])
def test_resuming_is_exact(domains, tmp_path, variant):
    solver = small_nets(
        domains, tmp_path / "run", *["--numpy-layers"] * (variant == "numpy"), iterations=12
    )
    net, suffix = solver.with_name("train_val.prototxt"), ".h5" * (variant == "hdf5")
    extra = {"hdf5": "snapshot_format: HDF5", "iter_size": "iter_size: 2"}.get(variant, "")
    edit(solver, "snapshot: 5000", f"snapshot: 5 {extra}")
    edit(net, "UNBIASED", "LINEAR")
    edit(net, "transform_param {", "transform_param { crop_size: 6 mirror: true")
    if variant == "numpy":
        edit(net, r"SUM\"", r"LEARNED\", \"fix_gamma\": true, \"learn_interval\": 3")
    else:
        edit(net, "SUM", "LEARNED fix_gamma: true learn_interval: 3")
    if variant == "unseeded":
        edit(solver, "random_seed: 0", "")

    def final_weights():
        model = solver.with_name(f"snapshot_iter_12.caffemodel{suffix}")
        trained = caffe.Net(net, caffe.TRAIN, weights=model)
        model.unlink()
        return [blob.data.tobytes() for pair in trained.params.values() for blob in pair]

    run_caffe("train", "-solver", solver)
    uninterrupted = final_weights()
    moved = tmp_path / "moved"
    moved.mkdir()
    for path in solver.parent.glob("snapshot_iter_5.*"):
        shutil.move(path, moved)
    run_caffe(
        "train", "-solver", solver, "-snapshot", moved / f"snapshot_iter_5.solverstate{suffix}"
    )
    assert final_weights() == uninterrupted


def test_wrong_snapshots_are_named(solver):
    run_caffe("train", "-solver", solver)
    state = solver.with_name("snapshot_iter_5.solverstate")
    assert "weights only" in run_caffe(
        "train", "-solver", solver, "-snapshot", state.with_suffix(".caffemodel"), status=1
    )
    state.write_bytes(state.read_bytes()[:1000])
    assert "cut short" in run_caffe("train", "-solver", solver, "-snapshot", state, status=1)


def test_a_failed_write_is_an_error_and_earlier_snapshots_stay(solver):
    run_caffe("train", "-solver", solver)
    before = {path: path.read_bytes() for path in solver.parent.iterdir()}
    message = run_caffe(
        "train",
        "-solver",
        solver,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
    )
    assert "Could not write" in message
    assert {path: path.read_bytes() for path in solver.parent.iterdir()} == before


def test_the_snapshot_folder_is_made_or_refused_before_training(solver):
    edit(solver, 'run/snapshot"', 'run/new/folder/snapshot"')
    solver.with_name("new").touch()
    assert "Cannot create the folder" in run_caffe("train", "-solver", solver, status=1)
    solver.with_name("new").unlink()
    run_caffe("train", "-solver", solver)
    assert weights_in(solver.parent / "new/folder/snapshot_iter_12.caffemodel")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_snapshots_and_says_so(solver, number):
    edit(solver, "max_iter: 12", "max_iter: 99999999")
    edit(solver, "snapshot: 5", "snapshot_after_train: false")
    with subprocess.Popen(
        caffe_command("train", "-solver", solver), stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "Iteration 2 " in line)
        process.send_signal(number)
        log = process.stderr.read()
    assert process.returncode == 128 + number and "Optimization Done" not in log
    assert len(list(solver.parent.glob("*.solverstate"))) == 1


def test_help_lists_the_tools_own_flags():
    shown = subprocess.run(caffe_command("--help"), capture_output=True, text=True, check=True)
    assert "-solver" in shown.stdout and "logtostderr" not in shown.stdout
