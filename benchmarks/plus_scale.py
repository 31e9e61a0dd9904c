"""Time and memory of `c2dan adapt` on generated features of 1000 classes: plus_scale.py ROWS..."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import execute

import c2dan

CLASSES, WIDTH = 1000, 256

if __name__ == "__main__":
    random = np.random.default_rng(0)
    centres, shift = random.standard_normal((CLASSES, WIDTH)) / 2, random.standard_normal(WIDTH)
    print("| Rows of each domain | Input | Time | Peak | Accuracy | Estimate |")
    for count in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as name:
            source, target, out = (Path(name, part) for part in ("s.npz", "t.npz", "run"))
            for path, moved in ((source, 0), (target, shift)):
                labels = np.arange(count) % CLASSES
                rows = centres[labels] + moved + random.standard_normal((count, WIDTH))
                np.savez(path, features=rows.astype(np.float32), labels=labels)
            command = [Path(sys.executable).with_name("c2dan"), "adapt", "--out", out]
            done = execute(
                [*command, "--source", source, "--target", target], {"C2DAN_CACHE": name}
            )
            run = c2dan.Run(out)
            assert run.evaluation
            print(
                f"| {count:,} | {count * WIDTH / 2**17:.0f} MB | {done.seconds:.0f} s | {done.peak_megabytes:.0f} MB",
                f"| {run.evaluation.accuracy:.1%} | {run.result['estimated_accuracy']} |",
                flush=True,
            )
