"""`kill -9` at random moments, and two processes on one job: nothing is lost or corrupt."""

import multiprocessing
import os
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import pytest
from helpers import c2dan, overriding, repeatable, weights_in, without_curves, write_office

from c2dan.data_prep.database import read_records
from c2dan.data_prep.support.locks import locked
from c2dan.tools.cli.main import main

pytestmark = repeatable
TRAINING = "--backbone small --batch 3 2 --conventions paper --lambda 0.1 --gamma 0.01"
SWEEP = "--tasks A-W --methods rtn c2dan --seeds 2 --keep-models --no-report"


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    folder = write_office(tmp_path_factory.mktemp("office"), count=30)
    c2dan("prepare", folder, "--dataset", "office31", "--size", 4, "--out", folder / "prepared")
    return folder


def arguments_for(command, office):
    """Each training is long enough for a snapshot before its end."""
    training = f"{TRAINING} --iterations 220".split()
    return {
        "prepare": ["prepare", office / "amazon", "--size", 400],
        "adapt": [
            "adapt",
            "--source",
            office / "prepared/amazon",
            "--target",
            office / "webcam",
            *training,
        ],
        "reproduce": [
            "reproduce",
            "office31",
            "--data",
            office / "prepared",
            *training,
            *SWEEP.split(),
        ],
    }[command]


def start(arguments, folder, cache=None):
    """Forked, so that no kill is spent on Python's start-up."""

    def work():
        os.setsid()
        os.environ |= {"C2DAN_CACHE": str((cache or folder) / "cache"), "OMP_NUM_THREADS": "1"}
        sys.exit(main(overriding([*arguments, "--out", folder / "out"])))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def status(process, seconds=100):
    process.join(seconds)
    return process.exitcode


def contents(folder):
    """All that the command made, except logs and the prototxts' paths."""
    out = folder / "out"
    if (out / "data.mdb").exists():
        return list(read_records(out)), (out / "paths.json").read_text()
    readers = {".caffemodel": weights_in, ".json": without_curves}
    return {
        path.relative_to(out): readers.get(path.suffix, lambda _: None)(path)
        for path in out.rglob("*")
    }


@pytest.mark.parametrize(("command", "kills"), [("prepare", 12), ("adapt", 19), ("reproduce", 19)])
def test_killed_commands_end_as_uninterrupted_ones(office, tmp_path, command, kills):
    arguments, moments, began = arguments_for(command, office), random.Random(0), time.monotonic()
    assert status(start(arguments, tmp_path / "whole")) == 0
    duration, expected, attempt = time.monotonic() - began, contents(tmp_path / "whole"), 0
    while kills:
        folder = tmp_path / str(attempt := attempt + 1)
        # Killed after its work, `prepare` would refuse to overwrite it.
        while not (command == "prepare" and (folder / "out").exists()):
            process = start(arguments, folder)
            if (
                status(process, 0.02 + moments.uniform(0, duration / 2) if kills else 100)
                is not None
            ):
                assert process.exitcode == 0
                break
            # Half the time `caffe train` is left behind, as when only its parent is killed.
            with suppress(ProcessLookupError):
                (os.killpg if kills % 2 else os.kill)(process.pid, signal.SIGKILL)
            kills -= status(process) == -signal.SIGKILL
        assert contents(folder) == expected


def test_two_processes_on_one_folder_and_one_cache(office, tmp_path):
    arguments, shared = arguments_for("adapt", office), tmp_path / "shared"
    processes = [start(arguments, tmp_path / name) for name in ("shared", "shared", "alone")]
    processes.append(start(arguments, tmp_path / "other", cache=shared))
    assert list(map(status, processes)) == [0] * 4
    assert contents(shared) == contents(tmp_path / "other") == contents(tmp_path / "alone")
    assert (shared / "out/train.log").read_text().count("Starting Optimization") == 1


def test_holders_of_a_lock_take_turns_although_each_removes_its_file(tmp_path):
    inside = []

    def hold(_):
        with locked(tmp_path):
            inside.append(None)
            time.sleep(0.001)
            holders = len(inside)
            inside.pop()
        return holders

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(hold, range(100), timeout=60)) == {1}


def test_a_thread_that_waits_for_a_lock_can_be_stopped(tmp_path, monkeypatch):
    stopping = Event()
    monkeypatch.setattr("c2dan.data_prep.support.parallel.STOPPING", stopping)
    with ThreadPoolExecutor(1) as pool, locked(tmp_path):
        waiting = pool.submit(locked(tmp_path).__enter__)
        stopping.set()
        assert isinstance(waiting.exception(timeout=60), InterruptedError)
