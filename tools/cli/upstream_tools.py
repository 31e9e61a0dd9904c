"""`convert_imageset` and `compute_image_mean`, with upstream's flags, on top of data_prep."""

import argparse
import random
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from caffe.proto import caffe_pb2

from ...data_prep.convert import decoded_database, requested_size, write_in_order
from ...data_prep.database import packed_floats, read_records
from ...data_prep.lists import read_caffe_list
from ...data_prep.support.atomic import atomic_write, require_new
from ...data_prep.support.errors import InputError, exit_status
from .arguments import Parser

TRUE, FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")


def parse_gflags(
    parser: argparse.ArgumentParser, switches: dict[str, str], argv: Sequence[str] | None
) -> argparse.Namespace:
    """gflags also takes one dash, `-flag=false` and `-noflag`."""
    parser.add_argument(
        "--backend", default="lmdb", choices=["lmdb"], help="LevelDB is not supported"
    )
    for name, meaning in switches.items():
        parser.add_argument(
            f"--{name}", action=argparse.BooleanOptionalAction, default=False, help=meaning
        )

    def respell(argument: str) -> str:
        flag = re.fullmatch(r"--?(no)?([a-z_]{2,})(=.*)?", argument)
        if not flag:
            return argument
        negated, name, value = flag[1], flag[2], (flag[3] or "=true")[1:].lower()
        if name in switches and value in TRUE + FALSE:
            return f"--no-{name}" if negated or value in FALSE else f"--{name}"
        return "--" + argument.lstrip("-")

    return parser.parse_intermixed_args(
        [respell(a) for a in (sys.argv[1:] if argv is None else argv)]
    )


def convert_imageset(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="convert_imageset", description="Convert a list of images to an LMDB.")
    parser.add_argument("root", metavar="ROOTFOLDER", help="where the list's paths start")
    parser.add_argument(
        "list", type=Path, metavar="LISTFILE", help="a path and a label on each line"
    )
    parser.add_argument("out", type=Path, metavar="DB_NAME", help="the LMDB folder to create")
    for side in ("height", "width"):
        parser.add_argument(
            f"--resize_{side}",
            type=int,
            default=0,
            metavar="N",
            help=f"stretch images to this {side}",
        )
    parser.add_argument(
        "--encode_type", default="", help="store images in this format: png, jpg, ..."
    )
    switches = {
        "gray": "store one channel",
        "shuffle": "mix the order; lists of one length are mixed alike, and stay paired",
        "check_size": "refuse images of differing sizes",
        "encoded": "store images compressed",
        "skip_bad": "leave out images that cannot be read",
    }
    flags = parse_gflags(parser, switches, argv)

    def convert() -> None:
        samples, _ = read_caffe_list(flags.list, flags.root)
        order = list(range(len(samples.paths)))
        if flags.shuffle:
            random.Random(0).shuffle(order)
        size = requested_size(flags.resize_height, flags.resize_width)
        encoding = flags.encode_type if flags.encoded or flags.encode_type else None
        with atomic_write(flags.out) as draft:
            require_new(flags.out)
            count = write_in_order(
                samples.only(order),
                draft,
                size,
                flags.gray,
                encoding,
                flags.check_size,
                flags.skip_bad,
            )
        print(f"Processed {count} files.", file=sys.stderr)

    return exit_status(parser.prog, convert)


def is_mean_file(path: Path) -> bool:
    try:
        return path.is_file() and bool(caffe_pb2.BlobProto.FromString(path.read_bytes()).data)
    except DecodeError:
        return False


def compute_image_mean(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="compute_image_mean", description="Compute the mean image of an LMDB.")
    parser.add_argument("lmdb", type=Path, metavar="INPUT_DB", help="an LMDB of images of one size")
    parser.add_argument(
        "out", type=Path, metavar="OUTPUT_FILE", nargs="?", help="the .binaryproto to write"
    )
    flags = parse_gflags(parser, {}, argv)

    def compute() -> None:
        if flags.out and flags.out.exists() and not is_mean_file(flags.out):
            raise InputError(f"{flags.out} exists, and is no mean file. Choose another name.")
        total: NDArray[np.float64] = np.zeros(0)
        count = 0
        for _, datum in read_records(decoded_database(flags.lmdb)):
            shape = (datum.channels, datum.height, datum.width)
            total = total if count else np.zeros(shape)
            values = (
                np.frombuffer(datum.data, np.uint8) if datum.data else np.array(datum.float_data)
            )
            if shape != total.shape or values.size != total.size:
                raise InputError(
                    f"{flags.lmdb}: record {count} is {shape}, but the first is {total.shape}."
                )
            total += values.reshape(shape)
            count += 1
        mean = total / count
        if flags.out:
            blob = caffe_pb2.BlobProto(num=1, channels=shape[0], height=shape[1], width=shape[2])
            with atomic_write(flags.out) as draft:
                draft.write_bytes(
                    blob.SerializeToString() + packed_floats(blob.DATA_FIELD_NUMBER, mean)
                )
        print(f"Processed {count} files.\nNumber of channels: {len(mean)}", file=sys.stderr)
        for channel, plane in enumerate(mean):
            print(f"mean_value channel [{channel}]: {plane.mean():g}", file=sys.stderr)

    return exit_status(parser.prog, compute)
