"""The `caffe` command: upstream's tool, run inside Python so that Python layers just work."""

import os
import sys
from importlib import import_module

# Flags of another command, which upstream passes over although they would change the result.
NOT_TAKEN = {
    "train": ("model", "iterations"),
    "test": ("solver", "snapshot", "events", "snapshot_seconds"),
    "time": ("solver", "events", "snapshot_seconds"),
}
# Of a flag that is given twice, gflags keeps only the last.
GIVEN_ONCE = ("solver", "model", "weights", "snapshot", "gpu", "stage", "level", "iterations")


def unused_flag(arguments: list[str]) -> str | None:
    flags = [word.lstrip("-").partition("=")[0] for word in arguments if word.startswith("-")]
    command = next((word for word in arguments if word in NOT_TAKEN), "")
    for flag in flags:
        if flag in NOT_TAKEN.get(command, ()):
            return f"'{command}' does not use -{flag}."
        if flag in GIVEN_ONCE and flags.count(flag) > 1:
            return f"-{flag} is given twice. Give it once; -weights and -stage take commas."
    return None


def main() -> int:
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)  # Most symbols of the libraries are never called.
    native = import_module("caffe._caffe")
    sys.setdlopenflags(flags)
    if {"-h", "-help", "--help"} & set(sys.argv[1:]):
        native.run_tool([b"caffe"])  # Its usage, without the hundred lines of glog's flags.
        return 0
    if mistake := unused_flag(sys.argv[1:]):
        print(f"caffe: {mistake}", file=sys.stderr)
        return 1
    try:
        if not {"-cpu", "--cpu"} & set(sys.argv[1:]):
            native.gpu_count()  # It vets them.
        return int(native.run_tool([b"caffe", *map(os.fsencode, sys.argv[1:])]))
    except (native.Error, ImportError, MemoryError) as error:
        print(
            f"caffe: {'Out of memory.' if isinstance(error, MemoryError) else error}",
            file=sys.stderr,
        )
        return 1


if __name__ == "__main__":
    sys.exit(main())
