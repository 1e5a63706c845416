"""Eigenvalues, singular values and QR, of one matrix or a stack of them."""

from collections import namedtuple
from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Value
from autograd.ops.declare import built_in, implements
from autograd.ops.elementwise import divide_keeping_zero
from autograd.ops.linalg.solving import lower_half
from autograd.ops.plain import require
from autograd.ops.rare.ordering import mean_over_ties
from autograd.ops.selection import keep
from autograd.support.refusals import unsupported

REPEATED = (
    "the vectors of a repeated {0} have no derivative, and that {0} has no second one. Use only "
    "the other vectors, take the values from {1}, or use solve, cholesky, pinv or expm."
)
LOW_RANK = "the matrix lacks full rank, so {0} has no derivative: leave out the {1}, or use pinv"
EXTRA_COLUMNS = (
    "the extra vectors of a complete factorization are an arbitrary choice, so they have no "
    'derivative. Pass full_matrices=False to svd, or mode="reduced" to qr.'
)

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")
QRResult = namedtuple("QRResult", "Q R")


def _refuse_if(ambiguous: Value, why: str) -> None:
    def complain(_: Value) -> None:
        raise np.linalg.LinAlgError(why)

    require(ambiguous, valid=np.logical_not, complain=complain)


def _turning(skew: Value, gaps: Value, values: Value, used: Value, why: str) -> Value:
    """The gradient from vectors i and j turning toward each other, at the rate 1 / gaps[i, j]."""
    n = values.shape[-1]
    own = np.eye(n, dtype=bool)
    largest = abs(values).max(axis=-1, initial=0)[..., None, None]
    rounding = 4 * np.finfo(values.dtype).eps * n**0.5 * largest
    repeated = (abs(gaps) <= rounding) & ~own
    _refuse_if(repeated & used[..., None], why)
    return divide_keeping_zero(skew, np.where(own, 1, np.where(repeated, 0, gaps)))


def _skew(vectors: Value, g: Value) -> Value:
    overlaps = vectors.mT @ g
    return (overlaps - overlaps.mT) / 2


def _or_zeros(gradients: Any, results: Any) -> list[Value]:
    return [np.zeros(x.shape, x.dtype) if g is None else g for g, x in zip(gradients, results)]


def _eigh_rule(wanted: Any, g: Any, out: Any, a: Value, UPLO: str) -> tuple[Value]:
    (values, vectors), (g_values, g_vectors) = out, _or_zeros(g, out)
    left = vectors * mean_over_ties(g_values, values, axis=-1)[..., None, :]
    if g[1] is not None:
        used = np.any(g_vectors != 0, axis=-2) | (g_values != 0)
        gaps = values[..., None, :] - values[..., None]
        why = REPEATED.format("eigenvalue", "eigvalsh")
        left = left + vectors @ _turning(_skew(vectors, g_vectors), gaps, values, used, why)
    lower = 2 * lower_half(left @ vectors.mT)
    return (lower if UPLO == "L" else lower.mT,)  # NumPy reads only one triangle


eigh = built_in("eigh", np.linalg.eigh, _eigh_rule, joint=True, outputs=2)
REGISTRY[np.linalg.eigh] = lambda a, UPLO="L": EighResult(*eigh(a, UPLO=UPLO.upper()))
REGISTRY[np.linalg.eigvalsh] = lambda a, UPLO="L": eigh(a, UPLO=UPLO.upper())[0]


def _first_columns(vectors: Value, g: Value, k: int) -> tuple[Value, Value]:
    """The first k columns, and their gradient. An extra column turns only as they push it."""
    if vectors.shape[-1] == k:
        return vectors, g
    first, extra, g_extra = vectors[..., :k], vectors[..., k:], g[..., k:]
    if extra.shape[-1] > 1:
        _refuse_if(g_extra != 0, EXTRA_COLUMNS)
        # This adds 0. But in forward mode it gives those columns NaN, and not a false derivative.
        return first, g[..., :k] + divide_keeping_zero(g_extra, 0.0).sum(axis=-1, keepdims=True)
    return first, g[..., :k] - extra @ (g_extra.mT @ first)


