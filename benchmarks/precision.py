"""Target accuracy with float32 and with 8-bit features: precision.py DATA OUT BACKBONE..."""

import sys
from pathlib import Path

import numpy as np
from plus_tasks import TASKS, Case, outcomes, row

if __name__ == "__main__":
    data, out = (Path(word).absolute() for word in sys.argv[1:3])
    row("Backbone", "Data", "`source-only`: float32", "8 bits", "`c2dan-plus`: float32", "8 bits")
    for backbone in sys.argv[3:]:
        for name, tasks in TASKS.items():
            cases = [Case(data / name, task, backbone=backbone) for task in tasks]
            groups = (
                outcomes(cases, out, **method, **precision)
                for method in ({"method": "source-only"}, {})
                for precision in ({"float32": True}, {})
            )
            row(
                backbone,
                name,
                *(f"{100 * np.mean([x.accuracy for x in runs]):.2f}" for runs in groups),
            )
