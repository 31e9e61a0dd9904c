"""The loss weights that --tune tries."""

from collections.abc import Collection, Mapping
from itertools import product

from ...prototxt.settings import Settings

# Lambda and gamma move together, in the paper's ratio.
ALIGNMENTS = ((0.1, 0.01), (0.3, 0.03), (1, 0.1))
ENTROPIES = (0.05, 0.2, 0.5)


def candidates(settings: Settings, tuned: Collection[str]) -> list[Mapping[str, float]]:
    """The usual weights come first, and so win a tie."""
    found = [usual := settings.loss_weights]
    for (mmd, confusion), entropy in product(ALIGNMENTS, ENTROPIES):
        point = {"mmd": mmd, "confusion": confusion, "entropy": entropy}
        point["trade_off"] = mmd * usual.get("trade_off", 0)
        weights = {n: float(point.get(n, x)) if n in tuned else x for n, x in usual.items()}
        found += [weights] * (weights not in found)
    return found
