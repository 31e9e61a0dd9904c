"""Everything that decides a training run."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..data_prep.database import Domain


@dataclass(frozen=True)
class Method:
    paper_name: str
    mmd: tuple[str, ...] = ()  # the layers that each get an MMD
    joint_mmd: bool = False  # RTN: one MMD, on bottleneck (outer product) fc8
    confusion: str | None = None  # the layer that f_DC reads
    residual: bool = False  # the residual classifier, and the entropy loss
    taught: bool = False  # cross-entropy on the target too, against a teacher's pseudo-labels


DAN = ("fc6", "fc7", "fc8")
METHODS = {
    "source-only": Method("Baseline"),
    "dan": Method("DAN", DAN),
    "dan-dc6": Method("DAN+DC (fc6)", DAN, confusion="fc6"),
    "dan-dc7": Method("DAN+DC (fc7)", DAN, confusion="fc7"),
    "rtn": Method("RTN", joint_mmd=True, residual=True),
    "rtn-dc": Method("RTN+DC", joint_mmd=True, confusion="fc7", residual=True),
    "c2dan": Method("C2DAN", DAN, confusion="fc7", residual=True),
}
# Its teacher runs between two trainings, so a set of prototxts alone cannot express it.
PLUS = "c2dan-plus"
ALL_METHODS = METHODS | {PLUS: replace(METHODS["c2dan"], paper_name="", taught=True)}

# The paper's equations, and the DAN code that it builds on, define MMD differently.
CONVENTIONS = {
    "paper": {"estimator": "BIASED", "bandwidth": "MEDIAN", "kernel_weights": "UNIFORM"},
    "code": {"estimator": "UNBIASED", "bandwidth": "MEDIAN", "kernel_weights": "SUM"},
}
SOURCE_ONLY = Method("")


@dataclass(frozen=True)
class LossWeights:
    """Equation 12's lambda, gamma and beta."""

    mmd: float = 1
    confusion: float = 0.1
    entropy: float = 0.2


LOSS_SYMBOLS = {"mmd": "lambda", "confusion": "gamma", "entropy": "beta"}


def weighted_terms(name: str) -> list[str]:
    method = ALL_METHODS[name]
    used = (method.mmd or method.joint_mmd, method.confusion, method.residual)
    return [term for term, present in zip(LOSS_SYMBOLS, used, strict=True) if present]


def domain_name(path: Path) -> str:
    return path.parent.name if path.name == "images" else path.stem


def paper_loss_weights(source: Path) -> LossWeights:
    """Sections 4.4 and 5.2 choose by the source domain, which is known here by its name."""
    words = set(re.findall("[a-z]+", domain_name(source).lower()))
    if words & {"webcam", "dslr"}:
        return LossWeights(0.1, 0.01, 0.05)
    if "web" in words and "compcars" in source.as_posix().lower():
        return LossWeights(entropy=0.1)
    return LossWeights()


def usual_loss_weights(method: str, source: Path) -> LossWeights:
    return LossWeights(0.1, 0.01, 0.05) if method == PLUS else paper_loss_weights(source)


@dataclass(frozen=True)
class CachedFeatures:
    """LMDBs of a frozen trunk's output, which training reads in place of images."""

    source: Path
    target: Path
    test: Path


@dataclass(frozen=True)
class Recipe:
    source: Domain
    target: Domain
    method: str
    backbone: str
    folder: Path  # of the prototxts
    snapshots: Path
    iterations: int
    conventions: str
    loss_weights: LossWeights
    weights: Path | None
    pretrained: tuple[str, ...]  # the stages and layers that `weights` holds
    frozen: tuple[str, ...]
    mean_file: Path | None = None
    batch: tuple[int, int] = (64, 64)
    seed: int = 0
    numpy_layers: bool = False
    bfloat16: bool = False
    cached: CachedFeatures | None = None
    snapshot_every: int = 5000
    tf32: bool = False
    scaling: Path | None = None  # the weights that standardise features from any model
    # LMDBs with a label, or UNLABELLED, for each record that training reads:
    source_labels: Path | None = None  # in place of the source's own
    pseudo_labels: Path | None = None  # for the target

    @property
    def terms(self) -> Method:
        """The method, less the terms of weight 0 that would only change its random numbers."""
        method = replace(ALL_METHODS[self.method], paper_name="")
        return replace(
            method,
            mmd=method.mmd if self.loss_weights.mmd else (),
            confusion=method.confusion if self.loss_weights.confusion else None,
        )
