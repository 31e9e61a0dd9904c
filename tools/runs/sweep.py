"""Methods x tasks x seeds. A job's settings decide its folder, so a second launch does only the rest."""

import os
import queue
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from threading import Lock

from ...data_prep.database import is_database
from ...data_prep.datasets.own import find_domains
from ...data_prep.datasets.readers import READERS
from ...data_prep.domains import open_domain
from ...data_prep.image_sets import FileImages, ImageSet, StoredImages
from ...data_prep.support.errors import InputError
from ...data_prep.support.parallel import STOPPING, cores, progress
from ...prototxt.backbones import BACKBONES
from ...prototxt.paper import DATASETS, GRIDS, Task, task_weights
from ...prototxt.settings import Settings, flag
from .adaptation import Adaptation
from .caffe_process import CaffeProcess
from .cluster import connected
from .helper import Helper, share_of_machine, visible_gpus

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
    paper_tasks = DATASETS[common.dataset].tasks if common.dataset in DATASETS else ()
    given = common.settings.loss_weights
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
    unique = list({job.folder: job for job in jobs}.values())
    if len({job.task for job in unique}) < len({job.task for job in jobs}):
        raise InputError(
            "Two tasks would share a folder. Take the underscores out of a domain's name."
        )
    return unique


@cache
def domains_of(dataset: str, root: Path, backbone: str) -> dict[str, ImageSet]:
    """One of the paper's, as distributed or as `c2dan prepare --dataset` left it; or any other."""
    side, resize = BACKBONES[backbone].side, BACKBONES[backbone].resize
    if dataset not in DATASETS:
        found: dict[str, ImageSet] = {}
        for name, paths in find_domains(root).items():
            like = next((images.domain for images in found.values()), None)
            shape, columns = (like.shape, like.columns) if like else ((3, side, side), ())
            found[name] = open_domain(paths, shape, columns=columns, resize=resize)
        return found
    names = DATASETS[dataset].sizes
    for folder in (root / dataset, root):
        if all(is_database(folder / name) for name in names):
            return {name: StoredImages(folder / name) for name in names}
    return {
        name: FileImages(root / name, samples, (3, side, side), resize=resize)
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
    gpus, memory = len(visible_gpus()), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    # Not by the runs that are left: their threads, and so their last bits, must not change on resuming.
    workers = max(1, min(len(jobs), workers or gpus or min(cores(), memory // BYTES_PER_WORKER)))
    shares = [share_of_machine(slot, cores() // workers) for slot in range(workers)]
    # This process has one GPU for features and scores. On the CPU, they take all cores.
    helpers = list(map(Helper, shares)) if gpus > 1 else []
    slots: queue.SimpleQueue[int] = queue.SimpleQueue()
    for slot in range(workers):
        slots.put(slot)

    def in_a_slot(job: Job) -> Outcome:
        slot = slots.get()
        try:
            return helpers[slot].call(run_job, job) if helpers else run_job(job, shares[slot])
        finally:
            slots.put(slot)

    pool = ThreadPoolExecutor(workers)
    try:
        yield from outcomes({pool.submit(in_a_slot, job): job for job in jobs})
    finally:
        STOPPING.set()  # After a signal, each run that is going snapshots and stops.
        for helper in helpers:
            helper.stop()
        pool.shutdown(cancel_futures=True)
        STOPPING.clear()


def outcomes(futures: Mapping[Future[Outcome], Job]) -> Iterator[Outcome]:
    for future in as_completed(futures):
        error = future.exception()
        yield (futures[future], str(error) or repr(error)) if error else future.result()


def run_on_cluster(jobs: Sequence[Job], scheduler: str) -> Iterator[Outcome]:
    with connected(scheduler) as cluster:
        assert cluster
        yield from outcomes({cluster.submit(run_job, job): job for job in jobs})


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
