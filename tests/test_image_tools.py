"""convert_imageset, compute_image_mean, ImageData layers and encoded LMDBs."""

import re

import cv2
import h5py
import numpy as np
import pytest
from helpers import last_value, layer, make_net, run_caffe, write_classes

import caffe
from c2dan.data_prep.database import read_records
from c2dan.tools.cli.upstream_tools import compute_image_mean, convert_imageset
from caffe.proto import caffe_pb2


@pytest.fixture
def listed(tmp_path):
    """Six images in a list as Windows saves it, with class names for labels."""
    paths = sorted(write_classes(tmp_path / "images", ["bike", "mug"], 3).glob("*/*"), reverse=True)
    lines = [f"{path.parent.name}\\{path.name}  {path.parent.name} \r\n" for path in paths]
    (tmp_path / "list.txt").write_bytes("".join(["\ufeff", *lines]).encode())
    return np.array([cv2.imread(str(path)).transpose(2, 0, 1) for path in paths])


def convert(folder, *flags, out="db", file="list.txt"):
    return convert_imageset([*flags, str(folder / "images"), str(folder / file), str(folder / out)])


def data(source, batch=6, tops="x y", rest=""):
    return layer(
        "Data", "", tops, f'data_param {{ source: "{source}" batch_size: {batch} }} {rest}'
    )


def image_data(folder, options="", file="list.txt", batch=6):
    return layer(
        "ImageData",
        "",
        "x y",
        f'image_data_param {{ source: "{folder / file}" '
        f'root_folder: "{folder / "images"}" batch_size: {batch} {options} }}',
    )


@pytest.mark.parametrize(
    "flags",
    [[], ["-encoded"], ["--encode_type=png", "-noshuffle", "--gray=false", "-backend", "lmdb"]],
)
def test_records_keep_the_lists_order(listed, tmp_path, flags):
    assert convert(tmp_path, *flags) == 0
    key, first = next(read_records(tmp_path / "db"))
    assert key == b"00000000_mug/2.png" and first.encoded == bool(flags)
    out = make_net(data(tmp_path / "db")).forward()
    assert (out["x"] == listed).all() and list(out["y"]) == [1, 1, 1, 0, 0, 0]
    assert compute_image_mean([str(tmp_path / "db"), str(tmp_path / "mean")]) == 0
    mean = caffe.io.blobproto_to_array(
        caffe_pb2.BlobProto.FromString((tmp_path / "mean").read_bytes())
    )
    np.testing.assert_allclose(mean[0], listed.mean(axis=0), rtol=1e-6)


def test_grey_resized_and_shuffled(listed, tmp_path):
    assert (
        convert(
            tmp_path, "-gray", "-shuffle", "-resize_height", "5", "--resize_width=7", "-encoded"
        )
        == 0
    )
    out = make_net(data(tmp_path / "db")).forward()
    assert out["x"].shape == (6, 1, 5, 7) and list(out["y"]) != [1, 1, 1, 0, 0, 0]
    assert ((out["x"].mean(axis=(1, 2, 3)) > 75) == out["y"]).all()
    assert (
        make_net(data(tmp_path / "db", rest="transform_param { force_color: true }"))
        .forward()["x"]
        .shape[1]
        == 3
    )


def test_refusals_write_nothing(listed, tmp_path, capsys):
    cv2.imwrite(str(tmp_path / "images/bike/0.png"), np.zeros((3, 3), np.uint8))
    for flags, options, message in [
        ([], {"file": "absent.txt"}, "absent.txt"),
        (["-resize_width=4"], {}, "both"),
        (["-check_size"], {}, "bike/0.png"),
    ]:
        assert convert(tmp_path, *flags, **options) == 1 and message in capsys.readouterr().err
        assert not (tmp_path / "db").exists()
    assert convert(tmp_path) == 0 and convert(tmp_path) == 1
    assert (
        compute_image_mean([str(tmp_path / "db"), str(tmp_path / "mean")]) == 1
        and not (tmp_path / "mean").exists()
    )


def test_image_data_reads_the_same_list_and_sees_changed_files(listed, tmp_path):
    out = make_net(image_data(tmp_path)).forward()
    assert (out["x"] == listed).all() and list(out["y"]) == [1, 1, 1, 0, 0, 0]
    cv2.imwrite(str(tmp_path / "images/mug/2.png"), np.full((9, 9), 7, np.uint8))
    out = make_net(image_data(tmp_path, "new_height: 4 new_width: 5 is_color: false")).forward()
    assert out["x"].shape == (6, 1, 4, 5) and (out["x"][0] == 7).all()


def test_image_data_names_bad_input_before_the_first_batch(listed, tmp_path):
    (tmp_path / "images/bike/0.png").write_bytes(b"")
    with pytest.raises(
        caffe.Error, match=r"(?s)Layer 'ImageDatax y'.*bike/0\.png: the file is empty"
    ):
        make_net(image_data(tmp_path, batch=1))
    (tmp_path / "net").write_text(image_data(tmp_path, file="absent.txt"))
    assert "absent.txt" in run_caffe("time", "-model", tmp_path / "net", status=1)
    (tmp_path / "bare.txt").write_text("mug/0.png\n")
    with pytest.raises(caffe.Error, match="without a label"):
        make_net(
            image_data(tmp_path, file="bare.txt")
            + layer("Flatten", "x", "flat")
            + layer("Accuracy", "flat y", "accuracy")
        ).forward()


