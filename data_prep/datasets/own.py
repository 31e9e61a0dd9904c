"""Finds the domains of a data set that has no reader of its own."""

import re
from pathlib import Path

from ..feature_arrays import READERS
from ..folders import CLUTTER
from ..support.errors import InputError

LIST_FOLDERS = ("image_list", "txt", "")
SPLIT = re.compile(r"[_-](train|val|test)$|_list$", re.IGNORECASE)
NO_LIST = re.compile(r"readme|licen[cs]e|notice|class|categor|label", re.IGNORECASE)


def entries(folder: Path) -> list[Path]:
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [x for x in found if not (x.name.startswith(".") or CLUTTER.fullmatch(x.name))]


def find_domains(root: Path) -> dict[str, list[Path]]:
    """List files if there are two or more, or else folders, or else tables.

    Lists that differ only by their split, as DomainNet's do, make one domain.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.")
    kinds = [
        [x for x in entries(root / name) if x.suffix == ".txt" and not NO_LIST.match(x.name)]
        for name in LIST_FOLDERS
    ]
    kinds.append([x for x in entries(root) if x.is_dir() and x.name not in LIST_FOLDERS])
    kinds.append([x for x in entries(root) if x.suffix.lower() in (*READERS, ".csv", ".tsv")])
    for paths in kinds:
        domains: dict[str, list[Path]] = {}
        for path in paths:
            if path.is_dir():  # VisDA keeps a list in each.
                inner = path / "image_list.txt"
                domains[path.name] = [inner if inner.is_file() else path]
            else:
                domains.setdefault(SPLIT.sub("", path.stem), []).append(path)
        if len(domains) > 1:
            return domains
    raise InputError(f"{root} must hold two domains or more: a folder or a list file for each.")
