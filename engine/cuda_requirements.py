"""Build step: with C2DAN_CUDA set, adds NVIDIA's wheels to what the build and the package need."""

import os
from collections.abc import Mapping
from typing import Any

LIBRARIES = ["nvidia-cublas==13.0.*", "nvidia-curand==10.4.0.*", "nvidia-cuda-runtime==13.0.*"]
COMPILER = [f"nvidia-{name}==13.0.*" for name in ("cuda-nvcc", "cuda-crt", "cuda-cccl", "nvvm")]


def wanted() -> bool:
    return os.environ.get("C2DAN_CUDA", "").lower() in ("1", "on", "true", "yes")


def get_requires_for_dynamic_metadata(settings: Mapping[str, Any]) -> list[str]:
    return COMPILER + LIBRARIES if wanted() else []


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    return {"dependencies": [*settings["always"], *(LIBRARIES if wanted() else [])]}


if __name__ == "__main__":  # for builds that are not isolated
    print("\n".join(get_requires_for_dynamic_metadata({})))
