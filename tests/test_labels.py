"""suggest, adapt --labels, and several sources and targets."""

import csv

import numpy as np
import pytest
from helpers import c2dan, clusters, refusal, write_classes, write_features

import c2dan as api
from c2dan.data_prep.domains import open_domain
from c2dan.data_prep.given_labels import given_labels
from c2dan.tools.cli.main import main

QUICK = {"iterations": 200, "batch": (32, 24)}
SMALL = {"backbone": "small", "iterations": 30, "batch": (7, 5)}


def test_suggested_labels_mend_two_classes_that_swapped_places(tmp_path, capsys):
    source = write_features(tmp_path / "source.npz", *clusters([50] * 6, 1, width=60))
    rows, truth = clusters([40] * 6, 2, 0.5, 60)
    truth = np.array([1, 0, 2, 3, 4, 5])[truth]
    target, file = write_features(tmp_path / "target.npz", rows, truth), tmp_path / "labels.csv"
    alone = api.adapt(source, target, tmp_path / "alone", **QUICK)
    c2dan("suggest", alone.folder, target, "--count", 30, "--out", file)
    paths = [row["path"] for row in csv.DictReader(file.read_text().splitlines())]
    assert len(set(paths)) == 30 and paths[:5] == alone.suggest(target, 5)
    command = [
        "adapt",
        "--source",
        source,
        "--target",
        target,
        "--iterations",
        200,
        "--labels",
        file,
    ]
    assert "no label yet" in refusal(capsys, *command, "--out", tmp_path / "run")
    file.write_text("path,label\n" + "".join(f"{p},{truth[int(p)]}\n" for p in paths) + "0,\n")
    c2dan(*command, "--out", tmp_path / "run")
    assert "with the 30 that you labelled" in capsys.readouterr().out
    assert api.Run(tmp_path / "run").evaluation.accuracy > alone.evaluation.accuracy + 0.15
    assert "no effect" in refusal(capsys, *command, "--method", "dan", "--out", tmp_path / "dan")
    with pytest.raises(api.InputError, match="another labels"):
        api.adapt(source, target, tmp_path / "run", iterations=200, labels={0: "unknown"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,label\nant/0.png,bee\nant/1.png,\ncat/0.png,Unknown", {0: 1, 14: 3}),
        ("\ufeffLabel;Image;Note\r\n BEE ;ant\\0.png;sure\r\n", {0: 1}),
        ("target_images/ant/0.png\tcat", {0: 2}),
        ("sep=;\nMy labels, May\n\npath;label\nant/0.png;cat", {0: 2}),
        ("path,label\nant/0.png,bea", "line 2: .* nearest is 'bee'"),
        ("path,label\n0.png,bee", "could be 3 images"),
        ("path,label\nelsewhere/ant/0.png,bee", "is no image"),
        ("path,label\nant/0.png,bee\nant/0.png,cat", "another label"),
    ],
)
def test_a_file_of_labels(domains, tmp_path, text, expected):
    target = open_domain(domains / "target_images", (3, 8, 8))
    (file := tmp_path / "labels.csv").write_text(text)
    if isinstance(expected, dict):
        assert given_labels(file, target, ["ant", "bee", "cat"]) == expected
    else:
        with pytest.raises(api.InputError, match=expected):
            given_labels(file, target, ["ant", "bee", "cat"])


def test_sources_and_targets_repeat(tmp_path, capsys):
    one, two = (
        write_classes(tmp_path / n, c, 6) for n, c in (("1", ["b", "Z"]), ("2", ["B", "z", "a"]))
    )
    may, june = (write_classes(tmp_path / n, ["b", "z"], 3, len(n)) for n in ("may", "june"))
    run = api.adapt([one, two], [may, june], tmp_path / "run", method="dan", **SMALL)
    assert run.classes == ["a", "b", "Z"] and run.description["source_class_sizes"] == [6, 12, 12]
    assert run.evaluation == run.evaluate([may, june]) and run.evaluation.count == 12
    apart = [(f"{x.name}/{path}", *rest) for x in (may, june) for path, *rest in run.predict(x)]
    assert run.predict([may, june]) == apart
    command = ["adapt", "--source", one, "--source", one, "--target", may, "--out", tmp_path / "x"]
    assert main(list(map(str, command))) == 1
    assert "is given twice" in capsys.readouterr().err
