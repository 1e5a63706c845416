"""Solving, inverting and factoring square matrices, or stacks of them."""

from collections import namedtuple
from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Array, Value
from autograd.ops.declare import built_in, implements, operation
from autograd.ops.reductions import product_of_others
from autograd.support.views import in_c_order

LARGEST_WHOLE_FACTOR = 128  # rows; the gradient of a larger Cholesky factor is found in blocks


def _solve_rule(wanted: list[bool], g: Value, out: Value, a: Value, b: Value) -> Value:
    """One solve gives the gradient of b, and that of a is made from it."""
    if b.ndim == 1 and a.ndim > 2:  # for a stack of matrices, a vector must be a column
        for_a, for_b = _solve_rule(wanted, g[..., None], out[..., None], a, b[:, None])
        return for_a, for_b[..., 0]
    for_b = np.linalg.solve(a.mT, g)
    if not wanted[0]:
        return None, for_b
    return -(np.outer(for_b, out) if b.ndim == 1 else for_b @ out.mT), for_b


solve = built_in("solve", np.linalg.solve, _solve_rule, joint=True, smooth=True)
inv = built_in("inv", np.linalg.inv, lambda g, out, a: -(out.mT @ g @ out.mT), smooth=True)
det = built_in("det", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a))

REGISTRY[np.linalg.solve] = lambda a, b: solve(a, b)
REGISTRY[np.linalg.inv] = lambda a: inv(a)
REGISTRY[np.linalg.det] = lambda a: det(a)


@operation(lambda g, out, a: cofactors_change(a, g))
def cofactors(a: Array) -> Any:
    """det(a) * inv(a).T, which exists for a singular matrix too."""
    with np.errstate(all="ignore"):
        size = np.linalg.det(a)[..., None, None]
    if np.all((abs(size) > np.finfo(a.dtype).tiny) & np.isfinite(size)):
        return size * np.linalg.inv(a).mT
    n = a.shape[-1]  # a cofactor is a sum of products of n - 1 entries
    return cofactors_change(a, a) / (n - 1) if n > 1 else np.ones_like(a)


def _third_derivative_of_det(g: Value, out: Value, a: Value, step: Value) -> Value:
    """The change of det(a) along a step is a sum of determinants, each with one row of the step."""
    row = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    a, step, g = (x[..., None, :, :] for x in (a, step, g))
    changes = cofactors_change(np.where(row, step, a), np.where(row, 0, g))
    return np.where(row, 0, changes).sum(axis=-3)


@operation(_third_derivative_of_det, lambda g, out, a, step: cofactors_change(a, g))
def cofactors_change(a: Array, step: Array) -> Any:
    """The derivative of cofactors(a) along the step. The SVD makes a diagonal, where it is easy."""
    rows = np.linalg.norm(a, axis=-1, keepdims=True)  # scaled to length 1, they lose fewer digits
    rows = np.where(rows == 0, 1, rows)
    columns = np.linalg.norm(a / rows, axis=-2, keepdims=True)
    scales, own = rows * np.where(columns == 0, 1, columns), np.eye(a.shape[-1], dtype=bool)
    u, s, vt = np.linalg.svd(np.nan_to_num(a / scales))
    without_own = np.where(own, 1, s[..., None, :])
    without_both = np.where(own, 0, product_of_others(without_own, axis=(-1,)))
    turned = u.mT @ (step / scales) @ vt.mT
    change = own * (without_both @ turned.diagonal(0, -2, -1)[..., None]) - without_both * turned.mT
    size = np.linalg.det(u @ vt) * scales.diagonal(0, -2, -1).prod(axis=-1)
    return size[..., None, None] * (u @ change @ vt) / scales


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
