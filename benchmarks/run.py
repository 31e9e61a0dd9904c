"""Prints the tables of docs/performance.md. Run it on a quiet machine; it takes about 15 minutes."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from jobs import step_seconds, vgg_like, write_job
from timing import HEADER, Finished, execute, in_turns, row

import caffe
from c2dan.data_prep.database import read_domain
from c2dan.data_prep.datasets import digits
from c2dan.data_prep.domains import open_domain
from c2dan.data_prep.folders import read_folder
from c2dan.data_prep.prepare import prepare
from c2dan.prototxt.backbones import FEATURES
from c2dan.prototxt.nets import training_net
from c2dan.prototxt.settings import Settings
from c2dan.tools.runs.recipes import recipe_for

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
STOCK_LAYERS = {"CAFFE_ENGINE": "stock"}
STEP = Settings("c2dan", "caffenet", weights="none", iterations=8)


class Benchmarks:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.office, self.torch, self.stock = (
            arguments.office31.resolve(),
            arguments.torch_python,
            arguments.stock,
        )
        self.folder = folder

    @cached_property
    def domains(self) -> list[Path]:
        names = ("amazon", "webcam")
        return [prepare(read_folder(self.office / x), self.folder / x).path for x in names]

    @cached_property
    def fonts(self) -> Path:
        digits.write_fonts(self.folder / "fonts")
        return prepare(read_folder(self.folder / "fonts"), self.folder / "digits", digits.SIDE).path

    def job(self, options: Settings, domains: Sequence[Path] = (), **rest: Any) -> Path:
        source, target = domains or self.domains
        return write_job(Path(tempfile.mkdtemp(dir=self.folder)), source, target, options, **rest)

    def pytorch(self, *work: object) -> dict[str, float]:
        return {
            f"PyTorch {mode}": float(
                execute([self.torch, HERE / "torch_peer.py", mode, *work]).output
            )
            for mode in ("eager", "compile")
        }

    def pycaffe(self, *work: object, environment: dict[str, str] | None = None) -> float:
        return float(execute([sys.executable, HERE / "pycaffe_work.py", *work], environment).output)

    def train(self, options: Settings, **rest: Any) -> tuple[Finished, dict[str, Finished]]:
        """This build, and then stock Caffe: this build's stock layers, and any separate build."""
        command = [BIN / "caffe", "train", "-solver", self.job(options, **rest)]
        ours, stock = execute(command), {"stock layers": execute(command, STOCK_LAYERS)}
        if self.stock:
            stock["stock build"] = execute(
                [self.stock / "caffe", "train", "-solver", self.job(options, stock=True, **rest)]
            )
        return ours, stock

    def step(self) -> None:
        ours, stock = self.train(STEP)
        row("C²DAN step, float32", step_seconds(ours), self.pytorch("step", "float32"))
        row(
            "The same", step_seconds(ours), {name: step_seconds(run) for name, run in stock.items()}
        )
        row(
            "Its peak memory",
            ours.peak_megabytes,
            {name: run.peak_megabytes for name, run in stock.items()},
            "MB",
        )

    def bfloat16(self) -> None:
        caffe.init_log(2, True)
        jobs = self.job(replace(STEP, bfloat16=True)), self.job(STEP)
        solvers = [caffe.get_solver(str(job)) for job in jobs]
        ours, plain = in_turns([partial(solver.step, 1) for solver in solvers], 20)
        row("C²DAN step, bfloat16", ours, {"float32": plain})
        row("The same", ours, self.pytorch("step", "bfloat16"))

    def mmd(self) -> None:
        for rows, width in ((64, 31), (64, 4096), (512, 31), (512, 4096)):
            row(
                f"MMD, {rows} + {rows}, {width} wide",
                self.pycaffe("mmd", rows, width),
                self.pytorch("mmd", rows, width),
            )

    def head(self) -> None:
        """A sweep's step on stored features, as wide as DINOv2's, SigLIP's and ResNet-50's."""
        random = np.random.default_rng(0)
        for width in (384, 768, 2048):
            labels = np.arange(1000) % 31
            rows = random.normal(size=(31, width))[labels] + 3 * random.normal(size=(1000, width))
            lmdb = open_domain((rows, labels), ()).database()
            for method in ("source-only", "c2dan"):
                domain = read_domain(lmdb)
                recipe = recipe_for(domain, domain, self.folder, Settings(method, FEATURES))
                net = training_net(replace(recipe, cached=(lmdb,) * 3))
                job = self.job(Settings(method, FEATURES, 1000), [lmdb] * 2, net=net)
                ours = step_seconds(execute([BIN / "caffe", "train", "-solver", job]))
                row(f"`{method}` on {width} features", ours, self.pytorch("head", width, method))

    def resnet(self) -> None:
        for batch in (1, 32):
            row(
                f"ResNet-50 forward, batch {batch}",
                self.pycaffe("resnet", batch),
                self.pytorch("resnet", batch),
            )

    def convert(self, work: str, domains: Sequence[str], copies: int, rounds: int) -> None:
        lists = [self.folder / f"{name}.txt" for name in domains]
        for name, file in zip(domains, lists, strict=True):
            samples = read_folder(self.office / name)
            lines = [
                f"{samples.root / path} {n}\n"
                for path, n in zip(samples.paths, samples.labels, strict=True)
            ]
            file.write_text("".join(lines * copies))
        out = self.folder / "converted"

        def total(command: Callable[[Path], list[object]]) -> float:
            seconds = 0.0
            for file in lists:
                seconds += execute(command(file)).seconds
                shutil.rmtree(out)
                os.sync()
            return seconds

        ours, stock = [], []
        for _ in range(rounds):
            ours.append(total(lambda file: [BIN / "c2dan", "prepare", file, "--out", out]))
            stock.append(
                total(
                    lambda file: [
                        self.stock / "convert_imageset",
                        "-resize_height=256",
                        "-resize_width=256",
                        "-shuffle",
                        "",
                        file,
                        out,
                    ]
                )
            )
        row(work, statistics.median(ours), {"convert_imageset": statistics.median(stock)}, "s")

    def prepare(self) -> None:
        if self.stock:
            self.convert("`c2dan prepare`, Office-31", ("amazon", "webcam", "dslr"), 1, 3)

    def start(self) -> None:
        if self.stock:
            job = partial(self.job, Settings("c2dan", "small", iterations=1), [self.fonts] * 2)
            jobs = {BIN: job(), self.stock: job(stock=True)}
            commands = [[folder / "caffe", "train", "-solver", x] for folder, x in jobs.items()]
            ours, stock = in_turns([partial(execute, x, peak=False) for x in commands], 60)
            row("Start-up and one step, demo net", ours, {"stock build": stock})

    def untuned(self) -> None:
        demo = Settings("c2dan", "small", iterations=500)
        cases: dict[str, dict[str, Any]] = {
            "demo net": {"options": demo, "domains": [self.fonts] * 2},
            "CaffeNet, 7 + 5": {"options": replace(STEP, batch=(7, 5))},
            "VGG-like net": {"options": STEP, "net": vgg_like(self.domains[0])},
        }
        for name, case in cases.items():
            ours, stock = self.train(**case)
            row(
                f"`caffe train` step, {name}",
                step_seconds(ours),
                {k: step_seconds(v) for k, v in stock.items()},
            )
            job = self.job(**case)
            row(
                f"pycaffe step, {name}",
                self.pycaffe("step", job),
                {"stock layers": self.pycaffe("step", job, environment=STOCK_LAYERS)},
            )
            if name == "demo net":
                continue
            ours, stock = self.train(**case | {"options": replace(case["options"], iterations=1)})
            row(
                f"Start-up and one step, {name}",
                ours.seconds,
                {k: v.seconds for k, v in stock.items()},
                "s",
            )
        if self.stock:
            self.convert("`c2dan prepare`, amazon ten times", ["amazon"], 10, 1)


def main() -> None:
    parts = ("step", "bfloat16", "mmd", "head", "resnet", "prepare", "start", "untuned")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("office31", type=Path, help="the folder that holds amazon, webcam and dslr")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument(
        "--stock", type=Path, help="a stock build's folder with caffe and convert_imageset"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmarks = Benchmarks(arguments, Path(folder))
        print(HEADER)
        for part in arguments.only:
            getattr(benchmarks, part)()


if __name__ == "__main__":
    main()
