"""Reads a folder of class folders, or a folder of unlabelled images."""

import os
from collections.abc import Iterator
from pathlib import Path

from .errors import InputError, listed
from .samples import IMAGE_SUFFIXES, Samples

SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def images_below(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Each image's path from `folder`, in parts. Follows links, and passes over hidden files."""
    real = folder.resolve()
    if real in ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
            continue
        if entry.is_dir():
            yield from (
                (entry.name, *rest) for rest in images_below(Path(entry), (*ancestors, real))
            )
        elif entry.name.lower().endswith(IMAGE_SUFFIXES):
            yield (entry.name,)


def read_folder(folder: Path, labelled: bool = True) -> Samples:
    found = list(images_below(folder))
    if not found:
        raise InputError(f"{folder} holds no images.")
    # Step through folders that only wrap the rest, such as Office-31's `images`.
    while len({parts[0] for parts in found}) == 1 and (
        any(len(parts) > 2 for parts in found)
        or (len(found[0]) == 2 and found[0][0].lower() == "images")
    ):
        folder, found = folder / found[0][0], [parts[1:] for parts in found]
    paths = ["/".join(parts) for parts in found]
    loose = [parts[0] for parts in found if len(parts) == 1]
    if not labelled or len(loose) == len(found):
        return Samples.unlabelled(folder, paths)
    if loose:
        raise InputError(
            f"{folder} has class folders, but also images outside them: {listed(loose)}. "
            "Move those, or pass --unlabelled."
        )
    refuse_nested_classes(folder, found)
    return Samples.named(folder, paths, (parts[0] for parts in found))


def refuse_nested_classes(folder: Path, found: list[tuple[str, ...]]) -> None:
    """`train/bike, test/bike` or `amazon/bike, dslr/bike`: the top folders are not the classes."""
    inner: dict[str, set[str]] = {}
    for top, *rest in found:
        inner.setdefault(top, set()).update(
            [name for name in rest[:-1] if name.lower() != "images"][:1]
        )
    if len(inner) > 1 and len(set.intersection(*inner.values())) > 1:
        raise InputError(
            f"{folder} holds several sets of class folders ({listed(list(inner))}). "
            "Name one of them, or give a list file."
        )
