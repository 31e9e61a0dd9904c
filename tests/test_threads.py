"""c2dan inside a user's program: its threads, its children and its settings."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import repeatable, run_caffe, small_nets, weights_in, write_classes

import c2dan as api


@pytest.fixture(scope="module")
def run(domains, tmp_path_factory):
    images, out = domains / "source_images", tmp_path_factory.mktemp("threads")
    return api.adapt(images, images, out, backbone="small", method="source-only", iterations=5)


def program(run, domains, text):
    start = "import sys, c2dan; run = c2dan.Run(sys.argv[1]); images = sys.argv[2]\n"
    command = [sys.executable, "-c", start + text, run.folder, domains / "target_images"]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment)
    assert done.returncode == 0, done.stderr
    return done


def test_threads_get_their_own_answers(run, tmp_path):
    folders = [write_classes(tmp_path / str(seed), ["x"], 40, seed) for seed in range(4)]
    expected, interval = list(map(run.predict, folders)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(run.predict, folders * 5)) == expected * 5
    finally:
        sys.setswitchinterval(interval)


@repeatable  # CUDA cannot be used after a fork, and raises.
def test_a_forked_child_predicts(run, domains):
    text = """
import multiprocessing
def predict(_): return run.predict(images)
first = predict(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(predict, [0, 1]).get(30) == [first, first] == [predict(0)] * 2)
"""
    assert program(run, domains, text).stdout == "True\n"


def test_the_programs_settings_are_left_as_they_were(run, domains):
    text = """
import caffe, cv2, PIL.Image
def settings(): return caffe.in_gpu_mode(), cv2.getNumThreads(), PIL.Image.MAX_IMAGE_PIXELS
before = settings()
run.predict(images)
caffe.log("my own line")
print(settings() == before)
"""
    done = program(run, domains, text)
    assert done.stdout == "True\n" and done.stderr.count("] ") == 1 and "my own line" in done.stderr


@repeatable
def test_sharing_the_cores_changes_no_weight(domains, tmp_path):
    """On one core, two threads lose time, and the engine does their parts on one."""
    solver = small_nets(domains, tmp_path, "--batch", 30, 20, "--lambda", 0.1, iterations=150)
    models, core = [], min(os.sched_getaffinity(0))
    for crowd in (None, lambda: os.sched_setaffinity(0, [core])):
        run_caffe("train", "-solver", solver, env={"OMP_NUM_THREADS": "2"}, preexec_fn=crowd)
        models.append(weights_in(tmp_path / "snapshot_iter_150.caffemodel"))
    assert models[0] == models[1]
