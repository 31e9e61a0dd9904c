"""Writes constraints.txt: the newest releases of all that the images' builds and environments need.

Run it with the images' Python, which .python-version names.
"""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
CONSTRAINTS = PROJECT / "docker/constraints.txt"


def requirements() -> list[str]:
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    groups, (run_time,) = project["dependency-groups"], project["tool"]["dynamic-metadata"]
    cuda = subprocess.check_output(
        [sys.executable, PROJECT / "engine/native_requirements.py"],
        env=os.environ | {"C2DAN_CUDA": "1"},
        text=True,
    )
    nvidia = [name for name in cuda.split() if name.startswith("nvidia")]  # Debian has oneDNN.
    return ["pip", *groups["build"], *groups["wheel"], *run_time["always"], *nvidia]


def main() -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--ignore-installed"]
    report = json.loads(subprocess.check_output([*pip, "--report", "-", *requirements()]))
    pins = ["{name}=={version}\n".format_map(each["metadata"]) for each in report["install"]]
    CONSTRAINTS.write_text(
        "".join(["# Written by docker/pin_dependencies.py.\n", *sorted(pins, key=str.lower)])
    )


if __name__ == "__main__":
    main()
