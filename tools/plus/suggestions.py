"""Which images are most worth labelling."""

import numpy as np

from ...data_prep.features import Array

CANDIDATES, MOST_SUGGESTED = 2048, 1000


def worth_labelling(features: Array, confidences: Array, count: int) -> list[int]:
    """The best first. Each stands for many doubtful images that no earlier one stands for: this is
    greedy facility location, with doubt for weights."""
    rows = features - features.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    gains, doubt = (rows @ rows.T).clip(0), 1 - confidences + np.float32(1e-3)
    chosen: list[int] = []
    for _ in range(min(count, len(rows))):
        totals = gains @ doubt
        totals[chosen] = -1
        chosen.append(int(totals.argmax()))
        gains -= gains[chosen[-1]].copy()
        np.maximum(gains, 0, out=gains)
    return chosen
