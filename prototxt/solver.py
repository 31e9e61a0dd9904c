"""The solver of section 4.2, completed from the original DAN code."""

import math
from typing import Any

from caffe.proto import caffe_pb2

from .nets import TEST_BATCH
from .recipe import Recipe


def test_interval(iterations: int) -> int:
    """Up to 40 tests, 200 iterations or more apart. It divides the run, so the last is tested."""
    tests = max(
        n for n in range(1, 41) if n == 1 or (iterations % n == 0 and iterations // n >= 200)
    )
    return iterations // tests


def solver(recipe: Recipe) -> Any:
    """It names no solver_mode, so `caffe train` uses a GPU if there is one."""
    backbone = recipe.backbone
    loads = not recipe.cached or set(recipe.pretrained) & set(backbone.pretrained_head)
    weights = (recipe.weights if loads else None, recipe.scaling)
    param = caffe_pb2.SolverParameter(
        net=str(recipe.folder / "train_val.prototxt"),
        weights=[str(path) for path in weights if path],
        base_lr=backbone.base_lr,
        lr_policy="inv",
        gamma=0.001,
        power=0.75,
        momentum=0.9,
        weight_decay=backbone.weight_decay,
        max_iter=recipe.settings.iterations,
        display=20 if recipe.settings.iterations > 20 else 1,
        snapshot=recipe.snapshot_every,
        snapshot_prefix=str(recipe.snapshots / "snapshot"),
        random_seed=recipe.settings.seed,
    )
    if recipe.brisk:
        param.base_lr, param.lr_policy, param.power = 4 * backbone.base_lr, "poly", 1
        param.ClearField("gamma")
    if recipe.settings.bfloat16:
        param.precision = param.BFLOAT16
    if recipe.settings.tf32:
        param.precision = param.TF32
    if recipe.target.classes:
        param.test_iter.append(math.ceil(recipe.target.count / TEST_BATCH))
        param.test_interval = test_interval(recipe.settings.iterations)
        param.test_initialization = False
    return param
