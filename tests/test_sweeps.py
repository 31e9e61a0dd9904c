"""reproduce and report."""

import base64
import csv
import re
import shutil
import signal
import statistics
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import (
    STEADY,
    c2dan,
    c2dan_command,
    refusal,
    wait_for,
    without_curves,
    write_caffenet_stand_in,
    write_classes,
    write_office,
)

from c2dan import Run
from c2dan.prototxt.paper import DATASETS
from c2dan.tools.runs.diagnostics import principal_components, proxy_a_distance


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    return write_office(tmp_path_factory.mktemp("office"))


def reproduce(office, out, *options, iterations=4):
    return [
        "reproduce",
        "office31",
        "--data",
        office,
        "--out",
        out,
        "--backbone",
        "small",
        "--batch",
        4,
        4,
        "--iterations",
        iterations,
        *options,
    ]


def results(folder):
    return {
        str(path.parent.relative_to(folder)): without_curves(path)
        for path in in_runs(folder, "result.json")
    }


def in_runs(folder, pattern):
    """Not a recursive search, which would trip over the drafts of a sweep that is running."""
    return list(folder.glob(f"office31/*/*/*/seed*/{pattern}"))


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def papers_sizes(monkeypatch):
    for name, size in {"amazon": 12, "webcam": 15, "dslr": 18}.items():
        monkeypatch.setitem(DATASETS["office31"].sizes, name, size)


@pytest.mark.usefixtures("papers_sizes")
def test_tables_come_from_the_raw_records(office, tmp_path):
    c2dan(*reproduce(office, tmp_path, "--methods", "source-only", "c2dan", "--seeds", 2))
    assert len(results(tmp_path)) == 6 * 2 * 2 and not list(tmp_path.rglob("*.caffemodel"))
    rows = {(row["method"], row["task"]): row for row in read_csv(tmp_path / "report/accuracy.csv")}
    accuracies = [
        100 * Run(path).evaluation.accuracy
        for path in tmp_path.glob("office31/small/dslr_amazon/c2dan/*")
    ]
    expected = [
        statistics.mean(accuracies),
        statistics.stdev(accuracies),
        2,
        53.0,
        statistics.mean(accuracies) - 53,
    ]
    assert [
        float(rows["c2dan", "dslr → amazon"][name])
        for name in ("mean", "spread", "seeds", "paper", "difference")
    ] == pytest.approx(expected, abs=1e-3)
    means = [
        float(row["mean"])
        for (method, task), row in rows.items()
        if method == "c2dan" and task != "mean"
    ]
    assert (
        float(rows["c2dan", "mean"]["mean"]) == pytest.approx(statistics.mean(means), abs=1e-2)
        and rows["c2dan", "mean"]["paper"] == "74.4"
    )
    page = (tmp_path / "report/report.html").read_text()
    assert page.count("<img") == 6 * 4 and not re.search(r'(src|href)="(?!data:)', page)
    assert "paper, on CaffeNet (difference)" in page
    figures = list((tmp_path / "report/figures").iterdir())
    assert len(figures) == 6 * 4 and all(x.read_bytes().startswith(b"%PDF") for x in figures)
    latex = (tmp_path / "report/tables.tex").read_text()
    labels = re.findall(r"\\label\{(.*)\}", latex)
    assert "tab:office31-small" in labels and len(set(labels)) == latex.count(r"\caption")
    best = max(float(rows[method, "mean"]["mean"]) for method in ("source-only", "c2dan"))
    assert rf"\textbf{{{best:.1f}" in latex and r"D$\to$A" in latex


def test_finished_runs_are_skipped_and_a_failed_one_stops_no_other(office, tmp_path, capsys):
    arguments = reproduce(
        office, tmp_path, "--tasks", "A-W", "--methods", "dan", "rtn", "--seeds", 1, "--no-report"
    )
    blocker = tmp_path / "office31/small/amazon_webcam/dan/seed0/notes.txt"
    blocker.parent.mkdir(parents=True)
    blocker.touch()
    assert "1 of 2 runs failed" in refusal(capsys, *arguments)
    (finished,) = tmp_path.rglob("result.json")
    stamp = finished.stat().st_mtime_ns
    blocker.unlink()
    c2dan(*arguments)
    assert len(results(tmp_path)) == 2 and finished.stat().st_mtime_ns == stamp


