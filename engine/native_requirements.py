"""Build step: the wheels of native libraries that this machine's build and package need.

They are oneDNN's, where the system has none, and with C2DAN_CUDA set, NVIDIA's.
"""

import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The build uses the oldest release of each library, so that it runs with every later one.
LIBRARIES = {
    "nvidia-cublas": "13.0",
    "nvidia-cuda-runtime": "13.0",
    "nvidia-cudnn-cu13": "9.19",
    "nvidia-curand": "10.4.0",
}
TOOLKIT = [f"nvidia-{n}" for n in ("cuda-nvcc", "cuda-crt", "cuda-cccl", "nvvm", "cuda-runtime")]
# Intel's later wheels need its SYCL runtime, of a gigabyte.
ONEDNN = ["onednn-cpu-gomp==2023.2.0", "onednn-devel-cpu-gomp==2023.2.0"]


def with_cuda() -> bool:
    return os.environ.get("C2DAN_CUDA", "").lower() in ("1", "on", "true", "yes")


def toolkit_release() -> str:
    """Every driver for CUDA 13 reads 13.0's PTX, but its headers clash with glibc 2.42's."""
    glibc = tuple(map(int, re.findall(r"\d+", platform.libc_ver()[1])))
    return os.environ.get("C2DAN_CUDA_RELEASE") or ("13.0" if glibc < (2, 42) else "13")


def onednn_wheels() -> list[str]:
    """None if CMake will find a release at least as new."""
    for prefix in filter(None, [*os.environ.get("CMAKE_PREFIX_PATH", "").split(":"), "/usr"]):
        if (header := Path(prefix, "include/oneapi/dnnl/dnnl_version.h")).is_file():
            found = re.findall(r"#define DNNL_VERSION_M\w+ +(\d+)", header.read_text())
            if tuple(map(int, found)) >= (3, 2):
                return []
    return ONEDNN if platform.machine() == "x86_64" else []


def get_requires_for_dynamic_metadata(settings: Mapping[str, Any]) -> list[str]:
    releases = LIBRARIES | dict.fromkeys(TOOLKIT, toolkit_release()) if with_cuda() else {}
    return [*onednn_wheels(), *(f"{name}=={release}.*" for name, release in releases.items())]


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    libraries = [
        f"{name}>={release},=={release.split('.')[0]}.*" for name, release in LIBRARIES.items()
    ]
    # build_wheel.sh copies oneDNN into the wheel.
    onednn = [] if os.environ.get("C2DAN_BUNDLED") else onednn_wheels()[:1]
    return {"dependencies": [*settings["always"], *onednn, *(libraries if with_cuda() else [])]}


if __name__ == "__main__":  # for builds that are not isolated
    print("\n".join(get_requires_for_dynamic_metadata({})))
