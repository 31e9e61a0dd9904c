"""Input past a limit is refused before it takes the memory, here capped at 3 GB."""

import os
import resource
import struct
import subprocess
import zlib

import pytest
from helpers import c2dan_command, layer, run_caffe

pytestmark = pytest.mark.skipif(
    "LD_PRELOAD" in os.environ, reason="sanitizers reserve terabytes of addresses"
)
FEW_THREADS = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def test_an_image_with_too_many_pixels(tmp_path):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 30000, 30000, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes(99)))
        + chunk(b"IEND", b"")
    )
    command = c2dan_command("prepare", tmp_path, "--out", tmp_path / "db")
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap_memory, env=os.environ | FEW_THREADS
    )
    assert done.returncode == 1 and "huge.png: more than 268435456 pixels" in done.stderr


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([50000, 1], "at most 16384 rows"),
        ([50000, 50000], "a blob holds at most 2147483647 values"),
        ([2, 500_000_000], "Out of memory"),
    ],
)
def test_too_many_rows_or_values(tmp_path, shape, message):
    inputs = layer("Input", "", "s t", f"input_param {{ shape {{ dim: {shape} }} }}")
    (tmp_path / "net").write_text(inputs + layer("MMDLoss", "s t", "loss"))
    refusal = run_caffe(
        "time", "-model", tmp_path / "net", status=1, preexec_fn=cap_memory, env=FEW_THREADS
    )
    assert "Layer '" in refusal and message in refusal
