"""Target accuracy with float32 and with 8-bit features, on every ordered pair of a folder's domains.

precision.py BACKBONE OUT FOLDER...    A second launch does only the runs that are missing.
"""

import statistics
import sys
from itertools import permutations
from pathlib import Path

import c2dan


def accuracy(backbone: str, out: Path, task: tuple[Path, ...], method: str, int8: bool) -> float:
    folder = out / backbone / "-".join([*(domain.name for domain in task), method, str(int8)])
    run = c2dan.adapt(task[0], task[1], folder, backbone=backbone, method=method, int8=int8)
    assert run.evaluation
    return 100 * run.evaluation.accuracy


if __name__ == "__main__":
    backbone, out, *folders = sys.argv[1:]
    print("| Data | Method | float32 | int8 |\n| --- | --- | --- | --- |")
    for data in map(Path, folders):
        tasks = list(permutations(sorted(filter(Path.is_dir, data.iterdir())), 2))
        for method in ("source-only", "c2dan-plus"):
            means = (
                statistics.mean(accuracy(backbone, Path(out), t, method, int8) for t in tasks)
                for int8 in (False, True)
            )
            print(f"| {data.name} | `{method}` |", *(f"{x:.2f} |" for x in means), flush=True)
