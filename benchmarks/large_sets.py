"""Prints the figures of docs/cluster.md: large_sets.py memory | workers IMAGES"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scale import C2DAN, write_images
from timing import execute

from c2dan.tools.runs.cluster import connected

DASK = [sys.executable, "-m", "dask"]


def adapt(folder: Path, *options: object) -> Path:
    write_images(images := folder / "few", 10)
    both = ["--source", images, "--target", images, "--method", "source-only", "--iterations", 2]
    execute([C2DAN, "adapt", *both, *options, "--out", folder / "run"])
    return folder / "run"


def memory(folder: Path) -> None:
    """Of predict, on links to a few images in one flat folder."""
    run = adapt(folder, "--backbone", "small")
    originals = list((folder / "few").glob("*/*"))
    for count in (4000, 400_000):
        (images := folder / str(count)).mkdir()
        for index in range(count):
            os.link(originals[index % len(originals)], images / f"{index}.jpg")
        done = execute([C2DAN, "predict", run, images, "--out", folder / f"{count}.csv"])
        print(f"{count:,} images: {done.seconds:.1f} s, {done.peak_megabytes:.0f} MB", flush=True)


def workers(folder: Path, images: str) -> None:
    """Predicts with the default backbone. Each worker has one core, and this process shares them."""
    run, card = adapt(folder), folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", str(card)]
    processes = [subprocess.Popen([*DASK, "scheduler", *common], stderr=subprocess.DEVNULL)]
    try:
        for count, core in enumerate(sorted(os.sched_getaffinity(0))[:2], start=1):
            worker = ["taskset", "-c", str(core), *DASK, "worker", *common, "--nthreads", "1"]
            processes.append(subprocess.Popen(worker, stderr=subprocess.DEVNULL))
            time.sleep(3)
            with connected(address := json.loads(card.read_text())["address"]) as cluster:
                assert cluster
                cluster.client.wait_for_workers(count)
            command = [C2DAN, "predict", run, images, "--out", folder / f"{count}.csv"]
            done = execute([*command, "--scheduler", address], {"C2DAN_CACHE": str(folder)})
            print(f"{count} workers: {done.seconds:.1f} s", flush=True)
    finally:
        for process in processes:
            process.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        globals()[sys.argv[1]](Path(temporary), *sys.argv[2:])