def test_a_test_set_that_lacks_a_class_is_matched_by_name(listed, tmp_path):
    """Alone in its list, `Mug` is label 0 there, and 1 in training. No prototxt says so."""
    (tmp_path / "mugs.txt").write_text("".join(f"mug/{i}.png Mug\n" for i in range(3)))
    assert convert(tmp_path, out="mugs", file="mugs.txt") == 0
    head = layer("Power", "x", "small", "power_param { scale: 0.01 shift: -0.75 }") + layer(
        "InnerProduct", "small", "scores", "inner_product_param { num_output: 2 }"
    )
    (tmp_path / "train").write_text(
        image_data(tmp_path) + head + layer("SoftmaxWithLoss", "scores y", "loss")
    )
    (tmp_path / "test").write_text(
        data(tmp_path / "mugs") + head + layer("Accuracy", "scores y", "accuracy")
    )
    (tmp_path / "solver").write_text(
        'train_net: "train" test_net: "test" test_iter: 1 test_interval: 9 max_iter: 9 base_lr: 0.1 lr_policy: "fixed"'
    )
    assert last_value(run_caffe("train", "-solver", "solver", cwd=tmp_path), "accuracy") == 1
    scoring = ["test", "-model", "test", "-weights", "solver_iter_9.caffemodel"]
    assert last_value(run_caffe(*scoring, cwd=tmp_path), "accuracy") == 1
    (tmp_path / "mugs/classes.txt").write_text("cup\n")
    assert "shares no class name" in run_caffe(*scoring, cwd=tmp_path, status=1)


def write_numbered(folder, labels, name="list.txt", start=""):
    """Image i is one pixel of value i."""
    (folder / "images").mkdir(exist_ok=True)
    for i in range(len(labels)):
        cv2.imwrite(str(folder / f"images/{i}.png"), np.full((1, 1), i, np.uint8))
    (folder / name).write_text("".join(f"{start}{i}.png {n}\n" for i, n in enumerate(labels)))


def test_the_advice_on_class_order_keeps_every_kind_of_layer_paired(tmp_path):
    write_numbered(tmp_path, np.arange(200) // 20)
    with pytest.raises(caffe.Error, match="class order") as refused:
        make_net(image_data(tmp_path))
    advice = re.search("this one '(.*?)'", str(refused.value))[1]
    assert convert(tmp_path) == 0
    for part in range(2):
        with h5py.File(tmp_path / f"{part}.h5", "w") as file:
            file["h"] = 100 * part + np.arange(100, dtype="f4")
    (tmp_path / "h5.txt").write_text(f"{tmp_path}/0.h5\n{tmp_path}/1.h5")
    text = image_data(tmp_path, advice) + image_data(tmp_path, advice).replace(
        '"x"', '"u"'
    ).replace('"y"', '"v"')
    for kind, top, source in (("Data", "d", "db"), ("HDF5Data", "h", "h5.txt")):
        fields = f'{{ source: "{tmp_path / source}" batch_size: 6 {advice} }}'
        text += layer(kind, "", top, f"{'hdf5_' * (top == 'h')}data_param {fields}")
    out = make_net(text).forward()
    (order,) = {tuple(out[top].reshape(6, -1)[:, 0]) for top in "xudh"}
    assert order != tuple(range(6))


def test_lists_shuffle_independently_whatever_their_names(tmp_path):
    orders = []
    for name in ("list.txt", "renamed.txt"):
        write_numbered(tmp_path, [0] * 50, name)
        first = image_data(tmp_path, "shuffle: true", name)
        caffe.set_random_seed(1)
        out = make_net(first + first.replace('"x"', '"u"').replace('"y"', '"v"')).forward()
        orders.append([out[top][:, 0].ravel().tolist() for top in "xu"])
    assert orders[0] == orders[1] and orders[0][0] != orders[0][1]


@pytest.mark.parametrize(
    ("root", "start"), [("images", "/"), ("images/", ""), ("ima", "ges/"), ("", "images/")]
)
def test_root_and_path_are_joined_as_text(tmp_path, monkeypatch, root, start):
    monkeypatch.chdir(tmp_path)
    write_numbered(tmp_path, [0, 1], start=start)
    assert convert_imageset([root, "list.txt", "db"]) == 0
    fields = f'image_data_param {{ source: "list.txt" root_folder: "{root}" batch_size: 2 }}'
    for text in (data("db", 2), layer("ImageData", "", "x y", fields)):
        assert make_net(text).forward()["x"][:, 0].ravel().tolist() == [0, 1]


@pytest.mark.parametrize(("label", "ignored"), [(-1, True), (-1, False), (2, False)])
def test_labels_are_ignored_or_refused_before_the_first_iteration(tmp_path, label, ignored):
    write_numbered(tmp_path, [0, 1] * 20 + [label])
    assert convert(tmp_path) == 0
    head = layer("InnerProduct", "x", "scores", "inner_product_param { num_output: 2 }")
    head += layer(
        "SoftmaxWithLoss", "scores y", "loss", "loss_param { ignore_label: -1 }" * ignored
    )
    head += layer("Silence", "y", "")
    for text, place in (
        (image_data(tmp_path), r"list\.txt, line 41"),
        (data(tmp_path / "db"), "db, record 00000040_40"),
    ):
        (tmp_path / "solver").write_text(
            f"net_param {{ {text + head} }} base_lr: 0.001 lr_policy: 'fixed'"
        )
        if ignored:
            solver = caffe.get_solver(tmp_path / "solver")
            solver.step(8)
            assert solver.net.params["InnerProductscores"][0].data.any()
        else:
            with pytest.raises(caffe.Error, match=f"{place}.*label {label} is not"):
                caffe.get_solver(tmp_path / "solver")
