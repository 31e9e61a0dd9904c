import subprocess

import numpy as np
from helpers import c2dan_command

import caffe
from c2dan.tools.selftest.checks import report
from c2dan.tools.selftest.layers import worst_error


def test_it_passes_and_says_what_it_checked():
    done = subprocess.run(c2dan_command("selftest"), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("GPU layers against the CPU" in done.stdout) == (caffe.gpu_count() > 0)
    assert ("No GPU was checked" in done.stdout) == (caffe.gpu_count() == 0)


def test_small_gradients_nan_and_errors_all_fail(capsys):
    right = {"large": np.float32([1e6]), "small": np.float32([1e-9, 2e-9])}

    def refuse():
        raise caffe.Error("out of order")

    checks = [
        ("same", lambda: worst_error(right, right)),
        ("doubled", lambda: worst_error(right | {"small": 2 * right["small"]}, right)),
        ("NaN", lambda: worst_error(right | {"large": np.float32([np.nan])}, right)),
        ("refused", refuse),
    ]
    assert report("Group", 1e-3, checks) == 3
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in lines[:3]] == ["doubled:", "NaN:", "refused:"]
    assert "1 of 4 pass" in lines[3]
