"""Download or convert a backbone's pretrained weights."""

from pathlib import Path

from ...prototxt.backbones import BACKBONES
from ..models.pretrained import DOWNLOADS, write_weights
from .arguments import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.add_argument("backbone", choices=DOWNLOADS)
    kinds = "a .caffemodel, .pth, .safetensors or .npz"
    parser.path("--from", "FILE", f"{kinds}, in place of the download", dest="source")
    parser.path("--out", "FILE", "default: models/BACKBONE.caffemodel")


def run(given: Arguments) -> None:
    out = given.out or Path(f"models/{given.backbone}.caffemodel")
    layers = write_weights(given.backbone, out, given.source)
    print(f"{out}: {layers[0]} to {layers[-1]}, without any classifier")
    if absent := [name for name in BACKBONES[given.backbone].pretrained if name not in layers]:
        print(f"Not in the file, and so new in training: {', '.join(absent)}")
