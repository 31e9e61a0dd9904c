"""Run one job on another Caffe, such as the original DAN code's, and on this one."""

import caffe

from ...prototxt.settings import Settings, number
from ..original import comparison, job
from .arguments import SETTINGS, Arguments, Parser, keywords


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--caffe", required=True, metavar="PATH", help="the other build's binary")
    parser.domains("a folder, a list or an LMDB")
    parser.path("--out", "DIR", "for the job, logs and report", required=True)
    parser.skip_bad()
    add = parser.add_mutually_exclusive_group().add_argument
    add("--gpu", type=int, metavar="N", help="default: 0 if this build finds a GPU")
    add("--cpu", action="store_true", help="only for source-only")
    parser.settings({*SETTINGS} - {*job.SETTINGS}, method="dan", backbone="caffenet")


def run(given: Arguments) -> None:
    gpu = 0 if caffe.gpu_count() and not given.cpu else None
    gpu = gpu if given.gpu is None else number("gpu", given.gpu, 0)
    settings = Settings.of(**keywords(given))
    work = job.Job.open(given.source, given.target, settings, given.unlabelled, given.skip_bad)
    result = comparison.compare(work, given.caffe, given.out, gpu)

    from ..original.report import write_comparison  # slow to import

    print(write_comparison(result, given.out))
    print(f"Curves: {given.out / 'report.html'}")
