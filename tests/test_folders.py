"""Folders of images, and the classes that they give."""

import shutil

import pytest
from helpers import c2dan, last_value, refusal, run_caffe, write_classes

import c2dan as api
from c2dan.data_prep.classes import match_classes
from c2dan.data_prep.folders import read_folder

QUICK = {"backbone": "small", "method": "source-only", "iterations": 60, "batch": (8, 8)}


def with_folders(root, folders):
    for folder in folders.split():
        (root / folder).mkdir(parents=True)
        (root / folder / "0.png").touch()
    return root


@pytest.mark.parametrize(
    "folders",
    [
        "train/a train/b val/a val/b test",
        "train test1",
        "Training/a Training/b unlabelled",
        "seg_train/seg_train/a seg_train/seg_train/b seg_pred/seg_pred",
        "amazon/images/a amazon/images/b dslr/images/a dslr/images/b loose",
        "mnist/0 mnist/1 usps/0 usps/1",
        "2023/a 2023/b 2024/a 2024/b",
    ],
)
def test_splits_and_domains_are_no_classes(tmp_path, folders):
    with pytest.raises(api.InputError, match="several sets"):
        read_folder(with_folders(tmp_path, folders))


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("a/2023 a/2024 b/2023 b/2024", "a b"),
        ("a/2024-01-05 a/2024-01-06 b/2024-01-05 b/2024-01-06", "a b"),
        ("a/train a/test b/train b/test", "a b"),
        ("a/images b/images", "a b"),
        ("bus train", "bus train"),
        ("bullet_train cat dog eel test_tube", "bullet_train cat dog eel test_tube"),
        ("A a B", "A a B"),
    ],
)
def test_classes(tmp_path, folders, classes):
    assert read_folder(with_folders(tmp_path, folders)).classes == classes.split()


def test_loose_matching_needs_one_spelling_on_each_side():
    assert match_classes(["a", "b", "Back Pack"], ["A", "a", "B", "back_pack"]) == [1, 2, 3]
    assert match_classes(["a-b", "C", "c"], ["a b", "a_b", "c"]) == [None, None, 2]


def test_caffe_keeps_classes_apart_that_differ_only_in_case(tmp_path):
    source = write_classes(tmp_path / "source", ["a", "B", "A"], 6)
    shutil.copytree(source / "A", tmp_path / "target/A")
    shutil.copytree(source / "B", tmp_path / "target/b")
    run = api.adapt(source, tmp_path / "target", tmp_path / "run", **QUICK)
    assert run.evaluation.per_class == {"A": 1, "B": 1}
    assert (
        last_value(run_caffe("train", "-solver", "solver.prototxt", cwd=run.folder), "accuracy")
        == 1
    )


def test_nothing_vanishes_without_a_word(tmp_path, capsys):
    images = write_classes(tmp_path / "images", ["a", "b"], 2)
    (images / "c").symlink_to("unmounted")
    (images / "a/0.png").rename(images / "a/0")
    (images / "empty").mkdir()
    (images / "Thumbs.db").touch()
    assert f"lead nowhere: {images / 'c'}" in refusal(
        capsys, "prepare", images, "--out", tmp_path / "db"
    )
    c2dan("prepare", images, "--out", tmp_path / "db", "--skip-bad")
    assert "passed over 3 not named as images: a/0, c, empty" in capsys.readouterr().err


def test_predicted_paths_start_at_the_folder_given(domains, tmp_path):
    run = api.adapt(domains / "source", domains / "target", tmp_path / "run", **QUICK)
    write_classes(tmp_path / "one/2024", ["01"], 1)
    assert [each.path for each in run.predict(tmp_path / "one")] == ["2024/01/0.png"]
