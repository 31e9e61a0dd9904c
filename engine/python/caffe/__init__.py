"""pycaffe. NumPy and protobuf load on first use, so that the `caffe` command starts quickly."""

import os
from importlib import import_module

TYPE_CHECKING = False  # Importing typing would add a tenth to the command's start-up.
if TYPE_CHECKING:
    from typing import Any

# Idle OpenMP threads spin for milliseconds by default. When other processes share the cores, that
# slows every layer many times over. libgomp reads this as it loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

_MODULES = ("classifier", "coord_map", "detector", "draw", "io", "net_spec", "proto", "pycaffe")
_NAMES = {
    "_caffe": "Error Layer __version__ get_solver gpu_count has_nccl in_gpu_mode init_log "
    "layer_type_list log set_quiet "
    "random_key set_device set_mode_cpu set_mode_gpu set_multiprocess set_random_seed "
    "set_solver_count set_solver_rank solver_count solver_iteration solver_rank",
    "classifier": "Classifier",
    "detector": "Detector",
    "net_spec": "NetSpec layers params to_proto",
    "proto.caffe_pb2": "TEST TRAIN",
    "pycaffe": "AdaDeltaSolver AdaGradSolver AdamSolver NCCL NesterovSolver Net RMSPropSolver "
    "SGDSolver Timer",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> "Any":
    if name not in __all__ and name != "_caffe":
        raise AttributeError(f"module 'caffe' has no attribute {name!r}")
    import_module(".pycaffe", __name__)  # It adds methods to Net, however the net was made.
    module = import_module(f".{_HOMES.get(name, name)}", __name__)
    globals()[name] = value = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return __all__
