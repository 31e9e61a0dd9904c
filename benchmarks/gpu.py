"""Prints the table of docs/gpu.md, on random images of the sizes of amazon and webcam."""

import argparse
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from jobs import step_seconds, write_job
from pycaffe_work import fill_inputs, mmd_net
from timing import HEADER, execute, median_seconds, row

import caffe
from c2dan.prototxt.backbones import BACKBONES
from c2dan.prototxt.blocks import Builder
from c2dan.prototxt.settings import Settings
from c2dan.tools.models.forward import BATCH, Model
from c2dan.tools.selftest.fixtures import open_solver, write_random_images

PRECISIONS = ("float32", "tf32", "bfloat16")
MMD_SIZES = ((64, 31), (64, 4096), (512, 31), (512, 4096))
MODES = ("eager", "compile")
STEPS = 1000
SHAPE = (3, 224, 224)
FEATURES = ("siglip-base", "dinov2-small", "resnet50")


def peer_jobs() -> dict[tuple[object, ...], dict[str, str]]:
    """Without tensor cores, cuDNN may be faster on PyTorch's default layout."""
    jobs: dict[tuple[object, ...], dict[str, str]] = {
        size: {mode: f"{mode},mmd,{size[0]},{size[1]}" for mode in MODES} for size in MMD_SIZES
    }
    for precision in PRECISIONS:
        jobs[precision,] = {mode: f"{mode},step,{precision},channels_last" for mode in MODES}
    jobs["float32",] |= {f"{m} NCHW": f"{m},step,float32,contiguous_format" for m in MODES}
    for name in FEATURES:
        jobs[name,] = {mode: f"{mode},features,{name},{BATCH}" for mode in MODES}
    return jobs


def time_peers(only_features: bool) -> dict[tuple[object, ...], dict[str, float]]:
    jobs = {key: x for key, x in peer_jobs().items() if key[0] in FEATURES or not only_features}
    command = [sys.executable, str(Path(__file__).with_name("torch_gpu_peer.py"))]
    every = [job for group in jobs.values() for job in group.values()]
    times = dict(zip(every, subprocess.check_output(command + every).split(), strict=True))
    return {
        key: {f"PyTorch {name}": float(times[job]) for name, job in group.items()}
        for key, group in jobs.items()
    }


def time_step(domains: list[Path], precision: str) -> float:
    options = Settings("c2dan", "caffenet", weights="none", iterations=STEPS)
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(
            Path(folder),
            domains[0],
            domains[1],
            options,
            solver_mode="GPU",
            precision=precision.upper(),
            display=20,
        )
        command = [sys.executable, "-m", "caffe", "train", "-solver", job]
        return step_seconds(execute(command, peak=False))


def time_mmd(rows: int, width: int) -> float:
    solver = open_solver(mmd_net(rows, width))
    fill_inputs(solver.net)
    return median_seconds(lambda: solver.step(STEPS), budget=0.5) / STEPS


def time_features(name: str) -> float:
    """A batch, with its copies to the GPU and back."""
    net = Builder()
    BACKBONES[name].trunk(
        net, net.add("data", caffe.layers.Input(shape={"dim": [1, *SHAPE]})), SHAPE
    )
    model = Model(net.spec.to_proto(), [], {})
    images = np.random.default_rng(0).standard_normal((BATCH, *SHAPE), np.float32)
    return median_seconds(lambda: model.net.forward(data=images), budget=0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave out PyTorch")
    parser.add_argument("--features", action="store_true", help="time only the backbones")
    given = parser.parse_args()
    alone = given.alone or not find_spec("torch")
    if not caffe.gpu_count():
        sys.exit("There is no GPU to measure. benchmarks/run.py measures the CPU.")
    peers = {} if alone else time_peers(given.features)
    caffe.init_log(2, True)
    caffe.set_mode_gpu()
    print(HEADER)
    for name in FEATURES:
        row(f"{name}, {BATCH} images", time_features(name), peers.get((name,), {}))
    if given.features:
        return
    with tempfile.TemporaryDirectory() as folder:
        domains = [write_random_images(Path(folder) / str(n), n, 256, 31) for n in (2817, 795)]
        for precision in PRECISIONS:
            ours = time_step(domains, precision)
            row(f"C²DAN step, {precision}", ours, peers.get((precision,), {}))
    for rows, width in MMD_SIZES:
        ours = time_mmd(rows, width)
        row(f"MMD, {rows} + {rows}, {width} wide", ours, peers.get((rows, width), {}))


if __name__ == "__main__":
    main()
