"""All that a user chooses for a run. A field here is a flag, a keyword and an entry in run.json."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from ..data_prep.support.errors import InputError
from .backbones import BACKBONES, DEFAULT_BACKBONE
from .methods import (
    METHODS,
    PLUS,
    WEIGHTS,
    default_weights,
    find_method,
    has_teacher,
    has_terms,
    terms_of,
    weights_of,
)
from .terms import CONVENTIONS, Term

NONE = "none"
USUAL: Any = None  # The backbone's value, which `Settings.resolved` fills in.


def setting(default: Any, meaning: str, **rules: Any) -> Any:
    """`rules` are `choices`, or a whole number's `lowest`; and the flag's `metavar`."""
    return field(default=default, metadata={"help": meaning, **rules})


def number(name: str, value: Any, lowest: int, kind: type = int) -> Any:
    """As Python's own type, whichever it came as."""
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and lowest <= value < 2**31 and value == kind(value)):
        noun = "whole number" if kind is int else "number"
        raise InputError(f"{flag(name)} is {value!r}; it must be a {noun} from {lowest} up.")
    return kind(value)


def checked(name: str, value: Any, default: Any, rules: Mapping[str, Any]) -> Any:
    if value is None and default is None:
        return None
    if isinstance(default, tuple):
        if np.shape(value) != (2,):
            raise InputError(f"{name} takes two numbers: the source's and the target's.")
        return tuple(number(name, each, rules["lowest"]) for each in value)
    if "lowest" in rules:
        return number(name, value, rules["lowest"])
    if isinstance(default, bool):
        if value not in (True, False):
            raise InputError(f"{name} is {value!r}; it must be True or False.")
        return bool(value)
    if not isinstance(value, str | PathLike) or value not in rules.get("choices", [value]):
        raise InputError(f"{name} is {value!r}, not {' or '.join(rules.get('choices', ['text']))}.")
    return str(value)


def flag(name: str) -> str:
    return "--" + (WEIGHTS[name].symbol if name in WEIGHTS else name.replace("_", "-"))


