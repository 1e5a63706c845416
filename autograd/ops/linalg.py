"""Solving, inverting and factoring square matrices, or stacks of them."""

# Rules name operations that are declared further down.
# mypy: disable-error-code="has-type"

from typing import Any, NamedTuple

import numpy as np

from autograd.arrays import Array
from autograd.graph import Value, primitive
from autograd.ops.declare import implements, operation
from autograd.tensor import REGISTRY


def _solve_right(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.ndim == 1 and a.ndim > 2:
        return np.linalg.solve(a.mT, g[..., None])[..., 0]
    return np.linalg.solve(a.mT, g)


def _solve_left(g: Value, out: Value, a: Value, b: Value) -> Value:
    pulled = _solve_right(g, out, a, b)
    if b.ndim > 1:
        return -(pulled @ out.mT)
    return -np.outer(pulled, out) if a.ndim == 2 else -pulled[..., None] * out[..., None, :]


solve = primitive("solve", np.linalg.solve, _solve_left, _solve_right)
inv = primitive("inv", np.linalg.inv, lambda g, out, a: -(out.mT @ g @ out.mT))
det = primitive("det", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a))

REGISTRY[np.linalg.solve] = lambda a, b: solve(a, b)
REGISTRY[np.linalg.inv] = lambda a: inv(a)
REGISTRY[np.linalg.det] = lambda a: det(a)


def _cofactors_rule(g: Value, out: Value, a: Value) -> Value:
    """Each cofactor is a signed determinant of a minor, so the rule for det applies again."""
    n = a.shape[-1]
    if n < 2:
        return np.zeros_like(a)
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    minors = (..., others[:, None, :, None], others[None, :, None, :])
    signs = (-1.0) ** np.add.outer(np.arange(n), np.arange(n))
    return signs * (cofactors(a[minors]) * g[minors]).sum(axis=(-2, -1))


@operation(_cofactors_rule)
def cofactors(a: Array) -> Any:
    """det(a) * inv(a).T, which exists for a singular matrix too."""
    with np.errstate(all="ignore"):
        size = np.abs(np.linalg.det(a))
    if not np.isfinite(a).all():
        return np.full_like(a, np.nan)
    if np.all((size > np.finfo(a.dtype).tiny) & np.isfinite(size)):
        return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT
    u, s, vt = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(axis=-1)
    return np.linalg.det(u @ vt)[..., None, None] * (u * others[..., None, :]) @ vt


@operation(lambda g, out, a: g[..., None, None] * np.linalg.inv(a).mT)
def logabsdet(a: Array) -> Any:
    return np.linalg.slogdet(a).logabsdet


@operation(None)
def sign_of_det(a: Array) -> Any:
    return np.linalg.slogdet(a).sign


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


REGISTRY[np.linalg.slogdet] = lambda a: SlogdetResult(sign_of_det(a), logabsdet(a))


def _lower_half(m: Value) -> Value:
    """The lower triangle, with half of the diagonal."""
    return (np.tril(m) + np.tril(m, -1)) / 2


def _cholesky_rule(g: Value, out: Value, a: Value) -> Value:
    """NumPy reads only the lower triangle of a, so only that has a gradient."""
    inverse = np.linalg.inv(out)
    both_halves = inverse.mT @ _lower_half(out.mT @ g) @ inverse
    return _lower_half(both_halves + both_halves.mT)


cholesky = primitive("cholesky", np.linalg.cholesky, _cholesky_rule)


@implements(np.linalg.cholesky)
def _cholesky(a: Value, *, upper: bool = False) -> Value:
    return cholesky(a.mT).mT if upper else cholesky(a)
