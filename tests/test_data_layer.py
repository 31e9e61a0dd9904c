import shutil

import h5py
import numpy as np
import pytest
from helpers import last_value, layer, make_net, run_caffe, weights_in, write_classes, write_lmdb

import caffe
from c2dan.data_prep.folders import read_folder
from c2dan.data_prep.prepare import prepare


def data(source, tops="x y", batch=5, options="", transform=""):
    return layer(
        "Data",
        "",
        tops,
        f'data_param {{ source: "{source}" batch_size: {batch} {options} }} transform_param {{ {transform} }}',
    )


def numbered(path, labels):
    return write_lmdb(path, [np.full((1, 1, 1), i, np.uint8) for i in range(len(labels))], labels)


def read(net, blob, batches):
    return np.concatenate([net.forward()[blob].ravel().copy() for _ in range(batches)]).astype(int)


def test_each_epoch_is_a_new_order_of_every_record(tmp_path):
    net = make_net(data(numbered(tmp_path / "db", range(23)), options="shuffle: true"))
    epochs = read(net, "x", 23).reshape(5, 23)
    assert (np.sort(epochs) == np.arange(23)).all() and len({tuple(epoch) for epoch in epochs}) == 5


def test_one_stream_stays_paired_and_another_does_not(tmp_path):
    first, second = numbered(tmp_path / "a", range(23)), numbered(tmp_path / "b", range(23))
    text = data(first, "a", options="shuffle: true") + data(second, "b", options="shuffle: true")
    out = make_net(text + data(second, "c", options="shuffle: true shuffle_stream: 1")).forward()
    assert (out["a"] == out["b"]).all() and (out["a"] != out["c"]).any()


