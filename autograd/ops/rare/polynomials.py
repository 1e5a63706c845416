"""Polynomials, as arrays of coefficients with the highest power first."""

import numpy as np

from autograd.graph import Value
from autograd.ops.declare import implements
from autograd.support.operands import with_shape


@implements(np.polyval)
def _polyval(p: Value, x: Value) -> Value:
    x = with_shape(x)
    total = np.zeros(x.shape, x.dtype)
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
