"""What is measured of a trained run: its predictions, and how far apart the domains lie."""

from pathlib import Path

import numpy as np

from ...data_prep.features import Array
from ...data_prep.support.atomic import atomic_write
from ...prototxt.recipe import Recipe
from .caffe_process import read_curves
from .domain_pair import DomainPair
from .evaluation import score
from .schema import Json

SAMPLE = 200  # images per domain behind the domain distance and the t-SNE plots
KEPT_COMPONENTS = 50


def principal_components(features: Array) -> Array:
    """The rows in their own principal axes, strongest first: all distances stay as they are."""
    centred = features.astype(float) - features.mean(axis=0)
    strengths, axes = np.linalg.eigh(centred @ centred.T)
    return np.asarray(axes * np.sqrt(strengths.clip(0)))[:, ::-1]


def proxy_a_distance(components: Array) -> float:
    """2 (1 - 2 error) of a linear classifier that tells the rows' first half from the second.

    Ben-David et al., NIPS 2006. The classifier is ridge regression, scored by leave-one-out.
    0 means that the domains cannot be told apart, and 2 that they always can.
    """
    gram = components @ components.T
    if not (size := gram.trace() / len(gram)):
        return 0
    domains = np.repeat([1.0, -1.0], len(gram) // 2)
    inverse = np.linalg.inv(gram / size + 1 + np.eye(len(gram)))  # The 1 is the intercept.
    held_out = domains - inverse @ domains / inverse.diagonal()
    return max(0, 2 - 4 * float(np.mean(np.sign(held_out) != domains)))


def measure(pair: DomainPair, recipe: Recipe, trained: Path) -> Json:
    """Also writes features.npz."""
    classes, target = list(recipe.classes), pair.target
    outputs = pair.outputs(recipe, "prob", trained, [(target, range(recipe.target.count))])
    predicted = [(int(p.argmax()), float(p.max())) for p in outputs]
    count = min(SAMPLE, recipe.source.count, recipe.target.count)
    sample = [(x, x.order[:: len(x.order) // count][:count]) for x in (pair.source, target)]
    rows = {
        "before": pair.trunk_outputs(sample),
        "after": pair.outputs(recipe, "fc7", trained, sample),
    }
    components = {when: principal_components(np.stack(list(each))) for when, each in rows.items()}
    with atomic_write(recipe.folder / "features.npz") as draft:
        kept = {when: x[:, :KEPT_COMPONENTS].astype(np.float32) for when, x in components.items()}
        np.savez(draft, allow_pickle=False, **kept)
    scores = (
        score(classes, target, predicted, recipe.settings.unknown)
        if recipe.target.classes
        else None
    )
    return {
        "confusion": scores and scores.confusion,
        "predicted_class_sizes": np.bincount(
            [label for label, _ in predicted], minlength=len(classes)
        ).tolist(),
        "a_distance": {when: proxy_a_distance(each) for when, each in components.items()},
        "curves": {
            name: sorted(curve.items()) for name, curve in read_curves(recipe.folder).items()
        },
    }
