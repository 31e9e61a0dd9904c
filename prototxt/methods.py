"""A method is cross-entropy on the source, and a tuple of terms."""

from os import PathLike
from pathlib import Path

from ..data_prep.support.errors import InputError
from . import terms as T
from .baselines import BASELINES
from .own_methods import OWN_NAME, OwnMethod, own_terms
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
METHODS = PAPER_METHODS | BASELINES | {PLUS: (T.MMD, T.CONFUSION_7, T.ENTROPY, T.SOFT_LABELS)}
# In place of the terms' own. Beside the teacher's labels they gain nothing: see docs/plus.md.
OWN_WEIGHTS = {PLUS: {"mmd": 0.0, "confusion": 0.0, "entropy": 0.0}}


def find_method(given: object) -> str:
    """By its name, or from a .py file. A finished run's own method is only a name."""
    if isinstance(given, str) and (given in METHODS or OWN_NAME.fullmatch(given)):
        return given
    if not isinstance(given, str | PathLike) or Path(given).suffix != ".py":
        raise InputError(f"method is {given!r}, not {', '.join(METHODS)} or a .py file.")
    method = OwnMethod.read(Path(given))
    terms = own_terms(method)
    if T.SOFT_LABELS in terms or not weights_of(method).keys() <= WEIGHTS.keys():
        raise InputError(
            f"{given}: its terms cannot be SOFT_LABELS, and take only the weights {', '.join(WEIGHTS)}."
        )
    return method


def has_terms(method: str) -> bool:
    return method in METHODS or isinstance(method, OwnMethod)


def terms_of(method: str) -> tuple[Term, ...]:
    if not has_terms(method):
        raise InputError(f"To train {method}, name its .py file.")
    return own_terms(method) if isinstance(method, OwnMethod) else METHODS[method]


def weights_of(*methods: str) -> dict[str, Weight]:
    return {t.weight.name: t.weight for method in methods for t in terms_of(method) if t.weight}


WEIGHTS = weights_of(*METHODS)


def default_weights(method: str) -> dict[str, float]:
    return {n: weight.default for n, weight in weights_of(method).items()} | OWN_WEIGHTS.get(
        method, {}
    )


def needs(method: str) -> set[str]:
    return {feature for term in terms_of(method) for feature in term.needs}


def has_teacher(method: str) -> bool:
    """It runs between two trainings, so a set of prototxts alone cannot express such a method."""
    return T.SOFT_LABELS in METHODS.get(method, ())
