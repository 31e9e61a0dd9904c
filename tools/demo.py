"""Source-only against DAN and C2DAN, from printed digits to handwritten ones."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..data_prep import digits
from ..data_prep.folders import read_folder
from ..data_prep.parallel import cores
from ..data_prep.prepare import prepare
from . import training
from .nets import Options, make_recipe, write_nets

METHODS = ("source-only", "dan", "c2dan")
SEEDS = (0, 1, 2)


def train(folder: Path, method: str, seed: int) -> float:
    """Runs `caffe train` on one core, and returns the last iteration's accuracy in percent."""
    out = folder / f"{method}-{seed}"
    recipe = make_recipe(
        folder / "fonts.lmdb", folder / "handwriting.lmdb", out, Options(method, "small", seed=seed)
    )
    write_nets(recipe, out)
    training.train(out, recipe.iterations, {"OMP_NUM_THREADS": "1"}, quiet=True)
    return 100 * training.read_curves(out)["accuracy"][recipe.iterations]


def demo(folder: Path) -> None:
    for name, write in (("fonts", digits.write_fonts), ("handwriting", digits.write_handwriting)):
        write(folder / name)
        domain = prepare(read_folder(folder / name), folder / f"{name}.lmdb", digits.SIDE)
        print(f"{name}: {domain.count} digits")
    print("\nAccuracy (%) on the handwriting, whose labels training never sees:\n")
    print(f"{'method':12}" + "".join(f"  seed {seed}" for seed in SEEDS) + "    mean", flush=True)
    with ThreadPoolExecutor(cores()) as pool:
        runs = {
            method: [pool.submit(train, folder, method, seed) for seed in SEEDS]
            for method in METHODS
        }
        for method, futures in runs.items():
            scores = [future.result() for future in futures]
            print(
                f"{method:12}" + "".join(f"{x:8.1f}" for x in [*scores, statistics.mean(scores)]),
                flush=True,
            )
