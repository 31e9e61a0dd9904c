"""Compare source-only, DAN and C2DAN on built-in digits: from printed to handwritten ones."""

import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...data_prep.datasets import digits
from ...data_prep.folders import read_folder
from ...data_prep.prepare import prepare
from ...data_prep.support.atomic import require_new
from ...data_prep.support.parallel import cores
from ...prototxt.settings import Settings
from ..runs.caffe_process import CaffeProcess, read_curves
from ..runs.recipes import write_nets
from .arguments import Arguments, Parser

METHODS = ("source-only", "dan", "c2dan")


def add_arguments(parser: Parser) -> None:
    parser.path("--out", "DIR", "keep the images, prototxts and logs here")
    parser.count("--seeds", "seeds 0 to N - 1 (default: %(default)s)", default=3)


def train(folder: Path, method: str, seed: int) -> float:
    """Runs `caffe train` on one core, and returns the last iteration's accuracy in percent."""
    out, lmdbs = folder / f"{method}-{seed}", (folder / "fonts.lmdb", folder / "handwriting.lmdb")
    iterations = write_nets(*lmdbs, out, Settings(method, "small", seed=seed)).settings.iterations
    CaffeProcess({"OMP_NUM_THREADS": "1"}, quiet=True).train(out, iterations)
    return 100 * read_curves(out)["accuracy"][iterations]


def run(given: Arguments) -> None:
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(cores()) as pool:
        require_new(folder := given.out or Path(temporary))
        for name, write in ("fonts", digits.write_fonts), ("handwriting", digits.write_handwriting):
            write(folder / name)
            domain = prepare(read_folder(folder / name), folder / f"{name}.lmdb", digits.SIDE)
            print(f"{name}: {domain.count} digits")
        print("\nAccuracy (%) on the handwriting, whose labels training never sees:\n")
        seeds = range(given.seeds)
        print(
            f"{'method':12}", *(f"  seed {seed}" for seed in seeds), "    mean", sep="", flush=True
        )
        runs = {m: [pool.submit(train, folder, m, seed) for seed in seeds] for m in METHODS}
        for method, futures in runs.items():
            scores = [future.result() for future in futures]
            cells = (f"{x:8.1f}" for x in [*scores, statistics.mean(scores)])
            print(f"{method:12}", *cells, sep="", flush=True)
