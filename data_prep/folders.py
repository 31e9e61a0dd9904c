"""Reads a folder of class folders, or a folder of unlabelled images."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

from .samples import Samples, has_image_suffix
from .support.errors import InputError, listed

Parts = tuple[str, ...]
CLUTTER = re.compile(
    r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information"
)
SPLIT = re.compile(r"(?<![a-z])(train|test|val|valid|validation|dev|eval)(ing|set)?(?![a-z])", re.I)
DATE = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,2}")


def entries_below(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Parts]:
    """Each file's path from `folder`, and each hidden or empty folder's. Follows links."""
    real = folder.resolve()
    if real in ancestors:
        return
    names, folders = [], set()
    with os.scandir(folder) as entries:
        for entry in filter(lambda entry: not CLUTTER.fullmatch(entry.name), entries):
            names.append(entry.name)
            if not entry.name.startswith(".") and os.path.isdir(entry):
                folders.add(entry.name)
    names.sort()
    for name in names:
        inside = entries_below(folder / name, (*ancestors, real)) if name in folders else iter(())
        yield name, *next(inside, ())
        yield from ((name, *rest) for rest in inside)


def is_image(parts: Parts) -> bool:
    return has_image_suffix(parts[-1]) and not parts[-1].startswith(".")


def images_below(folder: Path, skip_bad: bool = False) -> Iterator[Parts]:
    """At its end, says what else there is."""
    images, others, shown, dangling = 0, 0, [], []
    for parts in entries_below(folder):
        if is_image(parts):
            images += 1
            yield parts
            continue
        others += 1
        shown += ["/".join(parts)] * (others <= 3)
        if not (parts[-1].startswith(".") or os.path.exists(path := folder.joinpath(*parts))):
            dangling.append(path)
    if dangling and not skip_bad:
        raise InputError(
            f"These links lead nowhere: {listed(dangling)}. Mend or remove them, or pass --skip-bad."
        )
    if others and images:
        names = ", ".join(shown) + f" and {others - 3} more" * (others > 3)
        print(f"{folder}: passed over {others} not named as images: {names}", file=sys.stderr)


def in_parts(folder: Path, size: int) -> Iterator[Samples]:
    """Without labels, and without ever holding the whole list."""
    paths = map("/".join, filter(is_image, entries_below(folder)))
    return (Samples.unlabelled(folder, list(part)) for part in batched(paths, size))


def read_folder(folder: Path, labelled: bool = True, skip_bad: bool = False) -> Samples:
    found = list(images_below(folder, skip_bad))
    if not found:
        raise InputError(f"{folder} holds no images.")
    paths = ["/".join(parts) for parts in found]
    # Step through folders that only wrap the rest, such as Office-31's `images`.
    while len({parts[0] for parts in found}) == 1 and (
        any(len(parts) > 2 for parts in found)
        or (len(found[0]) == 2 and found[0][0].lower() == "images")
    ):
        found = [parts[1:] for parts in found]
    loose = [path for path, parts in zip(paths, found, strict=True) if len(parts) == 1]
    if not labelled or len(loose) == len(found):
        return Samples.unlabelled(folder, paths)
    if loose:
        raise InputError(
            f"{folder} has class folders, but also images outside them: {listed(loose)}. "
            "Move those; a target also takes --unlabelled."
        )
    inner: dict[str, set[str]] = {}
    for top, *rest in found:
        inner.setdefault(top, set()).update(rest[:-1])
    if are_splits(inner) or share_classes(inner):
        raise InputError(
            f"{folder} holds several sets of images ({listed(list(inner))}), not a folder for "
            "each class. Name one of them, or give a list file."
        )
    return Samples.named(folder, paths, (parts[0] for parts in found))


def are_splits(inner: dict[str, set[str]]) -> bool:
    """`inner` has the folders below each top one. A lone `train` of images is a vehicle."""
    splits = [top for top in inner if SPLIT.search(top)]
    return 2 * len(splits) >= len(inner) and (len(splits) > 1 or len(inner[splits[0]]) > 1)


def share_classes(inner: dict[str, set[str]]) -> bool:
    """As `amazon/bike` and `dslr/bike` do. Dates and splits divide a class, and name none."""
    shared = {
        name
        for name, count in Counter(name for names in inner.values() for name in names).items()
        if count > 1
        and not (name.lower() == "images" or DATE.fullmatch(name) or SPLIT.search(name))
    }
    return len(shared) > 1 and 2 * sum(bool(names & shared) for names in inner.values()) >= len(
        inner
    )
