"""Finds the domains of the paper's data sets in the forms in which they are distributed."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ..classes import class_key
from ..folders import read_folder
from ..samples import Samples
from ..support.errors import InputError
from . import archives, compcars

OFFICE = ("amazon", "webcam", "dslr")
# Gong et al., CVPR 2012: the classes that Office-31 and Caltech-256 share.
CALTECH_CLASSES = {
    "003.backpack": "back_pack",
    "224.touring-bike": "bike",
    "027.calculator": "calculator",
    "101.head-phones": "headphones",
    "045.computer-keyboard": "keyboard",
    "127.laptop-101": "laptop_computer",
    "046.computer-monitor": "monitor",
    "047.computer-mouse": "mouse",
    "041.coffee-mug": "mug",
    "238.video-projector": "projector",
}


def folders_near(root: Path, depth: int = 2) -> Iterator[Path]:
    level = [root] if root.is_dir() else []
    for _ in range(depth):
        yield from level
        level = sorted(path for folder in level for path in folder.glob("[!.]*") if path.is_dir())
    yield from level


def locate(root: Path, what: str, fits: Callable[[Path], bool], wanted: frozenset[str]) -> Path:
    """The nearest folder that fits: under `root`, or else in `root`'s archives."""

    def places() -> Iterator[Path]:
        yield root
        for file in sorted(root.iterdir()) if root.is_dir() else [root]:
            if wanted and file.name.endswith(archives.SUFFIXES):
                yield archives.unpack(file, wanted)

    if not root.exists():
        raise InputError(f"There is no folder or archive at {root}.")
    for place in places():
        if found := next(filter(fits, folders_near(place)), None):
            return found
    raise InputError(f"{what} is not in {root}.")


def office31(root: Path) -> dict[str, Samples]:
    def fits(folder: Path) -> bool:
        return all((folder / name).is_dir() for name in OFFICE) and any(
            (folder / "amazon").rglob("*.jpg")
        )

    folder = locate(root, "Office-31 (amazon, webcam, dslr)", fits, frozenset(OFFICE))
    return {name: read_folder(folder / name) for name in OFFICE}


def ten_classes(samples: Samples) -> Samples:
    shared = {
        class_key(name): office
        for pair in CALTECH_CLASSES.items()
        for name in pair
        for office in pair[1:]
    }
    names = [shared.get(class_key(name)) for name in samples.classes]
    kept = {
        path: name
        for path, label in zip(samples.paths, samples.labels, strict=True)
        if (name := names[label])
    }
    return Samples.named(samples.root, list(kept), kept.values())


def office_caltech(root: Path) -> dict[str, Samples]:
    def fits(folder: Path) -> bool:
        """Caltech-256 as distributed, or a folder of the ten classes under Office's names."""
        return (folder / "003.backpack").is_dir() or (
            "caltech" in folder.name.lower() and (folder / "bike").is_dir()
        )

    caltech = read_folder(locate(root, "Caltech-256", fits, frozenset(CALTECH_CLASSES)))
    return {
        name: ten_classes(samples)
        for name, samples in (office31(root) | {"caltech": caltech}).items()
    }


def comp_cars(root: Path) -> dict[str, Samples]:
    folder = locate(
        root,
        "CompCars (data and sv_data, unpacked)",
        lambda f: (f / "sv_data").is_dir(),
        frozenset(),
    )
    return {
        "web": compcars.web(folder / "data"),
        "surveillance": compcars.surveillance(folder / "sv_data"),
    }


READERS = {"office31": office31, "office-caltech": office_caltech, "compcars": comp_cars}