@dataclass(frozen=True)
class Settings:
    method: str = setting(PLUS, f"{', '.join(METHODS)}, or a .py file", metavar="NAME")
    backbone: str = setting(
        None,
        f"{', '.join(BACKBONES)}; by default {DEFAULT_BACKBONE} for images, and caffenet for the paper's nets",
        choices=BACKBONES,
        metavar="NAME",
    )
    iterations: int = setting(USUAL, "default: the backbone's (the paper's is 20000)", lowest=1)
    seed: int = setting(0, "of all that is random", lowest=0)
    batch: tuple[int, int] = setting(
        (64, 64), "images of each domain", lowest=2, metavar=("SOURCE", "TARGET")
    )
    weights: str | None = setting(
        None, "a .caffemodel from 'c2dan weights', or 'none' for random weights", metavar="FILE"
    )
    freeze: str = setting(USUAL, "the last frozen stage, or 'none'", metavar="STAGE")
    conventions: str = setting(
        USUAL, "MMD and entropy as in the paper or in the DAN code", choices=CONVENTIONS
    )
    numpy_layers: bool = setting(False, "use the NumPy reference losses, not the compiled ones")
    bfloat16: bool = setting(False, "multiply in bfloat16 when training")
    tf32: bool = setting(False, "multiply in TensorFloat-32 on a GPU")
    float32: bool = setting(False, "compute a frozen backbone's features in float32, not in 8 bits")
    tune: bool = setting(False, "try several loss weights, and choose without target labels")
    unknown: bool = setting(False, "label images of no source class 'unknown'")
    # Without a flag of their own name:
    loss_weights: Mapping[str, float] = field(default_factory=dict)
    repeat_rare: bool = True  # whether training sees the images of a rare class more often

    @classmethod
    def of(cls, **keywords: Any) -> "Settings":
        """Each loss weight is a keyword here."""
        given = {name: keywords.pop(name) for name in WEIGHTS if name in keywords}
        return cls(**keywords, loss_weights={n: x for n, x in given.items() if x is not None})

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name == "loss_weights":
                value = {name: number(name, x, 0, float) for name, x in value.items()}
            elif each.name == "method":
                value = find_method(value)
            else:
                value = checked(each.name, value, each.default, each.metadata)
            object.__setattr__(self, each.name, value)
        if self.bfloat16 and self.tf32:
            raise InputError("Choose bfloat16 or tf32, not both.")

    def require_used(self, methods: Sequence[str] = ()) -> None:
        """Refuses a choice that none of these methods would read; by default, its own."""
        methods = methods or [self.method]
        weights = weights_of(*methods)
        unused = dict.fromkeys(self.loss_weights.keys() - weights.keys(), True) | {
            "conventions": self.conventions and not weights.keys() & {"mmd", "entropy"},
            "numpy_layers": self.numpy_layers and not weights,
            "unknown": self.unknown and not any(map(has_teacher, methods)),
            "tune": self.tune and not self.tuned,
        }
        for name in filter(unused.get, unused):
            raise InputError(
                f"{flag(name)} has no effect on {' or '.join(methods)} here. Leave it out."
            )

    def for_method(self, method: str, usual: Mapping[str, float]) -> "Settings":
        """With a weight for each of that method's terms: the one given, or else the usual."""
        weights = {name: self.loss_weights.get(name, value) for name, value in usual.items()}
        unknown = self.unknown and has_teacher(method)
        return replace(self, method=method, loss_weights=weights, unknown=unknown)

    def resolved(self) -> "Settings":
        backbone = BACKBONES[self.backbone]
        if self.freeze not in (USUAL, NONE, *backbone.stages):
            choices = ", ".join([NONE, *backbone.stages])
            raise InputError(f"For {self.backbone}, --freeze takes one of {choices}.")
        frozen_trunk = backbone.stages[-1:] == (self.freeze or backbone.freeze,)
        usual = default_weights(self.method) if has_terms(self.method) else self.loss_weights
        return replace(
            self.for_method(self.method, usual),
            iterations=self.iterations or backbone.iterations,
            freeze=self.freeze or backbone.freeze,
            conventions=self.conventions or backbone.conventions,
            float32=self.float32 or not (backbone.has_int8 and frozen_trunk),
        )

    def changed_from(self, other: "Settings", ignoring: Collection[str] = ()) -> dict[str, Any]:
        """`other`'s values where they differ, with each loss weight under its own name."""
        ours, theirs = ({**asdict(s), **s.loss_weights, "loss_weights": 0} for s in (self, other))
        names = (name for name in ours | theirs if name not in ignoring)
        return {name: theirs.get(name) for name in names if ours.get(name) != theirs.get(name)}

    @property
    def tuned(self) -> list[str]:
        """The loss weights that --tune chooses. Ask before they are resolved."""
        return [n for n in weights_of(self.method) if self.tune and n not in self.loss_weights]

    @property
    def int8(self) -> bool:
        """Ask after they are resolved."""
        return not self.float32

    @property
    def frozen(self) -> tuple[str, ...]:
        stages = BACKBONES[self.backbone].stages
        return stages[: (NONE, *stages).index(self.freeze)]

    @property
    def wholly_frozen(self) -> bool:
        """Whether there is a trunk, and all of it is frozen. Ask after they are resolved."""
        return bool(self.frozen) and self.frozen == BACKBONES[self.backbone].stages

    @property
    def terms(self) -> dict[Term, float]:
        every = {
            t: self.loss_weights[t.weight.name] if t.weight else 1 for t in terms_of(self.method)
        }
        return {term: weight for term, weight in every.items() if weight}

    @property
    def reads_target(self) -> bool:
        return any(term.reads_target for term in self.terms)
