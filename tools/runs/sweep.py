"""Methods x tasks x seeds. A job's settings decide its folder, so a second launch does only the rest."""

import os
import queue
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from threading import Lock

import caffe

from ...data_prep.database import is_database
from ...data_prep.datasets.readers import READERS
from ...data_prep.image_sets import FileImages, ImageSet, StoredImages
from ...data_prep.support.errors import InputError
from ...data_prep.support.parallel import STOPPING, cores, progress
from ...prototxt.backbones import BACKBONES
from ...prototxt.paper import DATASETS, GRIDS, Task, task_weights
from ...prototxt.settings import Settings, flag
from .adaptation import Adaptation
from .caffe_process import CaffeProcess

BYTES_PER_WORKER = 2 << 30
LOADING = Lock()


@dataclass(frozen=True)
class Job:
    dataset: str
    root: Path
    task: Task
    settings: Settings
    out: Path
    keep_model: bool

    @property
    def folder(self) -> Path:
        """The method's name also carries the conventions and loss weights that are not its usual ones."""
        settings, name = self.settings, self.settings.method
        if settings.conventions not in (None, BACKBONES[settings.backbone].conventions):
            name += f"_{settings.conventions}"
        for term, usual in task_weights(settings.method, self.dataset, self.task[0]).items():
            if (weight := settings.loss_weights[term]) != usual:
                name += f"_{flag(term)[2:]}{weight:g}"
        place = Path(self.dataset, settings.backbone, "_".join(self.task))
        return self.out / place / name / f"seed{settings.seed}"


Outcome = tuple[Job, str | None]  # with the cause of a failure


def plan(
    common: Job, methods: Sequence[str], tasks: Sequence[Task], seeds: int, grids: Sequence[str]
) -> list[Job]:
    """Seed by seed, so that an unfinished sweep already fills the tables. No tasks means the paper's."""
    paper_tasks, given = DATASETS[common.dataset].tasks, common.settings.loss_weights
    variants = [(task, method, given) for task in tasks or paper_tasks for method in methods]
    for term, grid in ((term, GRIDS[term]) for term in grids):
        for task in tasks or [t for t in grid.tasks if t in paper_tasks] or paper_tasks[:1]:
            variants += [(task, grid.method, {**given, term: value}) for value in grid.values]
    jobs = []
    for seed, (task, method, weights) in product(range(seeds), variants):
        # The paper samples its source plainly.
        settings = replace(common.settings, seed=seed, loss_weights=weights, repeat_rare=False)
        usual = task_weights(method, common.dataset, task[0])
        jobs.append(replace(common, task=task, settings=settings.for_method(method, usual)))
    return list({job.folder: job for job in jobs}.values())


@cache
def domains_of(dataset: str, root: Path, backbone: str) -> dict[str, ImageSet]:
    """From the LMDBs that `c2dan prepare --dataset` made, or from the data set as distributed."""
    names, side = DATASETS[dataset].sizes, BACKBONES[backbone].side
    for folder in (root / dataset, root):
        if all(is_database(folder / name) for name in names):
            return {name: StoredImages(folder / name) for name in names}
    return {
        name: FileImages(root / name, samples, (3, side, side), resize=BACKBONES[backbone].resize)
        for name, samples in READERS[dataset](root).items()
    }


def run_job(job: Job, environment: Mapping[str, str] | None = None) -> Outcome:
    try:
        with LOADING:
            domains = domains_of(job.dataset, job.root, job.settings.backbone)
        task = {"dataset": job.dataset, "source": job.task[0], "target": job.task[1]}
        source, target = (domains[name] for name in job.task)
        process = CaffeProcess(environment or {}, quiet=True)
        Adaptation(
            source, target, job.folder, job.settings, task, job.keep_model, False, process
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
    # Not by the runs that are left: their threads, and so their last bits, must not change on resuming.
    workers = max(
        1, min(len(jobs), workers or len(gpus) or min(cores(), memory // BYTES_PER_WORKER))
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
