"""The teacher's own accuracy, with each constant changed: plus_ablation.py DATA OUT"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from plus_tasks import LOPSIDED, QUIET, Case, each, names_of, row, settings_for

from c2dan.data_prep.features import Array
from c2dan.data_prep.support.cache import key_of
from c2dan.tools.plus.constants import Constants
from c2dan.tools.plus.pipeline import first_net, material
from c2dan.tools.plus.teacher import teach
from c2dan.tools.runs.domain_pair import DomainPair
from c2dan.tools.runs.recipes import recipe_for
from c2dan.tools.runs.validation import Validation

CHANGES: dict[str, tuple[float, ...]] = {
    "neighbours": (1, 30),
    "ridge": (0.015, 1.5),
    "sharpness": (4, 36),
    "vote": (0, 0.5),
    "even": (0.01, 0.999),
    "blind": (0.001, 0.45),
    "unfamiliar": (0.3, 0.8),
    "worth": (200,),
}
VARIANTS = {"Nothing": Constants()} | {
    f"`{name}` {value:g}": replace(Constants(), **{name: value})  # type: ignore[arg-type]
    for name, values in CHANGES.items()
    for value in values
}


def figures(case: Case, out: Path) -> Array:
    """For each variant: the first guesses' accuracy; the teacher's; whether its interval holds
    that; and the mean chance of being unknown, of the known images and of the others."""
    source, target, _ = case.sets()
    recipe = recipe_for(source.domain, target.domain, out / key_of(case), settings_for(case, {}))
    pair = DomainPair(source, target, recipe, QUIET)
    *embedded, logits = material(pair, *first_net(Validation(pair)), pair.labels)
    classes, truth = np.array(source.domain.classes), names_of(target)[pair.taught]
    known, found = np.isin(truth, classes), []
    for constants in VARIANTS.values():
        lesson = teach(embedded[0], embedded[1], embedded[2], logits, constants)
        first, taught = (
            np.mean((classes[x.argmax(axis=1)] == truth)[known])
            for x in (logits, lesson.probabilities)
        )
        held = lesson.interval[0] <= taught <= lesson.interval[1]
        missed = lesson.unknown[~known].sum() / max(1, (~known).sum())
        found.append([first, taught, held, lesson.unknown[known].mean(), missed])
    return np.array(found)


def main(data: Path, out: Path) -> None:
    office, aerial, digits = (data / name for name in ("office31", "aerial", "digits"))
    usual = [
        Case(office, ("amazon", "webcam")),
        Case(office, ("amazon", "dslr"), backbone="resnet50"),
        Case(aerial, ("aid", "nwpu")),
        Case(aerial, ("nwpu", "rsscn7")),
        Case(digits, ("mnist", "mnist_m")),
        Case(digits, ("mnist", "usps")),
    ]
    groups = (
        usual,
        [replace(case, mix=mix) for case in usual for mix in LOPSIDED],
        [
            Case(digits, (s, "mnist_m"), backbone=b)
            for s in ("mnist", "usps")
            for b in ("resnet50", "dinov2-small")
        ],
        [replace(case, mix="a fifth unknown") for case in usual[::2]],
    )
    whole, lopsided, blind, mixed = (np.array(each(partial(figures, out=out), x)) for x in groups)
    closed, gains = np.concatenate([whole, lopsided]), lopsided[..., 1] - lopsided[..., 0]
    row(
        "Changed",
        "Whole",
        "Lopsided: errors removed",
        "lose over 3",
        "Blind: gain",
        "Interval holds",
        "Known taken for unknown",
        "Unknown found",
    )
    columns = (
        whole[..., 1].mean(axis=0),
        gains.sum(axis=0) / (1 - lopsided[..., 0]).sum(axis=0),
        (gains < -0.03).mean(axis=0),
        (blind[..., 1] - blind[..., 0]).mean(axis=0),
        closed[..., 2].mean(axis=0),
        closed[..., 3].mean(axis=0),
        mixed[..., 4].mean(axis=0),
    )
    for cells in zip(VARIANTS, *columns, strict=True):
        row(*cells)


if __name__ == "__main__":
    main(*(Path(word).absolute() for word in sys.argv[1:]))
