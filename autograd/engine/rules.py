"""The basic operations and their derivatives.

"The gradient of x" means the derivative of the loss with respect to x. It has the shape of x.

An operation has one rule for each input. A rule is given:

    g          the gradient of the operation's result
    out        the result itself
    a, b or x  the inputs

It returns g times the derivative of the result with respect to its input. That is the chain rule.
For example, the derivative of a * b with respect to a is b, so the rule for a returns g * b.
"""

import operator

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .graph import Operation, Value

# a + b, a - b, a * b and a / b. The first rule is for a, and the second is for b.
add = Operation("add", operator.add, (lambda g, out, a, b: g, lambda g, out, a, b: g))
subtract = Operation("subtract", operator.sub, (lambda g, out, a, b: g, lambda g, out, a, b: -g))
multiply = Operation(
    "multiply", operator.mul, (lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
)
divide = Operation(
    "divide", operator.truediv, (lambda g, out, a, b: g / b, lambda g, out, a, b: -g * out / b)
)

# Functions of one input
negative = Operation("negative", operator.neg, (lambda g, out, x: -g,))
exp = Operation("exp", np.exp, (lambda g, out, x: g * out,))
log = Operation("log", np.log, (lambda g, out, x: g / x,))
relu = Operation("relu", lambda x: np.maximum(x, 0), (lambda g, out, x: np.where(x > 0, g, 0),))


def restore_axes(summed: Value, x: Value, axis: int | tuple[int, ...] | None) -> Value:
    """Put back the axes of x that were summed, with length 1: shape (3,) may become (3, 1)."""
    if axis is None or x.ndim == 0:
        return summed.reshape((1,) * x.ndim)
    axes = normalize_axis_tuple(axis, x.ndim)  # for a matrix, this turns -1 into (1,)
    return summed.reshape(tuple(1 if i in axes else n for i, n in enumerate(x.shape)))


def sum_rule(g: Value, out: Value, x: Value, axis: Value, keepdims: bool) -> Value:
    """Each entry of x goes into one sum with derivative 1, so it gets the gradient of that sum."""
    return np.broadcast_to(restore_axes(g, x, axis), x.shape)


total = Operation("sum", np.sum, (sum_rule,))


def matmul_rule_for_a(g: Value, out: Value, a: Value, b: Value) -> Value:
    """For matrices, the gradient of a in a @ b is g @ b.T."""
    if a.ndim > 1 and b.ndim > 1:
        return g @ b.mT  # .mT transposes a matrix, or each matrix in a stack of them
    # The other cases are the same formula, for vectors. `None` in an index adds an axis.
    if b.ndim == 1:
        return np.outer(g, b) if a.ndim == 2 else g[..., None] * b
    return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]


def matmul_rule_for_b(g: Value, out: Value, a: Value, b: Value) -> Value:
    """For matrices, the gradient of b in a @ b is a.T @ g."""
    if a.ndim > 1 and b.ndim > 1:
        return a.mT @ g
    if a.ndim == b.ndim == 1:
        return g * a
    if a.ndim == 1:
        return np.outer(a, g) if b.ndim == 2 else a[:, None] * g[..., None, :]
    return a.T @ g if a.ndim == 2 else g[..., None] * a


matmul = Operation("matmul", np.matmul, (matmul_rule_for_a, matmul_rule_for_b))
