"""The studies of docs/plus.md: `python benchmarks/plus.py STUDY --data DATA --tasks A-W ... --out DIR`.

Every figure comes from whole runs. Target labels shape the targets and score
the runs, and nothing else. A second launch does only the runs that are missing.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special, stats

from c2dan.data_prep.features import Array, read_features
from c2dan.data_prep.image_sets import FeatureFile, FileImages, ImageSet, open_images
from c2dan.data_prep.support.cache import key_of
from c2dan.prototxt.backbones import FEATURES
from c2dan.prototxt.methods import PLUS, WEIGHTS
from c2dan.prototxt.paper import DATASETS, Task
from c2dan.prototxt.settings import Settings
from c2dan.tools.cli.reproduce import parse_task
from c2dan.tools.plus.embedding import unit
from c2dan.tools.plus.teacher import PARTS
from c2dan.tools.runs.adaptation import Adaptation
from c2dan.tools.runs.caffe_process import CaffeProcess
from c2dan.tools.runs.domain_pair import DomainPair, head
from c2dan.tools.runs.feature_cache import FeatureCache
from c2dan.tools.runs.recipes import recipe_for, with_fetched_weights
from c2dan.tools.runs.run import Run, score
from c2dan.tools.runs.sweep import domains_of
from c2dan.tools.runs.tuning import candidates
from c2dan.tools.runs.validation import SHORTENING, Validation

QUIET = CaffeProcess(quiet=True)
Pair = tuple[ImageSet, ImageSet]

# Which images a target keeps, given each one's class in a random ranking from 0 to 1, and a random number.
MIXES: dict[str, Callable[[Array, Array], Array]] = {
    "all": lambda rank, chance: rank >= 0,
    "a third of the classes": lambda rank, chance: rank < 1 / 3,
    "dominated": lambda rank, chance: (rank <= 0.1) | (chance < 0.08),
    "40 images": lambda rank, chance: chance.argsort().argsort() < 40,
    "half": lambda rank, chance: chance < 0.5,
}
CASES = ("all", "a third of the classes")


def neighbourhood_density(p: Array) -> float:
    """Saito et al., ICCV 2021, at their temperature."""
    cosines = unit(p) @ unit(p).T
    np.fill_diagonal(cosines, -np.inf)
    return float(special.entr(special.softmax(cosines / 0.05, axis=1)).sum(axis=1).mean())


SCORES: dict[str, Callable[[Array], float]] = {
    "entropy": lambda p: -special.entr(p).sum(axis=1).mean(),
    "information": lambda p: (
        special.entr(p.mean(axis=0)).sum() - special.entr(p).sum(axis=1).mean()
    ),
    "neighbourhood density": neighbourhood_density,
    "nuclear norm": lambda p: float(np.linalg.norm(p, "nuc")),
}


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{x:.1f}" if isinstance(x, float) else str(x) for x in cells),
        "|",
        flush=True,
    )


def percent(run: Run) -> float:
    assert run.evaluation
    return 100 * run.evaluation.accuracy


def initials(task: Task) -> str:
    return "→".join(name[0].upper() for name in task)


def find_domains(data: Path, dataset: str | None) -> dict[str, ImageSet]:
    if dataset:
        return domains_of(dataset, data, "resnet50")
    return {path.stem: open_images(path, (3, 256, 256)) for path in sorted(data.iterdir())}


class Study:
    def __init__(
        self, domains: dict[str, ImageSet], tasks: list[Task], out: Path, seeds: int
    ) -> None:
        self.domains, self.tasks, self.out, self.seeds = domains, tasks, out, range(seeds)
        backbone = FEATURES if domains[tasks[0][0]].domain.holds_features else "resnet50"
        self.options = with_fetched_weights(Settings(PLUS, backbone))

    def subset(self, images: ImageSet, kept: Array) -> ImageSet:
        if isinstance(images, FileImages):
            samples = images.samples.only(np.flatnonzero(kept).tolist())
            return FileImages(images.domain.path, samples, images.domain.shape)
        assert isinstance(images, FeatureFile)
        names = np.array(images.domain.classes)[images.labels]
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, features=images.rows[kept], labels=names[kept])
            return FeatureFile(read_features(Path(file.name)))

    def kept(self, name: str, mix: str, seed: int) -> Array:
        images, random = self.domains[name], np.random.default_rng(seed)
        classes = len(images.domain.classes)
        rank = (1 + random.permutation(classes)[images.labels]) / classes
        return MIXES[mix](rank, random.random(len(rank)))

    def pair(self, task: Task, mix: str, seed: int) -> Pair:
        """From a domain to itself, the source is what the target leaves."""
        source, target = (self.domains[name] for name in task)
        kept = self.kept(task[1], mix, seed)
        return self.subset(source, ~kept) if source is target else source, self.subset(target, kept)

    def run(
        self, pair: Pair, without: tuple[str, ...] = (), keep_model: bool = False, **changes: Any
    ) -> Run:
        name = key_of([x.fingerprint for x in pair], without, keep_model, sorted(changes.items()))
        settings = replace(self.options, **changes)
        return Adaptation(
            *pair, self.out / name, settings, None, keep_model, False, QUIET, without
        ).run()

    def accuracy(self, run: Run, images: ImageSet) -> float:
        """On any images, from their cached features."""
        if images.domain.holds_features:
            return 100 * score(run.classes, images, (x for x, _ in run.classify(images))).accuracy
        recipe = recipe_for(images.domain, images.domain, run.folder, self.options)
        rows = np.stack(
            [v[0] for v in FeatureCache(recipe).read(images, range(len(images.labels)))]
        )
        net = head(recipe, run.folder / "model.caffemodel", rows.shape[1])
        return 100 * float(
            np.mean(np.argmax(list(net.run(rows[..., None, None])), axis=1) == images.labels)
        )

    def gains(self, task: Task, mix: str, seed: int) -> tuple[float, float, float, bool]:
        """Source-only's accuracy; the gain; the gain if the teacher is always trusted; and whether it was not."""
        source, target = pair = self.pair(task, mix, seed)
        # Source-only never reads its target, so one run serves them all.
        baseline = self.run((source, source), keep_model=True, method="source-only", seed=seed)
        plain, run = self.accuracy(baseline, target), self.run(pair, seed=seed)
        declined = bool(run.result["teacher"]["declined"])
        trusted = self.run(pair, trust_teacher=True, seed=seed) if declined else run
        return plain, percent(run) - plain, percent(trusted) - plain, declined

    def mixes(self) -> None:
        row("target", "task", "source-only", "gain", "least", "trusted", "least", "fell back")
        own = [(name, name) for name in dict.fromkeys(source for source, _ in self.tasks)]
        for mix in MIXES:
            tasks = own if mix == "half" else self.tasks
            runs = {
                initials(task): np.array([self.gains(task, mix, seed) for seed in self.seeds])
                for task in tasks
            }
            for name, figures in (runs | {"all": np.concatenate([*runs.values()])}).items():
                plain, gain, trusted, declined = figures.T
                fell = f"{declined.sum():.0f} of {len(declined)}"
                row(
                    mix,
                    name,
                    plain.mean(),
                    gain.mean(),
                    gain.min(),
                    trusted.mean(),
                    trusted.min(),
                    fell,
                )

    def ablation(self) -> None:
        """The teacher is always trusted here, so that a fallback hides nothing."""
        row("without", *CASES)
        for without in [(), *((part,) for part in PARTS)]:
            scores = [
                [
                    percent(
                        self.run(self.pair(task, mix, seed), without, trust_teacher=True, seed=seed)
                    )
                    for task, seed in product(self.tasks, self.seeds)
                ]
                for mix in CASES
            ]
            row(*without or ["nothing"], *np.mean(scores, axis=1))

    def unseen(self) -> None:
        """Adapts to half of the target, and scores that half and the other."""
        row("lambda, gamma, beta", "seen", "unseen")
        for weights in ((0, 0, 0), (0.1, 0.01, 0.05), (1, 0.1, 0.2)):
            terms = dict(zip(("mmd", "confusion", "entropy"), weights, strict=True))
            scores = []
            for task, seed in product(self.tasks, self.seeds):
                kept = self.kept(task[1], "half", seed)
                halves = [self.subset(self.domains[task[1]], side) for side in (kept, ~kept)]
                run = self.run(
                    (self.domains[task[0]], halves[0]),
                    trust_teacher=True,
                    keep_model=True,
                    seed=seed,
                    loss_weights=terms,
                )
                scores.append([self.accuracy(run, half) for half in halves])
            row(weights, *np.mean(scores, axis=0))

    def sweep(self, pair: Pair, seed: int) -> Iterator[dict[str, float]]:
        """For each trial of `c2dan --tune`: its scores, and a full run's accuracy at its weights."""
        settings = replace(self.options, method="c2dan", seed=seed)
        folder = self.out / key_of([images.fingerprint for images in pair], seed)
        recipe = recipe_for(pair[0].domain, pair[1].domain, folder, settings)
        validation = Validation(both := DomainPair(*pair, recipe, QUIET))
        short = recipe.with_settings(iterations=recipe.settings.iterations // SHORTENING)
        for number, weights in enumerate(candidates(recipe.settings, WEIGHTS)):
            trial = validation.trial(tried := short.with_settings(loss_weights=weights), number)
            model = validation.train(tried, str(number), "")
            p = np.stack(list(both.outputs(tried, "prob", model, [(pair[1], pair[1].order)])))
            yield {name: rate(p) for name, rate in SCORES.items()} | {
                "held-out source accuracy": trial.held_out_right,
                "no tuning": -number,
                "oracle": percent(self.run(pair, method="c2dan", seed=seed, loss_weights=weights)),
            }

    def scores(self) -> None:
        for mix in CASES:
            sweeps = [
                list(self.sweep(self.pair(task, mix, seed), seed))
                for task, seed in product(self.tasks, self.seeds)
            ]
            row(f"{mix}: chosen by", "accuracy", "rank correlation")
            for name in sweeps[0][0]:
                chosen = [max(each, key=lambda trial: trial[name])["oracle"] for each in sweeps]
                ranks = [
                    stats.spearmanr([[t[name], t["oracle"]] for t in each])[0] for each in sweeps
                ]
                row(name, np.mean(chosen), f"{np.nanmean(ranks):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["mixes", "ablation", "unseen", "scores"])
    parser.add_argument(
        "--data", type=Path, required=True, help="holds a folder or an .npz file for each domain"
    )
    parser.add_argument("--dataset", choices=DATASETS, help="DATA holds this data set instead")
    parser.add_argument("--tasks", nargs="+", required=True, help="such as A-W")
    parser.add_argument("--out", type=Path, required=True, help="for the runs")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    found = find_domains(given.data.absolute(), given.dataset)
    tasks = [parse_task(text, list(found)) for text in given.tasks]
    getattr(Study(found, tasks, given.out, given.seeds), given.study)()
