"""A researcher's own method and data set."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import c2dan, clusters, refusal, squeezed, write_classes, write_features

import c2dan as api
from c2dan.data_prep.datasets.own import find_domains
from c2dan.prototxt.own_methods import own_terms
from c2dan.tools.cli.reproduce import parse_task

EXAMPLE = Path(__file__).parents[1] / "docs/centres.py"
QUICK = ["--iterations", 20, "--batch", 8, 8, "--seeds", 1]


@pytest.fixture
def tables(tmp_path):
    (tmp_path / "data").mkdir()
    for seed, name in enumerate(("north", "south-east")):
        write_features(tmp_path / f"data/{name}.npz", *clusters([20] * 3, seed, seed))
    return tmp_path / "data"


def adapt(tables, out, method, **more):
    domains = tables / "north.npz", tables / "south-east.npz"
    return api.adapt(*domains, out, method=method, iterations=200, page=False, **more)


def test_the_documented_method(tables, tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    weak, strong = (adapt(tables, tmp_path / str(x), EXAMPLE, trade_off=x) for x in (0.001, 5))
    last = [run.result["curves"]["centre_loss"][-1][1] for run in (weak, strong)]
    assert last[1] < last[0] / 3 and "entropy" in strong.result["curves"]
    (kept,) = strong.folder.glob("method_*.py")
    assert kept.read_bytes() == EXAMPLE.read_bytes()


def test_its_content_is_part_of_the_run_and_is_not_run_to_open_it(tables, tmp_path):
    mark, method = tmp_path / "mark", tmp_path / "it's mine.py"
    layer_alone = EXAMPLE.read_text().partition("def centres")[0]
    method.write_text(f"{layer_alone}\nopen({str(mark)!r}, 'w').close()")
    assert "centreloss_loss" in adapt(tables, tmp_path / "run", method).result["curves"]
    method.write_text(layer_alone)
    with pytest.raises(api.InputError, match="another method"):
        adapt(tables, tmp_path / "run", method)
    mark.unlink()
    own_terms.cache_clear()
    assert len(api.predict(tmp_path / "run", tables / "north.npz")) == 60
    c2dan("report", tmp_path / "run")
    assert not mark.exists()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = 1\n1 / 0", "line 2: ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("TERMS = 3", "must define TERMS"),
        (
            "from c2dan.prototxt.terms import *\nTERMS = [Term(lambda h, w: h.by_domain('x'))]",
            "line 2: KeyError",
        ),
    ],
)
def test_a_mistake_in_it_is_one_message(tables, tmp_path, code, cause):
    (tmp_path / "bad.py").write_text(code)
    with pytest.raises(api.InputError, match=cause):
        adapt(tables, tmp_path / "run", tmp_path / "bad.py")


def test_a_sweep_of_every_pair_with_it(tables, tmp_path, capsys):
    out = tmp_path / "out"
    c2dan("reproduce", "mine", "--data", tables, "--out", out, "--methods", "mcc", EXAMPLE, *QUICK)
    printed = squeezed(capsys.readouterr().out)
    assert "| north → south-east | south-east → north | mean |" in printed
    assert "| centres@" in printed and "trade-off" not in printed and "paper" not in printed
    assert len(list(out.glob("mine/features/*/*/seed0/result.json"))) == 4
    assert "cannot name" in refusal(capsys, "reproduce", "../x", "--data", tables, "--out", out)


def write_list(path, folder, start, part=slice(None)):
    images = sorted(folder.glob("*/*"))[part]
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "".join(f"{x.relative_to(start)} {'ab'.index(x.parent.name)}\n" for x in images)
    )


@pytest.mark.parametrize("layout", ["folders", "office-home", "visda", "domainnet"])
def test_layouts(tmp_path, layout):
    data = tmp_path / "data"
    for seed, name in enumerate(("Real World" if layout == "folders" else "real", "sketch")):
        folder = write_classes(data / name, "ab", 3 + seed, seed)
        if layout == "office-home":
            write_list(data / f"image_list/{name}.txt", folder, data)
        elif layout == "visda":
            write_list(folder / "image_list.txt", folder, folder)
        elif layout == "domainnet":
            write_list(data / f"{name}_train.txt", folder, data, slice(0, None, 2))
            write_list(data / f"{name}_test.txt", folder, data, slice(1, None, 2))
    (data / "README.txt").write_text("Words.")
    assert all(x[0].is_dir() == (layout == "folders") for x in find_domains(data).values())
    options = ["--backbone", "small", "--methods", "dan", "--tasks", "r-s", "--no-report", *QUICK]
    c2dan("reproduce", layout, "--data", data, "--out", tmp_path / "out", *options)
    (result,) = (tmp_path / "out").rglob("result.json")
    assert np.sum(json.loads(result.read_text())["confusion"], axis=1).tolist() == [4, 4]
    assert api.Run(result.parent).description["source_class_sizes"] == [3, 3]


def test_tasks_among_names_that_share_a_start():
    domains = ["mnist", "mnist_m", "usps"]
    assert parse_task("mnist-mnist_m", domains) == ("mnist", "mnist_m")
    assert parse_task("mnist_m-U", domains) == ("mnist_m", "usps")
    with pytest.raises(api.InputError, match="no task"):
        parse_task("m-u", domains)
