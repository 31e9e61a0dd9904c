"""Runs the checks, and prints a line for each group and each failure."""

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import caffe

from ...data_prep.support.errors import InputError
from ...prototxt.settings import Settings
from ..runs.caffe_process import CaffeProcess, Curves, read_curves
from ..runs.recipes import write_nets
from .cases import Case, all_cases
from .first_use import UNCHECKED
from .fixtures import write_random_images
from .layers import TOLERANCES, Arrays, on_cpu, on_gpu, worst_error

Check = Callable[[], tuple[float, str]]  # the largest error, and where it is
TRAINING = Settings.of(
    backbone="small", iterations=20, batch=(14, 10), conventions="paper", mmd=0.1
)
TRAINING_TOLERANCE = 0.02


def report(title: str, tolerance: float, checks: Iterable[tuple[str, Check]]) -> int:
    """Returns the number of failures."""
    errors = []
    for name, check in checks:
        try:
            error, where = check()
        except (caffe.Error, InputError) as failure:
            error, where = float("inf"), str(failure)
        if error > tolerance:
            print(f"FAILED {name}: error {error:.1e}; {where}")
        errors.append(error)
    passed = sum(error <= tolerance for error in errors)
    print(
        f"{title}: {passed} of {len(errors)} pass; largest error {max(errors):.1e}, limit {tolerance:.0e}",
        flush=True,
    )
    return len(errors) - passed


def train(folder: Path, settings: Settings, environment: dict[str, str]) -> Curves:
    out = Path(tempfile.mkdtemp(dir=folder))
    write_nets(folder / "source", folder / "target", out, settings)
    CaffeProcess(environment, quiet=True).train(out, settings.iterations)
    return read_curves(out)


def compare_training(
    folder: Path, settings: Settings, environment: dict[str, str]
) -> tuple[float, str]:
    """Every logged loss of `caffe train`, against the same run on the CPU."""

    def losses(curves: Curves) -> Arrays:
        return {
            name: np.array(list(curve.values()), np.float32)
            for name, curve in curves.items()
            if name != "accuracy"
        }

    expected = train(folder, settings, {"CUDA_VISIBLE_DEVICES": ""})
    return worst_error(losses(train(folder, settings, environment)), losses(expected))


def selftest() -> None:
    os.environ[UNCHECKED] = "1"  # A faulty GPU is not left out: its failures are listed.
    caffe.init_log(2, True)
    failures = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = all_cases(folder)
        write_random_images(folder / "source", 60, 16, 3)
        write_random_images(folder / "target", 40, 16, 3)

        def layers(
            title: str,
            compare: Callable[[Case, str], tuple[float, str]],
            chosen: list[Case],
            precision: str,
        ) -> int:
            checks = [
                (case.name, partial(compare, case, precision))
                for case in chosen
                if case.rounds or precision == "FLOAT32"
            ]
            return report(f"{title}, {precision.lower()}", TOLERANCES[precision], checks)

        def runs(title: str, methods: Iterable[str], environment: dict[str, str]) -> int:
            checks = [
                (
                    method,
                    partial(
                        compare_training, folder, replace(TRAINING, method=method), environment
                    ),
                )
                for method in methods
            ]
            return report(title, TRAINING_TOLERANCE, checks)

        for precision in ("FLOAT32", "BFLOAT16"):
            failures += layers(
                "CPU layers against stock", on_cpu, [case for case in cases if case.twin], precision
            )
        failures += runs(
            "CPU training, on one thread against all",
            ["c2dan"],
            {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        )
        if caffe.gpu_count():
            for precision in TOLERANCES:
                failures += layers("GPU layers against the CPU", on_gpu, cases, precision)
            failures += runs("GPU training against the CPU", ["c2dan", "rtn-dc"], {})
    if failures:
        raise InputError(f"{failures} checks failed.")
    if caffe.gpu_count():
        print("All checks pass, on the CPU and the GPU.")
    else:
        print(f"The CPU checks pass. No GPU was checked: {caffe._caffe.why_no_gpu()}.")
