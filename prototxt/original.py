"""The original DAN code's set-up, in only the fields that its build (a Caffe of 2016) parses."""

from dataclasses import replace
from typing import Any

from caffe import NetSpec
from caffe import layers as L
from caffe.proto import caffe_pb2

from .files import check, readable
from .nets import TEST_BATCH, deploy_net, train_val_net
from .recipe import Recipe
from .solver import solver

ORIGINAL_METHODS = ("dan", "source-only")
PORTABLE_BACKBONES = ("caffenet", "alexnet", "resnet50", "small")
MMD_FIELDS = {"kernel_num": 5, "kernel_mul": 2, "fix_gamma": False}
NOT_ADAPTED = ("slice_fc6", "mmd_fc6")
WEIGHTS_NOTE = "# The original's solver cannot name pretrained weights: pass -weights.\n"
PROBE_ROWS = 4


def scoring_batch(images: int) -> int:
    """It divides the test set, since the original would fill its last batch with repeats."""
    return max(rows for rows in range(1, TEST_BATCH + 1) if images % rows == 0)


def read_from_list(layer: Any, recipe: Recipe) -> None:
    """Turns the Data layer `source`, `target` or `test` into ImageData on the list of that name."""
    channels, height, width = (recipe.source if layer.name == "source" else recipe.target).shape
    training = layer.name != "test"
    layer.type = "ImageData"
    layer.image_data_param.CopyFrom(
        caffe_pb2.ImageDataParameter(
            source=f"{layer.name}.txt",
            batch_size=layer.data_param.batch_size
            if training
            else scoring_batch(recipe.target.count),
            shuffle=training,
            new_height=height,
            new_width=width,
            is_color=channels != 1,
        )
    )
    layer.ClearField("data_param")


def original_net(recipe: Recipe) -> Any:
    ours = train_val_net(recipe)
    net = caffe_pb2.NetParameter(name=ours.name)
    for layer in ours.layer:
        if layer.name in NOT_ADAPTED:
            continue
        if layer.type == "Data":
            read_from_list(layer, recipe)
        if layer.type == "MMDLoss":
            layer.mmd_param.CopyFrom(caffe_pb2.MMDParameter(**MMD_FIELDS))
        net.layer.append(layer)
        if layer.name == "target":  # The original's ImageData must have a label top.
            net.layer[-1].top.append("no_label")
            net.layer.add(
                name="silence", type="Silence", bottom=["no_label"], include=layer.include
            )
    return net


def on_device(gpu: int | None) -> dict[str, Any]:
    """Always stated: Caffe's versions disagree on where a solver without a mode runs."""
    return {"solver_mode": "CPU"} if gpu is None else {"solver_mode": "GPU", "device_id": gpu}


def original_solver(recipe: Recipe, gpu: int | None, snapshots: bool) -> Any:
    param = solver(replace(recipe, weights=None))
    param.MergeFrom(caffe_pb2.SolverParameter(**on_device(gpu)))
    param.display = max(1, min(param.display, recipe.settings.iterations // 20))
    if param.test_iter:
        param.test_iter[0] = recipe.target.count // scoring_batch(recipe.target.count)
    if not snapshots:
        param.snapshot, param.snapshot_after_train = 0, False
    return param


def original_prototxts(recipe: Recipe, gpu: int | None, snapshots: bool) -> dict[str, str]:
    check(recipe)
    note = WEIGHTS_NOTE if recipe.weights else ""
    return {
        "solver.prototxt": note + readable(original_solver(recipe, gpu, snapshots)),
        "train_val.prototxt": readable(original_net(recipe)),
        "deploy.prototxt": readable(deploy_net(recipe)),
    }


def probe_solver(adapts: bool, gpu: int | None) -> str:
    """One step of a loss `probe` between rows of 0 and rows of 1. Every draw gives the same MMD."""
    net = NetSpec()
    net.zeros, net.ones = (
        L.DummyData(shape={"dim": [PROBE_ROWS, 8]}, data_filler={"value": value})
        for value in (0, 1)
    )
    net.probe = (
        L.MMDLoss(net.zeros, net.ones, mmd_param=MMD_FIELDS, loss_weight=1)
        if adapts
        else L.EuclideanLoss(net.zeros, net.ones)
    )
    return readable(
        caffe_pb2.SolverParameter(
            net_param=net.to_proto(),
            base_lr=0,
            lr_policy="fixed",
            max_iter=1,
            display=1,
            snapshot_after_train=False,
            **on_device(gpu),
        )
    )