def test_training_in_class_order_is_refused_unless_asked_for(tmp_path):
    ordered = numbered(tmp_path / "ordered", np.arange(200) // 20)
    with pytest.raises(caffe.Error, match="ordered is stored in class order"):
        make_net(data(ordered))
    assert list(read(make_net(data(ordered, options="shuffle: false")), "x", 2)) == list(range(10))
    lopsided = np.random.default_rng(0).random(200) < 0.1
    assert list(read(make_net(data(numbered(tmp_path / "mixed", lopsided))), "y", 40)) == list(
        lopsided
    )


def test_crops_mirrors_and_the_mean_image(tmp_path):
    image, mean = np.random.default_rng(0).integers(0, 255, (2, 2, 4, 5), np.uint8)
    (tmp_path / "mean").write_bytes(caffe.io.array_to_blobproto(mean[None]).SerializeToString())
    source, centred = write_lmdb(tmp_path / "db", [image], [0]), (image.astype("f4") - mean) / 2
    transform = f'crop_size: 3 scale: 0.5 mean_file: "{tmp_path / "mean"}"'
    crops = [centred[:, y : y + 3, x : x + 3] for y in range(2) for x in range(3)]
    seen = make_net(data(source, batch=300, transform=transform + " mirror: true")).forward()["x"]
    assert {x.tobytes() for x in seen} == {
        x[..., ::step].tobytes() for x in crops for step in (1, -1)
    }
    assert (
        make_net(data(source, transform=transform), phase=caffe.TEST).forward()["x"] == crops[1]
    ).all()


def test_classes_are_matched_by_name(tmp_path):
    for name, classes in {
        "source": ["ant", "back_pack", "cat"],
        "target": ["Back Pack", "Cat"],
    }.items():
        prepare(
            read_folder(write_classes(tmp_path / f"{name}_images", classes, 2)), tmp_path / name, 4
        )
    net = make_net(
        data(tmp_path / "target", batch=4, options=f'classes_from: "{tmp_path / "source"}"')
    )
    assert sorted(read(net, "y", 1)) == [1, 1, 2, 2]
    with pytest.raises(caffe.Error, match="the class 'ant'"):
        make_net(
            data(tmp_path / "source", batch=6, options=f'classes_from: "{tmp_path / "target"}"')
        ).forward()


def test_missing_empty_cut_and_uneven_databases_are_refused_by_path(tmp_path):
    write_lmdb(tmp_path / "empty", [], [])
    write_lmdb(tmp_path / "uneven", [np.zeros((1, n, 200), np.uint8) for n in (200, 201)], [0, 1])
    cut = shutil.copytree(tmp_path / "uneven", tmp_path / "cut") / "data.mdb"
    cut.write_bytes(cut.read_bytes()[:30000])
    for name, cause in {
        "missing": "no LMDB",
        "empty": "is empty",
        "cut": "cut short",
        "uneven": "differ in size",
    }.items():
        with pytest.raises(caffe.Error, match=cause) as error:
            make_net(data(tmp_path / name)).forward()
        assert str(tmp_path / name) in str(error.value)


def test_hdf5_rows_are_shuffled_scored_once_and_resumed(tmp_path):
    for name, rows in (("a", range(7)), ("b", range(7, 11))):
        with h5py.File(tmp_path / name, "w") as file:
            file["x"] = np.array(rows, "f4")[:, None]
    (tmp_path / "list").write_text(f"{tmp_path / 'a'}\n{tmp_path / 'b'}\n")
    source = layer(
        "HDF5Data",
        "",
        "x",
        f'hdf5_data_param {{ source: "{tmp_path / "list"}" batch_size: 3 shuffle: true }}',
    )
    epochs = read(make_net(source), "x", 11).reshape(3, 11)
    assert (np.sort(epochs) == np.arange(11)).all() and len(set(map(tuple, epochs))) == 3
    head = layer("InnerProduct", "x", "y", "inner_product_param { num_output: 1 }") + layer(
        "EuclideanLoss", "y x", "loss"
    )
    (tmp_path / "net").write_text(source + head)
    (tmp_path / "solver").write_text(
        'net: "net" base_lr: 0.001 lr_policy: "fixed" max_iter: 9 snapshot: 5'
    )
    run_caffe("train", "-solver", "solver", cwd=tmp_path)
    whole = weights_in(tmp_path / "solver_iter_9.caffemodel")
    run_caffe("train", "-solver", "solver", "-snapshot", "solver_iter_5.solverstate", cwd=tmp_path)
    assert weights_in(tmp_path / "solver_iter_9.caffemodel") == whole
    ((weight,), (bias,)) = whole["InnerProducty"]
    log = run_caffe("test", "-model", "net", "-weights", "solver_iter_9.caffemodel", cwd=tmp_path)
    assert last_value(log, "loss") == pytest.approx(
        np.mean(((weight - 1) * np.arange(11) + bias) ** 2) / 2, rel=1e-4
    )


def test_a_slice_parts_unequal_batches_where_they_were_joined():
    pooled = layer("Concat", "a b", "both", "concat_param { concat_dim: 0 }") + layer(
        "TanH", "both", "f"
    )
    batches = {"a": np.zeros((6, 2)), "b": np.ones((2, 2))}
    out = make_net(
        pooled + layer("Slice", "f", "s t", "slice_param { slice_dim: 0 }"), **batches
    ).forward()
    assert not out["s"].any() and out["t"].all() and len(out["s"]) == 6
    wrong = layer("Slice", "f", "s t", "slice_param { axis: 0 slice_point: 4 }") + layer(
        "MMDLoss", "s t", "loss"
    )
    with pytest.raises(caffe.Error, match=r"cuts at row 4, but .* joined its batches at row 6"):
        make_net(pooled + wrong, **batches)


def test_a_slice_of_other_data_cuts_as_upstreams_does():
    inputs = {"a": np.zeros((6, 1)), "b": np.zeros((2, 1)), "x": np.zeros((8, 1))}
    joined = layer("Concat", "a b", "ab", "concat_param { axis: 0 }")
    for point, loss in (("", ""), ("slice_point: 4", layer("EuclideanLoss", "s t", "loss"))):
        halves = layer("Slice", "x", "s t", f"slice_param {{ axis: 0 {point} }}")
        assert make_net(joined + halves + loss, **inputs).blobs["s"].shape[0] == 4