def _svd_rule(wanted: Any, g: Any, out: Any, a: Value, full_matrices: bool) -> tuple[Value]:
    (u, s, vt), (g_u, g_s, g_vt) = out, _or_zeros(g, out)
    k = s.shape[-1]
    (u, g_u), (v, g_v) = _first_columns(u, g_u, k), _first_columns(vt.mT, g_vt.mT, k)
    shares = mean_over_ties(g_s, s, axis=-1)
    if g[0] is None and g[2] is None:  # at 0, s alone is like abs. With u and v it is smooth.
        return ((u * keep(shares, (s != 0) | (g_s == 0))[..., None, :]) @ v.mT,)
    used = np.any(g_u != 0, axis=-2) | np.any(g_v != 0, axis=-2) | (g_s != 0)
    why = REPEATED.format("singular value", "svdvals")
    row, skew_u, skew_v = s[..., None, :], _skew(u, g_u), _skew(v, g_v)
    together = _turning(skew_u + skew_v, row - row.mT, s, used, why)
    apart = _turning(skew_u - skew_v, row + row.mT, s, used, why)
    total = (u * shares[..., None, :] + u @ (together + apart)) @ v.mT
    if a.shape[-2] != a.shape[-1]:
        _refuse_if(used & (s == 0), LOW_RANK.format("svd", "singular values that are 0"))
    if a.shape[-2] > k:  # the longer vectors can also turn out of the space that they span
        total = total + divide_keeping_zero(g_u - u @ (u.mT @ g_u), row) @ v.mT
    if a.shape[-1] > k:
        total = total + u @ divide_keeping_zero(g_v - v @ (v.mT @ g_v), row).mT
    return (total,)


svd = built_in("svd", np.linalg.svd, _svd_rule, joint=True, outputs=3)


@implements(np.linalg.svd)
def _svd(
    a: Value, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Value:
    if hermitian:  # the singular values are the sizes of the eigenvalues
        values, vectors = eigh(a, UPLO="L")
        if not compute_uv:
            return np.sort(abs(values))[..., ::-1]
        order = np.argsort(abs(values))[..., ::-1]
        values = np.take_along_axis(values, order, -1)
        u = np.take_along_axis(vectors, order[..., None, :], -1)
        signs = np.where(values < 0, -1, 1).astype(values.dtype)  # abs has no slope at 0
        return SVDResult(u, values * signs, signs[..., None] * u.mT)
    factors = SVDResult(*svd(a, full_matrices=bool(full_matrices and compute_uv)))
    return factors if compute_uv else factors.S


REGISTRY[np.linalg.svdvals] = lambda x: _svd(x, compute_uv=False)


def _qr_rule(wanted: Any, g: Any, out: Any, a: Value, mode: str) -> tuple[Value]:
    (q, r), (g_q, g_r) = out, _or_zeros(g, out)
    k = min(a.shape[-2:])
    q, g_q = _first_columns(q, g_q, k)
    g_rest = g_r[..., :k, k:]  # a wide matrix has more columns, and their part of r is q.T @ a
    g_q = g_q + a[..., k:] @ g_rest.mT
    r, g_r = r[..., :k, :k], g_r[..., :k, :k]
    rounding = np.finfo(r.dtype).eps ** 0.8 * abs(r).sum(axis=-2)
    is_dependent = abs(r.diagonal(0, -2, -1)) <= rounding
    _refuse_if(is_dependent, LOW_RANK.format("qr", "columns that depend on the earlier ones"))
    half = lower_half(r @ g_r.mT - g_q.mT @ q)
    square = np.linalg.solve(r, (g_q + q @ (half + half.mT)).mT).mT
    return (np.concatenate([square, q @ g_rest], axis=-1),)


qr = built_in("qr", np.linalg.qr, _qr_rule, joint=True, outputs=2)


@implements(np.linalg.qr)
def _qr(a: Value, mode: str = "reduced") -> Value:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"qr with mode={mode!r}")
    return qr(a, mode="reduced")[1] if mode == "r" else QRResult(*qr(a, mode=mode))
