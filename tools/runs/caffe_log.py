"""Reads glog's text, where there are no events: another build's log, or a 0.1.0 run's."""

import re
from pathlib import Path

from .caffe_process import Curves

ITERATION = re.compile(r"\] Iteration (\d+)")
OUTPUT = re.compile(r"\] +(?:Train|Test) net output #\d+: (\w+) = (\S+)")


def logged_curves(folder: Path, name: str = "train.log") -> Curves:
    curves: Curves = {}
    iteration = 0
    for line in (folder / name).read_text(errors="replace").split("\n"):
        if reached := ITERATION.search(line):
            iteration = int(reached[1])
        elif output := OUTPUT.search(line):
            curves.setdefault(output[1], {})[iteration] = float(output[2])
    return curves
