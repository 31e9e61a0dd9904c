"""Tables of measurements for plus.py, from scikit-learn's: tables.py OUT

Each is halved. The second half has every column rescaled and moved, as by another instrument.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn import datasets

if __name__ == "__main__":
    random = np.random.default_rng(1)
    for name in ("wine", "breast_cancer", "iris", "digits"):
        rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        first, second = np.array_split(random.permutation(len(rows)), 2)
        gain, shift = random.normal((1, 0), (0.15, 0.5), (rows.shape[1], 2)).T
        moved = (rows - rows.mean(axis=0)) * gain + rows.mean(axis=0) + shift * rows.std(axis=0)
        (folder := Path(sys.argv[1], name)).mkdir(parents=True)
        np.savez(folder / "first", features=rows[first], labels=labels[first])
        np.savez(folder / "second", features=moved[second], labels=labels[second])
