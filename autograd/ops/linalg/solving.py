"""Solving, inverting and factoring square matrices, or stacks of them."""

from collections import namedtuple
from typing import Any

import numpy as np

from autograd.graph import Value
from autograd.ops.declare import built_in, implements, operation
from autograd.support.arrays import Array
from autograd.support.registry import REGISTRY
from autograd.support.views import in_c_order

LARGEST_WHOLE_FACTOR = 128  # rows; the gradient of a larger Cholesky factor is found in blocks


def _solve_rule(wanted: list[bool], g: Value, out: Value, a: Value, b: Value) -> Value:
    """One solve gives the gradient of b, and that of a is made from it."""
    if b.ndim == 1 and a.ndim > 2:
        for_b = np.linalg.solve(a.mT, g[..., None])[..., 0]
    else:
        for_b = np.linalg.solve(a.mT, g)
    if not wanted[0]:
        return None, for_b
    if b.ndim > 1:
        return -(for_b @ out.mT), for_b
    return -np.outer(for_b, out) if a.ndim == 2 else -for_b[..., None] * out[..., None, :], for_b


solve = built_in("solve", np.linalg.solve, _solve_rule, joint=True, smooth=True)
inv = built_in("inv", np.linalg.inv, lambda g, out, a: -(out.mT @ g @ out.mT), smooth=True)
det = built_in("det", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a))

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


def _slogdet_rule(g: Value, out: Value, a: Value) -> Value:
    return np.zeros_like(a) if g[1] is None else g[1][..., None, None] * np.linalg.inv(a).mT


slogdet = built_in("slogdet", np.linalg.slogdet, _slogdet_rule, outputs=2)
SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")


@implements(np.linalg.slogdet)
def _slogdet(a: Value) -> SlogdetResult:
    sign, logabsdet = slogdet(a)
    return SlogdetResult(np.sign(sign), logabsdet)  # np.sign makes it a plain array


def lower_half(m: Value) -> Value:
    """The lower triangle, with half of the diagonal."""
    return (np.tril(m) + np.tril(m, -1)) / 2


def _cholesky_rule(g: Value, out: Value, a: Value) -> Value:
    """NumPy reads only the lower triangle of a, so only that has a gradient.

    `solve` swaps no rows of an upper triangle, so each solve here is a back substitution.
    """
    if (n := out.shape[-1]) <= LARGEST_WHOLE_FACTOR:
        one_side = solve(out.mT, lower_half(out.mT @ g))
        both_sides = solve(out.mT, one_side.mT)
        return lower_half(both_sides + both_sides.mT)
    # In blocks, L11 = cholesky(A11), L21 = A21 L11⁻ᵀ and L22 = cholesky(A22 - L21 L21ᵀ). Going back
    # through these three lines skips the zeros, which saves most of the work.
    top, bottom = slice(n // 2), slice(n // 2, n)
    l11, l21, l22 = out[..., top, top], out[..., bottom, top], out[..., bottom, bottom]
    g22 = _cholesky_rule(g[..., bottom, bottom], l22, None)
    g21 = solve(l11.mT, (g[..., bottom, top] - (g22 + g22.mT) @ l21).mT).mT
    g11 = _cholesky_rule(g[..., top, top] - g21.mT @ l21, l11, None)
    return np.block([[g11, np.zeros(l21.mT.shape, g11.dtype)], [g21, g22]])


cholesky = built_in("cholesky", np.linalg.cholesky, _cholesky_rule)


@implements(np.linalg.cholesky)
def _cholesky(a: Value, *, upper: bool = False) -> Value:
    return in_c_order(cholesky(a.mT).mT) if upper else cholesky(a)
