"""The self-test's GPU checks of layers, as a program. It takes a device, and stops at a failure."""

import sys
import tempfile
from pathlib import Path

import caffe

from .cases import all_cases
from .layers import TOLERANCES, on_gpu

if __name__ == "__main__":
    caffe.init_log(2, True)
    caffe.set_device(int(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        for case in all_cases(Path(folder)):
            error, where = on_gpu(case, "FLOAT32")
            if error > TOLERANCES["FLOAT32"]:
                print(f"{case.name}: error {error:.1e} in {where}")
                sys.exit(1)
