"""The terms that methods are made of. Each is a small function that adds its layers to a net."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from caffe import layers as L

from .blocks import Builder, Fields, Top, gaussian

if TYPE_CHECKING:
    from .recipe import Recipe

NUMPY_LAYERS = "c2dan.layers.numpy_layers"
ORIGINAL_RAMP = 2000
# The paper's equations, and the DAN code that it builds on, define MMD differently.
CONVENTIONS = {
    "paper": {"estimator": "BIASED", "bandwidth": "MEDIAN", "kernel_weights": "UNIFORM"},
    "code": {"estimator": "UNBIASED", "bandwidth": "MEDIAN", "kernel_weights": "SUM"},
}


class Head:
    """What a term works on. `features` are the head's blobs for the pooled batch, up to fc8."""

    def __init__(self, net: Builder, recipe: "Recipe", features: dict[str, Top]) -> None:
        self.net, self.recipe, self.features = net, recipe, features
        self.settings = recipe.settings
        self.parted: dict[str, tuple[Top, Top]] = {}
        self.residual_scores: Top = None  # the source classifier's, where that is not fc8

    def by_domain(self, name: str) -> tuple[Top, Top]:
        """A feature's source rows and target rows."""
        if name not in self.parted:
            cut = {"axis": 0, "slice_point": self.settings.batch[0]}
            source, target = L.Slice(self.features[name], name=f"slice_{name}", ntop=2, **cut)
            add = self.net.add
            self.parted[name] = add(f"{name}_source", source), add(f"{name}_target", target)
        return self.parted[name]

    @cached_property
    def domains(self) -> Top:
        """A label for each row of the pooled batch: 0 for the source, and 1 for the target."""
        labels = []
        for label, name in enumerate(("source_domain", "target_domain")):
            shape = {"dim": [self.settings.batch[label]]}
            filler = {"type": "constant", "value": label}
            labels.append(self.net.add(name, L.DummyData(shape=shape, data_filler=filler)))
        return self.net.add("domain", L.Concat(*labels, axis=0))

    def source_scores(self) -> Top:
        fc8 = self.by_domain("fc8")[0] if self.settings.reads_target else self.features["fc8"]
        return self.residual_scores or fc8

    def loss(self, kind: str, bottoms: list[Top], message: str, fields: Fields, **more: Any) -> Top:
        """The compiled layer, or its NumPy twin."""
        if not self.settings.numpy_layers:
            return getattr(L, kind)(*bottoms, **{message: fields} if message else {}, **more)
        text = json.dumps({k: v for k, v in fields.items() if not k.endswith("_filler")})
        return L.Python(*bottoms, module=NUMPY_LAYERS, layer=kind, param_str=text, **more)


@dataclass(frozen=True)
class Weight:
    """A loss weight. `name` is its keyword in Python, and `symbol` its flag."""

    name: str
    symbol: str
    default: float


@dataclass(frozen=True)
class Term:
    add: Callable[[Head, float], None]  # given its weight
    weight: Weight | None = None  # Without one, it weighs 1. At 0, the term is left out.
    needs: tuple[str, ...] = ()  # features that not every head has
    reads_target: bool = True


def mmd(head: Head, weight: float, name: str) -> None:
    fields = {"kernel_num": 5, "kernel_mul": 2, **CONVENTIONS[head.settings.conventions]}
    layer = head.loss("MMDLoss", [*head.by_domain(name)], "mmd_param", fields, loss_weight=weight)
    head.net.add(f"mmd_{name}", layer)


def layerwise_mmd(head: Head, weight: float) -> None:
    """Equations 1 to 5; Long et al., ICML 2015."""
    for name in {n: head.by_domain(n) for n in ("fc6", "fc7", "fc8") if n in head.features}:
        mmd(head, weight, name)


def joint_mmd(head: Head, weight: float) -> None:
    """One MMD, on the outer product of the bottleneck and fc8; Long et al., NIPS 2016."""
    head.by_domain("fc8")  # Its Slice stands with the head's layers.
    product = L.OuterProduct(head.features["bottleneck"], head.features["fc8"])
    head.features["joint"] = head.net.max_pool("joint", head.net.add("product", product), 2)
    mmd(head, weight, "joint")


def domain_confusion(feature: str, head: Head, weight: float) -> None:
    """Equations 6 and 7; Tzeng et al., ICCV 2015."""
    net, bottoms = head.net, [head.features[feature], head.domains]
    more = {"name": "fc_dc", "ntop": 2, "param": net.rates("fc_dc"), "loss_weight": [weight] * 2}
    fields = {"weight_filler": gaussian(0.01)}
    losses = head.loss("DomainConfusionLoss", bottoms, "domain_confusion_param", fields, **more)
    net.add("domain_loss", losses[0])
    net.add("confusion_loss", losses[1])


def residual_classifier(head: Head, _: float) -> None:
    """Equation 8: f_s = f_t + FC(ReLU(FC(f_t))); Long et al., NIPS 2016."""
    net, scores, classes = head.net, head.source_scores(), len(head.recipe.classes)
    hidden = net.relu("residual_relu", net.linear("residual1", scores, classes))
    residual = net.linear("residual2", hidden, classes)
    head.residual_scores = net.add("source_scores", L.Eltwise(scores, residual))


def entropy(head: Head, weight: float) -> None:
    """Equation 10; Grandvalet and Bengio, NIPS 2004."""
    fields: Fields = {"from_logits": True}
    if head.settings.conventions == "code":
        fields["ramp_iter"] = min(ORIGINAL_RAMP, head.settings.iterations)
    logits = [head.by_domain("fc8")[1]]
    layer = head.loss("EntropyLoss", logits, "entropy_param", fields, loss_weight=weight)
    head.net.add("entropy", layer)


def soft_labels(head: Head, _: float) -> None:
    """Cross-entropy on the target, against a teacher's probabilities."""
    loss = L.SoftLabelLoss(head.by_domain("fc8")[1], head.net.spec.soft_label)
    head.net.add("soft_label_loss", loss)


def trade_off(default: float) -> Weight:
    """The one weight of a baseline, or of a term of one's own."""
    return Weight("trade_off", "trade-off", default)


LAMBDA, GAMMA = Weight("mmd", "lambda", 1), Weight("confusion", "gamma", 0.1)
MMD = Term(layerwise_mmd, LAMBDA)
JOINT_MMD = Term(joint_mmd, LAMBDA, ("bottleneck",))
CONFUSION_6 = Term(partial(domain_confusion, "fc6"), GAMMA, ("fc6",))
CONFUSION_7 = Term(partial(domain_confusion, "fc7"), GAMMA)
RESIDUAL = Term(residual_classifier, reads_target=False)
ENTROPY = Term(entropy, Weight("entropy", "beta", 0.2))
SOFT_LABELS = Term(soft_labels)
