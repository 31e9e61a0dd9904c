"""The terms of methods that came after the paper's. docs/methods.md lists each departure."""

from copy import copy

from caffe import layers as L
from caffe import params as P

from .blocks import MSRA, Fields, Top, gaussian, rates
from .terms import Head, Term, trade_off

DISCRIMINATOR_WIDTH = 256
DISCRIMINATOR_RATE = 4  # times the new layers'. At 1 it lags, and the features swing around it.
WIDEST_PRODUCT, RANDOM_WIDTH = 4096, 1024  # CDAN's rule for its multilinear map


def reversed_gradient(head: Head, name: str, bottom: Top, weight: float) -> Top:
    """The gradient comes back times -weight, on DANN's ramp. A negative weight only ramps it."""
    ramp = {"upper_bound": weight, "max_iter": head.settings.iterations}
    return head.net.add(name, L.GradientScaler(bottom, gradient_scaler_param=ramp))


def discriminate(head: Head, bottom: Top) -> None:
    net = copy(head.net)  # It adds to the same layers.
    net.new_rate *= DISCRIMINATOR_RATE
    for name in ("discriminator1", "discriminator2"):
        bottom = net.relu(f"{name}_relu", net.linear(name, bottom, DISCRIMINATOR_WIDTH, MSRA))
    net.add("domain_loss", L.SoftmaxWithLoss(net.linear("discriminator3", bottom, 2), head.domains))


def dann(head: Head, weight: float) -> None:
    """Ganin and Lempitsky, ICML 2015."""
    discriminate(head, reversed_gradient(head, "reversed", head.features["fc7"], weight))


def cdan(head: Head, weight: float) -> None:
    """Long et al., NeurIPS 2018: the discriminator sees the features times the predictions."""
    net, features = head.net, reversed_gradient(head, "reversed", head.features["fc7"], weight)
    # Not by propagate_down, which Caffe's Softmax ignores.
    detached = reversed_gradient(head, "detached", head.features["fc8"], 0)
    predictions = net.add("predictions", L.Softmax(detached))
    width = net.spec.fc7.fn.params["num_output"]
    if width * len(head.recipe.classes) <= WIDEST_PRODUCT:
        return discriminate(head, net.add("joint", L.OuterProduct(features, predictions)))
    fixed: Fields = {"num_output": RANDOM_WIDTH, "bias_term": False, "param": rates(0)[:1]}
    fixed["weight_filler"] = gaussian(RANDOM_WIDTH**-0.25)  # Each factor has half of 1 / sqrt(d).
    sides = {"random_features": features, "random_predictions": predictions}
    factors = [net.add(name, L.InnerProduct(x, **fixed)) for name, x in sides.items()]
    return discriminate(head, net.add("joint", L.Eltwise(*factors, operation=P.Eltwise.PROD)))


def coral(head: Head, weight: float) -> None:
    """Sun and Saenko, ECCV workshops 2016."""
    loss = head.loss("CORALLoss", [*head.by_domain("fc8")], "", {}, loss_weight=weight)
    head.net.add("coral", loss)


def jan(head: Head, weight: float) -> None:
    """Long et al., ICML 2017."""
    head.features["ramped"] = reversed_gradient(head, "ramped", head.features["fc7"], -1)
    logits = reversed_gradient(head, "ramped_fc8", head.features["fc8"], -1)
    head.features["predictions"] = head.net.add("predictions", L.Softmax(logits))
    fields: Fields = {"label_kernel_mode": "PROB_RBF", "label_kernel_num": 1, "sigma": 1.68}
    fields |= {"label_back_propagate": True, "estimator": "UNBIASED"}
    bottoms = [*head.by_domain("ramped"), *head.by_domain("predictions")]
    head.net.add("jmmd", head.loss("JMMDLoss", bottoms, "jmmd_param", fields, loss_weight=weight))


def mcc(head: Head, weight: float) -> None:
    """Jin et al., ECCV 2020."""
    logits, fields = [head.by_domain("fc8")[1]], {"temperature": 2.5}
    head.net.add("mcc", head.loss("MCCLoss", logits, "mcc_param", fields, loss_weight=weight))


BASELINES = {
    "dann": (Term(dann, trade_off(1)),),
    "coral": (Term(coral, trade_off(1)),),
    "jan": (Term(jan, trade_off(1)),),
    "cdan": (Term(cdan, trade_off(1)),),
    "mcc": (Term(mcc, trade_off(1)),),
}
