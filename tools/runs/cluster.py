"""Work on a Dask cluster. Workers need c2dan, and each file under the same path as here.

A worker hands its tasks to a helper process. Dask's nanny would hold it to one thread, and to one
core's share of the memory.
"""

import os
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from caffe.proto import caffe_pb2

from ...data_prep.features import Array
from ...data_prep.image_sets import FileImages, ImageSet
from ...data_prep.support.errors import InputError
from ...data_prep.support.parallel import progress
from ...prototxt.blocks import Fields
from ..models.forward import Floats, Model
from .helper import Helper, share_of_machine

LARGEST_TASK = 512  # images
# On a worker: each thread's place, and its helper with the session that it serves.
PLACES: dict[int, int] = {}
HELPERS: dict[int, tuple[str, Helper]] = {}
PLACING = threading.Lock()


def new_helper() -> Helper:
    """The workers on one host share its cores and its GPUs."""
    import distributed
    from distributed.comm.addressing import get_address_host

    worker, here = distributed.get_worker(), threading.get_ident()
    with PLACING:
        place = PLACES.setdefault(here, len(PLACES))
    threads = distributed.get_client().nthreads()
    host = {a: n for a, n in threads.items() if get_address_host(a) == worker.ip}
    slot = place + sum(n for address, n in host.items() if address < worker.address)
    return Helper(share_of_machine(slot, (os.cpu_count() or 1) // max(1, sum(host.values()))))


def in_helper(session: str, work: Callable[..., object], *arguments: object) -> object:
    """Each session gets a new one, so that no listing or model outlives it."""
    here = threading.get_ident()
    if held := HELPERS.get(here):
        if held[0] == session and held[1].process.poll() is None:
            return held[1].call(work, *arguments)
        held[1].stop()
    HELPERS[here] = session, (helper := new_helper())
    return helper.call(work, *arguments)


def dismiss(session: str) -> None:
    for served, helper in list(HELPERS.values()):
        if served == session:
            helper.stop()


@dataclass(frozen=True)
class Cluster:
    client: Any
    session: str

    @property
    def slots(self) -> int:
        return sum(self.client.nthreads().values())

    def submit[Result](self, work: Callable[..., Result], *arguments: object) -> Future[Result]:
        """The result is fetched once it is there, so a worker that is lost later takes nothing along."""
        executor = self.client.get_executor(pure=False)
        return executor.submit(in_helper, self.session, work, *arguments)  # type: ignore[no-any-return]


CURRENT: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def connected(scheduler: str | None) -> Iterator[Cluster | None]:
    """Meanwhile, `passes` go to that scheduler's workers."""
    if not scheduler:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install '.[cluster]'") from None
    with distributed.Client(scheduler, set_as_default=False) as client:
        token = CURRENT.set(cluster := Cluster(client, uuid.uuid4().hex))
        try:
            yield cluster
        finally:
            CURRENT.reset(token)
            with suppress(OSError):
                client.cancel([distributed.Future(key, client) for key in list(client.futures)])
                client.run(dismiss, cluster.session, on_error="ignore")


@lru_cache(maxsize=1)
def model_of(net: bytes, weights: Path, transform: tuple[tuple[str, Any], ...]) -> Model:
    return Model(caffe_pb2.NetParameter.FromString(net), [weights], dict(transform))


def one_task(model: tuple[Any, ...], images: FileImages | list[Array], mirrored: bool) -> Floats:
    pixels = images if isinstance(images, list) else images.load(range(images.domain.count))
    return np.stack(list(model_of(*model).run(pixels, mirrored)))


def parts_of(
    images: ImageSet, indices: Sequence[int], size: int
) -> Iterator[FileImages | list[Array]]:
    """Workers read and decode files themselves. Other images travel as pixels."""
    if not isinstance(images, FileImages) or images.samples.held:
        return map(list, batched(images.load(indices), size))
    samples, domain = replace(images.samples, root=images.samples.root.absolute()), images.domain
    return (
        FileImages(domain.path, samples.only(part), domain.shape, resize=images.resize)
        for part in batched(indices, size)
    )


def passes(
    cluster: Cluster,
    net: Any,
    weights: Path,
    transform: Fields,
    images: ImageSet,
    indices: Sequence[int],
    mirrored: bool = False,
) -> Iterator[Floats]:
    """As `Model.run`, in order, with a few tasks ahead for each worker."""
    fields = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in transform.items())
    model, slots = (net.SerializeToString(), weights, fields), cluster.slots
    size = int(np.clip(len(indices) // (32 * max(slots, 1)) // 16 * 16, 16, LARGEST_TASK))
    pending: deque[Future[Floats]] = deque()
    with progress("Images", len(indices), "image") as bar:

        def finish() -> Floats:
            outputs = pending.popleft().result()
            bar.update(len(outputs) // (1 + mirrored))
            return outputs

        for part in parts_of(images, indices, size):
            pending.append(cluster.submit(one_task, model, part, mirrored))
            if len(pending) > max(16, 4 * slots):
                yield from finish()
        while pending:
            yield from finish()
