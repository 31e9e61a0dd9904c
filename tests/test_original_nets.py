"""Nets, solvers and weights in the original DAN code's manner run here, and ours run there."""

import json
import shlex
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from google.protobuf import text_format
from helpers import c2dan, last_value, layer, refusal, run_caffe, weights_in, write_classes

import caffe
from c2dan.data_prep.database import read_records
from c2dan.prototxt.original import PORTABLE_BACKBONES
from c2dan.tools.models.pretrained import layers_in
from c2dan.tools.runs.caffe_log import logged_curves
from caffe.proto import caffe_pb2

TRAIN, TEST = "include: { phase: TRAIN }", "include: { phase: TEST }"
MMD = "loss_weight: {} mmd_param {{ kernel_num: 5 kernel_mul: 2.0 fix_gamma: false }}"
# As the original's: it asks for a GPU, tests before training, and saves nothing at the end.
SOLVER = """net: "./net.prototxt" test_iter: 21 test_interval: 100 base_lr: 0.001 momentum: 0.9
lr_policy: "inv" gamma: 0.001 power: 0.75 display: 1 max_iter: 200 snapshot: 100
snapshot_prefix: "./saved" solver_mode: GPU snapshot_after_train: false random_seed: 0"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lists():
    """In class order, as the original's are. The target is tinted."""
    for seed, (name, count) in enumerate([("source", 10), ("target", 7)]):
        paths = sorted(write_classes(Path(name), "abc", count, seed).glob("*/*"))
        Path(f"{name}.txt").write_text(
            "".join(f"./{path} {'abc'.index(path.parent.name)}\n" for path in paths)
        )
    for path in paths:
        cv2.imwrite(str(path), cv2.imread(str(path)) + np.uint8([30, 0, 0]))
    mean = caffe.io.array_to_blobproto(np.full((1, 3, 10, 10), 110.0))
    Path("mean.binaryproto").write_bytes(mean.SerializeToString())
    Path("solver.prototxt").write_text(SOLVER)


def images(name, tops, rows, phase):
    return layer(
        "ImageData",
        "",
        tops,
        f'image_data_param {{ source: "./{name}.txt" batch_size: {rows} shuffle: true '
        "new_height: 10 new_width: 10 } transform_param { crop_size: 8 scale: 0.02 "
        f'mean_file: "./mean.binaryproto" mirror: {str(phase == TRAIN).lower()} }} {phase}',
        name=f"{name} images",
    )


def linear(bottom, top, outputs, phase="", shared=None):
    names = [f'name: "{shared}_{part}"' if shared else "" for part in "wb"]
    return layer(
        "InnerProduct",
        bottom,
        top,
        f"param {{ {names[0]} lr_mult: 10 decay_mult: 1 }} param {{ {names[1]} lr_mult: 20 }} "
        f'inner_product_param {{ num_output: {outputs} weight_filler {{ type: "gaussian" std: 0.05 }} '
        f'bias_filler {{ type: "constant" value: 0.1 }} }} {phase}',
        name=f"make {top}",
    )


def two_streams():
    """One classifier in two layers with shared weights, and a Split that stands in for the Slice."""
    return (
        images("source", "xs y", 8, TRAIN)
        + images("target", "xt unused", 8, TRAIN)
        + layer("Silence", "unused", "", TRAIN)
        + images("target", "x y", 1, TEST)
        + layer("Concat", "xs xt", "x", f"concat_param {{ concat_dim: 0 }} {TRAIN}")
        + linear("x", "f", 16)
        + layer("ReLU", "f", "f", name="relu of f")
        + layer("Split", "f", "fs", TEST)
        + layer("Slice", "f", "fs ft", f"slice_param {{ slice_dim: 0 }} {TRAIN}")
        + linear("fs", "zs", 3, shared="classifier")
        + linear("ft", "zt", 3, TRAIN, shared="classifier")
        + layer("Accuracy", "zs y", "accuracy", TEST)
    )