@pytest.mark.usefixtures("papers_sizes")
def test_grids(office, tmp_path):
    c2dan(
        *reproduce(
            office,
            tmp_path,
            "--tasks",
            "webcam-amazon",
            "--methods",
            "--grids",
            "gamma",
            "--seeds",
            1,
        )
    )
    weights = [Run(path.parent).settings.loss_weights for path in tmp_path.rglob("result.json")]
    assert sorted(w["confusion"] for w in weights) == [0.01, 0.05, 0.1, 0.15, 0.2] and {
        w["mmd"] for w in weights
    } == {0.1}
    assert "Accuracy against gamma" in (tmp_path / "report/report.html").read_text()
    assert [row["paper"] for row in read_csv(tmp_path / "report/accuracy.csv")] == [
        "50.2",
        "",
        "",
        "",
        "",
    ]


@pytest.mark.usefixtures("small_passes", "papers_sizes")
def test_the_default_is_caffenet_here_with_a_stand_in(office, tmp_path):
    c2dan(
        "weights",
        "caffenet",
        "--from",
        write_caffenet_stand_in(tmp_path, "conv5"),
        "--out",
        tmp_path / "w.caffemodel",
    )
    c2dan(
        "reproduce",
        "office31",
        "--data",
        office,
        "--out",
        tmp_path / "out",
        "--weights",
        tmp_path / "w.caffemodel",
        "--batch",
        2,
        2,
        "--iterations",
        1,
        "--tasks",
        "A-W",
        "--methods",
        "c2dan",
        "--seeds",
        1,
        "--keep-models",
    )
    run = Run(tmp_path / "out/office31/caffenet/amazon_webcam/c2dan/seed0")
    assert run.settings.conventions == "paper" and run.evaluate(office / "webcam") == run.evaluation
    assert "74.0 (" in (tmp_path / "out/report/tables.md").read_text()
    shutil.rmtree(tmp_path)


def test_names_stay_text(tmp_path):
    names = ["=1+1", "<b>x&y", r"\input{z}_$a^$|%", "猫"]
    images = write_classes(tmp_path / "<i>@home", names, 2)
    c2dan(
        "adapt",
        "--source",
        images,
        "--target",
        images,
        "--backbone",
        "small",
        "--iterations",
        2,
        "--out",
        tmp_path / "run",
    )
    c2dan("report", tmp_path / "run", "--out", tmp_path)
    c2dan("predict", tmp_path / "run", images, "--out", tmp_path / "predicted.csv")
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and "<i>" not in page and "&lt;b&gt;x&amp;y" in page
    drawn = {
        text
        for svg in re.findall(r'base64,([^"]+)', page)
        for text in ElementTree.fromstring(base64.b64decode(svg)).itertext()
    }
    assert drawn >= set(names)
    assert (
        r"\textbackslash{}input\{z\}\_\$a\textasciicircum{}\$\textbar{}\%"
        in (tmp_path / "tables.tex").read_text()
    )
    assert r"\<b\>x\&y" in (tmp_path / "tables.md").read_text()
    assert {row["class"] for row in read_csv(tmp_path / "per_class.csv")} == {"'=1+1", *names[1:]}
    assert "'=1+1/0.png" in {row["path"] for row in read_csv(tmp_path / "predicted.csv")}


def test_a_report_refuses_what_would_mislead(office, tmp_path, capsys):
    assert "no finished run" in refusal(capsys, "report", tmp_path)
    c2dan(
        *reproduce(
            office,
            tmp_path / "a",
            "--tasks",
            "A-W",
            "--methods",
            "dan",
            "--seeds",
            1,
            "--no-report",
        )
    )
    c2dan("report", tmp_path / "a")
    assert "(difference)" not in capsys.readouterr().out  # These are not the paper's images.
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert "count twice" in refusal(capsys, "report", tmp_path)
    next(tmp_path.rglob("result.json")).write_text("{")
    assert "damaged" in refusal(capsys, "report", tmp_path)


@pytest.mark.parametrize(("shift", "expected"), [(0, 0), (2, 2 - 4 * 0.159), (50, 2)])
def test_proxy_a_distance(shift, expected):
    """Two unit Gaussians 2 apart are confused 15.9% of the time at best."""
    rows = np.random.default_rng(0).normal(size=(600, 5)) + 100
    rows[300:, 0] += shift
    assert proxy_a_distance(principal_components(rows)) == pytest.approx(expected, abs=0.2)


def test_a_stopped_sweep_snapshots_what_it_was_running(office, tmp_path):
    arguments = reproduce(
        office, tmp_path, "--methods", "c2dan", "--workers", 2, *STEADY, iterations=50_000
    )
    with subprocess.Popen(c2dan_command(*arguments)) as process:
        try:
            wait_for(
                lambda: (
                    sum("Iteration 20 " in p.read_text() for p in in_runs(tmp_path, "train.log"))
                    == 2
                )
            )
        finally:
            process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert len(list(tmp_path.rglob("*.solverstate"))) == len(list(tmp_path.rglob("run.json"))) == 2
