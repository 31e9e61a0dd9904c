"""Files of features."""

import csv
import pickle

import h5py
import numpy as np
import pytest
from helpers import c2dan, clusters, last_value, refusal, run_caffe, write_features
from scipy.io import savemat

import c2dan as api
from c2dan.data_prep.features import is_feature_file, read_features
from c2dan.data_prep.image_sets import FeatureFile

ROWS, LABELS = clusters([20] * 3, 1)
NAMES = np.array(["ant", "=bee", "猫"])[LABELS]
QUICK = {"method": "source-only", "iterations": 100}


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([10, 2, 10], ["10", "2", "10"]),
        ([[1.0], [0.0], [1.0]], ["1", "0", "1"]),
        ([True, False, True], ["1", "0", "1"]),
        (["back_pack", "Back Pack ", "mug"], ["back_pack", "Back Pack", "mug"]),
        (["é".encode(), b"a", b"a"], ["é", "a", "a"]),
        ([-1, -1, -1], None),
        (None, None),
    ],
)
def test_labels_of_any_type(tmp_path, labels, classes):
    samples = read_features(write_features(tmp_path / "x.npz", ROWS[:3], labels)).samples
    assert ([samples.classes[n] for n in samples.labels] if samples.classes else None) == classes


@pytest.mark.parametrize(
    "features",
    [np.eye(3, dtype=t) for t in ("f2", ">f8", "u1", "?")]
    + [np.asfortranarray(np.eye(3)), np.eye(3)[:, None], np.eye(3)[..., None, None]],
)
def test_features_of_any_type(tmp_path, features):
    np.savez_compressed(tmp_path / "x.npz", features=features, other=np.array([{}]))
    rows = read_features(tmp_path / "x.npz").rows
    assert rows.dtype == np.float32 and rows.tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": ROWS, "Z": ROWS}, "no array named 'features'. It has: X, Z"),
        ({"features": ROWS, "y": LABELS, "class": LABELS}, "Name it 'labels'"),
        ({"features": ROWS[0]}, "shape (24,)"),
        ({"features": ROWS[:0]}, "shape (0, 24)"),
        ({"features": np.ones((3, 4, 5))}, "shape (3, 4, 5)"),
        ({"features": [["a"]]}, "not real numbers"),
        ({"features": [[1], [np.nan], [-np.inf], [1e300]]}, "rows 1, 2, 3"),
        ({"features": ROWS, "labels": LABELS[1:]}, "each of the 60 rows"),
        ({"features": ROWS, "labels": np.eye(3)[LABELS]}, "each of the 60 rows"),
        ({"features": ROWS[:2], "labels": [1, 1.5]}, "row 1, 1.5"),
        ({"features": ROWS[:2], "labels": [np.nan, 1]}, "row 0, nan"),
        ({"features": ROWS[:3], "labels": [0, -1, 1]}, "rows 1 have no label"),
        ({"features": ROWS, "labels": NAMES.astype(object)}, "labels.astype(str)"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, capsys, arrays, message):
    np.savez(tmp_path / "x.npz", **arrays)
    assert message in refusal(capsys, "prepare", tmp_path / "x.npz", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_files_are_refused(tmp_path):
    whole = write_features(tmp_path / "x.npz", ROWS).read_bytes()
    for content in (b"", whole[:-30], whole[:200] + b"?" + whole[201:], pickle.dumps(ROWS)):
        (tmp_path / "x.npz").write_bytes(content)
        with pytest.raises(api.InputError, match="cut short, or is not"):
            read_features(tmp_path / "x.npz")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    file = write_features(tmp_path_factory.mktemp("features") / "x.npz", ROWS, NAMES)
    return api.adapt(file, file, file.with_name("run"), **QUICK)


def test_predictions_follow_the_rows(run, tmp_path):
    c2dan("predict", run.folder, run.folder.with_name("x.npz"), "--out", tmp_path / "x.csv")
    rows = list(csv.DictReader((tmp_path / "x.csv").read_text().splitlines()))
    assert [row["path"] for row in rows] == list(map(str, range(60)))
    assert [row["label"].lstrip("'") for row in rows] == NAMES.tolist()


def pair(folder, change=lambda rows, seed: rows):
    folder.mkdir()
    return [
        write_features(folder / f"{seed}.npz", change(rows, seed), labels)
        for seed in (1, 2)
        for rows, labels in [clusters([40] * 3, seed, seed - 1)]
    ]


def taught(folder, *arguments):
    run = api.adapt(*pair(folder, *arguments), folder / "run", iterations=150)
    return np.array([label for _, label, _ in run.predict(folder / "2.npz")])


@pytest.fixture(scope="module")
def plainly(tmp_path_factory):
    return taught(tmp_path_factory.mktemp("units") / "plain")


@pytest.mark.parametrize(
    "units", [1e-6, np.geomspace(1e-3, 1e6, 24), np.repeat([1, 1000], [8, 16])]
)
def test_the_features_units_do_not_matter(tmp_path, units, monkeypatch):
    # Rows are ordered by their contents' hashes, which would act as another seed for each unit.
    monkeypatch.setattr(FeatureFile, "order", np.random.default_rng(0).permutation(120).tolist())
    plainly = taught(tmp_path / "plain")
    assert (taught(tmp_path / "x", lambda rows, _: (rows + 50) * units) != plainly).sum() <= 1


@pytest.mark.parametrize("domain", [1, 2])
@pytest.mark.parametrize("value", [-9999, 1e12])
def test_one_wild_value_harms_no_other_row(plainly, tmp_path, domain, value):
    def spoil(rows, seed):
        rows[5, 0] = value if seed == domain else rows[5, 0]
        return rows

    truth = np.repeat(["0", "1", "2"], 40)
    assert (taught(tmp_path / "x", spoil) != truth).sum() <= (plainly != truth).sum() + 2


def test_a_rare_class_is_learnt(tmp_path, capsys):
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [4000, 8])
    centres = 1.5 * random.normal(size=(2, 16))
    source, target = (
        write_features(
            tmp_path / f"{shift}.npz", centres[labels] + random.normal(shift, 1, (4008, 16)), labels
        )
        for shift in (0, 0.3)
    )
    c2dan(
        "adapt",
        "--source",
        source,
        "--target",
        target,
        "--iterations",
        400,
        "--out",
        tmp_path / "run",
    )
    found = api.Run(tmp_path / "run").evaluation
    assert found.per_class["1"] >= 7 / 8 and found.per_class["0"] > 0.98
    assert (
        f"mean over classes {np.mean([*found.per_class.values()]):.2%}" in capsys.readouterr().out
    )


