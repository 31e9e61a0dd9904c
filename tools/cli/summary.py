"""What the commands say about a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...data_prep.support.errors import listed
from ...prototxt.methods import WEIGHTS
from ...prototxt.settings import Settings
from ..runs.run import Evaluation, Run


def accuracy(evaluation: Evaluation) -> str:
    return f"{evaluation.accuracy:.2%} of {evaluation.count} images; mean over classes {evaluation.class_mean:.2%}"


def weighting(weights: Mapping[str, float]) -> str:
    return ", ".join(f"{each.symbol} {weights[n]:g}" for n, each in WEIGHTS.items() if n in weights)


def settings_line(settings: Settings) -> str:
    line = f"{settings.method} on {settings.backbone}, {settings.iterations} iterations"
    losses = f", {settings.conventions} conventions; {weighting(settings.loss_weights)}"
    return line + losses * bool(settings.loss_weights)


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
    trained = replace(run.settings, method=run.method, loss_weights=result["loss_weights"])
    yield settings_line(trained.resolved())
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
