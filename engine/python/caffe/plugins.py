"""What another package supplies through the entry points `caffe.plugins`: the image decoder,
and the check of a new GPU.
"""

from functools import cache
from importlib.metadata import entry_points
from typing import Any


@cache
def load(name: str) -> Any:
    for entry in entry_points(group="caffe.plugins", name=name):
        return entry.load()
    raise ImportError(f"No installed package has the entry point {name} in caffe.plugins.")
