"""The adaptation losses in NumPy: the readable reference for the compiled layers.

This file stands alone and also runs on Python 2.7, hence the type comments. Put it on PYTHONPATH,
and any pycaffe built with Python layers can use it:

    layer {
      name: "mmd" type: "Python" bottom: "source" bottom: "target" top: "mmd" loss_weight: 1
      python_param { module: "numpy_layers" layer: "MMDLoss" param_str: '{"estimator": "BIASED"}' }
    }

param_str is JSON with the fields of the compiled layer's message. Python layers have no default
loss_weight, so always give one.
"""

from __future__ import division

import json

import numpy as np

import caffe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

    Array = np.ndarray[Any, Any]
    Blobs = Sequence[Any]


def squared_distances(rows):
    # type: (Array) -> Array
    return np.array([((rows - row) ** 2).sum(axis=1) for row in rows])


def bandwidth_of(distances, statistic):
    # type: (Array, str) -> float
    pairs = distances[np.triu_indices(len(distances), 1)]
    return float((np.median(pairs) if statistic == "MEDIAN" else 0) or pairs.mean())


def kernel_rates(bandwidth, kernel_num, kernel_mul):
    # type: (float, int, float) -> Array
    """Kernel u is exp(-rate[u] * squared distance). Identical rows have no bandwidth."""
    exponents = np.arange(kernel_num) - kernel_num // 2
    return np.asarray(float(kernel_mul) ** exponents * (1 / bandwidth if bandwidth else 0))


def draw_quadruples(key, sources, targets):
    # type: (int, int, int) -> Array
    """Rows of (s1, s2, t1, t2) with s1 != s2 and t1 != t2, from SplitMix64 started at `key`."""
    steps = np.arange(1, 4 * max(sources, targets) + 1, dtype=np.uint64)
    bits = np.uint64(key) + steps * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    ranges = np.array([sources, sources - 1, targets, targets - 1], np.uint64)
    s1, s_step, t1, t_step = (bits.reshape(-1, 4) % ranges).astype(int).T
    return np.column_stack([s1, (s1 + 1 + s_step) % sources, t1, (t1 + 1 + t_step) % targets])


def signed_pairs(quadruples, sources):
    # type: (Array, int) -> list[tuple[int, Array, Array]]
    """k(s1, s2) + k(t1, t2) - k(s1, t2) - k(s2, t1), as rows of the pooled batch."""
    s1, s2, t1, t2 = (np.asarray(quadruples) + np.array([0, 0, sources, sources])).T
    return [(1, s1, s2), (1, t1, t2), (-1, s1, t2), (-1, s2, t1)]


def pair_weights(estimator, sources, targets, quadruples):
    # type: (str, int, int, Array) -> Array
    """The estimate of MMD is the sum of these times the pooled batch's kernel matrix."""
    weights = np.zeros((sources + targets, sources + targets))
    if estimator == "LINEAR":
        for sign, first, second in signed_pairs(quadruples, sources):
            np.add.at(weights, (first, second), sign / len(quadruples))
        return weights
    weights[:] = -1 / (sources * targets)
    for block, count in ((slice(None, sources), sources), (slice(sources, None), targets)):
        pairs = np.ones((count, count)) - (estimator == "UNBIASED") * np.eye(count)
        weights[block, block] = pairs / pairs.sum()
    return weights


def mmd(rows, distances, weights, rates, betas):
    # type: (Array, Array, Array, Array, Array) -> tuple[float, Array]
    """Equations 2 and 3, and the gradient with the rates and betas held constant."""
    kernels = np.exp(-rates[:, None, None] * distances)
    value = (weights * np.tensordot(betas, kernels, 1)).sum()
    slopes = (weights + weights.T) * np.tensordot(-betas * rates, kernels, 1)
    return float(value), np.array([2 * s.dot(row - rows) for s, row in zip(slopes, rows)])


def jmmd(rows, distances, rates, weights):
    # type: (Sequence[Array], Sequence[Array], Sequence[Array], Array) -> tuple[float, list[Array]]
    """MMD under the product of two mixtures. Each list has the features', then the predictions'."""
    kernels = [np.exp(-r[:, None, None] * d).sum(axis=0) for r, d in zip(rates, distances)]
    sides = [
        mmd(rows[i], distances[i], weights * kernels[1 - i], rates[i], np.ones(len(rates[i])))
        for i in (0, 1)
    ]
    return sides[0][0], [gradient for _, gradient in sides]


