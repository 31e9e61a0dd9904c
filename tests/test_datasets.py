import io
import json
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import c2dan, refusal, squeezed, write_classes, write_office
from scipy.io import savemat

from c2dan.data_prep.database import read_domain
from c2dan.data_prep.datasets import compcars
from c2dan.data_prep.datasets.readers import READERS
from c2dan.prototxt.paper import DATASETS, PREPARED_SIZES


def prepared(root, dataset, out):
    c2dan("prepare", root, "--dataset", dataset, "--out", out, "--size", 4)
    return {
        path.name: (read_domain(path).count, read_domain(path).classes) for path in out.iterdir()
    }


def test_office31_unpacked_or_as_an_archive(tmp_path, capsys):
    folder = write_office(tmp_path / "office")
    unpacked = prepared(folder, "office31", tmp_path / "a")
    assert {name: count for name, (count, _) in unpacked.items()} == {
        "amazon": 12,
        "webcam": 15,
        "dslr": 18,
    }
    assert "12 images, 3 classes (the paper has 2817)" in capsys.readouterr().out
    for kind in ("gztar", "zip"):
        assert (
            prepared(
                shutil.make_archive(tmp_path / kind, kind, folder), "office31", tmp_path / kind
            )
            == unpacked
        )


def test_office_caltech_keeps_the_shared_classes(tmp_path):
    write_office(tmp_path / "root/office31")
    write_classes(
        tmp_path / "caltech/256_ObjectCategories",
        ["001.ak47", "003.backpack", "224.touring-bike"],
        2,
    )
    shutil.make_archive(tmp_path / "root/256_ObjectCategories", "tar", tmp_path / "caltech")
    found = prepared(tmp_path / "root", "office-caltech", tmp_path / "out")
    assert found["caltech"] == (4, ("back_pack", "bike")) and found["amazon"] == (
        8,
        ("back_pack", "bike"),
    )


@pytest.mark.parametrize("name", ["amazon/../../../../escaped.jpg", "{folder}/amazon/escaped.jpg"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, capsys, monkeypatch, name):
    monkeypatch.setenv("C2DAN_CACHE", str(tmp_path / "deep/cache"))
    with tarfile.open(tmp_path / "office.tar", "w") as tar:
        link = tarfile.TarInfo("webcam/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        for member in (
            link,
            tarfile.TarInfo("webcam/link/escaped.jpg"),
            tarfile.TarInfo(name.format(folder=tmp_path)),
        ):
            tar.addfile(member, io.BytesIO())
    assert "outside" in refusal(
        capsys,
        "prepare",
        tmp_path / "office.tar",
        "--dataset",
        "office31",
        "--out",
        tmp_path / "out",
    )
    assert not list(tmp_path.rglob("escaped.jpg"))


def test_a_missing_or_cut_data_set_is_named(tmp_path, capsys):
    archive = Path(
        shutil.make_archive(tmp_path / "cut", "gztar", write_office(tmp_path / "office"))
    )
    archive.write_bytes(archive.read_bytes()[:2000])
    assert "cut short" in refusal(
        capsys, "prepare", archive, "--dataset", "office31", "--out", tmp_path / "out"
    )
    assert "Caltech-256 is not in" in refusal(
        capsys,
        "prepare",
        tmp_path / "office",
        "--dataset",
        "office-caltech",
        "--out",
        tmp_path / "out",
    )


def write_images(paths):
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), np.full((4, 4, 3), number % 256, np.uint8))


def test_compcars_keeps_front_views_of_the_papers_makes(tmp_path, capsys):
    root, makes = tmp_path / "cars", ["Hyundai ", "Haima(Zhengzhou)", "Haima", "Changan Business"]
    views = [(make, view) for make in range(1, 5) for view in (-1, 1, 2, 4)]
    write_images(root / f"data/image/{make}/7/unknown/{view}.jpg" for make, view in views)
    write_images(root / f"sv_data/image/{make}/{name}.jpg" for make in range(1, 5) for name in "ab")
    for make, view in views:
        (root / f"data/label/{make}/7/unknown").mkdir(parents=True, exist_ok=True)
        (root / f"data/label/{make}/7/unknown/{view}.txt").write_bytes(b"%d\r\n1\n1 1 4 4" % view)
    for part, name in (("train", "a"), ("test", "b")):
        (root / f"sv_data/{part}_surveillance.txt").write_text(
            "".join(f"{make}/{name}.jpg\n" for make in range(1, 5))
        )
    (root / "data/misc").mkdir()
    savemat(
        root / "data/misc/make_model_name.mat",
        {"make_names": np.array([[make] for make in makes], object)},
    )
    savemat(
        root / "sv_data/sv_make_model_name.mat",
        {"sv_make_model_name": np.array([[make, "x", 7] for make in makes[::-1]], object)},
    )
    assert prepared(root, "compcars", tmp_path / "out") == dict.fromkeys(
        ["web", "surveillance"], (4, ("Haima", "Hyundai"))
    )
    assert {
        path[0] for path in json.loads((tmp_path / "out/surveillance/paths.json").read_text())
    } == {"2", "4"}
    assert ["Hyundai", "2", "645", "2", "572"] in [
        line.split() for line in capsys.readouterr().out.splitlines()
    ]
    c2dan(
        "reproduce",
        "compcars",
        "--data",
        root,
        "--out",
        tmp_path / "runs",
        "--backbone",
        "small",
        "--iterations",
        2,
        "--seeds",
        1,
        "--methods",
        "c2dan",
    )
    tables = squeezed((tmp_path / "runs/report/tables.md").read_text())
    assert "| Haima | 2 | 69 | 2 | 203 |" in tables and "50.7 (" in tables and "53.0 (" in tables
    assert (
        "loss_weight: 0.1\n  include"
        in next(tmp_path.glob("runs/**/train_val.prototxt")).read_text().split('"EntropyLoss"')[1]
    )


def test_compcars_on_its_real_metadata(real_data, tmp_path):
    root = shutil.copytree(real_data / "compcars", tmp_path / "cars", copy_function=shutil.copyfile)
    for folder in (root, *root.rglob("*/")):
        folder.chmod(0o755)
    # The label files at hand are all of make 4, which the paper leaves out.
    kept = next(iter(compcars.makes_by_id(root / "data/misc/make_model_name.mat", "make_names")))
    shutil.copytree(root / "data/label/4", root / "data/label" / kept)
    labels = list(root.glob("data/label/**/*.txt"))
    write_images(
        root / "data/image" / path.relative_to(root / "data/label").with_suffix(".jpg")
        for path in labels
    )
    web, surveillance = READERS["compcars"](root).values()
    assert (
        set(surveillance.classes)
        == set(compcars.PAPER_COUNTS)
        == set(compcars.makes_by_id(root / "data/misc/make_model_name.mat", "make_names").values())
    )
    counts = Counter(surveillance.classes[label] for label in surveillance.labels)
    assert counts.total() == PREPARED_SIZES["surveillance"]
    assert [
        counts[make] for make in ("Dongfengfengdu", "Geely", "Shuanglong", "Volvo", "Benz")
    ] == [92, 576, 264, 598, 1810]
    assert len(labels) == 60 and len(web.paths) == 15


@pytest.mark.parametrize("name", ["office31", "office-caltech"])
def test_real_counts_are_the_papers(real_data, name):
    domains = READERS[name](real_data)
    assert {domain: len(samples.paths) for domain, samples in domains.items()} == DATASETS[
        name
    ].sizes
    assert {len(samples.classes) for samples in domains.values()} == {DATASETS[name].classes}
