"""Every argument is used, or refused."""

import json
from dataclasses import fields

import numpy as np
import pytest
from helpers import (
    c2dan,
    clusters,
    refusal,
    repeatable,
    run_caffe,
    small_nets,
    weights_in,
    write_classes,
    write_features,
)

import c2dan as api
import caffe
from c2dan.prototxt.settings import Settings, flag
from c2dan.tools.cli import main as cli
from c2dan.tools.cli.upstream_tools import convert_imageset

PAIR = "--source a --target b --out c"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_features(tmp_path_factory.mktemp("rows") / "x.npz", *clusters([9] * 3, 0))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"adapt {PAIR} --out d", "--out is given twice"),
        (f"nets {PAIR} --target=d", "--target is given twice"),
        (f"adapt {PAIR} --seed 0 --seed 1", "--seed is given twice"),
        ("reproduce office31 --data a --out b --tasks A-W --tasks W-A", "--tasks is given twice"),
        ("reproduce office31 --data a --out b --seed 7", "unrecognized"),
        ("reproduce office31 --data a --out b --workers 2 --scheduler c", "not allowed with"),
    ],
)
def test_repeated_and_clashing_flags(capsys, command, message):
    with pytest.raises(SystemExit, match="2"):
        cli.main(command.split())
    assert message in capsys.readouterr().err


def test_upstreams_tools_take_no_flag_twice_or_in_vain(capsys):
    assert "-weights is given twice" in run_caffe("test", "-weights", "a", "--weights=b", status=1)
    assert "does not use -iterations" in run_caffe("train", "-iterations", 5, status=1)
    with pytest.raises(SystemExit):
        convert_imageset(["-resize_width=2", "-resize_width=3", "a", "b", "c"])
    assert "given twice" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "dan", "confusion": 0.5}, "--gamma has no effect on dan"),
        ({"method": "source-only", "mmd": 1}, "--lambda has no effect"),
        ({"method": "source-only", "conventions": "paper"}, "--conventions has no effect"),
        ({"weights": "x.caffemodel"}, "no --weights"),
        ({"freeze": "conv3"}, "--freeze takes"),
        ({"seed": 1.5}, "whole number"),
        ({"seed": None}, "whole number"),
        ({"iterations": "5"}, "whole number"),
        ({"mmd": float("nan")}, "number from 0"),
        ({"batch": 64}, "two numbers"),
        ({"tune": "no"}, "True or False"),
        *([] if caffe.gpu_count() else [({"tf32": True}, "without a GPU")]),
    ],
)
def test_keywords_that_would_do_nothing(rows, tmp_path, keywords, message):
    with pytest.raises(api.InputError, match=message):
        api.adapt(rows, rows, tmp_path / "run", **keywords)
    assert not (tmp_path / "run").exists()


def test_numpys_numbers_are_numbers(rows, tmp_path):
    plain = {"seed": 1, "iterations": 3, "mmd": 0.5, "batch": (4, 4), "tune": False}
    first = api.adapt(rows, rows, tmp_path, **{k: np.array(v)[()] for k, v in plain.items()})
    assert api.adapt(rows, rows, tmp_path, **plain).result == first.result
    with pytest.raises(api.InputError, match="one path"):
        api.adapt(rows, rows, [tmp_path])


def test_prepares_flags_fit_its_input(rows, domains, tmp_path, capsys):
    out = ["--out", tmp_path / "db"]
    assert "for images" in refusal(capsys, "prepare", rows, "--size", 9, *out)
    assert "for lists" in refusal(capsys, "prepare", domains / "source_images", "--root", ".", *out)


def test_a_trained_head_is_not_dropped_in_silence(rows, domains, tmp_path, capsys):
    model = api.adapt(rows, rows, tmp_path / "first", iterations=2).folder / "model.caffemodel"
    pair = ["--source", domains / "source_images", "--target", domains / "target_images"]
    message = refusal(capsys, "adapt", *pair, "--weights", model, "--out", tmp_path / "run")
    assert "holds a trained classifier" in message


def test_unlabelled_is_honoured_for_an_lmdb(domains, tmp_path, capsys):
    c2dan(
        "prepare",
        write_classes(tmp_path / "x", ["u", "v"], 2),
        "--out",
        tmp_path / "db",
        "--size",
        8,
    )
    options = ["--source", domains / "source", "--target", tmp_path / "db", "--backbone", "small"]
    for command in ("adapt", "nets"):
        arguments = [command, *options, "--iterations", 2, "--out", tmp_path / command]
        assert "pass --unlabelled" in refusal(capsys, *arguments)
        c2dan(*arguments, "--unlabelled")
        assert "Accuracy" not in (tmp_path / command / "train_val.prototxt").read_text()


@pytest.mark.parametrize(
    ("schedule", "lacks"),
    [
        ('base_lr: 1 lr_policy: "poly" power: 1', "max_iter"),
        ('base_lr: 1 lr_policy: "fixed"', "max_iter"),
        ('max_iter: 2 lr_policy: "fixed"', "base_lr"),
        ('base_lr: 1 max_iter: 2 lr_policy: "step" stepsize: 1', "gamma"),
        ('base_lr: 1 max_iter: 2 lr_policy: "exp"', "gamma"),
    ],
)
def test_a_solver_that_would_not_train(domains, tmp_path, schedule, lacks):
    solver = small_nets(domains, tmp_path)
    solver.write_text(f'net: "{solver.with_name("train_val.prototxt")}" {schedule}')
    assert lacks in run_caffe("train", "-solver", solver, status=1)
    assert not list(tmp_path.glob("*.caffemodel"))
    if "poly" in schedule:
        with pytest.raises(caffe.Error, match=lacks):
            caffe.get_solver(solver)


@repeatable
@pytest.mark.parametrize(
    ("richer", "plainer"),
    [
        ({"method": "dan", "mmd": 0}, {"method": "source-only"}),
        ({"method": "dan-dc7", "confusion": 0}, {"method": "dan"}),
    ],
)
def test_a_weight_of_zero_gives_the_method_without_that_term(domains, tmp_path, richer, plainer):
    models = []
    for options in (richer, plainer):
        out = tmp_path / options["method"]
        api.adapt(
            domains / "source",
            domains / "target",
            out,
            backbone="small",
            iterations=9,
            seed=3,
            **options,
        )
        models.append(weights_in(out / "model.caffemodel"))
    assert models[0] == models[1]


def test_every_setting_is_recorded_and_checked_on_resuming(rows, tmp_path):
    api.adapt(rows, rows, tmp_path, iterations=2)
    recorded = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert recorded.keys() >= {each.name for each in fields(Settings)}
    others = {"method": "dan", "iterations": 3, "seed": 1, "batch": (2, 3), "conventions": "paper"}
    others |= dict.fromkeys(["numpy_layers", "bfloat16", "tune", "unknown"], True)
    for name, value in (others | {"mmd": 0.5, "confusion": 0.5, "entropy": 0.5}).items():
        with pytest.raises(api.InputError, match=f"another.* {flag(name)[2:]} "):
            api.adapt(rows, rows, tmp_path, **{"iterations": 2, name: value})
