"""Download or convert a backbone's pretrained weights."""

import shlex
from pathlib import Path

from ...prototxt.backbones import BACKBONES
from ..models.pretrained import DOWNLOADS, backbone_in, write_weights
from .arguments import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.add_argument("backbone", choices=DOWNLOADS)
    kinds = "a .caffemodel, .pth, .safetensors or .npz; CaffeNet's .onnx or .npy; or a transformer's folder"
    parser.path("--from", "PATH", f"{kinds}, in place of the download", dest="source")
    parser.path("--out", "FILE", "default: models/BACKBONE.caffemodel")


def run(given: Arguments) -> None:
    backbone = backbone_in(given.backbone, given.source)
    out = given.out or Path(f"models/{backbone}.caffemodel")
    layers = write_weights(backbone, out, given.source)
    print(f"{out}: {layers[0]} to {layers[-1]}, without any classifier")
    if absent := [name for name in BACKBONES[backbone].pretrained if name not in layers]:
        print(f"Not in the file, and so new in training: {', '.join(absent)}")
    print(f"To use it: --backbone {backbone} --weights {shlex.quote(str(out))}")
