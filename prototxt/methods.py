"""A method is cross-entropy on the source, and a tuple of terms."""

from . import terms as T
from .terms import Term, Weight

PAPER_METHODS: dict[str, tuple[Term, ...]] = {
    "source-only": (),
    "dan": (T.MMD,),
    "dan-dc6": (T.MMD, T.CONFUSION_6),
    "dan-dc7": (T.MMD, T.CONFUSION_7),
    "rtn": (T.JOINT_MMD, T.RESIDUAL, T.ENTROPY),
    "rtn-dc": (T.JOINT_MMD, T.CONFUSION_7, T.RESIDUAL, T.ENTROPY),
    "c2dan": (T.MMD, T.CONFUSION_7, T.RESIDUAL, T.ENTROPY),
}
PLUS = "c2dan-plus"
METHODS = PAPER_METHODS | {PLUS: (T.MMD, T.CONFUSION_7, T.ENTROPY, T.SOFT_LABELS)}
# In place of the terms' own. Beside the teacher's labels they gain nothing: see docs/plus.md.
OWN_WEIGHTS = {PLUS: {"mmd": 0.0, "confusion": 0.0, "entropy": 0.0}}


def weights_of(*methods: str) -> dict[str, Weight]:
    return {t.weight.name: t.weight for method in methods for t in METHODS[method] if t.weight}


WEIGHTS = weights_of(*METHODS)


def default_weights(method: str) -> dict[str, float]:
    return {n: weight.default for n, weight in weights_of(method).items()} | OWN_WEIGHTS.get(
        method, {}
    )


def needs(method: str) -> set[str]:
    return {feature for term in METHODS[method] for feature in term.needs}


def has_teacher(method: str) -> bool:
    """It runs between two trainings, so a set of prototxts alone cannot express such a method."""
    return T.SOFT_LABELS in METHODS[method]
