"""Every logged value, as CSV and as TensorBoard's events."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...data_prep.support.errors import InputError
from ..runs.caffe_process import Curves


def curve_rows(runs: Mapping[str, Curves]) -> Iterator[Sequence[object]]:
    yield "run", "output", "iteration", "value"
    for run, curves in runs.items():
        for name, curve in curves.items():
            yield from ((run, name, *point) for point in curve.items())


def event_files(runs: Mapping[str, Curves]) -> dict[str, bytes]:
    """By their paths in the report. Runs keep no clock times, so the events have none."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise InputError("--tensorboard needs an extra: pip install '.[tensorboard]'") from None
    files = {}
    for run, curves in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            with SummaryWriter(folder) as writer:
                for name, curve in curves.items():
                    for iteration, value in curve.items():
                        writer.add_scalar(name, value, iteration, walltime=0)
            (events,) = Path(folder).iterdir()
            files[f"tensorboard/{run}/events.out.tfevents.c2dan"] = events.read_bytes()
    return files
