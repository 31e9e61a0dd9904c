"""What the commands say about a run."""

from collections import Counter
from collections.abc import Iterator

from ..data_prep.errors import listed
from ..prototxt.recipe import LOSS_SYMBOLS, weighted_terms
from .run import Evaluation, Run


def accuracy(evaluation: Evaluation) -> str:
    return f"{evaluation.accuracy:.2%} of {evaluation.count} images; mean over classes {evaluation.class_mean:.2%}"


def weighting(loss_weights: dict[str, float]) -> str:
    return ", ".join(f"{LOSS_SYMBOLS[term]} {value:g}" for term, value in loss_weights.items())


def settings_line(
    method: str,
    backbone: str,
    iterations: int,
    conventions: str,
    loss_weights: dict[str, float],
    **_: object,
) -> str:
    used = {term: loss_weights[term] for term in weighted_terms(method)}
    losses = f", {conventions} conventions; {weighting(used)}" if used else ""
    return f"{method} on {backbone}, {iterations} iterations{losses}"


def held_out_accuracy(run: Run) -> str:
    if not run.result["trials"]:
        return "not measured in a sweep"
    best = run.result["trials"][0]
    if not (count := best["held_out"]):
        return "not measured, as no class has 5 images"
    mean = best.get("held_out_class_mean")
    by_class = "" if mean is None else f" (mean over classes {mean:.2%})"
    return (
        f"{best['held_out_right'] / count:.2%} of {count} images{by_class}, "
        f"in a trial of {best['iterations']} iterations without their labels"
    )


def class_mix(run: Run) -> str:
    sizes = Counter(dict(zip(run.classes, run.result["predicted_class_sizes"], strict=True)))
    shares = [
        f"{''.join(filter(str.isprintable, name))} {size / sizes.total():.1%}"
        for name, size in sizes.most_common()
        if size
    ]
    return f"{len(shares)} of {len(sizes)} classes; {listed(shares, 8)}"


def summary(run: Run) -> Iterator[str]:
    result, distance = run.result, run.result["a_distance"]
    if len(result["trials"]) > 1:
        yield "Trials, best first, by the held-out source images that they get right:"
        for trial in result["trials"]:
            yield f"  {trial['held_out_right']:4}  {weighting(trial['loss_weights'])}"
    yield settings_line(**run.settings | {n: result[n] for n in ("method", "loss_weights")})
    if teacher := result["teacher"]:
        changed, evidence = teacher["changed"], teacher["evidence"]
        yield f"Teacher: changes {changed:.1%} of the source-only guesses, with evidence {evidence:.2f}"
        if teacher["declined"]:
            yield f"{teacher['declined']} To do no harm, this run is source-only."
            yield "If you can check the result on labelled target images, try --trust-teacher too."
    yield f"Held-out source accuracy: {held_out_accuracy(run)}"
    yield f"Predicted class mix: {class_mix(run)}"
    yield f"Proxy A-distance between the domains: {distance['before']:.2f} before, {distance['after']:.2f} after"
    if run.evaluation:
        yield f"Target accuracy: {accuracy(run.evaluation)}"
