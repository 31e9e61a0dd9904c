"""The backbones' features beside other runtimes: agreement, speed and memory. It downloads them."""

import argparse
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from timing import HEADER, execute, median_seconds, row

from c2dan.data_prep.features import Array
from c2dan.data_prep.folders import read_folder
from c2dan.data_prep.image_sets import FileImages
from c2dan.data_prep.samples import Samples
from c2dan.prototxt.backbones import BACKBONES
from c2dan.prototxt.nets import transform, trunk_net
from c2dan.prototxt.settings import Settings
from c2dan.tools.models.download import HubFile
from c2dan.tools.models.forward import Model
from c2dan.tools.models.pretrained import DOWNLOADS
from c2dan.tools.runs.recipes import recipe_for, with_fetched_weights

PEER = Path(__file__).with_name("transformers_peer.py")
C2DAN = Path(sys.executable).with_name("c2dan")


def cosines(a: Array, b: Array) -> str:
    each = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return f"{each.mean():.4f} (least {each.min():.4f})"


class Comparison:
    def __init__(self, backbone: str, samples: Samples, python: str, folder: Path) -> None:
        self.name, self.python, self.folder, self.samples = backbone, python, folder, samples
        self.backbone, download = BACKBONES[backbone], DOWNLOADS[backbone]
        assert isinstance(download, HubFile)
        self.repository, self.onnx = download.repository, folder / f"{backbone}.onnx"
        self.settings = with_fetched_weights(Settings(backbone=backbone))
        self.precisions = ["float32", "int8"]

    def images(self, samples: Samples) -> FileImages:
        shape = (3, self.backbone.side, self.backbone.side)
        return FileImages(samples.root, samples, shape, resize=self.backbone.resize)

    def model(self, precision: str = "float32") -> Model:
        domain, settings = (
            self.images(self.samples).domain,
            replace(self.settings, float32=precision == "float32"),
        )
        recipe = recipe_for(domain, domain, self.folder, settings)
        assert recipe.weights
        return Model(trunk_net(recipe), [recipe.weights], transform(recipe, False))

    def features(self, model: Model, samples: Samples) -> Array:
        return np.stack(list(model.run(self.images(samples).load(range(len(samples.paths))))))

    def agreement(self) -> None:
        """Four of the images are enlarged to a camera's size, with a camera's noise."""
        files = [str(self.samples.root / path) for path in self.samples.paths[:16]]
        for index, file in enumerate(files[:4]):
            large = np.array(Image.open(file).convert("RGB").resize((4000, 3000)), np.float32)
            large += 8 * np.random.default_rng(index).standard_normal(large.shape, np.float32)
            files[index] = str(self.folder / f"{index}.jpg")
            Image.fromarray(large.clip(0, 255).astype(np.uint8)).save(files[index], quality=92)
        execute(
            [self.python, PEER, "reference", self.repository, self.folder / "x.npz", *files],
            peak=False,
        )
        theirs, model = np.load(self.folder / "x.npz"), self.model()
        levels = theirs["pixels"] * 255 * np.reshape(self.backbone.deviation, (3, 1, 1))
        same = np.stack(list(model.run(levels[:, ::-1].astype(np.float32) + model.mean)))
        error = np.abs(same - theirs["features"]).max() / np.abs(theirs["features"]).max()
        print(f"{self.name}: error {error:.1e} of the largest value, on the same pixels")
        for precision in self.precisions:
            ours = self.features(self.model(precision), Samples.unlabelled(Path(), files))
            print(f"  cosine from the files, {precision}: {cosines(ours, theirs['features'])}")

    def peers(self, runtimes: list[str], batch: int) -> tuple[dict[str, float], float]:
        """Seconds an image, and onnxruntime's peak memory."""
        if not self.onnx.exists():
            execute([self.python, PEER, "export", self.repository, self.onnx], peak=False)
        runs = {
            name: execute(
                [
                    self.python,
                    PEER,
                    name,
                    self.repository if name == "compiled" else self.onnx,
                    batch,
                ]
            )
            for name in runtimes
        }
        peak = runs["onnxruntime"].peak_megabytes if "onnxruntime" in runs else np.nan
        return {name: float(run.output) for name, run in runs.items()}, peak

    def speed(self, runtimes: list[str]) -> None:
        model, best, peak = self.model(), dict[str, float](), 0.0
        for batch in (1, 8):
            images = np.random.default_rng(0).standard_normal((batch, *model.shape), np.float32)
            model.net.blobs["data"].reshape(*images.shape)
            seconds = median_seconds(partial(model.net.forward, data=images), budget=3) / batch
            times, peak = self.peers(runtimes, batch)
            row(
                f"{self.name}, float32, batch {batch}",
                seconds,
                {k: v for k, v in times.items() if "bfloat16" not in k},
            )
            best = {name: min(time, best.get(name, time)) for name, time in times.items()}
        for precision in self.precisions:
            work = partial(self.features, self.model(precision), self.samples)
            row(
                f"{self.name}, {precision}, from JPEG",
                median_seconds(work, budget=0) / len(self.samples.paths),
                best,
            )
        if "onnxruntime" in runtimes:
            row(
                f"{self.name}, peak of `predict`",
                self.predicting_peak(),
                {"onnxruntime": peak},
                "MB",
            )

    def predicting_peak(self) -> float:
        files, run = self.folder / "list.txt", self.folder / f"{self.name}.run"
        files.write_text(
            "".join(
                f"{self.samples.root / p} {i % 2}\n" for i, p in enumerate(self.samples.paths[:8])
            )
        )
        options = ["--backbone", self.name, "--method", "source-only", "--iterations", 1]
        execute([C2DAN, "adapt", "--source", files, "--target", files, "--out", run, *options])
        empty = {"C2DAN_CACHE": str(self.folder / "empty")}
        return execute([C2DAN, "predict", run, files, "--out", run / "x.csv"], empty).peak_megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=["agreement", "speed"])
    add("images", type=Path, help="a folder of JPEG files, of which 16 are taken")
    add("--peer-python", required=True, help="has torch, transformers, onnxscript and the runtimes")
    add("--backbones", nargs="+", default=["siglip-base", "dinov2-small", "resnet50"])
    add(
        "--runtimes",
        nargs="+",
        default=["openvino", "onnxruntime", "compiled"],
        help="or openvino_bfloat16",
    )
    given = parser.parse_args()
    found = read_folder(given.images.absolute(), labelled=False)
    samples = found.only([i * len(found.paths) // 16 for i in range(16)])
    with tempfile.TemporaryDirectory() as folder:
        print(HEADER if given.part == "speed" else "")
        for name in given.backbones:
            comparison = Comparison(name, samples, given.peer_python, Path(folder))
            if given.part == "speed":
                comparison.speed(given.runtimes)
            elif name != "resnet50":
                comparison.agreement()


if __name__ == "__main__":
    main()
