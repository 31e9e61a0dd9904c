"""Methods x tasks x seeds. A job's settings decide its folder, so a second launch does only the rest."""

import os
import queue
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import caffe

from ..data_prep.database import is_database
from ..data_prep.datasets import READERS
from ..data_prep.errors import InputError
from ..data_prep.image_sets import FileImages, ImageSet, StoredImages
from ..data_prep.parallel import STOPPING, cores, progress
from ..prototxt.backbones import BACKBONES
from ..prototxt.paper import DATASETS, GRIDS, Task
from ..prototxt.recipe import LOSS_SYMBOLS, LossWeights, usual_loss_weights, weighted_terms
from .adaptation import Adaptation
from .nets import Options

BYTES_PER_WORKER = 2 << 30
LOADING = Lock()


@dataclass(frozen=True)
class Job:
    dataset: str
    root: Path
    task: Task
    options: Options
    out: Path
    keep_model: bool

    @property
    def folder(self) -> Path:
        """The method's name also carries the conventions and loss weights that are not its usual ones."""
        options, name = self.options, self.options.method
        if options.conventions not in (None, BACKBONES[options.backbone].conventions):
            name += f"_{options.conventions}"
        usual = usual_weights(options.method, self.dataset, self.task)
        for term, symbol in LOSS_SYMBOLS.items():
            if getattr(options, term) != getattr(usual, term):
                name += f"_{symbol}{getattr(options, term):g}"
        return (
            self.out
            / self.dataset
            / options.backbone
            / "_".join(self.task)
            / name
            / f"seed{options.seed}"
        )


Outcome = tuple[Job, str | None]  # with the cause of a failure


def usual_weights(method: str, dataset: str, task: Task) -> LossWeights:
    return usual_loss_weights(method, Path(dataset, task[0]))


def for_method(options: Options, method: str) -> Options:
    """Without the weights of terms that it lacks, which would only rename its runs."""
    lacking: dict[str, Any] = dict.fromkeys(LOSS_SYMBOLS.keys() - weighted_terms(method))
    return replace(options, method=method, **lacking)


def plan(
    dataset: str,
    root: Path,
    out: Path,
    options: Options,
    methods: Sequence[str],
    tasks: Sequence[Task],
    seeds: int,
    grids: Sequence[str],
    keep_models: bool,
) -> list[Job]:
    """Seed by seed, so that an unfinished sweep already fills the tables. No tasks means the paper's."""
    paper_tasks = DATASETS[dataset].tasks
    variants = [
        (task, for_method(options, method)) for task in tasks or paper_tasks for method in methods
    ]
    for term in grids:
        grid = GRIDS[term]
        for task in tasks or [t for t in grid.tasks if t in paper_tasks] or paper_tasks[:1]:
            changes: list[dict[str, Any]] = [{term: value} for value in grid.values]
            variants += [
                (task, replace(for_method(options, grid.method), **change)) for change in changes
            ]
    jobs = (
        Job(
            dataset,
            root.absolute(),
            task,
            replace(variant, seed=seed).with_loss_weights(
                usual_weights(variant.method, dataset, task)
            ),
            out.absolute(),
            keep_models,
        )
        for seed in range(seeds)
        for task, variant in variants
    )
    return list({job.folder: job for job in jobs}.values())


@cache
def domains_of(dataset: str, root: Path, side: int) -> dict[str, ImageSet]:
    """From the LMDBs that `c2dan prepare --dataset` made, or from the data set as distributed."""
    names = DATASETS[dataset].sizes
    for folder in (root / dataset, root):
        if all(is_database(folder / name) for name in names):
            return {name: StoredImages(folder / name) for name in names}
    return {
        name: FileImages(root / name, samples, (3, side, side))
        for name, samples in READERS[dataset](root).items()
    }


def run_job(job: Job, environment: Mapping[str, str] | None = None) -> Outcome:
    try:
        with LOADING:
            domains = domains_of(job.dataset, job.root, BACKBONES[job.options.backbone].side)
        task = {"dataset": job.dataset, "source": job.task[0], "target": job.task[1]}
        source, target = (domains[name] for name in job.task)
        Adaptation(
            source,
            target,
            job.folder,
            job.options,
            task,
            job.keep_model,
            environment or {},
            quiet=True,
            validate=False,
            repeat_rare=False,  # as in the paper
        ).run()
    except Exception as error:  # Whatever ends one run, the others go on.
        return job, str(error) or repr(error)
    return job, None


def run_locally(jobs: Sequence[Job], workers: int | None) -> Iterator[Outcome]:
    """A worker per GPU; without any, per core as memory allows. Whole runs scale better than threads."""
    gpus = (
        os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        if "CUDA_VISIBLE_DEVICES" in os.environ
        else []
    )
    gpus = (gpus or list(map(str, range(caffe.gpu_count()))))[: caffe.gpu_count()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    unfinished = sum(not (job.folder / "result.json").exists() for job in jobs)
    workers = max(
        1, min(unfinished, workers or len(gpus) or min(cores(), memory // BYTES_PER_WORKER))
    )
    slots: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    for slot in range(workers):
        device = {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}
        slots.put({"OMP_NUM_THREADS": str(max(1, cores() // workers)), **device})

    def in_a_slot(job: Job) -> Outcome:
        slot = slots.get()
        try:
            return run_job(job, slot)
        finally:
            slots.put(slot)

    pool = ThreadPoolExecutor(workers)
    try:
        yield from (
            future.result()
            for future in as_completed([pool.submit(in_a_slot, job) for job in jobs])
        )
    finally:
        STOPPING.set()  # After a signal, each run that is going snapshots and stops.
        pool.shutdown(cancel_futures=True)
        STOPPING.clear()


def run_on_cluster(jobs: Sequence[Job], scheduler: str) -> Iterator[Outcome]:
    """The workers need c2dan, and the data and the output folder under the same paths."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install '.[cluster]'") from None
    with distributed.Client(scheduler) as client:
        futures = {client.submit(run_job, job, pure=False): job for job in jobs}
        for future in distributed.as_completed(futures):
            yield (
                future.result()
                if future.status == "finished"
                else (futures[future], repr(future.exception() or future.status))
            )


def sweep(jobs: Sequence[Job], workers: int | None = None, scheduler: str | None = None) -> int:
    """Returns the number of runs that failed."""
    failures = 0
    with progress("Runs", len(jobs), "run") as bar:
        for job, failure in (
            run_on_cluster(jobs, scheduler) if scheduler else run_locally(jobs, workers)
        ):
            bar.update()
            if failure:
                failures += 1
                print(f"\r{job.folder} failed: {failure}", file=sys.stderr)
    return failures
