"""Training jobs for `caffe train`, in forms that both this build and stock Caffe can run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from timing import Finished

import caffe
from c2dan.prototxt.blocks import MSRA, Builder
from c2dan.prototxt.nets import training_net
from c2dan.prototxt.settings import Settings
from c2dan.prototxt.solver import solver
from c2dan.tools.original import measure
from c2dan.tools.runs.recipes import write_nets

ADAPTATION_LAYERS = ("MMDLoss", "DomainConfusionLoss", "EntropyLoss")


def without_adaptation(net: Any) -> Any:
    """What stock Caffe can parse: the same pooled batch and backward pass, without the new losses."""
    for layer in net.layer:
        if layer.type == "Data":
            layer.data_param.ClearField("shuffle")
            layer.data_param.ClearField("shuffle_stream")
        if layer.type in ADAPTATION_LAYERS:
            silence = type(layer)(name=layer.name, type="Silence", bottom=layer.bottom)
            layer.CopyFrom(silence)
    return net


def vgg_like(source: Path) -> Any:
    """Eight 3 x 3 convolutions with batch norm, all trained, on 16 crops of 112."""
    net, layers = Builder(new_rate=1), caffe.layers
    x, labels = layers.Data(
        source=str(source),
        backend="LMDB",
        batch_size=16,
        ntop=2,
        transform_param={"crop_size": 112, "scale": 0.01},
    )
    for number, outputs in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
        x = net.add(
            f"conv{number}",
            layers.Convolution(x, num_output=outputs, kernel_size=3, pad=1, weight_filler=MSRA),
        )
        x = net.add(f"norm{number}", layers.BatchNorm(x, in_place=True))
        x = net.relu(
            f"relu{number}",
            net.add(f"scale{number}", layers.Scale(x, bias_term=True, in_place=True)),
        )
        if number % 2:
            x = net.max_pool(f"pool{number}", x, 2)
    net.add("loss", layers.SoftmaxWithLoss(net.linear("scores", x, 31), labels))
    return net.spec.to_proto()


def write_job(
    folder: Path,
    source: Path,
    target: Path,
    options: Settings,
    stock: bool = False,
    net: Any = None,
    **settings: Any,
) -> Path:
    """A solver that only trains: no test and no snapshot. It logs about ten times."""
    recipe = write_nets(source, target, folder, options)
    param = solver(replace(recipe, scaling=None) if net else recipe)
    net = net or training_net(recipe)
    for field in ("net", "test_iter", "test_interval", "snapshot"):
        param.ClearField(field)
    param.display, param.snapshot_after_train = max(1, recipe.settings.iterations // 10), False
    param.MergeFrom(type(param)(**{"solver_mode": "CPU"} | settings))
    param.train_net_param.CopyFrom(without_adaptation(net) if stock else net)
    (folder / "job.prototxt").write_text(str(param))
    return folder / "job.prototxt"


def step_seconds(run: Finished) -> float:
    seconds = measure.step_seconds(run.output.splitlines())
    assert seconds is not None, "The job logged fewer than two updates."
    return seconds
