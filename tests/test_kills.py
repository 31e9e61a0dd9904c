"""`kill -9` at random moments, and two processes on one job: nothing is lost or corrupt."""

import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from helpers import STEADY, c2dan_command, repeatable, weights_in, without_curves, write_office

from c2dan.data_prep.database import read_records
from c2dan.data_prep.whole import locked

pytestmark = repeatable
TRAINING = ["--backbone", "small", *STEADY]


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    return write_office(tmp_path_factory.mktemp("office"), count=30)


def arguments_for(command, office):
    return {
        "prepare": ["prepare", office / "amazon", "--size", 400],
        "adapt": [
            "adapt",
            "--source",
            office / "amazon",
            "--target",
            office / "webcam",
            *TRAINING,
            "--iterations",
            600,
        ],
        "reproduce": [
            "reproduce",
            "office31",
            "--data",
            office,
            *TRAINING,
            "--iterations",
            400,
            "--tasks",
            "A-W",
            "--methods",
            "rtn",
            "c2dan",
            "--seeds",
            2,
            "--keep-models",
            "--no-report",
        ],
    }[command]


def start(arguments, folder):
    environment = os.environ | {"C2DAN_CACHE": str(folder / "cache"), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        c2dan_command(*arguments, "--out", folder / "out"), env=environment, start_new_session=True
    )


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


def wait_for_work(process, folder):
    """Until the command has started up and made its first folder. Returns the time."""
    while process.poll() is None and not folder.exists():
        time.sleep(0.002)
    return time.monotonic()


@pytest.mark.parametrize(("command", "kills"), [("prepare", 12), ("adapt", 19), ("reproduce", 19)])
def test_killed_commands_end_as_uninterrupted_ones(office, tmp_path, command, kills):
    arguments, moments = arguments_for(command, office), random.Random(0)
    launched = time.monotonic()
    process = start(arguments, tmp_path / "whole")
    began = wait_for_work(process, tmp_path / "whole")
    assert process.wait() == 0
    start_up, duration, expected = (
        began - launched,
        time.monotonic() - began,
        contents(tmp_path / "whole"),
    )
    attempt = 0
    while kills:
        attempt += 1
        folder = tmp_path / str(attempt)
        while True:
            process = start(arguments, folder)
            try:
                status = process.wait(start_up + moments.uniform(0, duration) if kills else None)
                break
            except subprocess.TimeoutExpired:
                # Half the time `caffe train` is left behind, as when only its parent is killed.
                (os.killpg if kills % 2 else os.kill)(process.pid, signal.SIGKILL)
                kills -= process.wait() == -signal.SIGKILL
            if command == "prepare" and (folder / "out").exists():
                status = 0  # It was killed after its work, and would now refuse to overwrite it.
                break
        assert status == 0 and contents(folder) == expected


def test_two_processes_on_one_folder_and_one_cache(office, tmp_path):
    arguments = arguments_for("adapt", office)
    processes = [start(arguments, tmp_path / name) for name in ("shared", "shared", "alone")]
    processes.append(
        subprocess.Popen(
            c2dan_command(*arguments, "--out", tmp_path / "other/out"),
            env=os.environ
            | {"C2DAN_CACHE": str(tmp_path / "shared/cache"), "OMP_NUM_THREADS": "1"},
        )
    )
    assert [process.wait() for process in processes] == [0] * 4
    assert (
        contents(tmp_path / "shared")
        == contents(tmp_path / "other")
        == contents(tmp_path / "alone")
    )
    assert (tmp_path / "shared/out/train.log").read_text().count("Starting Optimization") == 1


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
    monkeypatch.setattr("c2dan.data_prep.parallel.STOPPING", stopping)
    with ThreadPoolExecutor(1) as pool, locked(tmp_path):
        waiting = pool.submit(locked(tmp_path).__enter__)
        stopping.set()
        assert isinstance(waiting.exception(timeout=60), InterruptedError)
