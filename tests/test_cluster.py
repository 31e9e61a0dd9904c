"""Sweeps, features and predictions on Dask's workers, started as docs/cluster.md says."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import (
    STEADY,
    c2dan,
    c2dan_command,
    wait_for,
    write_classes,
    write_office,
    write_trunk_stand_in,
)
from test_own_work import EXAMPLE
from test_sweeps import in_runs, reproduce, results

from c2dan import Run
from c2dan.data_prep.support.parallel import cores
from c2dan.tools.runs import helper
from c2dan.tools.runs.cluster import connected

DASK = [sys.executable, "-m", "dask"]
QUICK = ["--tasks", "A-W", "--seeds", 1, "--no-report"]


@contextlib.contextmanager
def started(folder, workers):
    """Yields the address, and the workers' nannies."""
    card = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", card]
    worker = [*DASK, "worker", *common, "--nthreads", "1", "--local-directory", folder]
    commands = [[*DASK, "scheduler", *common, "--port", "0"], *[worker] * workers]
    processes = [subprocess.Popen(command, start_new_session=True) for command in commands]
    try:
        wait_for(lambda: card.exists() and card.read_text().strip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        with connected(address) as cluster:
            cluster.client.wait_for_workers(workers, 60)
        yield address, processes[1:]
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with started(tmp_path_factory.mktemp("dask"), 1) as (address, _):
        yield address


def test_a_lone_worker_takes_all_cores_outside_the_nannys_limits(scheduler):
    with connected(scheduler) as cluster:
        assert cluster.submit(os.getenv, "OMP_NUM_THREADS").result() == str(cores())
        workers = cluster.client.run(os.getpid).values()
        assert cluster.submit(os.getppid).result() in workers


def test_jobs_on_one_host_get_a_gpu_each(monkeypatch):
    monkeypatch.setattr(helper.caffe, "gpu_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    helpers = [helper.Helper(helper.share_of_machine(slot, 1)) for slot in range(3)]
    assert [x.call(os.getenv, "CUDA_VISIBLE_DEVICES") for x in helpers] == ["3", "5", "3"]
    for each in helpers:
        each.stop()


def test_a_second_sweep_sees_new_images_and_a_method_travels(scheduler, tmp_path):
    office = write_office(tmp_path / "office")
    for name, count in (("first", 15), ("second", 14)):
        c2dan(
            *reproduce(
                office, tmp_path / name, *QUICK, "--methods", EXAMPLE, "--scheduler", scheduler
            )
        )
        run = Run(in_runs(tmp_path / name, "run.json")[0].parent)
        assert run.evaluation.count == count and "centre_loss" in run.result["curves"]
        next((office / "webcam/images/bike").iterdir()).unlink()


@pytest.mark.usefixtures("small_passes")
def test_features_and_predictions_are_the_local_ones(scheduler, tmp_path, monkeypatch):
    source, target = (write_classes(tmp_path / n, "ab", 10, seed) for seed, n in enumerate("st"))
    weights = write_trunk_stand_in(tmp_path, "alexnet", "conv5")
    options = [
        "--backbone",
        "alexnet",
        "--weights",
        weights,
        "--freeze",
        "conv5",
        "--method",
        "dan",
    ]
    options += ["--source", source, "--target", target, "--iterations", 2, "--batch", 2, 2]
    new, found = write_classes(tmp_path / "new", "ab", 9, 5), []
    for name, where in (("here", []), ("there", ["--scheduler", scheduler])):
        monkeypatch.setenv("C2DAN_CACHE", str(tmp_path / f"cache-{name}"))
        c2dan("adapt", *options, "--out", tmp_path / name, *where)
        if where:
            monkeypatch.setattr("c2dan.tools.models.forward.Model.run", None)
        c2dan("predict", tmp_path / name, new, "--out", out := tmp_path / f"{name}.csv", *where)
        found.append([line.split(",") for line in out.read_text().split()[1:]])
    assert len(found[0]) == 18
    for here, there in zip(*found, strict=True):
        assert here[:2] == there[:2] and float(here[2]) == pytest.approx(float(there[2]), abs=1e-4)


def test_a_cluster_that_loses_a_worker_gives_the_local_results(tmp_path):
    office = tmp_path / "small"
    c2dan(
        "prepare",
        write_office(tmp_path / "images"),
        "--dataset",
        "office31",
        "--size",
        8,
        "--out",
        office,
    )
    options = [*QUICK, "--methods", "c2dan", "--seeds", 3, *STEADY]
    c2dan(*reproduce(office, tmp_path / "local", *options, iterations=600))

    def is_past_its_first_snapshot(training):
        """Freezes the first worker's `caffe train` there, so that it cannot finish before the kill."""
        with contextlib.suppress(psutil.Error, OSError):
            if list(Path(training.cwd()).glob("snapshot_iter_200.solverstate")):
                training.suspend()
                return True
        return False

    with started(tmp_path, 2) as (address, nannies):
        arguments = reproduce(
            office, tmp_path / "cluster", *options, "--scheduler", address, iterations=600
        )
        with subprocess.Popen(c2dan_command(*arguments)) as client:
            try:
                first = psutil.Process(nannies[0].pid)
                wait_for(lambda: any(map(is_past_its_first_snapshot, first.children(True))))
                os.killpg(first.pid, signal.SIGKILL)
                assert client.wait(200) == 0
            finally:
                client.kill()
    assert results(tmp_path / "cluster") == results(tmp_path / "local")
    logs = in_runs(tmp_path / "cluster", "train.log")
    assert any("Resuming from" in path.read_text() for path in logs)
