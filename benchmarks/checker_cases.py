"""Right but awkward gradients, and planted bugs: plain functions with a hand-written vjp."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    f: Callable[..., Any]
    vjp: Callable[..., Any]
    x: Any


def elementwise(f: Callable[..., Any], derivative: Callable[..., Any], x: Any) -> Case:
    return Case(f, lambda g, x: g * derivative(x), np.asarray(x))


def summed(f: Callable[..., Any], derivative: Callable[..., Any], x: Any, plus: float = 0) -> Case:
    return elementwise(lambda x: plus + np.sum(f(x)), derivative, x)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def softmax(x: Any) -> Any:
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def single(x: Any) -> Any:
    return np.asarray(x, np.float32)


def overwritten(g: Any, x: Any) -> Any:
    result = np.zeros_like(x)
    result[[0, 2, 2]] = g
    return result


def cases(seed: int = 0) -> tuple[dict[str, Case], dict[str, Case]]:
    """The right gradients and the wrong ones, by name, at random points."""
    rng = np.random.default_rng(seed)
    x, many = rng.normal(size=6), rng.normal(size=1000)
    positive = rng.uniform(0.5, 2, 6)
    square, batch = rng.normal(size=(6, 6)), rng.normal(size=(8, 6))
    one_bad = 1 + 0.01 * (np.arange(1000) == 617)
    large = rng.normal(size=20_000)

    def cube(x: Any) -> Any:
        return x**3

    def dcube(x: Any) -> Any:
        return 3 * x**2

    def softmax_vjp(g: Any, x: Any) -> Any:
        return softmax(x) * (g - g @ softmax(x))

    right = {
        "inputs of 1e-12": elementwise(np.log, np.reciprocal, positive * 1e-12),
        "inputs of 1e-12, slope near 1": elementwise(np.exp, np.exp, x * 1e-12),
        "inputs of 1e12": elementwise(cube, dcube, x * 1e12),
        "inputs of 1e8, sine": elementwise(np.sin, np.cos, x * 1e8),
        "inputs from 1e-12 to 1e12": elementwise(
            np.sqrt, lambda x: 0.5 / np.sqrt(x), np.logspace(-12, 12, 9)
        ),
        "outputs of 1e-12": summed(lambda x: 1e-12 * np.sin(x), lambda x: 1e-12 * np.cos(x), x),
        "outputs of 1e12": summed(lambda x: 1e12 * np.sin(x), lambda x: 1e12 * np.cos(x), x),
        "1e8 added": summed(np.sin, np.cos, x, plus=1e8),
        "1e12 added": summed(np.square, lambda x: 2 * x, x, plus=1e12),
        "1e8 added and taken away": elementwise(lambda x: (1e8 + np.sin(x)) - 1e8, np.cos, x),
        "sin(1e4 x)": elementwise(lambda x: np.sin(1e4 * x), lambda x: 1e4 * np.cos(1e4 * x), x),
        "sin(1e7 x)": summed(lambda x: np.sin(1e7 * x), lambda x: 1e7 * np.cos(1e7 * x), x),
        "sin(1/x) near 0": elementwise(
            lambda x: np.sin(1 / x), lambda x: -np.cos(1 / x) / x**2, positive * 1e-4
        ),
        "saturated tanh": elementwise(np.tanh, lambda x: np.cosh(x) ** -2, positive * 20),
        "saturated sigmoid": summed(
            sigmoid, lambda x: sigmoid(x) * (1 - sigmoid(x)), positive * 40
        ),
        "saturated softmax": Case(softmax, softmax_vjp, x * 40),
        "exp near overflow": elementwise(np.exp, np.exp, 690 + x),
        "sqrt at 1e-9": elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(x), positive * 1e-9),
        "arccos at 1 - 1e-9": elementwise(
            np.arccos, lambda x: -((1 - x * x) ** -0.5), 1 - positive * 1e-9
        ),
        "float32 input": elementwise(np.tanh, lambda x: 1 - np.tanh(x) ** 2, single(x)),
        "float32 inside": elementwise(lambda x: np.sin(single(x)), lambda x: np.cos(single(x)), x),
        "float32 hidden inside": summed(lambda x: np.exp(single(x)).astype(float), np.exp, x),
        "float32 in one term": summed(
            lambda x: np.sin(single(x)) + x * x, lambda x: np.cos(x) + 2 * x, x
        ),
        "float32 matrix product": Case(
            lambda x: (single(batch) @ single(x)).astype(float), lambda g, x: g @ batch, x
        ),
        "strided input": elementwise(cube, dcube, square[::2, ::-3]),
        "relu at 0": elementwise(lambda x: np.maximum(x, 0), lambda x: x > 0, [0.0, 1.0, -1.0]),
        "abs 1e-8 from its kink": elementwise(np.abs, np.sign, x * 1e-8),
        "tied maximum": Case(np.max, lambda g, x: g * (x == x.max()) / 2, np.array([5.0, 5, 1])),
        "a minimum": summed(lambda x: (x - 1) ** 2, lambda x: 2 * (x - 1), np.ones(3), plus=3),
        "a constant function": Case(
            lambda x: softmax(x).sum(), lambda g, x: softmax_vjp(g + 0 * x, x), x
        ),
        "floor": elementwise(np.floor, np.zeros_like, x),
        "1,000 entries": summed(np.tanh, lambda x: 1 - np.tanh(x) ** 2, many),
    }
    wrong = {
        "sign": elementwise(np.cos, np.sin, x),
        "factor 2": summed(np.square, lambda x: x, x),
        "missing 1/n": Case(lambda x: np.mean(x**2), lambda g, x: g * 2 * x, x),
        "relative error 1e-4": elementwise(np.sin, lambda x: np.cos(x) * 1.0001, x),
        "relative error 1e-6": summed(cube, lambda x: dcube(x) * 1.000001, x),
        "error 1e-4, inputs of 1e-12": elementwise(np.log, lambda x: 1.0001 / x, positive * 1e-12),
        "error 1e-4, inputs of 1e12": elementwise(np.log, lambda x: 1.0001 / x, positive * 1e12),
        "error 1e-4, 1e8 added": summed(np.sin, lambda x: np.cos(x) * 1.0001, x, plus=1e8),
        "error 1e-4, fast oscillation": elementwise(
            lambda x: np.sin(1e4 * x), lambda x: 10001 * np.cos(1e4 * x), x
        ),
        "error 1e-2, float32 inside": elementwise(
            lambda x: np.sin(single(x)), lambda x: 1.01 * np.cos(x), x
        ),
        "zeros, float32 inside": summed(
            lambda x: np.exp(single(x)).astype(float), np.zeros_like, x
        ),
        "weak term left out": summed(lambda x: np.sin(x) + 1e-6 * x**2, np.cos, x),
        "weak fast term left out": summed(lambda x: x + 1e-8 * np.sin(1e6 * x), np.ones_like, x),
        "one bad entry in 1,000": summed(np.sin, lambda x: np.cos(x) * one_bad, many),
        "one bad entry in 20,000": summed(
            np.exp, lambda x: np.exp(x) + 0.01 * (x == x[12345]), large
        ),
        "scaled by 1e-9": summed(lambda x: 1e-9 * x**2, lambda x: 1e-9 * x, x),
        "scaled by 1e-12, sign": elementwise(
            lambda x: 1e-12 * np.cos(x), lambda x: 1e-12 * np.sin(x), x
        ),
        "wrong only where tiny": elementwise(
            np.square, lambda x: 2 * x * (x > 1e-9), np.logspace(-12, 12, 9)
        ),
        "wrong in the tail": elementwise(sigmoid, lambda x: 2 * np.exp(x), -20 * positive - 10),
        "upstream ignored": Case(np.sin, lambda g, x: np.cos(x), x),
        "upstream ignored, one output": Case(lambda x: x @ x, lambda g, x: 2 * x, x),
        "upstream squared": Case(np.sin, lambda g, x: g * g * np.cos(x), x),
        "upstream's sign lost": Case(np.sin, lambda g, x: abs(g) * np.cos(x), x),
        "upstream reversed": Case(np.flip, lambda g, x: g, x),
        "softmax, diagonal only": Case(softmax, lambda g, x: g * softmax(x) * (1 - softmax(x)), x),
        "transpose": Case(lambda x: square @ x, lambda g, x: square @ g, x),
        "missing sum": Case(lambda x: batch + x, lambda g, x: g[0], x),
        "wrong shape": Case(lambda x: batch + x, lambda g, x: g, x),
        "overwriting": Case(lambda x: x[[0, 2, 2]], overwritten, x),
        "NaN": elementwise(np.abs, lambda x: x / np.abs(x), [0.0, 1.0]),
        "relu without its mask": elementwise(
            lambda x: np.maximum(x, 0), np.ones_like, [-1e-7, 1.0]
        ),
        "outside the one-sided slopes": elementwise(
            np.abs, lambda x: np.sign(x) + 2 * (x == 0), [0.0, 1.0]
        ),
        "each tie takes the whole": Case(
            np.max, lambda g, x: g * (x == x.max()), np.array([5.0, 5, 1])
        ),
        "a term cut off": summed(lambda x: x * np.sin(x), np.sin, x),
    }
    return right, wrong
