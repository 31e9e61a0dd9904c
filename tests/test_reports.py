"""Reports on what is no sweep: unlabelled runs, and plain `caffe train`."""

import csv
import struct

import pytest
from helpers import (
    c2dan,
    clusters,
    edit,
    last_value,
    run_caffe,
    small_nets,
    squeezed,
    write_features,
)
from tensorboardX.proto.event_pb2 import Event

from c2dan import Run


def test_unlabelled_runs_share_a_table_and_give_their_curves(tmp_path, capsys):
    source = write_features(tmp_path / "s.npz", *clusters([20] * 3, 0))
    target = write_features(tmp_path / "t.npz", clusters([20] * 3, 1)[0])
    for method, steps in (("c2dan-plus", 60), ("dan", 40)):
        options = ["--method", method, "--iterations", steps, "--out", tmp_path / "runs" / method]
        c2dan("adapt", "--source", source, "--target", target, *options)
    capsys.readouterr()
    c2dan("report", tmp_path / "runs", "--tensorboard")
    printed, report = squeezed(capsys.readouterr().out), tmp_path / "runs/report"
    assert printed.count("## ") == 1 and "| runs/dan | s → t | dan on features |" in printed
    estimate = Run(tmp_path / "runs/c2dan-plus").result["estimated_accuracy"]["value"]
    assert f"| {100 * estimate:.0f} (" in printed

    first = Run(tmp_path / "runs/dan").result["curves"]["mmd_fc7"][0]
    rows = list(csv.reader((report / "curves.csv").read_text().splitlines()))
    assert ["runs/dan", "mmd_fc7", *map(str, first)] in rows
    content, logged = next(report.glob("tensorboard/runs/dan/*tfevents*")).read_bytes(), {}
    while content:
        (size,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        logged |= {(x.tag, event.step): x.simple_value for x in event.summary.value}
    assert logged["mmd_fc7", first[0]] == pytest.approx(first[1])


def test_snapshots_of_a_committed_solver_are_scored(domains, tmp_path, capsys):
    folder = tmp_path / "prototxt/office31/a_w/dan"
    solver = small_nets(domains, folder, iterations=12)
    edit(solver, f"{folder}/snapshot", "runs/office31/a_w/dan/snapshot")
    edit(solver, f"{tmp_path}/", "")
    log = run_caffe("train", "-solver", solver, cwd=tmp_path)
    c2dan("report", tmp_path / "runs")
    row = f"| runs/office31/a\\_w/dan | 12 of 12 | {100 * last_value(log, 'accuracy'):.1f} |"
    assert row in squeezed(capsys.readouterr().out)
    (tmp_path / "runs/office31/a_w/dan/mine.log").write_text(log)
    c2dan("report", tmp_path / "runs")
    assert ",class_loss,11," in (tmp_path / "runs/report/curves.csv").read_text()
