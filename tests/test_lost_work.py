"""Only what c2dan wrote is replaced, and damaged files are made again or named."""

import json
import os
import resource
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from helpers import (
    c2dan,
    c2dan_command,
    clusters,
    edit,
    refusal,
    run_caffe,
    small_nets,
    weights_in,
    write_classes,
    write_features,
    write_office,
    write_trunk_stand_in,
)

import c2dan as api
from c2dan.data_prep.database import read_records, write_records
from c2dan.data_prep.domains import open_domains
from c2dan.data_prep.image_sets import open_images
from c2dan.data_prep.support.locks import locked
from c2dan.prototxt.settings import Settings
from c2dan.tools.cli.upstream_tools import compute_image_mean
from c2dan.tools.runs.adaptation import Adaptation
from c2dan.tools.runs.feature_cache import FeatureCache
from c2dan.tools.runs.recipes import recipe_for
from c2dan.tools.runs.summary import summary

QUICK = ["--backbone", "small", "--method", "dan", "--iterations", 4, "--batch", 4, 4]


def adapting(domains, out):
    return [
        "adapt",
        "--source",
        domains / "source",
        "--target",
        domains / "target",
        "--out",
        out,
        *QUICK,
    ]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def finished(domains, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "run"
    c2dan(*adapting(domains, out))
    return out


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.mark.parametrize("text", ['{"status": "COMPLETED"}', '{"format": 1, "settings": {}}', "[]"])
def test_another_tools_run_folder_is_left_alone(domains, tmp_path, capsys, text):
    (tmp_path / "trials/7").mkdir(parents=True)
    for name in ("run.json", "train.log", "model.caffemodel", "trials/7/best.pt"):
        (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    assert "not a run folder" in refusal(capsys, *adapting(domains, tmp_path))
    assert contents(tmp_path) == before


def test_what_a_user_adds_to_a_finished_run_stays(domains, run):
    run_caffe("train", "-solver", "solver.prototxt", cwd=run)
    (run / "trials").mkdir()
    (run / "trials/mine.txt").touch()
    before = contents(run)
    c2dan(*adapting(domains, run))
    assert contents(run) == before and run / "snapshot_iter_4.caffemodel" in before


@pytest.mark.parametrize("done", [True, False])
def test_a_sweeps_edited_prototxt_is_refused(tmp_path, capsys, done):
    command = [
        "reproduce",
        "office31",
        "--data",
        write_office(tmp_path / "office"),
        "--out",
        tmp_path,
    ]
    command += ["--backbone", "small", "--iterations", 2, "--batch", 2, 2, "--seeds", 1]
    command += ["--tasks", "A-W", "--methods", "dan", "--no-report"]
    c2dan(*command)
    (net,) = tmp_path.rglob("train_val.prototxt")
    edit(net, "kernel_num: 5", "kernel_num: 3")
    if not done:
        net.with_name("result.json").unlink()
    assert f"{net} was edited" in refusal(capsys, *command) and "kernel_num: 3" in net.read_text()


def test_a_report_replaces_only_its_own_files(run, tmp_path, capsys):
    (tmp_path / "accuracy.csv").write_text("mine")
    assert "accuracy.csv" in refusal(capsys, "report", run, "--out", tmp_path)
    assert (
        not (tmp_path / "tables.md").exists() and (tmp_path / "accuracy.csv").read_text() == "mine"
    )
    for _ in range(2):
        c2dan("report", run)
    edit(run / "report/tables.tex", "caption", "caption*")
    assert "tables.tex was edited" in refusal(capsys, "report", run)


def test_a_report_names_a_damaged_sample_of_features(run, capsys):
    os.truncate(run / "features.npz", 99)
    assert "features.npz is damaged" in refusal(capsys, "report", run)


def test_nets_and_means_replace_no_other_file(domains, tmp_path, capsys):
    (tmp_path / "scaling.caffemodel").write_text("mine")
    c2dan(
        "prepare",
        write_features(tmp_path / "x.npz", *clusters([9, 9], 0)),
        "--out",
        tmp_path / "db",
    )
    nets = [
        "nets",
        "--source",
        tmp_path / "db",
        "--target",
        tmp_path / "db",
        "--backbone",
        "features",
    ]
    assert "scaling.caffemodel exists" in refusal(capsys, *nets, "--out", tmp_path)
    assert compute_image_mean([str(domains / "source"), str(tmp_path / "scaling.caffemodel")]) == 1
    assert (tmp_path / "scaling.caffemodel").read_text() == "mine"
    assert [
        compute_image_mean([str(domains / "source"), str(tmp_path / "mean")]) for _ in "ab"
    ] == [0, 0]


def test_snapshots_need_not_divide_the_run(domains, tmp_path):
    c2dan(*adapting(domains, tmp_path), "--iterations", 211, "--lambda", 0)
    assert "snapshot_iter_200.solverstate" in (tmp_path / "train.log").read_text()


def test_the_clock_asks_for_snapshots_too(domains, tmp_path):
    solver = small_nets(domains, tmp_path)
    run_caffe("train", "-solver", solver, "-snapshot_seconds", 1e-9)
    assert 1 < len(list(tmp_path.glob("*.solverstate"))) <= 6


def test_locks_are_on_regular_files_and_leave_none(tmp_path):
    with locked(tmp_path) as descriptor:
        assert stat.S_ISREG(os.fstat(descriptor).st_mode)
    assert not list(tmp_path.iterdir())


def test_an_lmdb_that_lacks_records_is_refused(domains, tmp_path, capsys):
    short = shutil.copytree(domains, tmp_path / "copy")
    solver = small_nets(short, tmp_path / "nets")
    records = [(key, datum.SerializeToString()) for key, datum in read_records(short / "source")]
    (short / "source/data.mdb").unlink()
    write_records(short / "source", records[:12])
    assert "has 12 records, but" in refusal(capsys, *adapting(short, tmp_path / "run"))
    assert "has 12 records, but" in run_caffe("train", "-solver", solver, status=1)


@pytest.mark.usefixtures("small_passes")
def test_damaged_cache_entries_are_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("C2DAN_CACHE", str(tmp_path / "cache"))
    images = open_images(write_classes(tmp_path / "images", ["a", "b"], 2), (3, 256, 256))
    weights = write_trunk_stand_in(tmp_path, "alexnet", "conv5")
    settings = Settings("dan", "alexnet", weights=weights)
    cache = FeatureCache(recipe_for(images.domain, images.domain, tmp_path, settings))

    def overwrite(path):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2] + b"?" * 9 + content[len(content) // 2 + 9 :])

    def cut(path):
        os.truncate(path, path.stat().st_size // 2)

    expected = list(read_records(cache.database(images, 2)))
    for damage in (cut, overwrite, Path.unlink):
        for path in filter(Path.is_file, list(tmp_path.glob("cache/*/*/*"))):
            damage(path)
        assert list(read_records(cache.database(images, 2))) == expected


@pytest.mark.parametrize("limit", [100, 20_000, 150_000])
def test_a_full_disk_is_one_line(domains, tmp_path, limit):
    command = adapting(domains, tmp_path / "run")
    done = subprocess.run(
        c2dan_command(*command),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "too large" in done.stderr
    c2dan(*command)
    assert weights_in(tmp_path / "run/model.caffemodel")


def mutations(value):
    """The value with one part removed, or of another type."""
    yield from (other for other in (None, "x", -1, [], {}) if other != value)
    if isinstance(value, dict):
        for key in value:
            yield {name: each for name, each in value.items() if name != key}
            yield from (value | {key: other} for other in mutations(value[key]))
    if isinstance(value, list) and value:
        yield value[1:]
        yield from ([other, *value[1:]] for other in mutations(value[0]))


def damaged_forms(path):
    content = path.read_bytes()
    yield from (b"", b"\xff\0", content[: len(content) // 2])
    if path.suffix == ".json":
        yield from (json.dumps(each).encode() for each in mutations(json.loads(content)))
    else:
        lines = content.splitlines(keepends=True)
        yield from (b"".join(lines[:i] + lines[i + 1 :]) for i in range(len(lines)))


@pytest.mark.parametrize(
    "name",
    ["run/run.json", "run/result.json", "run/deploy.prototxt", "db/manifest.json", "db/paths.json"],
)
def test_a_damaged_file_is_named_or_changes_nothing(run, domains, tmp_path, name):
    lmdb, path = shutil.copytree(domains / "target", tmp_path / "db"), tmp_path / name

    def use():
        opened = api.Run(run)
        assert list(summary(opened))
        return [confidence for _, _, confidence in opened.predict(lmdb)]

    expected, refused = use(), 0
    for content in list(damaged_forms(path)):
        path.write_bytes(content)
        try:
            assert use() == expected, content
        except api.InputError as error:
            assert path.name in str(error) and "\n" not in str(error), content
            refused += 1
    assert refused > 8


@pytest.mark.usefixtures("small_passes")
def test_lmdbs_of_two_sizes_finish(tmp_path):
    images = write_classes(tmp_path / "images", ["a", "b"], 1)
    for size in (256, 300):
        c2dan("prepare", images, "--out", tmp_path / str(size), "--size", size)
    options = {"backbone": "alexnet", "weights": "none", "iterations": 1, "batch": (2, 2)}
    settings = Settings("source-only", **options)
    domains = open_domains(tmp_path / "256", tmp_path / "300", 256, "bilinear")
    run = Adaptation(*domains, tmp_path / "run", settings, keep_model=False, validate=False).run()
    assert run.evaluation.count == 2