def as_text(rows, delimiter=",", start="", decimal="."):
    cells = ([str(cell).replace(".", decimal) for cell in row] for row in rows)
    return start + "".join(delimiter.join(row) + "\r\n" for row in cells)


FEW, NUMBERS = ROWS[::10, :3], LABELS[::10]
NAMED = [[*row, label] for row, label in zip(FEW, NUMBERS, strict=True)]
TABLES = {
    "header": as_text(NAMED, start="\ufeffa,b,c,Label\n"),
    "units and notes": as_text(
        ([*row, "ok"] for row in NAMED), start="a,b,c,label,note\ncm,cm,kg,,\n"
    ),
    "bare": as_text(np.c_[FEW, NUMBERS]),
    "label first, in spaces": as_text(np.c_[NUMBERS, FEW], "  "),
    "a spreadsheet's": as_text(NAMED, ";", "My features;;;\n;;;\na;b;c;class\n", ","),
    "pandas": as_text(([i, *row] for i, row in enumerate(NAMED)), start=",0,1,2,3\n"),
    "ids": as_text(
        ([f"sample{i}", *row] for i, row in enumerate(NAMED)), "\t", "file\t400\t410\t420\tlabel\n"
    ),
}


def write_mat_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["feas"], file["labels"] = FEW.T, NUMBERS[None]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(("x.csv", lambda path, text=text: path.write_text(text)) for text in TABLES.values()),
        ("x.npz", lambda path: np.savez(path, X=FEW, y=NUMBERS)),
        ("x.npy", lambda path: np.save(path, np.c_[FEW, NUMBERS])),
        ("a_X.npy", lambda path: (np.save(path, FEW), np.save(path.with_name("a_y"), NUMBERS))),
        ("x.mat", lambda path: savemat(path, {"fts": FEW, "labels": NUMBERS[:, None]})),
        (
            "x.mat",
            lambda path: savemat(path, {"X": FEW.T, "Y": NUMBERS.astype(str).astype(object)}),
        ),
        ("x.mat", write_mat_73),
    ],
)
def test_the_forms_that_features_are_shipped_in(tmp_path, name, write):
    write(tmp_path / name)
    found = read_features(tmp_path / name)
    assert is_feature_file(tmp_path / name)
    assert (found.rows == FEW).all() and found.samples.labels == NUMBERS.tolist()
    assert (read_features(tmp_path / name, labelled=False).rows == FEW).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,label\n1.5,2.5,x\n1.5,,y\n1.5,2.5,x", "lines 3"),
        ("a,b,label\n1.5,2.5,x\n1.5,oops,y\n1.5,2.5,x", "line 3, column 2: 'oops'"),
        ("a;b;label\n1,5;2,5;x\n1.234;2,5;y", "line 3, column 1"),
        ("a,b,label\n1.5,2.5,x\n1,5,2.5,y\n1.5,2.5,x", "line 3: 4 cells, not 3"),
    ],
)
def test_bad_tables_are_refused_by_line(tmp_path, capsys, text, message):
    (tmp_path / "x.csv").write_text(text)
    assert message in refusal(capsys, "prepare", tmp_path / "x.csv", "--out", tmp_path / "db")


