"""Class names, and how those of two domains are matched."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .support.errors import InputError


def exact(name: str) -> str:
    """macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name)


def class_key(name: str) -> str:
    """The loose spelling: `Back Pack`, `back_pack` and `backpack` have the same."""
    visible = (
        c
        for c in " ".join(unicodedata.normalize("NFKC", name).split())
        if unicodedata.category(c) not in ("Cc", "Cf")
    )
    plain = "".join(visible).casefold().strip().rstrip(".")  # Windows drops a folder's last dot.
    if plain.isdecimal():
        return str(int(plain))
    # A dash at the end (`B-`) or between digits (`1-10`) is part of the name.
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)|(?<=\w)[\s_-]+(?=[^\W\d_])", "", plain)


def class_order(name: str) -> tuple[list[tuple[str, int]], str]:
    """By loose spelling, so alike in every domain; and 2 comes before 10."""
    parts = re.findall(r"(\D*)(\d*)", class_key(name))
    return [(text, int(digits or -1)) for text, digits in parts], exact(name)


def class_line(name: str) -> str:
    """For classes.txt, by which engine/data/class_map.hpp matches as `match_classes` does."""
    visible = "".join(c if c.isprintable() else ascii(c) for c in exact(name))
    return f"{class_key(name)}\t{visible}\n"


def match_classes(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Each name's place in `known`: by its exact spelling, or a loose one that each side has once."""
    own, theirs = (Counter(map(class_key, side)) for side in (names, known))
    same = {exact(name): place for place, name in enumerate(known)}
    alike = {
        key: place
        for place, key in enumerate(map(class_key, known))
        if own[key] == theirs[key] == 1
    }
    return [same.get(exact(name), alike.get(class_key(name))) for name in names]


def unmatched(names: Sequence[str], known: Sequence[str]) -> list[str]:
    keys = set(map(class_key, known))
    return [
        name + " (spelt in several ways)" * (class_key(name) in keys)
        for name, place in zip(names, match_classes(names, known), strict=True)
        if place is None
    ]


def numbered_folders(paths: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Each folder's class, if classes are numbers and every folder holds just one."""
    pairs = {(path.rpartition("/")[0], name) for path, name in zip(paths, names, strict=True)}
    pairs = {(folder.rpartition("/")[2], name) for folder, name in pairs}
    folders = dict(sorted(pairs))
    numbered = all(folder and name.isdecimal() for folder, name in pairs)
    return folders if numbered and len(folders) == len(pairs) else {}


def require_same_numbers(source: Mapping[str, str], other: Mapping[str, str], path: Path) -> None:
    """Numbers mean nothing in themselves, so two lists may give them differently."""
    folders = list(source)
    for (folder, number), place in zip(
        other.items(), match_classes([*other], folders), strict=True
    ):
        if place is not None and int(theirs := source[folders[place]]) != int(number):
            raise InputError(
                f"The class folder '{folder}' has the number {number} in {path}, but {theirs} in "
                "the source. Number both alike, or label them by name."
            )
