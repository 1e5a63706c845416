"""The non-linearities of neural networks, stable for any input."""

from typing import Any

import numpy as np

from autograd.graph import Array
from autograd.ops.declare import both_ways, elementwise, ufunc
from autograd.ops.elementwise import LOG_2
from autograd.ops.selection import keep


# `keep` gives the same numbers as np.where in the engine's rule, and is ten times as fast.
@elementwise(lambda g, out, x: keep(g, x > 0), inline=True, smooth=True)
def relu(x: Array) -> Any:
    """max(x, 0) for each entry of a Tensor or an array. The gradient at 0 is 0.

    >>> relu(Tensor([-1.0, 2.0]))
    Tensor([0., 2.])
    """
    return np.maximum(x, 0)


@elementwise(lambda g, out, x: g * out * one_minus_sigmoid(x), smooth=True)
def sigmoid(x: Array) -> Any:
    """1 / (1 + exp(-x)) for each entry, with no overflow."""
    with np.errstate(over="ignore", under="ignore"):
        return 1 / (1 + np.exp(-1.0 * x))


@elementwise(lambda g, out, x: -g * out * sigmoid(x))
def one_minus_sigmoid(x: Array) -> Any:
    """1 - sigmoid(x), without the subtraction that loses every digit for large x."""
    with np.errstate(over="ignore", under="ignore"):
        return 1 / (1 + np.exp(x))


@elementwise(lambda g, out, x: g * sigmoid(x), smooth=True)
def softplus(x: Array) -> Any:
    """log(1 + exp(x)) for each entry, with no overflow."""
    with np.errstate(under="ignore"):
        return np.logaddexp(0.0, x)


@elementwise(
    lambda g, out, a, b: g * out * softmax_of_pair(b, a),
    lambda g, out, a, b: -g * out * softmax_of_pair(b, a),
)
def softmax_of_pair(a: Array, b: Array) -> Any:
    """exp(a) / (exp(a) + exp(b)), and 0 where a is -inf."""
    with np.errstate(all="ignore"):
        return np.where(a == -np.inf, 0, 1 / (1 + np.exp(np.where(a == b, 0, b - a))))


ufunc(np.logaddexp, *both_ways(lambda g, out, a, b: g * softmax_of_pair(a, b)))
ufunc(np.logaddexp2, *both_ways(lambda g, out, a, b: g * softmax_of_pair(a * LOG_2, b * LOG_2)))
