"""Reads arrays from other frameworks' weight files, without those frameworks."""

import io
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ..data_prep.errors import InputError

Arrays = dict[str, NDArray[Any]]
STORAGE_TYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
}


@dataclass
class Tensor:
    """Where a PyTorch tensor lies in its storage."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def read(self, storage: NDArray[Any]) -> NDArray[Any]:
        size = storage.itemsize  # NumPy checks that the view stays inside the buffer.
        return np.ndarray(
            self.shape, storage.dtype, storage, self.offset * size, [s * size for s in self.strides]
        )


class StateDictReader(pickle.Unpickler):
    """Knows only the few names of a plain state dict, and maps them to inert stand-ins.

    Nothing that the file names is imported or run.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.types: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch" and name in STORAGE_TYPES:
            return STORAGE_TYPES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *fields: Tensor(*fields[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        raise pickle.UnpicklingError(f"it holds a {module}.{name}, not only tensors")

    def persistent_load(self, identity: Any) -> str:
        _, storage_type, key, *_ = identity
        self.types[key] = storage_type
        return str(key)


def read_torch(path: Path) -> Arrays:
    """Both of `torch.save`'s formats: a zip file, and the older run of pickles and raw storages."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            top = archive.namelist()[0].split("/")[0]
            reader = StateDictReader(io.BytesIO(archive.read(f"{top}/data.pkl")))
            tensors = reader.load()
            storages = {
                key: np.frombuffer(archive.read(f"{top}/data/{key}"), kind)
                for key, kind in reader.types.items()
            }
    else:
        with path.open("rb") as file:
            for _ in ("magic number", "protocol", "system"):
                StateDictReader(file).load()
            reader = StateDictReader(file)
            tensors, storages = reader.load(), {}
            for key in StateDictReader(file).load():
                kind = np.dtype(reader.types[key])
                count = int.from_bytes(file.read(8), "little")
                storages[key] = np.frombuffer(file.read(count * kind.itemsize), kind)
    return {name: tensor.read(storages[tensor.storage]) for name, tensor in tensors.items()}


def read_arrays(path: Path) -> Arrays:
    try:
        if path.suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
        if path.suffix == ".safetensors":
            return safetensors.numpy.load(path.read_bytes())
        return read_torch(path)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        EOFError,
        pickle.PickleError,
        zipfile.BadZipFile,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"Cannot read weights from {path}: {error}") from None
