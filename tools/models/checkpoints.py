"""Reads arrays from other frameworks' weight files, without those frameworks."""

import io
import pickle
import re
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from ...data_prep.support.errors import InputError

Arrays = dict[str, NDArray[Any]]
# Each type's name in safetensors and in torch.save. NumPy lacks bfloat16, the upper half of a float32.
BFLOAT16 = "<V2"
TYPES = {
    ("F64", "Double"): "<f8", ("F32", "Float"): "<f4", ("F16", "Half"): "<f2",
    ("BF16", "BFloat16"): BFLOAT16, ("I64", "Long"): "<i8", ("I32", "Int"): "<i4",
    ("U8", "Byte"): "u1", ("BOOL", "Bool"): "?",
}  # fmt: skip
SAFETENSORS_TYPES = {name: kind for (name, _), kind in TYPES.items()}
STORAGE_TYPES = {f"{name}Storage": kind for (_, name), kind in TYPES.items()}
# What taking apart a damaged or foreign file raises.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, EOFError, pickle.PickleError)
STATE_KEYS = ("state_dict", "model_state_dict", "model", "net")
# What DataParallel, torch.compile and training frameworks put into a weight's name.
WRAPPERS = re.compile(r"^((module|_orig_mod|model|backbone|net)\.)+|(?<=\.)module\.")


def values_of(content: bytes, kind: str) -> NDArray[Any]:
    if kind == BFLOAT16:
        return np.asarray(np.frombuffer(content, "<u2").astype("<u4") << 16).view("<f4")
    return np.frombuffer(content, kind)


class Inert(dict[Any, Any]):
    """Stands for whatever else a checkpoint holds, such as its training arguments."""

    def __init__(self, *_: object) -> None: ...
    def __setstate__(self, _: object) -> None: ...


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
        return Inert

    def persistent_load(self, identity: Any) -> str:
        _, storage_type, key, *_ = identity
        self.types[key] = storage_type
        return str(key)


def state_dict(saved: Any) -> dict[str, Tensor]:
    """A checkpoint may hold it beside the optimiser's state."""

    def tensors(entry: Any) -> dict[str, Tensor]:
        pairs = entry.items() if isinstance(entry, dict) else ()
        return {str(name): each for name, each in pairs if isinstance(each, Tensor)}

    inner = (
        {k: tensors(v) for k, v in saved.items() if tensors(v)} if isinstance(saved, dict) else {}
    )
    if named := [key for key in STATE_KEYS if key in inner]:
        return inner[named[0]]
    if found := tensors(saved):
        return found
    if len(inner) != 1:
        raise ValueError("it holds no one state dict. Save model.state_dict().")
    return next(iter(inner.values()))


def read_torch(path: Path) -> Arrays:
    """Both of `torch.save`'s formats: a zip file, and the older run of pickles and raw storages."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            top = archive.namelist()[0].split("/")[0]
            reader = StateDictReader(io.BytesIO(archive.read(f"{top}/data.pkl")))
            tensors = reader.load()
            storages = {
                key: values_of(archive.read(f"{top}/data/{key}"), kind)
                for key, kind in reader.types.items()
            }
    else:
        with path.open("rb") as file:
            for _ in ("magic number", "protocol", "system"):
                StateDictReader(file).load()
            reader = StateDictReader(file)
            tensors, storages = reader.load(), {}
            for key in StateDictReader(file).load():
                kind = reader.types[key]
                count = int.from_bytes(file.read(8), "little")
                storages[key] = values_of(file.read(count * np.dtype(kind).itemsize), kind)
    return {
        name: tensor.read(storages[tensor.storage]) for name, tensor in state_dict(tensors).items()
    }


def read_safetensors(path: Path) -> Arrays:
    return {
        name: values_of(each["data"], SAFETENSORS_TYPES[each["dtype"]]).reshape(each["shape"])
        for name, each in safetensors.deserialize(path.read_bytes())
    }


def read_npz(path: Path) -> Arrays:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def read_arrays(path: Path) -> Arrays:
    read = {".npz": read_npz, ".safetensors": read_safetensors}.get(path.suffix.lower(), read_torch)
    try:
        arrays = read(path)
    except (*MALFORMED, zipfile.BadZipFile, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read weights from {path}: {error}") from None
    plain = {WRAPPERS.sub("", name): values for name, values in arrays.items()}
    if len(plain) < len(arrays):
        raise InputError(f"{path} holds several nets. Save the state dict of one.")
    return plain
