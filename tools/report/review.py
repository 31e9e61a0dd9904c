"""The page that `adapt` leaves in a run: its verdict, the images behind it, and some to label."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from ...data_prep.features import Array
from ...data_prep.image_sets import ImageSet
from ...data_prep.samples import UNKNOWN
from ...data_prep.support.atomic import write_bytes
from ...data_prep.support.spreadsheet import inert
from ..runs.evaluation import true_labels
from ..runs.folder import FIRST_GUESSES
from ..runs.run import Run
from ..runs.summary import summary

PAGE = "report.html"
SAMPLE = 8192  # target images that the page is made from
IN_A_GALLERY, IN_ALL_CLASSES, MOST_CLASSES, OFFERED = 18, 200, 100, 30
THUMBNAIL = 112


def data_url(planes: Array, side: int) -> str:
    pixels = cv2.resize(planes.transpose(1, 2, 0), (side, side), interpolation=cv2.INTER_AREA)
    return (
        "data:image/jpeg;base64,"
        + base64.b64encode(
            cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
        ).decode()
    )


def pictures(images: ImageSet, wanted: Iterable[int], side: int) -> dict[int, str]:
    """As the model sees them. Features have none."""
    indices = (
        [] if images.domain.holds_features else list(filter(set(wanted).__contains__, images.order))
    )
    loaded = images.load(indices) if indices else ()
    return {i: data_url(x, side) for i, x in zip(indices, loaded, strict=True)}


def reliability(confidences: Array, right: Array) -> list[dict[str, float]]:
    bins = (10 * confidences).astype(int).clip(max=9)
    return [
        {"said": confidences[at].mean(), "right": right[at].mean(), "count": at.sum()}
        for at in bins == np.unique(bins)[:, None]
    ]


def contents(run: Run, source: ImageSet, target: ImageSet) -> dict[str, Any]:
    """A card is an image's index and its caption."""
    sample, names = np.array(target.sample(SAMPLE)), run.classes
    best = [(p.argmax(), p.max()) for p in run.outputs(target, sample.tolist(), True)]
    guesses, confidences = map(np.array, zip(*best, strict=True))
    by_doubt, bins = np.argsort(confidences, kind="stable"), []
    galleries: list[dict[str, Any]] = []

    def cards(places: Array, notes: list[str] | None = None) -> list[tuple[int, str]]:
        return [
            (sample[i], f"{names[guesses[i]]}, {confidences[i]:.0%}" + (notes[i] if notes else ""))
            for i in places[:IN_A_GALLERY]
        ]

    def gallery(title: str, members: Array, notes: list[str] | None = None) -> None:
        if len(places := by_doubt[::-1][members[by_doubt[::-1]]]):
            galleries.append(
                {"title": f"{title}: {members.mean():.1%}", "cards": cards(places, notes)}
            )

    galleries.append({"title": "The most doubtful", "cards": cards(by_doubt)})
    if (run.folder / FIRST_GUESSES).exists():
        with np.load(run.folder / FIRST_GUESSES) as stored:
            first = dict(
                zip(
                    stored["ids"],
                    zip(stored["guesses"], stored["unknown"], strict=True),
                    strict=True,
                )
            )
        pairs = (
            first.get(target.ids[i].encode(), (own, 0))
            for i, own in zip(sample, guesses, strict=True)
        )
        before, unknown = map(np.array, zip(*pairs, strict=True))
        gallery("Changed by adaptation", before != guesses, [f"; was {names[n]}" for n in before])
        gallery("Perhaps of no source class", unknown > 0.5)
    if target.domain.classes:
        truth = np.array(true_labels(names, target, run.settings.unknown)[1])[sample]
        gallery("Mistakes", truth != guesses, [f"; is {names[n]}" for n in truth])
        bins = reliability(confidences, truth == guesses)

    shown = sorted(
        np.argsort(-np.bincount(guesses, minlength=len(names)), kind="stable")[:MOST_CLASSES]
    )
    classes: list[dict[str, Any]]
    each, labels, classes = (
        int(np.clip(IN_ALL_CLASSES // len(shown), 2, 10)),
        np.array(source.labels),
        [],
    )
    for label in shown:
        places = by_doubt[guesses[by_doubt] == label][::-1]
        spread = places[
            np.unique(np.linspace(0, len(places) - 1, min(each, len(places)), dtype=int))
        ]
        examples = np.flatnonzero(labels == label)[:2]
        classes.append(
            {
                "name": names[label],
                "share": len(places) / len(sample),
                "source": examples,
                "cards": cards(spread),
            }
        )

    offered = run.worth_labelling(target, OFFERED)
    large = pictures(target, offered, 2 * THUMBNAIL)
    likely = {
        i: np.argsort(-p)[:9]
        for i, p in zip(sorted(offered), run.outputs(target, sorted(offered), True), strict=True)
    }
    answers = [*names, *[UNKNOWN] * (UNKNOWN not in names)]
    return {
        "summary": list(summary(run)),
        "sampled": len(sample) < target.domain.count and (len(sample), target.domain.count),
        "galleries": galleries,
        "classes": classes,
        "omitted": len(names) - len(shown),
        "bins": bins,
        "paths": target.paths,
        "of_target": pictures(
            target, (i for x in galleries + classes for i, _ in x["cards"]), THUMBNAIL
        ),
        "of_source": pictures(source, (i for x in classes for i in x["source"]), THUMBNAIL),
        "labelling": {
            "key": target.fingerprint,
            "classes": answers,
            "cells": list(map(inert, answers)),
            "unknown": answers.index(UNKNOWN),
            "images": [
                {
                    "path": target.paths[i],
                    "cell": inert(target.paths[i]),
                    "picture": large.get(i),
                    "choices": sorted(likely[i].tolist()),  # in class order, so as not to lead
                }
                for i in offered
            ],
        },
    }


def write_review(run: Run, source: ImageSet, target: ImageSet) -> Path:
    """Unless it is there."""
    if not (path := run.folder / PAGE).exists():
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
        )
        page = templates.get_template("review.html.j2").render(contents(run, source, target))
        write_bytes(path, page.encode(errors="replace"))
    return path