def coral(source, target):
    # type: (Array, Array) -> tuple[float, Array]
    gap, width = np.atleast_2d(np.cov(source.T) - np.cov(target.T)), source.shape[1]
    slopes = [(x - x.mean(axis=0)).dot(gap) / (len(x) - 1) / width**2 for x in (source, target)]
    return float((gap**2).sum() / (4 * width**2)), np.vstack([slopes[0], -slopes[1]])


def certainty_weights(logits):
    # type: (Array) -> Array
    logs = log_softmax(logits)
    return np.asarray(1 + np.exp((np.exp(logs) * logs).sum(axis=1, keepdims=True)))


def class_confusion(logits, weights):
    # type: (Array, Array) -> tuple[float, Array]
    """MCC, and its gradient with the rows' weights held constant."""
    p = np.exp(log_softmax(logits)) + 1e-300
    confusion = (weights * p).T.dot(p)
    sizes = confusion.sum(axis=1)
    kept = confusion.diagonal() / sizes
    slopes = weights * p / sizes * (kept - 2 * p) / len(sizes)
    return float(1 - kept.mean()), slopes - p * slopes.sum(axis=1, keepdims=True)


def solve_kernel_weights(discrepancies, covariance, betas):
    # type: (Array, Array, Array) -> Array
    """min b'(Q + 0.001 I)b with d'b = 1 and b >= 0, scaled to sum to 1; `betas` if no d is positive.

    Up to scale this is min b'(Q + 0.001 I)b / 2 - d'b with b >= 0: Lawson and Hanson's active set.
    """
    matrix = covariance + 0.001 * np.eye(len(betas))
    solution = np.zeros(len(betas))
    for _ in range(10 * len(betas)):
        gains = np.where(solution > 0, 0, discrepancies - matrix.dot(solution))
        if gains.max() <= 0:
            break
        free = solution > 0
        free[gains.argmax()] = True
        while True:
            best = np.zeros(len(betas))
            best[free] = np.linalg.solve(matrix[np.ix_(free, free)], discrepancies[free])
            blocked = np.flatnonzero(best < 0)
            if not len(blocked):
                break
            steps = solution[blocked] / (solution - best)[blocked]
            solution += steps.min() * (best - solution)
            free[blocked[steps.argmin()]] = False
        solution = best
    return solution / solution.sum() if solution.any() else betas


def log_softmax(logits):
    # type: (Array) -> Array
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def entropy(values, from_logits, threshold):
    # type: (Array, bool, float) -> tuple[float, Array]
    """Equation 10, with the classes on axis 1, and its gradient."""
    logs = log_softmax(values) if from_logits else np.log(np.maximum(values, np.finfo(float).tiny))
    p = np.exp(logs) if from_logits else values
    each = -(p * logs).sum(axis=1, keepdims=True)
    slopes = -p * (logs + each) if from_logits else -(logs + 1) * (p >= threshold)
    return float(each.mean()), slopes / each.size


def cross_entropy(logits, wanted):
    # type: (Array, Array) -> tuple[float, Array]
    """The mean over rows against the distributions `wanted`, and its gradient."""
    logs = log_softmax(logits)
    return float(-(wanted * logs).sum(axis=1).mean()), (np.exp(logs) - wanted) / len(logits)


def rows_of(blob):
    # type: (Any) -> Array
    return np.array(blob.data, float).reshape(blob.shape[0], -1)


def hand_down(gradient, propagate_down, bottom, first):
    # type: (Array, Sequence[bool], Blobs, int) -> None
    for index, part in enumerate(np.split(gradient, [bottom[first].shape[0]]), first):
        if len(part) and propagate_down[index]:
            bottom[index].diff[...] = part.reshape(bottom[index].diff.shape)


