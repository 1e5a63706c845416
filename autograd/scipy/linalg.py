"""scipy.linalg, for Tensors. As in SciPy, a triangular function reads only one triangle."""

from typing import Any

import numpy as np
from scipy import linalg

from autograd.graph import Value
from autograd.numpy.wrapping import names_of
from autograd.ops.declare import built_in
from autograd.scipy.dispatch import instead_of
from autograd.support.operands import with_shape

__all__ = list(linalg.__all__)
__getattr__ = names_of(linalg, globals())


def _triangular_rule(wanted: Any, g: Value, out: Value, a: Value, b: Value, **options: Any) -> Any:
    lower, skipped = options["lower"], int(options["unit_diagonal"])
    g_b = _triangular(a.mT, g, **options | {"lower": not lower, "check_finite": False})
    if not wanted[0]:
        return None, g_b
    return (np.tril(-g_b @ out.mT, -skipped) if lower else np.triu(-g_b @ out.mT, skipped)), g_b


_triangular = built_in("solve_triangular", linalg.solve_triangular, _triangular_rule, joint=True)


@instead_of(linalg.solve_triangular)
def solve_triangular(
    a: Value,
    b: Value,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    a, b = with_shape(a), with_shape(b)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f'trans must be 0, 1, 2, "N", "T" or "C", not {trans!r}')
    a, lower = (a, lower) if trans in (0, "N") else (a.mT, not lower)
    columns = b[:, None] if b.ndim == 1 else b
    x = _triangular(a, columns, lower=lower, unit_diagonal=unit_diagonal, check_finite=check_finite)
    return x[..., 0] if b.ndim == 1 else x


@instead_of(linalg.cholesky)
def cholesky(
    a: Value, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Value:
    return np.linalg.cholesky(np.atleast_2d(with_shape(a)), upper=not lower)


@instead_of(linalg.cho_factor)
def cho_factor(
    a: Value, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Value, bool]:
    a = np.atleast_2d(with_shape(a))
    return cholesky(a, lower) + (np.triu(a, 1) if lower else np.tril(a, -1)), lower


@instead_of(linalg.cho_solve)
def cho_solve(
    c_and_lower: tuple[Value, bool], b: Value, overwrite_b: bool = False, check_finite: bool = True
) -> Value:
    (c, lower), b = c_and_lower, with_shape(b)
    x = b[:, None] if b.ndim == 1 else b
    for trans in "NT" if lower else "TN":
        x = solve_triangular(c, x, trans, lower, check_finite=check_finite)
    return x[..., 0] if b.ndim == 1 else x


def _expm_rule(g: Value, out: Value, a: Value) -> Value:
    """The exponential of [[A, E], [0, A]] holds, at its top right, the derivative along E."""
    n = a.shape[-1]
    # A large g would cost digits. `ceil` gives the scale no gradient.
    scale = np.ceil(np.linalg.matrix_norm(g, ord=1, keepdims=True)) + 1
    top = np.concatenate([a.mT, g / scale], axis=-1)
    bottom = np.concatenate([np.zeros(a.shape, a.dtype), a.mT], axis=-1)
    return _expm(np.concatenate([top, bottom], axis=-2))[..., :n, n:] * scale


_expm = built_in("expm", linalg.expm, _expm_rule)


@instead_of(linalg.expm)
def expm(A: Value) -> Value:
    return _expm(np.atleast_2d(with_shape(A)))


def _sylvester_rule(wanted: Any, g: Value, out: Value, a: Value, b: Value, q: Value) -> Any:
    g_q = _sylvester(a.mT, b.mT, g)
    return -g_q @ out.mT, -out.mT @ g_q, g_q


_sylvester = built_in("solve_sylvester", linalg.solve_sylvester, _sylvester_rule, joint=True)
_sqrtm = built_in("sqrtm", linalg.sqrtm, lambda g, out, a: _sylvester(out.mT, out.mT, g))


@instead_of(linalg.solve_sylvester)
def solve_sylvester(a: Value, b: Value, q: Value) -> Value:
    return _sylvester(*map(with_shape, (a, b, q)))


@instead_of(linalg.sqrtm)
def sqrtm(A: Value) -> Value:
    return _sqrtm(with_shape(A))


@instead_of(linalg.solve)
def solve(
    a: Value,
    b: Value,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Value:
    a, b = with_shape(a), with_shape(b)
    if assume_a in ("pos", "positive definite", "sym", "symmetric", "her", "hermitian"):
        half = a if lower else a.mT
        a = np.tril(half) + np.tril(half, -1).mT
    elif assume_a not in (None, "gen", "general"):
        raise ValueError(f"solve on Tensors does not take assume_a={assume_a!r}: leave it out")
    return np.linalg.solve(a.mT if transposed else a, b)


def _banded_rule(wanted: Any, g: Value, out: Value, ab: Value, b: Value, bands: Any) -> Any:
    """Row k of ab holds the entries a[j + k - upper, j]."""
    (lower, upper), n = bands, len(out)
    rows = np.arange(n) + np.arange(-upper, lower + 1)[:, None]
    is_inside, rows = (rows >= 0) & (rows < n), rows % n
    mirrored = ab[np.arange(len(ab))[:, None], -(rows - 2 * np.arange(n)) % n][::-1]  # of a.T
    g_b = _banded(mirrored, g, bands=(upper, lower))
    return np.where(is_inside, -np.sum(g_b[rows] * out, axis=-1), 0), g_b


_banded = built_in(
    "solve_banded", lambda ab, b, bands: linalg.solve_banded(bands, ab, b), _banded_rule, joint=True
)


@instead_of(linalg.solve_banded)
def solve_banded(l_and_u: Any, ab: Value, b: Value, **ignored: bool) -> Value:
    b = with_shape(b)
    return _banded(with_shape(ab), b.reshape(len(b), -1), bands=tuple(l_and_u)).reshape(b.shape)


@instead_of(linalg.inv)
def inv(a: Value, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    return np.linalg.inv(with_shape(a))


@instead_of(linalg.det)
def det(a: Value, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    return np.linalg.det(with_shape(a))
