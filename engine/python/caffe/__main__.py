"""The `caffe` command: upstream's tool, run inside Python so that Python layers just work."""

import os
import signal
import sys
from importlib import import_module


def main() -> int:
    native = import_module("caffe._caffe")
    for number in (signal.SIGINT, signal.SIGPIPE):  # Python changes these; Caffe's tool does not.
        signal.signal(number, signal.SIG_DFL)
    if {"-h", "-help", "--help"} & set(sys.argv[1:]):
        native.run_tool([b"caffe"])  # Its usage, without the hundred lines of glog's flags.
        return 0
    try:
        return int(native.run_tool([b"caffe", *map(os.fsencode, sys.argv[1:])]))
    except (native.Error, ImportError, MemoryError) as error:
        print(
            f"caffe: {'Out of memory.' if isinstance(error, MemoryError) else error}",
            file=sys.stderr,
        )
        return 1


if __name__ == "__main__":
    sys.exit(main())
