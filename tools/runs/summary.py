"""What the commands and the page say about a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...data_prep.samples import UNKNOWN
from ...data_prep.support.errors import listed
from ...prototxt.backbones import FEATURES
from ...prototxt.baselines import BASELINES
from ...prototxt.methods import WEIGHTS
from ...prototxt.settings import Settings
from .evaluation import Evaluation
from .run import Run

NOTABLE_UNKNOWN = 0.08  # A smaller share of odd images is in most targets.


def accuracy(evaluation: Evaluation) -> str:
    line = f"{evaluation.accuracy:.2%} of {evaluation.count} images; mean over classes {evaluation.class_mean:.2%}"
    return line if evaluation.h_score is None else f"{line}; H-score {evaluation.h_score:.2%}"


def weighting(weights: Mapping[str, float]) -> str:
    return ", ".join(f"{each.symbol} {weights[n]:g}" for n, each in WEIGHTS.items() if n in weights)


def settings_line(settings: Settings) -> str:
    line = f"{settings.method} on {settings.backbone}, {settings.iterations} iterations"
    conventions = f", {settings.conventions} conventions" * (settings.method not in BASELINES)
    losses = f"{conventions}; {weighting(settings.loss_weights)}"
    return line + losses * any(settings.loss_weights.values())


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
        "in a trial without their labels"
    )


def class_mix(run: Run) -> str:
    sizes = Counter(dict(zip(run.classes, run.result["predicted_class_sizes"], strict=True)))
    shares = [
        f"{''.join(filter(str.isprintable, name))} {size / sizes.total():.1%}"
        for name, size in sizes.most_common()
        if size
    ]
    return f"{len(shares)} of {len(sizes)} classes; {listed(shares, 8)}"


def whole(share: float) -> str:
    return f"{share:.0%}"


def verdict(run: Run) -> Iterator[str]:
    """What a user should know of the model, in plain words."""
    teacher, estimate = run.result["teacher"] or {}, run.result["estimated_accuracy"]
    if teacher.get("declined"):
        yield f"{teacher['declined']} This run fell back to source-only."
    if "trust" not in teacher:
        return
    things = "rows" if run.settings.backbone == FEATURES else "images"
    many = teacher["unknown"] >= NOTABLE_UNKNOWN and not run.settings.unknown
    if estimate:
        value, low, high = map(
            whole, (min(estimate["value"], 0.99), estimate["low"], estimate["high"])
        )
        among = f"'s {things} of the source's classes" * (many or run.settings.unknown)
        yield (
            f"Estimated accuracy on the target{among}: about {value} (probably {low} to {high}), "
            f"against about {whole(min(teacher['unadapted'], 0.99))} without adaptation."
        )
        yield f"Adaptation changed the class of {teacher['changed']:.1%} of the target's {things}."
    else:
        yield (
            f"Cannot tell how accurate the model is. {run.result['no_estimate_reason']} "
            + (
                "Its confidences are low."
                if teacher.get("labels")
                else "So it keeps the answers that it has without adaptation, at low confidence."
            )
        )
    if teacher["trust"] < 1:
        yield f"Label a few of the target's {things} before you rely on it."
        yield "The run's page or 'c2dan suggest' chooses them, and 'adapt --labels' uses them."
    strange = (
        f"About {whole(teacher['unknown'])} of the target's {things} look like no source class"
    )
    if run.settings.unknown:
        yield f"{strange}, and are labelled '{UNKNOWN}'."
    elif many:
        yield (
            f"{strange}, and get low confidences. To label them '{UNKNOWN}', adapt again with --unknown."
        )


def summary(run: Run) -> Iterator[str]:
    result = run.result
    if len(result["trials"]) > 1:
        yield "Trials, best first, by the held-out source images that they get right:"
        for trial in result["trials"]:
            yield f"  {trial['held_out_right']:4}  {weighting(trial['loss_weights'])}"
    trained = replace(run.settings, method=run.method, loss_weights=result["loss_weights"])
    yield f"Trained {settings_line(trained.resolved())}"
    yield from verdict(run)
    yield f"Held-out source accuracy: {held_out_accuracy(run)}"
    yield f"Predicted class mix: {class_mix(run)}"
    given = (result["teacher"] or {}).get("labels")
    if run.evaluation:
        yield (
            f"Target accuracy: {accuracy(run.evaluation)}"
            + f", with the {given} that you labelled" * bool(given)
        )
