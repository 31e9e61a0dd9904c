"""The check of a GPU that a build has not met. Stand-ins take the place of the check's program."""

import subprocess

import pytest

import caffe
from c2dan.tools.selftest.first_use import UNCHECKED, gpu_problem


@pytest.fixture
def checks(tmp_path, monkeypatch):
    """The devices that were checked. Device 2 fails."""
    devices = []

    def run(command, **_):
        devices.append(command[-1])
        return subprocess.CompletedProcess(command, command[-1] == "2", "LRN: error 1", "")

    monkeypatch.setenv("C2DAN_CACHE", str(tmp_path))
    monkeypatch.delenv(UNCHECKED, raising=False)
    monkeypatch.setattr(subprocess, "run", run)
    return devices


def test_each_model_is_checked_once(checks):
    assert gpu_problem(["A", "A"]) == gpu_problem(["A", "B"]) == gpu_problem(["B"]) == ""
    assert checks == ["0", "1"]


def test_a_failure_is_named_and_not_remembered(checks):
    for _ in range(2):
        assert "LRN: error 1; C" in gpu_problem(["A", "A", "C"])
    assert checks == ["0", "2", "2"]


@pytest.mark.skipif(caffe.gpu_count() > 0, reason="there is a GPU")
def test_a_check_that_cannot_run_is_no_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("C2DAN_CACHE", str(tmp_path))
    monkeypatch.delenv(UNCHECKED, raising=False)
    assert "A GPU was asked for" in gpu_problem(["A"])