def dan(weight):
    return (
        two_streams()
        + layer("SoftmaxWithLoss", "zs y", "class_loss", TRAIN)
        + layer("MMDLoss", "fs ft", "mmd", f"{MMD.format(weight)} {TRAIN}", name="mmd")
        + layer("MMDLoss", "zs zt", "mmd_of_scores", f"{MMD.format(weight)} {TRAIN}")
    )


def jan(weight):
    """Its JMMDLoss also takes the source's labels, and has a top for each gradient."""
    fields = (
        "kernel_num: 5 kernel_mul: 2.0 label_kernel_num: 1 label_kernel_mul: 2.0 fix_gamma: false "
    )
    fields += "sigma: 1.3 auto_sigma: false label_kernel_mode: PROB_RBF label_back_propagate: true"
    rest = f"loss_weight: {weight} loss_weight: {weight} jmmd_param {{ {fields} }} {TRAIN}"
    return (
        two_streams()
        + layer("SoftmaxWithLoss", "zs y", "class_loss", TRAIN)
        + layer("Softmax", "zs", "ps", TRAIN)
        + layer("Softmax", "zt", "pt", TRAIN)
        + layer("JMMDLoss", "fs ft ps pt y", "jmmd label_jmmd", rest)
    )


def rtn(weight):
    """The entropy has a negative weight behind a gradient reversal, and so is minimised."""

    def training(kind, bottoms, tops, rest=""):
        return layer(kind, bottoms, tops, f"{rest} {TRAIN}", name=tops)

    def reshape(bottom, top, dims):
        return training("Reshape", bottom, top, f"reshape_param {{ shape {{ dim: {dims} }} }}")

    return (
        two_streams()
        + linear("zs", "r1", 3, TRAIN)
        + training("ReLU", "r1", "r1")
        + linear("r1", "r2", 3, TRAIN)
        + training("Eltwise", "zs r2", "sum", "eltwise_param { coeff: 1 coeff: 1 }")
        + training("SoftmaxWithLoss", "sum y", "class_loss")
        + training("Softmax", "zt", "p")
        + training(
            "GradientScaler",
            "p",
            "reversed",
            "gradient_scaler_param { lower_bound: 0.0 upper_bound: 1.0 alpha: 10.0 max_iter: 50 }",
        )
        + training(
            "EntropyLoss",
            "reversed",
            "entropy",
            f"loss_weight: {-weight} entropy_param {{ threshold: 0.001 iterations_num: 0 }}",
        )
        + training("OuterProduct", "fs zs", "ps")
        + training("OuterProduct", "ft zt", "pt")
        + reshape("ps", "flat_s", [8, -1])
        + reshape("pt", "flat_t", [8, -1])
        + training("Concat", "flat_s flat_t", "flat", "concat_param { concat_dim: 0 }")
        + reshape("flat", "planes", [0, 1, 16, -1])
        + training("Pooling", "planes", "pool", "pooling_param { kernel_size: 2 stride: 2 }")
        + reshape("pool", "pairs", [8, -1])
        + training("Slice", "pairs", "js jt", "slice_param { slice_dim: 0 }")
        + training("MMDLoss", "js jt", "mmd", MMD.format(0.1))
    )


def train(net, *flags):
    Path("net.prototxt").write_text(net)
    log = run_caffe("train", "-solver", "solver.prototxt", "-cpu", *flags)
    Path("train.log").write_text(log)
    return logged_curves(Path())


@pytest.mark.parametrize(("net", "term"), [(dan, "mmd"), (jan, "jmmd"), (rtn, "entropy")])
def test_nets_in_the_originals_manner_train_and_adapt(lists, net, term):
    plain, adapted = train(net(0)), train(net(0.1))
    assert adapted["accuracy"][200] > 0.9 > adapted["accuracy"][0]
    before, after = (np.mean(list(run[term].values())[100:]) for run in (plain, adapted))
    assert after < before - 0.03


