"""The few labels that a user gives for a target: `path,label` rows, as `c2dan suggest` writes."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import tables
from .classes import class_key, exact, match_classes
from .image_sets import ImageSet
from .samples import UNKNOWN
from .support.errors import InputError
from .support.spreadsheet import as_typed

Answers = dict[str, tuple[str, str]]  # by where they stand: a path and a label


def read_answers(file: Path) -> Answers:
    """Lines above the header are titles. Without a header, there must be just the two columns."""
    lines = tables.read_lines(file)
    some = tables.some_of(lines)
    delimiter = max(tables.DELIMITERS, key=lambda each: sum(each in line for line in some))
    rows = [tables.Row(number, tables.split(line, delimiter)) for number, line in lines.items()]
    paths, labels = [0], [1] * (max((len(row.cells) for row in rows), default=0) == 2)
    for place, (_, cells) in enumerate(rows[:20]):
        named = [i for i in tables.headed(cells, tables.IMAGE) if cells[i]]
        if len(cells) > 1 and (named or not place) and tables.label_columns(cells):
            paths, labels, rows = named or [0], tables.label_columns(cells), rows[place + 1 :]
            break
    if len(labels) != 1 or len(paths) > 1:
        raise InputError(f"{file} needs one column headed 'path', and one 'label'.")
    return {f"{file}, line {row.line}": (row.cell(paths[0]), row.cell(labels[0])) for row in rows}


def class_of(name: str, classes: Sequence[str], where: str) -> int:
    """`unknown` comes after the classes, unless it is one."""
    known = [*classes, *[UNKNOWN] * (UNKNOWN not in map(class_key, classes))]
    for spelling in (name, as_typed(name), name.removesuffix(".0")):
        if (place := match_classes([spelling], known)[0]) is not None:
            return place
    keys = list(map(class_key, known))
    nearest = known[keys.index(difflib.get_close_matches(class_key(name), keys, 1, 0)[0])]
    raise InputError(f"{where}: the source has no class {name!r}. The nearest is {nearest!r}.")


def endings(path: str) -> list[str]:
    parts = exact(path).replace("\\", "/").removeprefix("./").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def given_labels(
    given: str | os.PathLike[str] | Mapping[object, object],
    target: ImageSet,
    classes: Sequence[str],
) -> dict[int, int]:
    """A class for some of the target's indices. A path may have more or fewer folders than the
    target's, as long as it names one image. Rows without a label are skipped."""
    if isinstance(given, Mapping):
        answers = {
            f"labels[{p!r}]": (str(p), "" if n is None else str(n)) for p, n in given.items()
        }
    else:
        answers = read_answers(Path(given))
    whole = {endings(path)[0]: index for index, path in enumerate(target.paths)}
    by_ending: dict[str, list[int]] = {}
    for path, index in whole.items():
        for ending in endings(path)[1:]:
            by_ending.setdefault(ending, []).append(index)
    labels: dict[int, int] = {}
    for where, (path, name) in answers.items():
        if not (name := name.strip(tables.INVISIBLE)):
            continue
        own = endings(path if endings(path)[0] in whole else as_typed(path))
        longer = [whole[x] for x in own[1:] if x in whole and names_file(path, target, whole[x])]
        found = [whole[own[0]]] if own[0] in whole else by_ending.get(own[0]) or longer[:1]
        if len(found) != 1:
            cause = f"could be {len(found)} images" if found else "is no image"
            raise InputError(f"{where}: {path!r} {cause} of the target.")
        if labels.setdefault(found[0], label := class_of(name, classes, where)) != label:
            raise InputError(f"{where}: {path!r} has another label already.")
    if not labels:
        raise InputError(f"{'labels' if isinstance(given, Mapping) else given} holds no label yet.")
    return labels


def names_file(path: str, target: ImageSet, index: int) -> bool:
    """Whether the folders that `path` has before the target's own path are the target's."""
    full = endings(os.path.join(target.domain.path, target.paths[index]))
    beside = endings(os.path.join(target.domain.path.parent, target.paths[index]))
    return endings(path)[0] in full + beside
