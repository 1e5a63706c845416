"""scipy.linalg, for Tensors. As in SciPy, a triangular function reads only one triangle."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from autograd.graph import Value
from autograd.numpy.wrapping import instead_of, names_of
from autograd.ops.declare import built_in

__getattr__ = names_of(linalg, globals())


def _in_columns(solve: Callable[[Value], Value], b: Value) -> Value:
    """The rules take b as a matrix or a stack of them. A vector is one column."""
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


def _triangular_rule(wanted: Any, g: Value, out: Value, a: Value, b: Value, **options: Any) -> Any:
    lower, skipped = options["lower"], int(options["unit_diagonal"])
    g_b = _triangular(a.mT, g, **options | {"lower": not lower})
    if not wanted[0]:
        return None, g_b
    return (np.tril(-g_b @ out.mT, -skipped) if lower else np.triu(-g_b @ out.mT, skipped)), g_b


_triangular = built_in("solve_triangular", linalg.solve_triangular, _triangular_rule, joint=True)


@instead_of(linalg.solve_triangular, "a", "b")
def solve_triangular(a: Value, b: Value, trans: Any, lower: bool, unit_diagonal: bool) -> Value:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f'trans must be 0, 1, 2, "N", "T" or "C", not {trans!r}')
    a, lower = (a, lower) if trans in (0, "N") else (a.mT, not lower)
    options = {"lower": lower, "unit_diagonal": unit_diagonal, "check_finite": False}
    return _in_columns(lambda b: _triangular(a, b, **options), b)


@instead_of(linalg.cholesky, "a")
def cholesky(a: Value, lower: bool) -> Value:
    return np.linalg.cholesky(np.atleast_2d(a), upper=not lower)


@instead_of(linalg.cho_factor, "a")
def cho_factor(a: Value, lower: bool) -> tuple[Value, bool]:
    a = np.atleast_2d(a)
    unread = np.triu(a, 1) if lower else np.tril(a, -1)
    return np.linalg.cholesky(a, upper=not lower) + unread, lower


@instead_of(linalg.cho_solve, "b")
def cho_solve(c_and_lower: tuple[Value, bool], b: Value, check_finite: bool) -> Value:
    c, lower = c_and_lower[0], bool(np.all(c_and_lower[1]))  # SciPy repeats it for a stack

    def solve_twice(b: Value) -> Value:
        half_way = solve_triangular(c, b, "N" if lower else "T", lower, check_finite=check_finite)
        return solve_triangular(c, half_way, "T" if lower else "N", lower, check_finite=False)

    return _in_columns(solve_twice, b)


def _expm_rule(g: Value, out: Value, a: Value) -> Value:
    """The exponential of [[A, E], [0, A]] holds, at its top right, the derivative along E."""
    n = a.shape[-1]
    # A large g would cost digits. `ceil` gives the scale no gradient.
    scale = np.ceil(np.linalg.matrix_norm(g, ord=1, keepdims=True)) + 1
    blocks = np.block([[a.mT, g / scale], [np.zeros(a.shape, a.dtype), a.mT]])
    return _expm(blocks)[..., :n, n:] * scale


def _sylvester_rule(wanted: Any, g: Value, out: Value, a: Value, b: Value, q: Value) -> Any:
    g_q = _sylvester(a.mT, b.mT, g)
    return -g_q @ out.mT, -out.mT @ g_q, g_q


_expm = built_in("expm", linalg.expm, _expm_rule)
_sylvester = built_in("solve_sylvester", linalg.solve_sylvester, _sylvester_rule, joint=True)
_sqrtm = built_in("sqrtm", linalg.sqrtm, lambda g, out, a: _sylvester(out.mT, out.mT, g))

expm = instead_of(linalg.expm, "A")(lambda A: _expm(np.atleast_2d(A)))
sqrtm = instead_of(linalg.sqrtm, "A")(lambda A: _sqrtm(A))
solve_sylvester = instead_of(linalg.solve_sylvester, *"abq")(lambda a, b, q: _sylvester(a, b, q))
det = instead_of(linalg.det, "a")(lambda a: np.linalg.det(a.astype(float, copy=False)))


def _as_assumed(a: Value, assume_a: str | None, lower: bool) -> Value:
    """The matrix that SciPy sees. It reads only one triangle of a symmetric one."""
    if assume_a in (None, "gen", "general"):
        return a
    half = a if lower else a.mT
    if assume_a in ("pos", "positive definite"):
        np.linalg.cholesky(half)  # raises LinAlgError if it is not, as SciPy does
    elif assume_a not in ("sym", "symmetric", "her", "hermitian"):
        raise ValueError(f"assume_a={assume_a!r} is not supported on Tensors: leave it out")
    return np.tril(half) + np.tril(half, -1).mT


@instead_of(linalg.solve, "a", "b")
def solve(a: Value, b: Value, lower: bool, assume_a: str | None, transposed: bool) -> Value:
    a = _as_assumed(np.atleast_2d(a), assume_a, lower)
    return np.linalg.solve(a.mT if transposed else a, np.atleast_1d(b))


@instead_of(linalg.inv, "a")
def inv(a: Value, assume_a: str | None = None, lower: bool = False) -> Value:
    return np.linalg.inv(_as_assumed(a, assume_a, lower))


def _banded_rule(wanted: Any, g: Value, out: Value, ab: Value, b: Value, bands: Any) -> Any:
    """Row k of ab holds the entries a[j + k - upper, j]."""
    (lower, upper), (count, n) = bands, ab.shape[-2:]
    rows = np.arange(n) + np.arange(-upper, lower + 1)[:, None]
    is_inside, rows = (rows >= 0) & (rows < n), rows % n
    mirrored = ab[..., np.arange(count)[:, None], (2 * np.arange(n) - rows) % n]
    g_b = _banded(mirrored[..., ::-1, :], g, bands=(upper, lower))  # these are the bands of a.T
    return np.where(is_inside, -np.sum(g_b[..., rows, :] * out[..., None, :, :], axis=-1), 0), g_b


def _solve_banded(ab: Value, b: Value, bands: Any) -> Value:
    return linalg.solve_banded(bands, ab, b, check_finite=False)


_banded = built_in("solve_banded", _solve_banded, _banded_rule, joint=True)


@instead_of(linalg.solve_banded, "ab", "b")
def solve_banded(l_and_u: tuple[int, int], ab: Value, b: Value) -> Value:
    return _in_columns(lambda b: _banded(ab, b, bands=tuple(l_and_u)), b)
