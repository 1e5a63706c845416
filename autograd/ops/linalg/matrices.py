"""More of NumPy's linear algebra, composed from products, solving and the factorizations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Value
from autograd.ops.declare import implements
from autograd.support.errors import describe
from autograd.support.operands import with_shape

REGISTRY[np.vdot] = lambda a, b: np.ravel(a) @ np.ravel(b)


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Value, x2: Value, *, axis: int = -1, keepdims: bool = False) -> Value:
    a, b = (np.moveaxis(with_shape(x), axis, -1) for x in (x1, x2))
    product = (a[..., None, :] @ b[..., None])[..., 0, 0]
    return np.expand_dims(product, axis) if keepdims else product


if hasattr(np, "matvec"):  # NumPy 2.2 and later
    REGISTRY[np.matvec] = lambda a, x: np.matmul(a, with_shape(x)[..., None])[..., 0]
    REGISTRY[np.vecmat] = lambda x, a: np.matmul(with_shape(x)[..., None, :], a)[..., 0, :]


@implements(np.kron)
def _kron(a: Value, b: Value) -> Value:
    a, b = with_shape(a), with_shape(b)
    ndim = max(a.ndim, b.ndim)
    sizes = list(zip(*((1,) * (ndim - x.ndim) + x.shape for x in (a, b))))
    coarse = a.reshape(tuple(size for m, _ in sizes for size in (m, 1)))
    fine = b.reshape(tuple(size for _, n in sizes for size in (1, n)))
    return (coarse * fine).reshape(tuple(m * n for m, n in sizes))


@implements(np.cross)
def _cross(
    a: Value, b: Value, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Value:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis, axis, axis)
    a, b = np.moveaxis(with_shape(a), axisa, 0), np.moveaxis(with_shape(b), axisb, 0)
    if not {len(a), len(b)} <= {2, 3}:
        raise ValueError(f"cross needs vectors of 2 or 3 entries, not {len(a)} and {len(b)}")
    (ax, ay, az), (bx, by, bz) = [*a, 0][:3], [*b, 0][:3]
    x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    return z if len(a) == len(b) == 2 else np.stack([x, y, z], axisc)


@implements(np.linalg.matrix_power)
def _matrix_power(a: Value, n: int) -> Value:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, not {describe([a])}")
    if n == 0:
        return np.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    if n < 0:
        return _matrix_power(np.linalg.inv(a), -n)
    if n % 2 == 0:
        return _matrix_power(a @ a, n // 2)
    return a if n == 1 else a @ _matrix_power(a, n - 1)


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Value]) -> Value:
    product = [with_shape(x) for x in arrays]
    while len(product) > 1:  # the longest inner axis first: it leaves the smallest result
        i = max(range(1, len(product)), key=lambda i: len(product[i]))
        product[i - 1 : i + 1] = [np.dot(product[i - 1], product[i])]
    return product[0]


@implements(np.linalg.cond)
def _cond(x: Value, p: Any = None) -> Value:
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        top, bottom = (s[..., -1], s[..., 0]) if p == -2 else (s[..., 0], s[..., -1])
        return np.where(bottom == 0, np.inf, top / np.where(bottom == 0, 1, bottom))
    is_singular = np.linalg.slogdet(x).sign == 0
    x = np.where(is_singular[..., None, None], np.eye(x.shape[-1], dtype=x.dtype), x)
    ratio = np.linalg.matrix_norm(x, ord=p) * np.linalg.matrix_norm(np.linalg.inv(x), ord=p)
    return np.where(is_singular, np.inf, ratio)


@implements(np.linalg.tensorinv)
def _tensorinv(a: Value, ind: int = 2) -> Value:
    inverse = np.linalg.inv(a.reshape(math.prod(a.shape[ind:]), -1))
    return inverse.reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def _tensorsolve(a: Value, b: Value) -> Value:
    a, b = with_shape(a), with_shape(b)
    return np.linalg.solve(a.reshape(b.size, b.size), b.ravel()).reshape(a.shape[b.ndim - a.ndim :])


# The names that NumPy 2 added for the array API standard

REGISTRY[np.linalg.matmul] = lambda x1, x2: np.matmul(x1, x2)
REGISTRY[np.linalg.outer] = lambda x1, x2: np.outer(x1, x2)
REGISTRY[np.linalg.matrix_transpose] = lambda x: x.mT
REGISTRY[np.linalg.cross] = lambda x1, x2, *, axis=-1: np.cross(x1, x2, axis=axis)
REGISTRY[np.linalg.tensordot] = lambda x1, x2, *, axes=2: np.tensordot(x1, x2, axes)
REGISTRY[np.linalg.diagonal] = lambda x, *, offset=0: np.diagonal(x, offset, -2, -1)
REGISTRY[np.linalg.trace] = lambda x, *, offset=0: np.trace(x, offset, -2, -1)
