"""predict in parts, and the cache command."""

import os

import pytest
from helpers import c2dan, refusal, write_classes

from c2dan.data_prep.support.cache import cached, key_of


@pytest.fixture(scope="module")
def run(domains, tmp_path_factory):
    out, options = tmp_path_factory.mktemp("run"), ["--backbone", "small", "--iterations", 2]
    both = ["--source", domains / "source", "--target", domains / "target"]
    c2dan("adapt", *both, "--method", "dan", *options, "--out", out)
    return out


def test_a_folder_in_parts_gives_the_same_file(run, tmp_path, monkeypatch, capsys):
    images = write_classes(tmp_path / "images", "abc", 5)
    for path in (images / "b").iterdir():  # more than a whole part
        path.write_bytes(b"no image")
    c2dan("predict", run, images, "--out", tmp_path / "whole.csv", "--skip-bad")
    monkeypatch.setattr("c2dan.tools.cli.predict.PART", 2)
    c2dan("predict", run, images, "--out", tmp_path / "parts.csv", "--skip-bad")
    text = (tmp_path / "parts.csv").read_text()
    assert text == (tmp_path / "whole.csv").read_text() and len(text.split()) == 11
    assert "b/0.png" in refusal(capsys, "predict", run, images, "--out", tmp_path / "x.csv")
    assert "None of" in refusal(
        capsys, "predict", run, images / "b", "--out", tmp_path / "x.csv", "--skip-bad"
    )
    assert not (tmp_path / "x.csv").exists()


def test_trimming_takes_the_cheap_and_the_old_and_nothing_foreign(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("C2DAN_CACHE", str(tmp_path))

    def entry(kind, name):
        return cached(kind, key_of(name), lambda out: (out / "x").write_bytes(bytes(10**6)))

    entries = [entry("features", "old"), entry("lmdbs", "used again"), entry("lmdbs", "unused")]
    for age, path in enumerate(entries):
        os.utime(path, (age, age))
    entry("lmdbs", "used again")
    (mine := tmp_path / "weights/mine").mkdir(parents=True)
    c2dan("cache")
    assert "3 MB  in all" in capsys.readouterr().out
    c2dan("cache", "--trim", "2.5MB")
    assert [path.exists() for path in entries] == [True, True, False]
    c2dan("cache", "--trim", "0")
    assert mine.exists() and not any(path.exists() for path in entries)
