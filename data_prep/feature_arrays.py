"""Reads feature vectors and their labels from NumPy's and MATLAB's files. Nothing is unpickled."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .support.errors import InputError, listed

Array = NDArray[Any]
LABELS = re.compile(r"labels?|y|gnd|targets?|class(es)?", re.IGNORECASE)
FEATURES_IN_NAME = re.compile(r"(?<![a-z])(features?|feats?|x)(?![a-z])", re.IGNORECASE)


def read_npz(path: Path) -> dict[str, Array]:
    with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as archive:
        every = "features" not in archive
        return {
            name: archive[name]
            for name in archive
            if every or name == "features" or LABELS.fullmatch(name)
        }


def read_npy(path: Path) -> dict[str, Array]:
    """With the labels beside it: `train_labels.npy` for `train_features.npy`, `y.npy` for `X.npy`."""
    files = {"features": path}
    for word in ("labels", "label", "y", "Y"):
        beside = path.with_name(FEATURES_IN_NAME.sub(word, path.name))
        if beside != path and beside.exists():
            files["labels"] = beside
    return {name: np.load(file, allow_pickle=False) for name, file in files.items()}


def read_mat(path: Path) -> dict[str, Array]:
    import h5py  # These are slow to import.
    from scipy import io, sparse

    if h5py.is_hdf5(path):  # version 7.3, which stores arrays transposed
        with h5py.File(path) as file:
            return {
                name: each[()].T for name, each in file.items() if isinstance(each, h5py.Dataset)
            }
    arrays = {}
    for name, each in io.loadmat(path).items():
        if sparse.issparse(each):
            arrays[name] = each.toarray()
        elif isinstance(each, np.ndarray):
            cells = each.dtype == object and all(np.size(cell) == 1 for cell in each.flat)
            arrays[name] = np.array([cell.item() for cell in each.flat]) if cells else each
    return arrays


READERS = {".npz": read_npz, ".npy": read_npy, ".mat": read_mat}


def read_arrays(path: Path, labelled: bool) -> tuple[Array, Array | None]:
    """The array named `features`, or else the only matrix; and any labels."""
    try:
        arrays = READERS[path.suffix.lower()](path)
    except MemoryError:
        raise
    except Exception as error:  # A damaged file raises errors of many kinds.
        if "Object arrays" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are not safe to read. Save rows of one "
                "length, and names as labels.astype(str)."
            ) from None
        cause = error if isinstance(error, OSError | zipfile.BadZipFile) else "it does not parse"
        raise InputError(
            f"{path} is cut short, or is not an {path.suffix} file: {cause}."
        ) from None
    named = [name for name in arrays if LABELS.fullmatch(name)]
    matrices = [name for name in arrays if name not in named and arrays[name].squeeze().ndim == 2]
    if "features" not in arrays and len(matrices) != 1:
        raise InputError(f"{path} has no array named 'features'. It has: {listed(list(arrays))}.")
    if labelled and len(named) > 1 and "labels" not in named:
        raise InputError(f"{path}: which of {listed(named)} has the labels? Name it 'labels'.")
    features = arrays["features" if "features" in arrays else matrices[0]]
    labels = arrays["labels" if "labels" in named else named[0]] if named else None
    if (
        labels is not None
        and features.ndim == 2
        and len(features) != labels.size == features.shape[1]
    ):
        features = features.T  # a column for each sample, as is usual in MATLAB
    return features, labels
