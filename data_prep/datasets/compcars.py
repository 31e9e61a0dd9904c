"""CompCars (Yang et al., CVPR 2015), reduced to the paper's 20 makes."""

from pathlib import Path
from typing import Any

from ..folders import images_below
from ..lists import read_list
from ..samples import Samples
from ..support.errors import InputError

# Table 3: the paper's web and surveillance images. It does not say which images these are.
PAPER_COUNTS = {
    "Acura": (157, 370), "Benz": (570, 155), "Besturn": (72, 68), "BYD": (356, 395),
    "Changan": (405, 465), "Dongfengfengdu": (46, 92), "Geely": (426, 576), "Haima": (69, 203),
    "Honda": (360, 380), "Hyundai": (645, 572), "Jeep": (200, 304), "Lexus": (283, 188),
    "MAZDA": (314, 371), "Mitsubishi": (275, 281), "Nissan": (431, 462), "Shuanglong": (190, 264),
    "Toyota": (511, 572), "Volkswagen": (553, 533), "Volvo": (370, 598), "Zhonghua": (193, 111),
}  # fmt: skip
FRONT_VIEWS = ("1", "4")  # front, and front-side


def makes_by_id(table: Path, variable: str) -> dict[str, str]:
    """Ids are rows, from 1. Names match whole: `Haima(Zhengzhou)` is another make than `Haima`."""
    from scipy.io import loadmat  # It is slow to import.

    with table.open("rb") as file:
        rows: Any = loadmat(file)[variable]
    names = {str(number): "".join(row[0]).strip() for number, row in enumerate(rows, start=1)}
    return {number: name for number, name in names.items() if name in PAPER_COUNTS}


def samples_of(root: Path, makes: dict[str, str]) -> Samples:
    if not makes:
        raise InputError(f"{root} holds no images of the paper's makes.")
    return Samples.named(root, list(makes), makes.values())


def web(folder: Path) -> Samples:
    makes = {}
    for number, make in makes_by_id(folder / "misc/make_model_name.mat", "make_names").items():
        for parts in (
            images_below(folder / "image" / number) if (folder / "image" / number).is_dir() else ()
        ):
            path = Path(number, *parts)
            label = folder / "label" / path.with_suffix(".txt")
            if not (fields := label.read_text().split()):
                raise InputError(f"{label} is empty.")
            if fields[0] in FRONT_VIEWS:
                makes[path.as_posix()] = make
    return samples_of(folder / "image", makes)


def surveillance(folder: Path) -> Samples:
    makes = makes_by_id(folder / "sv_make_model_name.mat", "sv_make_model_name")
    paths = [
        path
        for part in ("train", "test")
        for path in read_list(folder / f"{part}_surveillance.txt", labelled=False).paths
    ]
    return samples_of(
        folder / "image", {path: make for path in paths if (make := makes.get(path.split("/")[0]))}
    )
