"""Write a finished run as one ONNX model, with its preprocessing and class names."""

from .. import api
from .arguments import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.run_folder()
    parser.path("--out", "X.onnx", "the file to create", required=True)
    parser.switch("--portable", "for OpenCV's dnn: take resized images, and give no class names")


def run(given: Arguments) -> None:
    print(f"{given.out}: {api.export(given.run, given.out, portable=given.portable)}")
