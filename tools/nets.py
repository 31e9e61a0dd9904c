"""From a user's choices to a folder of prototxts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.cache import cached
from ..data_prep.classes import numbered_folders, require_same_numbers
from ..data_prep.database import Domain, read_domain, read_paths, read_records
from ..data_prep.errors import InputError
from ..data_prep.image_sets import ImageSet, StoredImages
from ..data_prep.whole import whole
from ..prototxt.backbones import BACKBONES, FEATURES
from ..prototxt.files import prototxts
from ..prototxt.nets import CLASSIFIER
from ..prototxt.recipe import (
    ALL_METHODS,
    CONVENTIONS,
    LOSS_SYMBOLS,
    LossWeights,
    Recipe,
    usual_loss_weights,
    weighted_terms,
)
from .scaling import SCALING_FILE, scaling_weights
from .weights import MEAN_FILE, layers_in, loadable, mean_file, save_weights

RANDOM_WEIGHTS = "none"


def number(name: str, value: Any, lowest: int, kind: type = int) -> Any:
    """As Python's own type, whichever it came as."""
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and lowest <= value < 2**31 and value == kind(value)):
        noun = "whole number" if kind is int else "number"
        raise InputError(f"{name} is {value!r}; it must be a {noun} from {lowest} up.")
    return kind(value)


def switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} is {value!r}; it must be True or False.")
    return bool(value)


@dataclass(frozen=True)
class Options:
    """None stands for the backbone's or the paper's value."""

    method: str = "c2dan"
    backbone: str = "caffenet"
    iterations: int | None = None
    seed: int = 0
    weights: str | Path | None = None  # a .caffemodel, or "none"
    freeze: str | None = None  # the last frozen stage, or "none"
    conventions: str | None = None
    mmd: float | None = None
    confusion: float | None = None
    entropy: float | None = None
    batch: tuple[int, int] = (64, 64)
    numpy_layers: bool = False
    bfloat16: bool = False
    tf32: bool = False

    def __post_init__(self) -> None:
        for name, choices in (
            ("method", ALL_METHODS),
            ("backbone", BACKBONES),
            ("conventions", [None, *CONVENTIONS]),
        ):
            if getattr(self, name) not in choices:
                raise InputError(f"The {name} must be one of {', '.join(filter(None, choices))}.")
        for name, lowest in (("iterations", 1), ("seed", 0)):
            if name == "seed" or self.iterations is not None:
                object.__setattr__(self, name, number(name, getattr(self, name), lowest))
        for name, symbol in LOSS_SYMBOLS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, number(symbol, value, 0, float))
        if np.shape(self.batch) != (2,):
            raise InputError("batch takes two numbers: the source's and the target's.")
        object.__setattr__(self, "batch", tuple(number("batch", n, 2) for n in self.batch))
        for name in ("numpy_layers", "bfloat16", "tf32"):
            object.__setattr__(self, name, switch(name, getattr(self, name)))
        if self.bfloat16 and self.tf32:
            raise InputError("Choose bfloat16 or tf32, not both.")

    def require_used(self, methods: Sequence[str]) -> None:
        """Refuses a setting that none of these methods would read."""
        terms = {term for method in methods for term in weighted_terms(method)}
        unused = [
            s
            for term, s in LOSS_SYMBOLS.items()
            if term not in terms and getattr(self, term) is not None
        ]
        unused += [
            name for name in ("conventions", "numpy_layers") if getattr(self, name) and not terms
        ]
        if unused:
            flag = unused[0].replace("_", "-")
            raise InputError(f"--{flag} has no effect on {' or '.join(methods)}. Leave it out.")

    def with_loss_weights(self, usual: LossWeights) -> "Options":
        return replace(
            self,
            **{term: getattr(usual, term) for term in LOSS_SYMBOLS if getattr(self, term) is None},
        )