def test_columns_are_matched_by_name_and_bad_rows_can_be_skipped(tmp_path):
    source, target = tmp_path / "source.csv", tmp_path / "target.csv"
    source.write_text(as_text(np.c_[ROWS[:, :3], LABELS], start="a,b,c,label\n"))
    target.write_text(as_text(ROWS[:, 2::-1], start="c,b,a\n") + "1.5,NA,2.5\n")
    run = api.adapt(source, target, tmp_path / "run", skip_bad=True, **QUICK)
    assert run.predict(target, skip_bad=True) == run.predict(source)
    target.write_text(as_text(ROWS[:, :3], start="a,b,d\n"))
    with pytest.raises(api.InputError, match="lacks these columns of the source: c"):
        run.predict(target)


def test_prepared_features_serve_nets_and_evaluate(run, tmp_path, capsys):
    lmdb = tmp_path / "lmdb"
    c2dan("prepare", run.folder.with_name("x.npz"), "--out", lmdb)
    assert "60 vectors of 24 features, 3 classes" in capsys.readouterr().out
    assert run.evaluate(lmdb) == run.evaluation
    nets = ["nets", "--source", lmdb, "--target", lmdb, "--iterations", 100, "--out", tmp_path]
    assert "--backbone features" in refusal(capsys, *nets)
    c2dan(*nets, "--backbone", "features")
    assert last_value(run_caffe("train", "-solver", tmp_path / "solver.prototxt"), "accuracy") > 0.9


def test_images_and_other_widths_do_not_mix_with_features(run, domains, tmp_path):
    file, images = run.folder.with_name("x.npz"), domains / "source_images"
    narrow = write_features(tmp_path / "narrow.npz", ROWS[:, :5])
    for source, target, message in [
        (file, images, "a file of features is needed"),
        (images, narrow, "Both domains must be images"),
        (file, narrow, "vectors of 5 features"),
    ]:
        with pytest.raises(api.InputError, match=message):
            api.adapt(source, target, tmp_path / "run")
    with pytest.raises(api.InputError, match="the run takes vectors of 24 features"):
        run.predict(narrow)
