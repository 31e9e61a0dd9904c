import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2dan.data_prep.errors import InputError
from c2dan.data_prep.lists import read_list
from c2dan.data_prep.samples import class_key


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
        ("a.jpg 0\nb.jpg -4", "line 2.*-4"),
        ("a.jpg 0\nb.jpg 1\nc.jpg l", "line 3.*'l'"),
        ("a.jpg 0 1\nb.jpg 1 1", "line 1.*'0 1'"),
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
    assert [(path, class_key(label)) for path, label in found] == [
        (path, class_key(label)) for path, label in rows
    ]
