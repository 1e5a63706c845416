"""Elementwise functions and polynomials. As formulas of other operations, they need no rule."""

import math

import numpy as np

from autograd.graph import REGISTRY, Value
from autograd.ops.declare import implements
from autograd.support.operands import with_shape


def _unless_nan(a: Value, b: Value) -> Value:
    return np.where(np.isnan(a), b, a)


REGISTRY[np.fmax] = lambda a, b: np.maximum(_unless_nan(a, b), _unless_nan(b, a))
REGISTRY[np.fmin] = lambda a, b: np.minimum(_unless_nan(a, b), _unless_nan(b, a))
REGISTRY[np.float_power] = lambda a, b: with_shape(a).astype(float) ** with_shape(b).astype(float)
REGISTRY[np.divmod] = lambda a, b: (np.floor_divide(a, b), np.remainder(a, b))
REGISTRY[np.modf] = lambda x: (np.where(np.isinf(x), 0.0, x - np.trunc(x)), np.trunc(x) * 1.0)
REGISTRY[np.heaviside] = lambda x, at_zero: np.where(np.equal(x, 0), at_zero, (np.sign(x) + 1) / 2)

# Every Tensor is real.
REGISTRY[np.real] = lambda val: val
REGISTRY[np.real_if_close] = lambda a, tol=100: a
REGISTRY[np.conjugate] = np.copy


@implements(np.nan_to_num)
def _nan_to_num(
    x: Value, copy: bool = True, nan: Value = 0.0, posinf: Value = None, neginf: Value = None
) -> Value:
    if x.dtype.kind != "f":
        return x.copy() if copy else x
    largest = np.finfo(x.dtype).max
    result = np.where(x == np.inf, largest if posinf is None else posinf, x)
    result = np.where(x == -np.inf, -largest if neginf is None else neginf, result)
    result = np.where(np.isnan(x), nan, result).astype(x.dtype, copy=False)
    if copy or not x.ndim:
        return result
    x[...] = result
    return x


@implements(np.sinc)
def _sinc(x: Value) -> Value:
    """Near 0 the derivatives of sin(y) / y lose their digits, so use its Taylor series there."""
    y = np.pi * x
    is_small = abs(y) < 0.5
    squared, large = np.where(is_small, y, 0) ** 2, np.where(is_small, 1, y)
    series = 0.0
    for k in reversed(range(9)):
        series = 1 / math.factorial(2 * k + 1) - squared * series
    return np.where(is_small, series, np.sin(large) / large)


# A polynomial is an array of coefficients, with the highest power first.


@implements(np.polyval)
def _polyval(p: Value, x: Value) -> Value:
    x = with_shape(x)
    total = np.zeros_like(x)
    for coefficient in with_shape(p):
        total = total * x + coefficient
    return total


@implements(np.vander)
def _vander(x: Value, N: int | None = None, increasing: bool = False) -> Value:
    if x.ndim != 1:
        raise ValueError(f"vander needs one axis, not the shape {x.shape}")
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.polyder)
def _polyder(p: Value, m: int = 1) -> Value:
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyfit)
def _polyfit(x: Value, y: Value, deg: int, *, w: Value = None) -> Value:
    columns, y = np.vander(with_shape(x) + 0.0, deg + 1), with_shape(y)
    if w is not None:
        columns, y = (columns.T * with_shape(w)).T, (y.T * with_shape(w)).T
    scale = np.linalg.norm(columns, axis=0)  # columns of one size lose fewer digits
    return (np.linalg.lstsq(columns / scale, y)[0].T / scale).T
