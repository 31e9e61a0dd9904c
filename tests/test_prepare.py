import json
import shutil
import signal
import subprocess

import cv2
import numpy as np
import pytest
from helpers import c2dan, c2dan_command, refusal, wait_for, write_classes

import caffe
from c2dan.data_prep.classes import class_key
from c2dan.data_prep.database import read_domain, read_records


def read_datums(lmdb):
    return [datum for _, datum in read_records(lmdb)]


def contents(lmdb):
    return [datum.SerializeToString() for datum in read_datums(lmdb)]


def prepared(source, out, *options):
    c2dan("prepare", source, "--out", out, "--size", 6, *options)
    return out


@pytest.fixture
def images(tmp_path):
    return write_classes(tmp_path / "pictures", ["Back Pack", "bike"], 4)


def test_records_are_caffes_datums_with_their_paths_and_classes(images, tmp_path):
    lmdb = prepared(images, tmp_path / "db")
    domain, paths = read_domain(lmdb), json.loads((lmdb / "paths.json").read_text())
    assert (domain.count, domain.shape, domain.classes) == (8, (3, 6, 6), ("Back Pack", "bike"))
    for datum, path in zip(read_datums(lmdb), paths, strict=True):
        assert domain.classes[datum.label] == path.split("/")[0]
        expected = cv2.resize(cv2.imread(str(images / path)), (6, 6)).transpose(2, 0, 1)
        assert (caffe.io.datum_to_array(datum) == expected).all()
    assert paths != sorted(paths)


def test_a_flat_folder_is_unlabelled_even_with_numbers_for_names(images, tmp_path):
    lmdb = prepared(images / "bike", tmp_path / "db")
    assert read_domain(lmdb).classes == () and {d.label for d in read_datums(lmdb)} == {-1}


def test_clutter_and_an_images_level_change_nothing(images, tmp_path):
    messy = shutil.copytree(images, tmp_path / "messy/images")
    for junk in (".DS_Store", "bike/Thumbs.db", "bike/._0.png", "../__MACOSX/bike/0.png"):
        (messy / junk).parent.mkdir(parents=True, exist_ok=True)
        (messy / junk).write_text("junk")
    (messy / "bike/1.png").rename(messy / "bike/X.PNG")
    assert contents(prepared(messy.parent, tmp_path / "a")) == contents(
        prepared(images, tmp_path / "b")
    )


def test_a_list_gives_the_same_records_as_the_folders(images, tmp_path):
    lines = [f"{path.relative_to(images)} {path.parent.name}\n" for path in images.glob("*/*")]
    (tmp_path / "list.txt").write_text("".join(lines))
    from_list = prepared(tmp_path / "list.txt", tmp_path / "a", "--root", images)
    assert contents(from_list) == contents(prepared(images, tmp_path / "b"))


def test_copies_of_one_image_are_all_kept(images, tmp_path):
    shutil.copy(images / "bike/0.png", images / "bike/copy.png")
    assert len(contents(prepared(images, tmp_path / "db"))) == 9


def test_class_keys():
    assert (
        len(
            {
                class_key(name)
                for name in (
                    "Back Pack",
                    "back_pack",
                    "backpack",
                    "BACK-PACK ",
                    "back\u200bpack.\0",
                )
            }
        )
        == 1
    )
    different = ["B", "B-", "B+", "1-10", "11-0", "110", "-1", "1", "C++", "C#", "猫", "犬"]
    assert len(set(map(class_key, different))) == len(different)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_every_bad_image_is_named_and_nothing_is_written(images, tmp_path, capsys, suffix):
    whole = cv2.imencode(suffix, np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))[
        1
    ].tobytes()
    (images / f"bike/cut{suffix}").write_bytes(whole[: len(whole) * 2 // 3])
    (images / "bike/empty.jpg").touch()
    message = refusal(capsys, "prepare", images, "--out", tmp_path / "db")
    assert f"cut{suffix}" in message and "empty.jpg" in message
    assert list(tmp_path.iterdir()) == [images]
    assert len(contents(prepared(images, tmp_path / "db", "--skip-bad"))) == 8


def test_ambiguous_folders_and_existing_outputs_are_refused(images, tmp_path, capsys):
    before = contents(prepared(images, tmp_path / "db"))
    assert "exists already" in refusal(capsys, "prepare", images, "--out", tmp_path / "db")
    assert contents(tmp_path / "db") == before
    assert "no folder or list" in refusal(
        capsys, "prepare", tmp_path / "no.txt", "--out", tmp_path / "x"
    )
    for split in ("train", "test"):
        shutil.copytree(images, tmp_path / "splits" / split)
    assert "several sets" in refusal(
        capsys, "prepare", tmp_path / "splits", "--out", tmp_path / "x"
    )
    shutil.copy(images / "bike/0.png", images / "stray.png")
    assert "stray.png" in refusal(capsys, "prepare", images, "--out", tmp_path / "x")


def test_a_killed_conversion_leaves_no_database_and_can_be_run_again(tmp_path):
    images = write_classes(tmp_path / "pictures", ["a", "b"], 100)
    process = subprocess.Popen(
        c2dan_command("prepare", images, "--out", tmp_path / "db", "--size", 1024)
    )
    wait_for((tmp_path / ".db.c2dan-draft/db/data.mdb").exists)
    process.kill()
    assert process.wait() == -signal.SIGKILL and not (tmp_path / "db").exists()
    assert len(contents(prepared(images, tmp_path / "db"))) == 200
    assert sorted(path.name for path in tmp_path.iterdir()) == ["db", "pictures"]
