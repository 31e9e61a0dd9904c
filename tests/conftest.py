import os
from pathlib import Path

import hypothesis
import pytest
from helpers import write_classes

import caffe
from c2dan.data_prep.folders import read_folder
from c2dan.data_prep.prepare import prepare

os.environ["GLOG_logtostderr"] = "1"  # noqa: SIM112
caffe.init_log(2, True)
hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["C2DAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["cpu", "gpu"] if caffe.gpu_count() else ["cpu"])
def device(request):
    getattr(caffe, f"set_mode_{request.param}")()
    yield request.param
    caffe.set_mode_cpu()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("C2DAN_DATA"):
        pytest.skip("C2DAN_DATA names no folder of real data")
    return Path(os.environ["C2DAN_DATA"]).resolve()


@pytest.fixture(scope="session")
def domains(tmp_path_factory):
    """Two small labelled LMDBs, `source` (30 images) and `target` (21), of three classes."""
    folder = tmp_path_factory.mktemp("domains")
    for seed, (name, count) in enumerate([("source", 10), ("target", 7)]):
        write_classes(folder / f"{name}_images", ["ant", "bee", "cat"], count, seed)
        prepare(read_folder(folder / f"{name}_images"), folder / name, size=8)
    return folder


@pytest.fixture
def small_passes(monkeypatch):
    """For a few images on a large backbone: little padding, and a narrow fc6 and fc7."""
    monkeypatch.setattr("c2dan.prototxt.backbones.CLASSIC_WIDTH", 64)
    monkeypatch.setattr("c2dan.tools.models.forward.BATCH", 2)
