"""Feature vectors from any model, with their labels if they have any."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .feature_arrays import READERS, read_arrays
from .feature_arrays import Array as Array
from .feature_tables import FeatureTable, is_feature_table
from .samples import UNLABELLED, Samples, has_image_suffix
from .support.errors import InputError, listed
from .tables import class_names

LARGEST = 1e15  # Squares must stay finite in float32.


@dataclass(frozen=True)
class Features:
    rows: NDArray[np.float32]
    samples: Samples  # A row's number, from 0, stands for its path.
    columns: tuple[str, ...]  # their names, if the file has any


def is_feature_file(path: Path, root: Path | None = None) -> bool:
    if not path.is_file() or has_image_suffix(path.name):
        return False
    return path.suffix.lower() in READERS or is_feature_table(path, root)


def as_matrix(path: Path, features: Array) -> Array:
    if features.dtype.kind not in "biuf":
        raise InputError(f"{path}: the features are {features.dtype}, not real numbers.")
    if features.ndim < 2 or not features.size or sum(n > 1 for n in features.shape[1:]) > 1:
        raise InputError(
            f"{path}: the features have the shape {features.shape}, not (samples, width)."
        )
    return features.reshape(len(features), -1)


def label_names(path: Path, labels: Array, count: int) -> list[str]:
    """Empty if no row has a label."""
    if labels.shape not in ((count,), (count, 1), (1, count)) or labels.dtype.kind not in "biufSU":
        raise InputError(
            f"{path}: the labels are {labels.dtype} of shape {labels.shape}. "
            f"Give a name or a whole number for each of the {count} rows."
        )
    names = []
    for row, label in enumerate(labels.ravel().tolist()):
        if isinstance(label, bytes):
            label = label.decode(errors="surrogateescape")
        if not isinstance(label, str):
            if not float(label).is_integer():
                raise InputError(f"{path}: the label of row {row}, {label}, is not a whole number.")
            label = str(int(label))
        names.append(label.strip())
    lacking = [row for row, name in enumerate(names) if name in ("", str(UNLABELLED))]
    if 0 < len(lacking) < count:
        raise InputError(
            f"{path}: rows {listed(lacking)} have no label (-1 or empty), but others have. "
            "Label them all; a target also takes --unlabelled."
        )
    return [] if lacking else names


def without_index(matrix: Array, width: int) -> Array:
    counts = len(matrix) > 2 and matrix[0, 0] in (0, 1) and (np.diff(matrix[:, 0]) == 1).all()
    return matrix[:, 1:] if counts and matrix.shape[1] > max(width, 1) else matrix


def part_labels(matrix: Array, width: int) -> tuple[Array, Array | None]:
    """Without names, the last or first column is the label if it alone holds whole numbers."""
    whole = ((matrix == np.round(matrix)) | np.isnan(matrix)).all(axis=0)
    varying = whole & (matrix != matrix[0]).any(axis=0)
    found = np.flatnonzero(varying if varying.any() or not width else whole).tolist()
    if matrix.shape[1] > max(width, 1) and found in ([0], [matrix.shape[1] - 1]):
        return np.delete(matrix, found, axis=1), matrix[:, found]
    return matrix, None


def read_features(
    path: Path,
    labelled: bool = True,
    skip_bad: bool = False,
    width: int = 0,
    columns: Sequence[str] = (),
) -> Features:
    """`width` and `columns` are the source's, if this is another domain."""
    names: list[str] = []
    own_columns: tuple[str, ...] = ()
    if path.suffix.lower() in READERS:
        matrix, labels = read_arrays(path, labelled)
        matrix, unit, places = as_matrix(path, matrix), "rows", list(range(len(matrix)))
        bare = labels is None and path.suffix.lower() != ".npz"
    else:
        table = FeatureTable(path, columns)
        matrix, cells = table.read()
        matrix, labels, unit, places = as_matrix(path, matrix), None, "lines", list(cells)
        names, own_columns = class_names(path, cells) if labelled else [], table.names
        if not own_columns:
            matrix = without_index(matrix, width)
        bare = table.label_column is None and not own_columns
    if bare:
        matrix, labels = part_labels(matrix, width)
    if labelled and labels is not None:
        names = label_names(path, labels, len(matrix))
    numbers = list(map(str, range(len(matrix))))
    samples = Samples.named(path, numbers, names) if names else Samples.unlabelled(path, numbers)
    matrix, own_columns = in_order(path, matrix, own_columns, columns)
    return finite_features(matrix, own_columns, samples, skip_bad, unit, places)


def in_order(
    path: Path, matrix: Array, own: tuple[str, ...], columns: Sequence[str]
) -> tuple[Array, tuple[str, ...]]:
    """The source's `columns`, if both have names."""
    if not (columns and own):
        return matrix, own
    if lacking := [name for name in columns if name not in own]:
        raise InputError(f"{path} lacks these columns of the source: {listed(lacking)}.")
    return matrix[:, list(map(own.index, columns))], tuple(columns)


def finite_features(
    matrix: Array,
    columns: tuple[str, ...],
    samples: Samples,
    skip_bad: bool,
    unit: str = "rows",
    places: Sequence[int] = (),
) -> Features:
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(matrix, np.float32)
    fine = (rows.max(axis=1) < LARGEST) & (rows.min(axis=1) > -LARGEST)
    if bad := [places[row] if places else row for row in np.flatnonzero(~fine).tolist()]:
        fault = f"{samples.root}: gaps, NaN, infinity or values past {LARGEST:g} in {unit} {listed(bad)}"
        if not skip_bad or not fine.any():
            raise InputError(f"{fault}. Mend them, or pass --skip-bad.")
        print(f"{fault}, which are left out.", file=sys.stderr)
        rows, samples = rows[fine], samples.only(np.flatnonzero(fine).tolist())
    return Features(rows, samples, columns)
