"""Files pass both ways between this build and a stock one. C2DAN_STOCK_CAFFE names its bin folder."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, c2dan, last_value, layer, run_caffe, weights_in

import caffe
from c2dan import Run
from c2dan.data_prep.database import read_records
from c2dan.layers import numpy_layers
from c2dan.tools.cli.upstream_tools import compute_image_mean, convert_imageset

STOCK = os.environ.get("C2DAN_STOCK_CAFFE")
pytestmark = pytest.mark.skipif(not STOCK, reason="C2DAN_STOCK_CAFFE names no stock build")
SOLVER = """net: "net" base_lr: 0.01 momentum: 0.9 lr_policy: "fixed" max_iter: 10
snapshot: 5 snapshot_prefix: "solver" solver_mode: CPU random_seed: 0"""


@pytest.fixture(autouse=True)
def workplace(domains, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = sorted((domains / "source_images").glob("*/*"), key=lambda path: path.name)
    Path("list").write_text(
        "".join(f"{path} {'abc'.index(path.parent.name[0])}\n" for path in paths)
    )
    Path("solver").write_text(SOLVER)


def stock(program, *arguments):
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "LD_PRELOAD")
    }
    done = subprocess.run(
        [Path(STOCK, program), *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stderr


def write_net(source):
    text = layer(
        "Data",
        "",
        "x y",
        f'data_param {{ source: "{source}" backend: LMDB batch_size: 6 }} '
        'transform_param { mean_file: "mean" scale: 0.02 }',
    )
    text += layer(
        "Convolution",
        "x",
        "a",
        "convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: 'msra' } }",
    ) + layer("ReLU", "a", "a")
    text += layer("InnerProduct", "a", "scores", "inner_product_param { num_output: 3 }")
    Path("net").write_text(text + layer("SoftmaxWithLoss", "scores y", "loss"))


def test_both_converters_write_the_same_records_and_mean():
    stock("convert_imageset", "", "list", "theirs")
    stock("compute_image_mean", "theirs", "their_mean")
    assert convert_imageset(["", "list", "ours"]) == compute_image_mean(["theirs", "our_mean"]) == 0
    for (key, ours), (their_key, theirs) in zip(
        read_records(Path("ours")), read_records(Path("theirs")), strict=True
    ):
        assert (key, ours.data, ours.label) == (their_key, theirs.data, theirs.label)
    means = (
        caffe.proto.caffe_pb2.BlobProto.FromString(Path(name).read_bytes())
        for name in ("our_mean", "their_mean")
    )
    assert_close(*map(caffe.io.blobproto_to_array, means), 1e-6)


@pytest.mark.parametrize("flags", [[], ["-encoded"]])
def test_stock_files_open_and_resume_here(flags):
    stock("convert_imageset", *flags, "", "list", "db")
    stock("compute_image_mean", "db", "mean")
    write_net("db")
    stock("caffe", "train", "-solver", "solver")
    model = Path("solver_iter_10.caffemodel")
    theirs, their_loss = (
        weights_in(model),
        last_value(
            stock("caffe", "test", "-model", "net", "-weights", model, "-iterations", 5), "loss"
        ),
    )
    assert last_value(
        run_caffe("test", "-model", "net", "-weights", model), "loss"
    ) == pytest.approx(their_loss, rel=1e-3)
    model.unlink()
    run_caffe("train", "-solver", "solver", "-snapshot", "solver_iter_5.solverstate")
    for name, blobs in weights_in(model).items():
        assert_close(np.array(blobs[0]), theirs[name][0], 1e-4)


def test_our_files_open_and_resume_in_stock(domains):
    assert compute_image_mean([str(domains / "source"), "mean"]) == 0
    write_net(domains / "source")
    run_caffe("train", "-solver", "solver")
    ours = weights_in(Path("solver_iter_10.caffemodel"))
    stock("caffe", "train", "-solver", "solver", "-snapshot", "solver_iter_5.solverstate")
    for name, blobs in weights_in(Path("solver_iter_10.caffemodel")).items():
        assert_close(np.array(blobs[0]), ours[name][0], 1e-4)


def test_a_deployed_model_gives_the_same_output_in_stock(domains):
    c2dan(
        "adapt",
        "--source",
        domains / "source",
        "--target",
        domains / "target",
        "--backbone",
        "small",
        "--iterations",
        9,
        "--out",
        "run",
    )
    images = np.random.default_rng(0).normal(size=(1, 3, 8, 8))
    np.save("images.npy", images)
    stock(
        "python",
        "-c",
        "import caffe, numpy as np; net = caffe.Net('run/deploy.prototxt', 1, weights='run/model.caffemodel'); "
        "np.save('out', net.forward(data=np.load('images.npy'))['prob'])",
    )
    assert_close(
        Run("run").model.net.forward(data=images.repeat(16, 0))["prob"][:1],
        np.load("out.npy"),
        1e-5,
    )


def test_the_numpy_layers_file_drops_into_stock_pycaffe():
    shutil.copy(numpy_layers.__file__, "dropped.py")

    def python(name, bottoms, tops, rest="loss_weight: 1", options="{}"):
        return layer(
            "Python",
            bottoms,
            tops,
            f"{rest} python_param {{ module: 'dropped' layer: '{name}' param_str: '{options}' }}",
        )

    text = layer(
        "DummyData",
        "",
        "x domains",
        "dummy_data_param { shape { dim: [8, 5] } shape { dim: 8 } "
        "data_filler { type: 'gaussian' } data_filler { value: 1 } }",
    )
    text += layer(
        "InnerProduct",
        "x",
        "f",
        "inner_product_param { num_output: 4 weight_filler { type: 'xavier' } }",
    ) + layer("Slice", "f", "s t", "slice_param { axis: 0 }")
    text += python("MMDLoss", "s t", "mmd") + python(
        "EntropyLoss", "t", "entropy", options='{"from_logits": true}'
    )
    Path("net").write_text(
        text + python("DomainConfusionLoss", "f domains", "domain confusion", "loss_weight: [1, 1]")
    )
    Path("solver").write_text(SOLVER.replace("max_iter: 10", "max_iter: 200 display: 199"))
    log = stock("python", "-c", "import caffe; caffe.get_solver('solver').step(200)")
    assert (
        np.isfinite(last_value(log, "mmd"))
        and last_value(log, "entropy") < 1.15
        and last_value(log, "domain") < 0.3
    )
