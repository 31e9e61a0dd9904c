"""The terms of equation 12, and the one that c2dan-plus adds."""

import json
from typing import Any

from caffe import layers as L

from ..data_prep.samples import UNLABELLED
from .blocks import Builder, Fields, Top, gaussian
from .recipe import CONVENTIONS, SOURCE_ONLY, Recipe

NUMPY_LAYERS = "c2dan.layers.numpy_layers"
ORIGINAL_RAMP = 2000


def loss_layer(
    recipe: Recipe, kind: str, bottoms: list[Top], message: str, fields: Fields, **common: Any
) -> Top:
    """The compiled layer, or its NumPy twin."""
    if not recipe.numpy_layers:
        return getattr(L, kind)(*bottoms, **{message: fields}, **common)
    fields = {name: value for name, value in fields.items() if not name.endswith("_filler")}
    return L.Python(
        *bottoms, module=NUMPY_LAYERS, layer=kind, param_str=json.dumps(fields), **common
    )


def by_domain(net: Builder, recipe: Recipe, name: str, pooled: Top) -> tuple[Top, Top]:
    source, target = L.Slice(
        pooled, name=f"slice_{name}", ntop=2, axis=0, slice_point=recipe.batch[0]
    )
    return net.add(f"{name}_source", source), net.add(f"{name}_target", target)


def mmd(net: Builder, recipe: Recipe, name: str, halves: tuple[Top, Top]) -> None:
    fields = {"kernel_num": 5, "kernel_mul": 2, **CONVENTIONS[recipe.conventions]}
    net.add(
        f"mmd_{name}",
        loss_layer(
            recipe, "MMDLoss", [*halves], "mmd_param", fields, loss_weight=recipe.loss_weights.mmd
        ),
    )


def domain_confusion(net: Builder, recipe: Recipe, features: Top) -> None:
    labels = [
        net.add(
            f"{name}_domain",
            L.DummyData(shape={"dim": [rows]}, data_filler={"type": "constant", "value": label}),
        )
        for label, (name, rows) in enumerate(zip(("source", "target"), recipe.batch, strict=True))
    ]
    domains = net.add("domain", L.Concat(*labels, axis=0))
    domain_loss, confusion_loss = loss_layer(
        recipe,
        "DomainConfusionLoss",
        [features, domains],
        "domain_confusion_param",
        {"weight_filler": gaussian(0.01)},
        name="fc_dc",
        ntop=2,
        param=net.rates("fc_dc"),
        loss_weight=[recipe.loss_weights.confusion] * 2,
    )
    net.add("domain_loss", domain_loss)
    net.add("confusion_loss", confusion_loss)


def residual_classifier(net: Builder, recipe: Recipe, target_classifier: Top) -> Top:
    """Equation 8: f_s = f_t + FC(ReLU(FC(f_t)))."""
    classes = len(recipe.source.classes)
    hidden = net.relu("residual_relu", net.linear("residual1", target_classifier, classes))
    return net.add(
        "source_scores", L.Eltwise(target_classifier, net.linear("residual2", hidden, classes))
    )


def entropy(net: Builder, recipe: Recipe, logits: Top) -> None:
    fields: Fields = {"from_logits": True}
    if recipe.conventions == "code":
        fields["ramp_iter"] = min(ORIGINAL_RAMP, recipe.iterations)
    net.add(
        "entropy",
        loss_layer(
            recipe,
            "EntropyLoss",
            [logits],
            "entropy_param",
            fields,
            loss_weight=recipe.loss_weights.entropy,
        ),
    )


def add_losses(net: Builder, recipe: Recipe, features: dict[str, Top], labels: Top) -> None:
    method = recipe.terms
    scores = features["fc8"]
    if method != SOURCE_ONLY:
        halves = {
            name: by_domain(net, recipe, name, features[name])
            for name in method.mmd or ["fc8"]
            if name in features
        }
        scores, target_scores = halves["fc8"]
        for name in halves if method.mmd else ():
            mmd(net, recipe, name, halves[name])
    if method.joint_mmd:
        product = net.add("product", L.OuterProduct(features["bottleneck"], features["fc8"]))
        mmd(
            net, recipe, "joint", by_domain(net, recipe, "joint", net.max_pool("joint", product, 2))
        )
    if method.confusion:
        domain_confusion(net, recipe, features[method.confusion])
    if method.residual:
        scores = residual_classifier(net, recipe, scores)
        entropy(net, recipe, target_scores)
    if method.taught:
        net.add("pseudo_label_loss", L.SoftmaxWithLoss(target_scores, net.spec.pseudo_label))
    withheld = {"loss_param": {"ignore_label": UNLABELLED}} if recipe.source_labels else {}
    net.add("class_loss", L.SoftmaxWithLoss(scores, labels, **withheld))
