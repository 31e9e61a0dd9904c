"""Work done through pycaffe. Prints seconds per call.

pycaffe_work.py  mmd ROWS WIDTH  |  resnet BATCH  |  step SOLVER
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import median_seconds

import caffe
from c2dan.prototxt.terms import CONVENTIONS
from c2dan.tools.models.forward import open_net
from c2dan.tools.models.pretrained import backbone_net

Work = Callable[[], object]
RANDOM = np.random.default_rng(0)


def mmd_net(rows: int, width: int) -> Any:
    spec = caffe.NetSpec()
    spec.source, spec.target = caffe.layers.Input(shape={"dim": [rows, width]}, ntop=2)
    spec.loss = caffe.layers.MMDLoss(
        spec.source, spec.target, mmd_param=CONVENTIONS["paper"], propagate_down=[True, True]
    )
    proto = spec.to_proto()
    proto.force_backward = True
    return proto


def fill_inputs(net: Any) -> None:
    for name in net.inputs:
        net.blobs[name].data[...] = RANDOM.normal(size=net.blobs[name].shape)


def mmd_work(rows: str, width: str) -> Work:
    net = open_net(mmd_net(int(rows), int(width)))
    fill_inputs(net)
    return lambda: (net.forward(), net.backward())


def resnet_work(batch: str) -> Work:
    net = backbone_net("resnet50", "avgpool")
    for layer in net.layers:
        if layer.type == "BatchNorm":
            layer.blobs[1].data[...], layer.blobs[2].data[...] = (
                2,
                1,
            )  # The variance, and its count.
    images = RANDOM.standard_normal((int(batch), 3, 224, 224), np.float32)
    net.blobs["data"].reshape(*images.shape)
    return lambda: net.forward(data=images)


def step_work(solver_file: str) -> Work:
    solver = caffe.get_solver(solver_file)
    return lambda: solver.step(1)


if __name__ == "__main__":
    caffe.init_log(2, True)
    name, *arguments = sys.argv[1:]
    print(median_seconds(globals()[f"{name}_work"](*arguments)))
