"""`c2dan compare`, against stock Caffe and against a script that behaves as the original does."""

import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import c2dan, c2dan_command, edit, refusal, run_caffe, squeezed

import caffe
from c2dan.prototxt.settings import Settings
from c2dan.tools.original.comparison import other_build, our_build
from c2dan.tools.original.job import Job
from c2dan.tools.original.measure import Build, measure, step_seconds

STOCK = os.environ.get("C2DAN_STOCK_CAFFE")
with_stock = pytest.mark.skipif(not STOCK, reason="C2DAN_STOCK_CAFFE names no stock build")
# Our own build on the CPU, with the original's log: no speeds, and MMD times `factor`.
IMITATION = """
import re, subprocess, sys
done = subprocess.run([sys.executable, "-m", "caffe", *sys.argv[1:], "-cpu"], capture_output=True, text=True)
def summed(match):
    rows = 4 if match[2] == "probe" else 14
    return f"{match[1]}{float(match[3]) * (%s)}"
log = re.sub(r"(output #\\d+: (mmd_\\w+|probe) = )(\\S+)", summed, done.stderr)
sys.stderr.write(re.sub(r" \\(\\S+ iter/s.*?\\)", "", log))
sys.exit(done.returncode)
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(caffe, "gpu_count", lambda: 0)


def program(code, name="their caffe"):
    Path(name).write_text(f"#!{sys.executable}\n{code}")
    Path(name).chmod(0o755)
    return name


def compare(domains, binary, *options, iterations=40):
    return [
        *("compare", "--caffe", binary, "--out", "out", "--backbone", "small"),
        *("--source", domains / "source", "--target", domains / "target"),
        *("--iterations", iterations, "--batch", 14, 10, *options),
    ]


def row(text, label):
    line = next(line for line in text.splitlines() if line.startswith(f"| {label}"))
    return [float(cell) for cell in line.split("|")[2:4]]


def curve(build, output):
    with Path("out/curves.csv").open() as file:
        rows = csv.DictReader(file)
        return [float(r["value"]) for r in rows if (r["build"], r["output"]) == (build, output)]


@with_stock
def test_source_only_against_stock_caffe(domains, capsys):
    c2dan(*compare(domains, Path(STOCK, "caffe"), "--method", "source-only", iterations=200))
    printed = capsys.readouterr().out
    assert row(printed, "last accuracy on 21") == [100, 100]
    assert min(row(printed, "time per step")) > 0 and min(row(printed, "peak memory")) > 10
    for build in ("other", "ours"):
        losses = curve(build, "class_loss")
        assert len(losses) == 20 and losses[-1] < 0.2 * losses[0]
    assert "image_data_layer.cpp" in Path("out/other/train.log").read_text()
    assert "image_data_layer.cpp" not in Path("out/ours/train.log").read_text()


@with_stock
def test_without_chance_both_builds_take_the_same_steps(domains):
    options = Settings("source-only", "small", iterations=10, batch=(14, 10))
    Job.open(domains / "source", domains / "target", options).write(Path("job"), None, True)
    edit(Path("job/train_val.prototxt"), "shuffle: true", "shuffle: false")
    edit(Path("job/train_val.prototxt"), "dropout_ratio: 0.5", "dropout_ratio: 0")
    run_caffe("train", "-solver", "solver.prototxt", cwd="job")
    Path("job/snapshot_iter_10.caffemodel").rename("job/start.caffemodel")
    theirs, ours = (
        measure(build, Path("job"), ["-weights", "start.caffemodel"], 10).curves["class_loss"]
        for build in (other_build(f"{STOCK}/caffe", None), our_build(None))
    )
    assert len(ours) == 10 and ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)


@with_stock
def test_stock_caffe_has_no_mmd(domains, capsys):
    message = refusal(capsys, *compare(domains, Path(STOCK, "caffe"), "--gpu", 0))
    assert "cannot train a net with the original's MMDLoss" in message and "mmd_param" in message
    assert not Path("out").exists()


@pytest.mark.parametrize("factor", ["rows", "1"])
def test_a_summed_mmd_is_shown_as_the_mean(domains, capsys, factor):
    binary = program(IMITATION % factor, "<b>caffe; 'x'")
    c2dan(*compare(domains, binary, "--gpu", 0, "--lambda", 0.1))
    printed = capsys.readouterr()
    for output in ("mmd_fc7", "mmd_fc8", "class_loss", "accuracy"):
        assert curve("other", output) == pytest.approx(curve("ours", output))
        assert np.any(curve("ours", output))
    assert ("divided by 14" in printed.out) == (factor == "rows")
    assert "| device | GPU 0 | CPU |" in squeezed(printed.out) and "runs on the CPU" in printed.err
    page = Path("out/report.html").read_text()
    assert page.count("<img") == 4 and "<b>" not in page and "&lt;b&gt;caffe" in page
    assert sorted(os.listdir("out/ours")) == ["train.log"]


@pytest.mark.parametrize("device", [[], ["--cpu"]])
def test_adaptation_in_cpu_mode_is_refused(domains, capsys, device):
    binary = program("open('started', 'w')")
    assert "CPU mode" in refusal(capsys, *compare(domains, binary, *device))
    assert os.listdir() == [binary]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (IMITATION % 0, "logs 0 for a loss of"),
        ("print('hello')", "did not train to the end"),
        ("import os; os.kill(os.getpid(), 9)", "ended by signal 9"),
        ("exit('F0101 00:00:00.0 1 a.cpp:1] No GPU here\\n*** stack trace ***')", ": No GPU here."),
    ],
    ids=["empty layer", "not Caffe", "killed", "failed check"],
)
def test_an_unfit_build_is_refused_before_any_work(domains, capsys, code, message):
    assert message in refusal(capsys, *compare(domains, program(code), "--gpu", 0))
    assert not Path("out").exists()


def test_a_missing_program_and_a_used_folder_are_refused(domains, capsys):
    arguments = compare(domains, "nowhere/caffe", "--method", "source-only")
    assert "nowhere/caffe is not a program" in refusal(capsys, *arguments)
    Path("out/other").mkdir(parents=True)
    assert "exists already" in refusal(capsys, *arguments)


def test_steps_are_timed_across_midnight_and_without_tests():
    times = ["23:59:58.0", "23:59:59.0", "00:00:00.0", "00:00:41.0", "00:00:42.0", "00:00:43.5"]
    log = [
        f"I{day} {when}00000  77 sgd_solver.cpp:106] Iteration {20 * step}, lr = 0.001"
        for step, (day, when) in enumerate(zip(["1231", "20270101"] * 3, times, strict=True))
    ]
    assert step_seconds(log) == step_seconds(log[1:3]) == pytest.approx(0.05)
    assert step_seconds(log[:1]) is None


def test_memory_is_the_builds_own(monkeypatch):
    """Not that of the process that measures, nor what the GPU held before."""
    ballast = np.ones(400 << 20, np.uint8)
    program("import os; print(900 if os.path.exists('busy') else 200); print(5)", "nvidia-smi")
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    inner = "open('busy', 'w'); held = b'x' * (100 << 20); print('] Iteration 0 Optimization Done')"
    wrapper = program(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])")
    measured = measure(Build("other", [f"./{wrapper}"], 0), Path(), [], 1)
    assert 100 < measured.peak_mebibytes < 200 < ballast.nbytes >> 20
    assert measured.gpu_mebibytes == 700


def test_stopping_ends_the_other_build(domains):
    os.mkfifo("pipe")
    held = f"pipe = open({str(Path('pipe').absolute())!r}, 'w')"
    binary = program(f"import time; {held}; time.sleep(60); pipe.write('survived'); pipe.close()")
    with (
        subprocess.Popen(c2dan_command(*compare(domains, binary, "--gpu", 0))) as process,
        open("pipe") as pipe,  # It opens once the build runs, and ends when the build does.
    ):
        process.terminate()
        assert pipe.read() == ""
    assert process.returncode == 128 + signal.SIGTERM
