"""Fails if a folder includes or imports one that stands above it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may use those before it.
NATIVE = [*(f"engine/{n}" for n in ("base", "fast", "data", "gpu", "hooks", "python")), "layers"]
PYTHON = ["data_prep/support", "data_prep", "prototxt", "tools", "tools/cli"]


def level(path: Path, order: list[str]) -> int:
    holders = [folder for folder in order if path.is_relative_to(folder)]
    return order.index(max(holders, key=len))


def faults() -> Iterator[str]:
    for file in (p for folder in NATIVE for p in Path(folder).glob("*.[ch]*")):
        for used in re.findall(r'#include "((?:engine|layers)/\S+)"', file.read_text()):
            if level(Path(used), NATIVE) > level(file, NATIVE):
                yield f"{file} includes {used}"
    for file in {p for folder in PYTHON for p in Path(folder).rglob("*.py")}:
        for dots, name in re.findall(r"from (\.+)([\w.]*) import", file.read_text()):
            used = file.parents[len(dots) - 1] / name.replace(".", "/")
            if level(used, PYTHON) > level(file, PYTHON):
                yield f"{file} imports {used}"
    for file in Path("engine").rglob("*"):
        if file.suffix in (".py", ".cpp", ".hpp", ".patch"):
            for used in re.findall(
                r"""(?:import |from |import\w*\(["'])c2dan\S*""", file.read_text()
            ):
                yield f"{file} has: {used}"


if __name__ == "__main__":
    sys.exit("\n".join(sorted(faults())) or None)