def field(number, value):
    """Protobuf's encoding, by hand: our schema gives these numbers other meanings."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    return varint(number << 3) + varint(value)


ORIGINAL_FIELDS = {
    "MMDLoss": field(147, field(1, 5) + field(2, 2.0) + field(3, 0)),
    "EntropyLoss": field(148, field(1, 0.001) + field(3, 0)),
    "GradientScaler": field(149, field(1, 0.0) + field(2, 1.0) + field(3, 10.0) + field(4, 50.0)),
    "OuterProduct": field(150, field(1, 5) + field(6, 2.0)),  # JMMD's options, on any layer
}


def resave_as_the_original(model):
    layers = caffe_pb2.NetParameter.FromString(model.read_bytes()).layer
    assert ORIGINAL_FIELDS.keys() <= {each.type for each in layers}
    for each in layers:
        for name in ("mmd_param", "entropy_param", "gradient_scaler_param", "data_param"):
            each.ClearField(name)
    model.write_bytes(
        b"".join(
            field(100, each.SerializeToString() + ORIGINAL_FIELDS.get(each.type, b""))
            for each in layers
        )
    )


def test_weights_and_snapshots_saved_by_the_original_load(lists):
    accuracy = train(rtn(0.1))["accuracy"][100]
    model, last = Path("saved_iter_100.caffemodel"), Path("saved_iter_200.caffemodel")
    weights, final = weights_in(model), weights_in(last)
    resave_as_the_original(model)
    last.unlink()

    assert layers_in(model.absolute()) == list(weights)
    net = caffe.Net("net.prototxt", caffe.TRAIN, weights=str(model))
    assert {
        name: [blob.data.ravel().tolist() for blob in blobs] for name, blobs in net.params.items()
    } == weights
    log = run_caffe("test", "-model", "net.prototxt", "-weights", model)
    assert last_value(log, "accuracy") == accuracy
    train(rtn(0.1), "-snapshot", "saved_iter_100.solverstate")
    assert weights_in(last) == final
    assert train(rtn(0.1), "-weights", model)["accuracy"][0] == accuracy


# Each is in the caffe.proto of thuml/Xlearn at commit 2bf8d60. Check any addition there.
PARSED_BY_THE_ORIGINAL = {
    "SolverParameter": "net test_iter test_interval test_initialization base_lr display max_iter "
    "lr_policy gamma power momentum weight_decay snapshot snapshot_prefix snapshot_after_train "
    "solver_mode device_id random_seed",
    "NetParameter": "name layer",
    "LayerParameter": "name type bottom top loss_weight param include transform_param concat_param "
    "batch_norm_param convolution_param dropout_param image_data_param inner_product_param "
    "input_param lrn_param mmd_param pooling_param scale_param slice_param",
    "NetStateRule": "phase",
    "ParamSpec": "lr_mult decay_mult",
    "BlobShape": "dim",
    "FillerParameter": "type std value",
    "TransformationParameter": "scale mirror crop_size mean_file mean_value",
    "BatchNormParameter": "use_global_stats",
    "ConcatParameter": "axis",
    "ConvolutionParameter": "num_output bias_term pad kernel_size stride group weight_filler",
    "DropoutParameter": "dropout_ratio",
    "ImageDataParameter": "source batch_size shuffle new_height new_width is_color",
    "InnerProductParameter": "num_output weight_filler bias_filler",
    "InputParameter": "shape",
    "LRNParameter": "local_size alpha beta",
    "MMDParameter": "kernel_num kernel_mul fix_gamma",
    "PoolingParameter": "pool pad kernel_size stride global_pooling",
    "ScaleParameter": "bias_term",
    "SliceParameter": "axis slice_point",
}


def unknown_fields(message):
    kind = message.DESCRIPTOR.name
    for descriptor, value in message.ListFields():
        if descriptor.name not in PARSED_BY_THE_ORIGINAL.get(kind, "").split():
            yield f"{kind}.{descriptor.name}"
        elif descriptor.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from unknown_fields(part)


def parsed(path):
    kind = caffe_pb2.SolverParameter if "solver" in path else caffe_pb2.NetParameter
    return text_format.Parse(Path(path).read_text(), kind())


def original_nets(source, target, *options, out="job"):
    return ["nets", "--original", "--source", source, "--target", target, "--out", out, *options]


@pytest.mark.parametrize("backbone", PORTABLE_BACKBONES)
@pytest.mark.parametrize("method", ["dan", "source-only"])
def test_nets_for_the_original_use_only_its_fields(domains, backbone, method):
    folders = domains / "source_images", domains / "target_images"
    c2dan(*original_nets(*folders, "--backbone", backbone, "--method", method))
    for name in ("solver", "train_val", "deploy"):
        assert not set(unknown_fields(parsed(f"job/{name}.prototxt")))


def test_the_default_is_the_originals_dan(domains, capsys):
    Path("webcam").symlink_to(domains / "source_images")  # The paper's lambda would be 0.1.
    c2dan(*original_nets("webcam", domains / "target_images", out="my job"))
    layers, solver = parsed("my job/train_val.prototxt").layer, parsed("my job/solver.prototxt")
    assert {each.name: each.loss_weight for each in layers if each.type == "MMDLoss"} == {
        "mmd_fc7": [1],
        "mmd_fc8": [1],
    }
    assert {spec.lr_mult for each in layers for spec in each.param} == {1, 2, 10, 20}
    readers = [each for each in layers if "Data" in each.type]
    assert [(each.type, len(each.top)) for each in readers] == [("ImageData", 2)] * 3
    assert solver.test_iter[0] * readers[-1].image_data_param.batch_size == 21
    assert solver.HasField("solver_mode") and solver.solver_mode == solver.GPU
    words = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert words[2] == str(Path("my job").absolute())
    assert words[-2:] == ["-weights", str(Path("models/caffenet.caffemodel").absolute())]


def test_lists_hold_the_domains_pixels_and_labels(domains):
    write_classes(Path('few, "odd" ones'), ["Cat", "BEE"], 2)
    c2dan(*original_nets(domains / "source", 'few, "odd" ones', "--backbone", "small"))
    rows = [line.split() for line in Path("job/source.txt").read_text().splitlines()]
    for (path, label), (_, datum) in zip(rows, read_records(domains / "source"), strict=True):
        assert cv2.imread(f"job/{path}").transpose(2, 0, 1).tobytes() == datum.data
        assert int(label) == datum.label
    classes = json.loads(Path("job/classes.json").read_text())
    tests = [line.split() for line in Path("job/test.txt").read_text().splitlines()]
    bright = [(classes[int(label)], cv2.imread(f"job/{path}").mean() > 75) for path, label in tests]
    assert sorted(bright) == [("bee", True)] * 2 + [("cat", False)] * 2


def test_target_labels_do_not_reach_training_and_the_folder_may_move(domains):
    files = sorted((domains / "target_images").glob("*/*"))
    Path("unlabelled.txt").write_text("".join(f"{path}\n" for path in reversed(files)))
    options = "--backbone", "small", "--iterations", 5, "--batch", 7, 5
    trained = []
    for name, target in (("a", domains / "target_images"), ("b", "unlabelled.txt")):
        c2dan(*original_nets(domains / "source", target, *options))
        Path("job").rename(name)
        run_caffe("train", "-solver", "solver.prototxt", "-cpu", cwd=name)
        trained.append(weights_in(Path(name, "snapshot_iter_5.caffemodel")))
    assert trained[0] == trained[1]
    assert Path("a/target.txt").read_text() == Path("b/target.txt").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "c2dan"], "dan or source-only, not c2dan"),
        (["--conventions", "paper"], "no --conventions"),
        (["--numpy-layers"], "no --numpy-layers"),
        (["--gamma", 0], "--gamma has no effect"),
    ],
)
def test_what_the_original_lacks_is_refused(domains, capsys, options, message):
    arguments = original_nets(domains / "source", domains / "target", "--backbone", "small")
    assert message in refusal(capsys, *arguments, *options)
    assert not Path("job").exists()


def test_a_used_folder_is_left_alone(domains, capsys):
    Path("job").mkdir()
    Path("job/solver.prototxt").write_text("mine")
    arguments = original_nets(domains / "source", domains / "target", "--backbone", "small")
    assert "exists already" in refusal(capsys, *arguments)
    assert Path("job/solver.prototxt").read_text() == "mine"
