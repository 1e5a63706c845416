"""Functions at awkward points, with their right gradients."""

import numpy as np

import autograd as ag
import nn

INF = np.inf
f32 = np.float32

# name: (function, input, gradient of the sum of its output)
EDGES = {
    "tied max": (np.max, [5.0, 5, 1], [0.5, 0.5, 0]),
    "tied min": (np.min, [1.0, 5, 1], [0.5, 0, 0.5]),
    "tied sort": (lambda x: np.sort(x)[-1], [5.0, 5, 1], [0.5, 0.5, 0]),
    "tied maximum": (lambda x: np.maximum(x, 2), [1.0, 2, 3], [0, 0.5, 1]),
    "clip at its ends": (lambda x: np.clip(x, 0, 1), [0.0, 0.5, 1], [0, 1, 0]),
    "relu at 0": (ag.relu, [0.0], [0]),
    "abs at 0": (np.abs, [0.0], [0]),
    "x**0": (lambda x: x**0, [0.0], [0]),
    "x**array of 0": (lambda x: x ** np.array([0, 1, 2]), [0.0, 0, 0], [0, 1, 0]),
    "0**b": (lambda b: 0**b, [2.0], [0]),
    "x**2": (lambda x: x**2, [-3.0], [-6]),
    "prod with a zero": (np.prod, [4.0, 0, 5], [0, 20, 0]),
    "prod with two": (np.prod, [0.0, 0, 5], [0, 0, 0]),
    "norm at 0": (np.linalg.norm, [0.0, 0], [0, 0]),
    "3-norm at 0": (lambda x: np.linalg.norm(x, 3), [0.0, 0], [0, 0]),
    "tiny norm": (np.linalg.norm, [3e-200, 4e-200], [0.6, 0.8]),
    "hypot at 0": (lambda x: np.hypot(x[0], x[1]), [0.0, 0], [0, 0]),
    "tiny arctan2": (lambda x: np.arctan2(x[0], x[1]), [1e-200, 1e-200], [5e199, -5e199]),
    "huge arcsinh": (np.arcsinh, [1e200], [1e-200]),
    "std of equals": (np.std, [3.0, 3], [0, 0]),
    "std of equals that round": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "singular det": (np.linalg.det, [[1.0, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "tiny quotient": (lambda x: x[0] / x[1], f32([1e-25, 1e-25]), [1e25, -1e25]),
    "sigmoid far out": (ag.sigmoid, [-1000.0, 1000, 50], [0, 0, np.exp(-50)]),
    "tanh far out": (np.tanh, [-1000.0, 1000, 30], [0, 0, 4 * np.exp(-60)]),
    "softplus far out": (ag.softplus, [-1000.0, 1000], [0, 1]),
    "expm1 far out": (np.expm1, [-50.0], [np.exp(-50)]),
    "logsumexp of nothing": (ag.logsumexp, [-INF, -INF], [0, 0]),
    "logsumexp of huge": (ag.logsumexp, f32([1e9, 1e9]), [0.5, 0.5]),
    "logaddexp of nothing": (lambda x: np.logaddexp(x[0], x[1]), [-INF, -INF], [0, 0]),
    "softmax": (lambda x: ag.softmax(x)[0], [0.0, 0], [0.25, -0.25]),
    "where": (lambda x: np.where(x > 0, np.sqrt(x), 0), [-1.0, 0, 4], [0, 0, 0.25]),
    "where, else": (lambda x: np.where(x == 0, 1, np.sin(x) / x), [0.0], [0]),
    "where, chain": (
        lambda x: np.where(x > 0, np.exp(2 * np.log(x) + 1) * x, x),
        [-1.0, 1],
        [1, 3 * np.e],
    ),
    "where, overflow": (lambda x: np.where(x > 30, x, np.log1p(np.exp(x))), [1000.0, 0], [1, 0.5]),
    "where, nested": (
        lambda x: np.where(x > 1, np.where(x > -9, np.sqrt(x), 0), 0),
        [-1.0, 4],
        [0, 0.25],
    ),
    "where, shared": (
        lambda x: np.where(x > 1, (r := np.sqrt(x)), 0) + np.where(x > 5, r, 0),
        [-1.0, 4, 16],
        [0, 0.25, 0.25],
    ),
    "where, broadcast": (
        lambda x: np.where([[0, 1], [0, 1]], np.log(x) * np.ones((2, 2)), 0),
        [0.0, 2],
        [0, 1],
    ),
    "where, rearranged": (
        lambda x: np.where([1, 0], np.sqrt(x).T[::-1].sum(axis=1), 0),
        [[-1.0, 4]],
        [[0, 0.25]],
    ),
    "where, inside": (lambda x: np.sqrt(np.where(x > 0, x, 0)), [-1.0, 4], [0, 0.25]),
    "a floor under log": (lambda x: np.maximum(np.log(x), -100), [0.0, 2], [0, 0.5]),
    "sqrt of relu": (lambda x: np.sqrt(ag.relu(x)), [-1.0, 4], [0, 0.25]),
    "a numeric zero": (lambda x: np.sqrt(x) ** 2, [0.0], [np.nan]),
    "a selected numeric zero": (lambda x: np.where(x > -1, np.sqrt(x), 0) ** 2, [0.0], [np.nan]),
    "used outside where too": (lambda x: np.where(x > 0, (r := np.sqrt(x)), 0) + r, [0.0], [INF]),
    "huge scores": (lambda s: nn.cross_entropy(s, 0), f32([1e9] * 3), [-2 / 3, 1 / 3, 1 / 3]),
    "a masked score": (lambda s: nn.cross_entropy(s, [1, 0, 0]), [1, 1, -INF], [-0.5, 0.5, 0]),
    "a target that sums to 2": (lambda s: nn.cross_entropy(s, [2, 0]), [0.0, 0], [-1, 1]),
    "0 log 0": (lambda p: nn.log_loss(p, [1, 0, 0]), [0.5, 0.5, 0], [-2, 0, 0]),
    "log loss beside a 0": (lambda p: nn.log_loss(p, 0), [0.5, 0.5, 0], [-2, 0, 0]),
    "binary at 0": (lambda s: nn.binary_cross_entropy_with_logits(s, [1]), [0.0], [-0.5]),
}
