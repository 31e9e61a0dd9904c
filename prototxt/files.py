"""A recipe's three prototxts, as text."""

import re
from typing import Any

from google.protobuf import text_format

from ..data_prep.classes import unmatched
from ..data_prep.database import require_same_columns
from ..data_prep.support.errors import InputError, listed
from .backbones import BACKBONES, FEATURES, bottleneck_head
from .methods import needs
from .nets import deploy_net, train_val_net
from .own_methods import OwnMethod, blaming
from .recipe import Recipe
from .solver import solver

MAX_CLASSES = 10_000  # The residual block and the confusion matrix grow with their square.
INNERMOST_BLOCK = re.compile(r"^( +)(\w+) \{\n((?:\1  .*[^{\n]\n)*?)\1\}$", re.MULTILINE)


def readable(message: Any) -> str:
    """Protobuf's text, which escapes users' paths, with each short innermost block on one line."""

    def one_line(block: re.Match[str]) -> str:
        fields = " ".join(line.strip() for line in block[3].split("\n")[:-1])
        line = f"{block[1]}{block[2]} {{ {fields} }}"
        return line if len(line) <= 100 else block[0]

    return INNERMOST_BLOCK.sub(one_line, text_format.MessageToString(message, as_utf8=True))


def applies(method: str, backbone: str) -> bool:
    return "fc6" not in needs(method) or BACKBONES[backbone].head is not bottleneck_head


def check(recipe: Recipe) -> None:
    source, target = recipe.source, recipe.target
    if len(source.classes) < 2:
        advice = " In a table, head their column 'label'." * source.holds_features
        raise InputError(f"The source {source.path} needs labels of two classes or more.{advice}")
    if len(source.classes) > MAX_CLASSES:
        raise InputError(
            f"The source {source.path} has {len(source.classes)} classes; the limit is {MAX_CLASSES}."
        )
    require_same_columns(target, source.columns)
    if not recipe.settings.unknown and (unknown := unmatched(target.classes, source.classes)):
        raise InputError(
            f"The target has classes that the source lacks: {listed(unknown)}. "
            "If those are not labels, pass --unlabelled; if they are other things, --unknown."
        )
    crop = recipe.backbone.crop
    for domain in (source, target):
        holds = f"{domain.path} holds {domain.content}"
        if domain.holds_features != (recipe.settings.backbone == FEATURES):
            raise InputError(
                f"{holds}, which the backbone '{recipe.settings.backbone}' does not take. "
                f"Both domains must be images, or both features with --backbone {FEATURES}."
            )
        if recipe.mean_file and domain.shape != (3, 256, 256):
            raise InputError(
                f"{holds}; {recipe.settings.backbone}'s mean image needs 3 x 256 x 256."
            )
        if crop and (domain.shape[0] != 3 or min(domain.shape[1:]) < crop):
            raise InputError(f"{holds}; {recipe.settings.backbone} crops 3 x {crop} x {crop}.")
        if not crop and domain.shape != source.shape:
            raise InputError(f"{holds}, and {source.path} another size.")
    if not applies(recipe.settings.method, recipe.settings.backbone):
        raise InputError(f"{recipe.settings.backbone} has no fc6, so no {recipe.settings.method}.")
    for weights in (recipe.weights, recipe.scaling):
        if weights and "," in str(weights):
            raise InputError(f"Caffe reads a comma in {weights} as a list of files. Rename it.")


def prototxts(recipe: Recipe) -> dict[str, str]:
    check(recipe)
    with blaming(method := recipe.settings.method):
        net = train_val_net(recipe)
    messages = {"solver": solver(recipe), "train_val": net, "deploy": deploy_net(recipe)}
    files = {f"{name}.prototxt": readable(message) for name, message in messages.items()}
    if isinstance(method, OwnMethod):
        files[f"{method.module}.py"] = method.code.decode(errors="surrogateescape")
    return files
