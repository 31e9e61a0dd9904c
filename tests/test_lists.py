import csv
import io

import pytest
from helpers import c2dan, refusal, write_classes
from hypothesis import given
from hypothesis import strategies as st

import c2dan as api
from c2dan.data_prep.database import read_records
from c2dan.data_prep.lists import read_list
from c2dan.data_prep.support.errors import InputError
from c2dan.tools.cli.upstream_tools import convert_imageset


def read(folder, text):
    (folder / "list").write_bytes(text.encode() if isinstance(text, str) else text)
    samples = read_list(folder / "list")
    return [
        (path, samples.classes[n] if n >= 0 else None)
        for path, n in zip(samples.paths, samples.labels, strict=True)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a/my photo.jpg 12\nb/猫.PNG 0",
        "\ufeffa/my photo.jpg 12 \r\n\r\nb/猫.PNG  0\r\n",
        "a\\my photo.jpg\t12\rb\\猫.PNG 0\r",
        "path,label\na/my photo.jpg, 1.200000e+01\nb/猫.PNG,0.0\n,\n",
        'Training set;;\n;;\nLabel;File;\n12,0;"a/my photo.jpg";\n0;b/猫.PNG;\n',
        "sep=,\n,path,label\n0,a/my photo.jpg,12\n1,b/猫.PNG,0\n",
        'path label split\n"a/my photo.jpg" 12 train\nb/猫.PNG 0 val',
        "mask|image|class\nm.png|a/my photo.jpg|12\nn.png|b/猫.PNG|0",
        "Training set\na/my photo.jpg 12\nb/猫.PNG 0",
        '# see a.jpg\n"a/my photo.jpg" 12\nb/猫.PNG\xa00\n',
    ],
)
def test_forms_of_one_list(tmp_path, text):
    assert read(tmp_path, text) == [("a/my photo.jpg", "12"), ("b/猫.PNG", "0")]


def test_names_are_classes_and_no_label_is_no_class(tmp_path):
    assert read(tmp_path, "a.jpg Back Pack\nb.jpg bike") == [
        ("a.jpg", "Back Pack"),
        ("b.jpg", "bike"),
    ]
    assert read(tmp_path, "7.jpg\n8.jpg -1") == [("7.jpg", None), ("8.jpg", None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg 0\nb.jpg 1.9", "line 2.*1.9"),
        ("a.jpg 0\nb.jpg 1.000", "line 2.*1.000"),
        ("a.jpg 0 1\nb.jpg 1 1", "line 1.*which of"),
        ("a.jpg bell train\nb.jpg cup val", "line 1.*which of"),
        ("a.jpg bell\nb.jpg bell hard", "line 2.*which of"),
        ("a.jpg,a_mask.png,0\nb.jpg,b_mask.png,1", "columns 1, 2 all name images"),
        ("lost,cat\nb.jpg,cat", "line 1.*no image"),
        ("a.jpg 0\nb.jpg", "line 2.*no label"),
        ("a.jpg,cat\nb.jpg,N/A", "line 2.*no label"),
        ("a.jpg,0,1", "line 1.*which of"),
        ("a.raw 0\nb.jpg 1", "line 1.*no image"),
        ("a.jpg 0\nb 1", "line 2.*no image"),
        (b"a.jpg 0\n\xe9.jpg 1", "line 2.*UTF-8"),
        ("path,label\n", "no images"),
    ],
)
def test_refusals_name_the_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


WORDS = st.from_regex(r"[a-zé猫][a-zé猫0-9 ,;'\"_]{0,8}[b-k]", fullmatch=True)


@given(
    st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_whatever_a_spreadsheet_writes_reads_back(
    tmp_path_factory, rows, delimiter, quoting, header
):
    rows, text = [(f"{path}.jpg", label) for path, label in rows], io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(
        [("file", "class")] * header + rows
    )
    found = read(tmp_path_factory.mktemp("lists"), text.getvalue())
    assert found == rows


def test_an_index_is_no_label(tmp_path):
    for text in (
        ",path\n0,a.jpg\n1,b.jpg\n2,c.jpg",
        "1,a.jpg\n2,b.jpg\n3,c.jpg",
        "file,split\na.jpg,val",
    ):
        assert {label for _, label in read(tmp_path, text)} == {None}


def test_an_image_is_found_by_its_stem(tmp_path):
    for name in ("1.png", "2.jpg", "3.png"):
        (tmp_path / name).touch()
    expected = [("1.png", "2"), ("2.jpg", "1"), ("3.png", "1")]
    for text in ("id,label\n1,2\n2,1\n3,1", "path,label\n1,2\n2.jpg,1\n3.png,1"):
        assert read(tmp_path, text) == expected
    (tmp_path / "1.jpg").touch()
    with pytest.raises(InputError, match=r"line 2: '1' could be 1\.jpg or 1\.png"):
        read(tmp_path, text)


QUICK = {"backbone": "small", "method": "source-only", "iterations": 60, "batch": (8, 8)}


def write_list(images, name, labels):
    lines = [
        f"{c}/{i}.png {label}\n" for c, label in zip("abc", labels, strict=True) for i in range(4)
    ]
    (images / name).write_text("".join(lines))
    return images / name


@pytest.mark.parametrize("labels", ["10432 20987 31555", "1 2 3", "7 8 X"])
def test_labels_name_classes_whatever_they_count(tmp_path, labels):
    file = write_list(write_classes(tmp_path / "x", "abc", 4), "list.txt", labels.split())
    inputs = [file]
    if "X" not in labels:  # Caffe's tools keep the numbers.
        assert convert_imageset([str(file.parent), str(file), str(tmp_path / "db")]) == 0
        assert {str(datum.label) for _, datum in read_records(tmp_path / "db")} == {*labels.split()}
        inputs.append(tmp_path / "db")
    for each in inputs:
        run = api.adapt(each, each, tmp_path / f"run_{each.stem}", **QUICK)
        assert run.evaluation.per_class == dict.fromkeys(labels.split(), 1)
        assert run.result["curves"]["accuracy"][-1][1] == 1


def test_lists_that_number_the_classes_differently_are_refused(tmp_path, capsys):
    images = write_classes(tmp_path / "x", "abc", 4)
    source, target = write_list(images, "s.txt", "012"), write_list(images, "t.txt", "120")
    message = "class folder 'a' has the number 1"
    with pytest.raises(InputError, match=message):
        api.adapt(source, target, tmp_path / "run", **QUICK)
    with pytest.raises(InputError, match=message):
        api.adapt(source, source, tmp_path / "run", **QUICK).evaluate(target)
    for file in (source, target):
        c2dan("prepare", file, "--out", tmp_path / file.stem, "--size", 8)
    pair = ["--source", tmp_path / "s", "--target", tmp_path / "t", "--backbone", "small"]
    assert message in refusal(capsys, "nets", *pair, "--out", tmp_path / "nets")