def find_weights(options: Options) -> tuple[Path | None, tuple[str, ...]]:
    """The weights file, and the layers that it holds. The default file may be fetched later."""
    layers = BACKBONES[options.backbone].pretrained
    if not layers and options.weights not in (None, RANDOM_WEIGHTS):
        raise InputError(f"The backbone '{options.backbone}' is not pretrained: no --weights.")
    if options.weights == RANDOM_WEIGHTS or (options.weights is None and not layers):
        return None, ()
    path = Path(
        f"models/{options.backbone}.caffemodel" if options.weights is None else options.weights
    ).absolute()
    if path.is_file():
        if CLASSIFIER in layers_in(path):
            raise InputError(
                f"{path} holds a trained classifier, and a run starts a new one. "
                f"'c2dan weights {options.backbone} --from' keeps just its backbone."
            )
        return path, tuple(loadable(options.backbone, path, layers_in(path)))
    if options.weights is not None:
        raise InputError(f"There is no weights file at {path}. 'c2dan weights' makes one.")
    return path, layers


def with_fetched_weights(options: Options) -> Options:
    """Unless they are named or in models/, the weights are downloaded into the cache, once."""
    path, _ = find_weights(options)
    if path and not path.exists():
        name = path.name
        path = (
            cached("weights", name, lambda out: save_weights(options.backbone, out / name)) / name
        )
    return replace(options, weights=path or RANDOM_WEIGHTS)


def frozen_stages(options: Options) -> tuple[str, ...]:
    backbone = BACKBONES[options.backbone]
    choices = ("none", *backbone.stages)
    if options.freeze is None:
        return backbone.frozen
    if options.freeze not in choices:
        raise InputError(f"For {options.backbone}, --freeze takes one of {', '.join(choices)}.")
    return backbone.stages[: choices.index(options.freeze)]


def stored_folders(domain: Domain) -> dict[str, str]:
    paths = read_paths(domain) or []
    names = dict(enumerate(domain.classes))
    labels = (names.get(datum.label, "") for _, datum in read_records(domain.path))
    return numbered_folders(paths, labels) if any("/" in path for path in paths) else {}


def make_recipe(
    source: Path, target: Path, out: Path, options: Options, unlabelled: bool = False
) -> Recipe:
    """For two LMDBs. Paths become absolute, so that the solver runs from any folder."""
    sources, targets = (read_domain(path.absolute()) for path in (source, target))
    if unlabelled:
        targets = replace(targets, classes=())
    elif all(map(str.isdecimal, sources.classes + targets.classes)):
        require_same_numbers(stored_folders(sources), stored_folders(targets), target)
    return recipe_for(sources, targets, out.absolute(), options)


def recipe_for(source: Domain, target: Domain, out: Path, options: Options) -> Recipe:
    backbone = BACKBONES[options.backbone]
    options = options.with_loss_weights(usual_loss_weights(options.method, source.path))
    weights, pretrained = find_weights(options)
    return Recipe(
        source,
        target,
        options.method,
        options.backbone,
        folder=out,
        snapshots=out,
        iterations=options.iterations or backbone.iterations,
        conventions=options.conventions or backbone.conventions,
        loss_weights=LossWeights(**{term: getattr(options, term) for term in LOSS_SYMBOLS}),
        weights=weights,
        pretrained=pretrained,
        frozen=frozen_stages(options),
        mean_file=out / MEAN_FILE if backbone.mean_image else None,
        batch=options.batch,
        seed=options.seed,
        numpy_layers=options.numpy_layers,
        bfloat16=options.bfloat16,
        tf32=options.tf32,
        scaling=out / SCALING_FILE if options.backbone == FEATURES else None,
    )


def write_nets(recipe: Recipe, folder: Path) -> None:
    """Never replaces a file that differs: it may be edited, or belong to snapshots beside it."""
    if ALL_METHODS[recipe.method].taught:
        raise InputError(f"{recipe.method} is more than one training; 'c2dan adapt' runs it.")
    files = prototxts(recipe) | fixed_files(recipe, partial(StoredImages, recipe.source.path))
    for name, content in files.items():
        new = content.encode() if isinstance(content, str) else content
        if (folder / name).exists() and (folder / name).read_bytes() != new:
            raise InputError(
                f"{folder / name} exists, and differs. Remove it, or choose another folder."
            )
    for name, content in files.items():
        with whole(folder / name) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)


def fixed_files(recipe: Recipe, source: Callable[[], ImageSet]) -> dict[str, str | bytes]:
    """What the prototxts name beside the data and the pretrained weights."""
    if recipe.scaling:
        return {SCALING_FILE: scaling_weights(recipe, source())}
    return {MEAN_FILE: mean_file()} if recipe.mean_file else {}
