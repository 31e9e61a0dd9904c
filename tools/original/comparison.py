"""One job on a user's build of Caffe and on this one."""

import math
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import caffe

from ...data_prep.support.atomic import require_new
from ...data_prep.support.errors import InputError
from ...prototxt.files import check
from ...prototxt.original import PROBE_ROWS, probe_solver
from ...prototxt.recipe import Recipe
from ..runs.caffe_process import COMMAND
from ..runs.recipes import with_fetched_weights
from .job import Job
from .measure import Build, Measurement, measure


@dataclass(frozen=True)
class Comparison:
    recipe: Recipe
    builds: dict[str, Build]  # "other" and "ours"
    measured: dict[str, Measurement]
    mmd_divisor: int  # already applied to the other build's curves


def other_build(program: str, gpu: int | None) -> Build:
    found = shutil.which(program) or shutil.which(os.path.abspath(program))
    if not found:
        raise InputError(f"{program} is not a program. Name the binary, as in build/tools/caffe.")
    return Build("other", [os.path.abspath(found), "train"], gpu)


def our_build(gpu: int | None) -> Build:
    """Without that GPU it takes the CPU, where accuracy and losses still compare."""
    if gpu is not None and gpu < caffe.gpu_count():
        return Build("ours", COMMAND, gpu)
    return Build("ours", [*COMMAND, "-cpu"], None)


def probe(build: Build, adapts: bool) -> float:
    """The loss that the build logs for a tiny net: MMD's, if the job `adapts`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "solver.prototxt").write_text(probe_solver(adapts, build.gpu))
        try:
            return measure(build, Path(folder), [], 1).curves.get("probe", {}).get(0, math.nan)
        except InputError as error:
            net = "a net with the original's MMDLoss" if adapts else "a tiny net"
            raise InputError(f"{build.command[0]} cannot train {net}: {error}.") from None


def sums_mmd(other: Build, adapts: bool) -> bool:
    """The original logs a sum over quadruples. A build that has mended that logs their mean."""
    theirs, mean = probe(other, adapts), probe(our_build(None), adapts)
    summed = adapts and math.isclose(theirs, PROBE_ROWS * mean, rel_tol=1e-3)
    if not summed and not math.isclose(theirs, mean, rel_tol=1e-3):
        raise InputError(
            f"{other.command[0]} logs {theirs:g} for a loss of {mean:g}, so it cannot be compared."
        )
    return summed


def as_means(measured: Measurement, divisor: int) -> Measurement:
    curves = {
        name: {step: value / divisor for step, value in curve.items()}
        for name, curve in measured.curves.items()
        if name.startswith("mmd_")
    }
    return replace(measured, curves=measured.curves | curves)


def compare(job: Job, program: str, out: Path, gpu: int | None) -> Comparison:
    """Whatever can be refused is refused before anything is downloaded or written."""
    adapts = job.recipe.settings.reads_target
    if adapts and gpu is None:
        raise InputError(
            "In CPU mode the original's MMD layer does nothing, so it would not adapt. "
            "Pass --gpu 0, or compare on the CPU with --method source-only."
        )
    require_new(out)
    check(job.recipe)
    builds = {build.name: build for build in (other_build(program, gpu), our_build(gpu))}
    divisor = max(job.settings.batch) if sums_mmd(builds["other"], adapts) else 1
    if builds["ours"].gpu != gpu:
        print(f"This build finds no GPU {gpu}, so its half runs on the CPU.", file=sys.stderr)
    job = replace(job, settings=with_fetched_weights(job.settings))
    job.write(out, gpu, snapshots=False)
    recipe, measured = job.recipe, {}
    flags = ["-weights", str(recipe.weights)] if recipe.weights else []
    for name, build in builds.items():
        try:
            measured[name] = measure(build, out, flags, recipe.settings.iterations)
        except InputError as error:
            log = out / name / "train.log"
            raise InputError(f"Training failed: {error}. The log is {log}.") from None
    measured["other"] = as_means(measured["other"], divisor)
    return Comparison(recipe, builds, measured, divisor)