class Loss(caffe.Layer):  # type: ignore[misc]
    """Reads param_str. A tuple among the defaults lists a field's values, the default first."""

    def configure(self, **defaults):
        # type: (Any) -> dict[str, Any]
        options = {k: v[0] if isinstance(v, tuple) else v for k, v in defaults.items()}
        for name, value in json.loads(self.param_str or "{}").items():
            if name not in defaults or (
                isinstance(defaults[name], tuple) and value not in defaults[name]
            ):
                raise ValueError("%s does not know %s: %r" % (type(self).__name__, name, value))
            options[name] = value
        return options

    def reshape(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        for index in range(len(top)):  # Stock pycaffe's blob lists cannot be iterated.
            top[index].reshape()

    def backward(self, top, propagate_down, bottom):
        # type: (Blobs, Sequence[bool], Blobs) -> None
        """From `gradient`, which has the rows of the first bottom, or of the first two."""
        hand_down(top[0].diff * self.gradient, propagate_down, bottom, 0)

    def random_key(self):
        # type: () -> int
        """From Caffe's seeded generator where pycaffe offers it, and from NumPy's in stock Caffe."""
        return int(caffe.random_key() if hasattr(caffe, "random_key") else np.random.randint(2**31))


class MMDLoss(Loss):
    """Bottoms: source features, target features."""

    def setup(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        self.options = self.configure(
            kernel_num=5,
            kernel_mul=2,
            fix_gamma=False,
            bandwidth=("MEAN", "MEDIAN"),
            estimator=("LINEAR", "UNBIASED", "BIASED"),
            kernel_weights=("SUM", "UNIFORM", "LEARNED"),
            learn_interval=50,
        )
        count = self.options["kernel_num"]
        self.bandwidth = 0.0
        self.betas = np.ones(count) / (1 if self.options["kernel_weights"] == "SUM" else count)
        self.recent = []  # type: list[Array]  # per batch: each kernel's MMD, above their covariance

    def forward(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        options = self.options
        sources, targets = bottom[0].shape[0], bottom[1].shape[0]
        if min(sources, targets) < 2:
            raise ValueError("MMD needs two rows or more from each domain")
        rows = np.vstack([rows_of(bottom[0]), rows_of(bottom[1])])
        distances = squared_distances(rows)
        if not (options["fix_gamma"] and self.bandwidth):
            self.bandwidth = bandwidth_of(distances, options["bandwidth"])
        rates = kernel_rates(self.bandwidth, options["kernel_num"], options["kernel_mul"])
        learned = options["kernel_weights"] == "LEARNED"
        key = self.random_key() if learned or options["estimator"] == "LINEAR" else 0
        quadruples = draw_quadruples(key, sources, targets)
        weights = pair_weights(options["estimator"], sources, targets, quadruples)
        if learned:
            kernels = np.exp(-rates[:, None, None] * distances)
            terms = sum(sign * kernels[:, i, j] for sign, i, j in signed_pairs(quadruples, sources))
            self.learn(((kernels - 1) * weights).sum(axis=(1, 2)), np.cov(terms))
        top[0].data[...], self.gradient = mmd(rows, distances, weights, rates, self.betas)

    def learn(self, discrepancies, covariance):
        # type: (Array, Array) -> None
        self.recent.append(np.vstack([discrepancies, covariance]))
        if len(self.recent) == self.options["learn_interval"]:
            mean = np.mean(self.recent, axis=0)
            self.betas = solve_kernel_weights(mean[0], mean[1:], self.betas)
            self.recent = []

    def save_state(self):
        # type: () -> list[float]
        return list(np.hstack([self.bandwidth, self.betas, np.ravel(self.recent)]))

    def load_state(self, values):
        # type: (list[float]) -> None
        count = len(self.betas)
        self.bandwidth, self.betas = values[0], np.array(values[1 : 1 + count])
        self.recent = list(np.reshape(values[1 + count :], (-1, 1 + count, count)))


class DomainConfusionLoss(Loss):
    """Bottoms: features, domain labels. Tops: equation 6, which trains only this layer's classifier,
    and equation 7, which trains only the features."""

    def setup(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        self.configure()
        if not len(self.blobs):
            self.blobs.add_blob(2, rows_of(bottom[0]).shape[1])
            self.blobs.add_blob(2)
            seed = caffe.random_key() % 2**32 if hasattr(caffe, "random_key") else None
            self.blobs[0].data[...] = np.random.RandomState(seed).normal(
                0, 0.01, self.blobs[0].data.shape
            )

    def forward(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        domains = bottom[1].data.ravel()
        if not set(domains) <= {0, 1}:
            raise ValueError("domain labels must be 0 or 1")
        logits = rows_of(bottom[0]).dot(self.blobs[0].data.T) + self.blobs[1].data
        top[0].data[...], self.domain_errors = cross_entropy(logits, np.eye(2)[domains.astype(int)])
        top[1].data[...], self.confusion_errors = cross_entropy(logits, np.full(2, 0.5))

    def backward(self, top, propagate_down, bottom):
        # type: (Blobs, Sequence[bool], Blobs) -> None
        errors = top[0].diff * self.domain_errors
        self.blobs[0].diff[...] += errors.T.dot(rows_of(bottom[0]))
        self.blobs[1].diff[...] += errors.sum(axis=0)
        if propagate_down[0]:
            gradient = top[1].diff * self.confusion_errors.dot(self.blobs[0].data)
            bottom[0].diff[...] = gradient.reshape(bottom[0].diff.shape)


class EntropyLoss(Loss):
    """Bottom: probabilities or logits. Stock pycaffe does not tell a layer the solver's iteration,
    so there the schedule counts forward passes, and starts again on resuming."""

    def setup(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        self.options = self.configure(
            threshold=0.001, iterations_num=0, ignore_label=999, from_logits=False, ramp_iter=0
        )
        self.iteration = -1

    def forward(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        options = self.options
        known = caffe.solver_iteration() if hasattr(caffe, "solver_iteration") else -1
        self.iteration = known if known >= 0 else self.iteration + 1
        factor = float(self.iteration >= options["iterations_num"])
        if options["ramp_iter"]:
            factor *= 2 / (1 + np.exp(-10 * min(1, self.iteration / options["ramp_iter"]))) - 1
        value, gradient = entropy(
            np.array(bottom[0].data, float), options["from_logits"], options["threshold"]
        )
        top[0].data[...], self.gradient = factor * value, factor * gradient


class JMMDLoss(Loss):
    """Bottoms: source and target features, and source and target probabilities."""

    def setup(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        self.options = self.configure(
            kernel_num=5,
            kernel_mul=2,
            fix_gamma=False,
            label_kernel_num=5,
            label_kernel_mul=2,
            sigma=0,
            auto_sigma=False,
            label_back_propagate=False,
            label_kernel_mode=("PROB_RBF",),
            estimator=("LINEAR", "UNBIASED", "BIASED"),
        )
        self.bandwidth = 0.0

    def forward(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        options, sources, targets = self.options, bottom[0].shape[0], bottom[1].shape[0]
        rows = [np.vstack([rows_of(bottom[i]), rows_of(bottom[i + 1])]) for i in (0, 2)]
        distances = [squared_distances(each) for each in rows]
        if not (options["fix_gamma"] and self.bandwidth):
            self.bandwidth = bandwidth_of(distances[0], "MEAN")
        sigma = bandwidth_of(distances[1], "MEAN") if options["auto_sigma"] else options["sigma"]
        rates = [
            kernel_rates(self.bandwidth, options["kernel_num"], options["kernel_mul"]),
            kernel_rates(sigma, options["label_kernel_num"], 1 / options["label_kernel_mul"]),
        ]
        key = self.random_key() if options["estimator"] == "LINEAR" else 0
        quadruples = draw_quadruples(key, sources, targets)
        weights = pair_weights(options["estimator"], sources, targets, quadruples)
        value, self.gradients = jmmd(rows, distances, rates, weights)
        for index in range(len(top)):
            top[index].data[...] = value

    def backward(self, top, propagate_down, bottom):
        # type: (Blobs, Sequence[bool], Blobs) -> None
        hand_down(top[0].diff * self.gradients[0], propagate_down, bottom, 0)
        weight = top[len(top) - 1].diff * self.options["label_back_propagate"]
        hand_down(weight * self.gradients[1], propagate_down, bottom, 2)

    def save_state(self):
        # type: () -> list[float]
        return [self.bandwidth]

    def load_state(self, values):
        # type: (list[float]) -> None
        self.bandwidth = values[0]


class CORALLoss(Loss):
    """Bottoms: source features, target features."""

    def forward(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        top[0].data[...], self.gradient = coral(rows_of(bottom[0]), rows_of(bottom[1]))


class MCCLoss(Loss):
    """Bottom: logits."""

    def setup(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        self.temperature = self.configure(temperature=2.5)["temperature"]

    def forward(self, bottom, top):
        # type: (Blobs, Blobs) -> None
        logits = rows_of(bottom[0]) / self.temperature
        top[0].data[...], gradient = class_confusion(logits, certainty_weights(logits))
        self.gradient = gradient / self.temperature
