"""The first time that a build meets a model of GPU, its layers are held to the CPU's.

`caffe` calls this at every start, so it imports little. Only a pass is remembered.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import caffe

from ...data_prep.support.cache import entry_path, key_of

UNCHECKED = "CAFFE_GPU_UNCHECKED"  # set for the checks themselves


def gpu_problem(models: Sequence[str]) -> str:
    """Why these GPUs, one for each device, cannot be trusted; empty if they can."""
    if os.environ.get(UNCHECKED):
        return ""
    library = Path(caffe.__file__).with_name("libcaffe.so").stat()
    for model in dict.fromkeys(models):
        passed = entry_path("gpus", key_of(model, library.st_size, library.st_mtime_ns))
        if passed.exists():
            continue
        check = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.quick", str(models.index(model))],
            env=os.environ | {UNCHECKED: "1"},
            capture_output=True,
            text=True,
        )
        if check.returncode:
            lines = (check.stdout or check.stderr).splitlines() or ["it crashed"]
            return f"its layers fail their check ({lines[-1]}; {model}). See 'c2dan selftest'"
        with suppress(OSError):  # Without a cache, every start checks.
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.write_text(model)
    return ""
