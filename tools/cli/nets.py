"""Write the solver, training and deploy prototxts for two LMDBs."""

import shlex
from dataclasses import replace

from ...prototxt.own_methods import OwnMethod
from ...prototxt.settings import Settings
from ..original.job import Job
from ..runs.recipes import with_weights_in_models, write_nets
from ..runs.summary import settings_line
from .arguments import Arguments, Parser, keywords


def add_arguments(parser: Parser) -> None:
    parser.domains("an LMDB")
    parser.path("--out", "DIR", "for the prototxts, and later the snapshots", required=True)
    parser.switch(
        "--original",
        "write the original DAN code's set-up, which its build can run: dan (the default) or "
        "source-only, nothing frozen, image lists. The domains may also be folders or lists",
    )
    parser.settings(("tune", "unknown", "float32"), method=None, backbone="caffenet")


def run(given: Arguments) -> None:
    settings = Settings.of(**{"method": "dan" if given.original else "c2dan"} | keywords(given))
    if given.original:
        job = Job.open(given.source, given.target, settings, given.unlabelled)
        job = replace(job, settings=with_weights_in_models(job.settings))
        job.write(given.out, gpu=0, snapshots=True)
        recipe, folder = job.recipe, shlex.quote(str(given.out.absolute()))
        train = f"cd {folder} && caffe train -solver solver.prototxt"
        train += f" -weights {shlex.quote(str(recipe.weights))}" * bool(recipe.weights)
        print(f"{settings.method} on {settings.backbone}, for the original's build")
    else:
        settings.require_used()
        recipe = write_nets(given.source, given.target, given.out, settings, given.unlabelled)
        train = f"caffe train -solver {shlex.quote(str(given.out / 'solver.prototxt'))}"
        if isinstance(settings.method, OwnMethod):
            train = f"PYTHONPATH={shlex.quote(str(given.out))} {train}"
        print(settings_line(recipe.settings))
    if not recipe.weights and recipe.settings.frozen:
        print("The frozen layers will keep their random weights.")
    if recipe.weights and not recipe.weights.exists():
        print(f"First: c2dan weights {settings.backbone} --out {shlex.quote(str(recipe.weights))}")
    print(f"Train: {train}")
