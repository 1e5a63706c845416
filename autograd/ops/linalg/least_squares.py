"""The pseudo-inverse and least squares. Their derivatives hold while the rank stays the same."""

from typing import Any

import numpy as np

from autograd.graph import Array, Value
from autograd.ops.declare import built_in, implements, operation
from autograd.support.operands import with_shape


def _pinv_rule(g: Value, out: Value, a: Value, rcond: float) -> Value:
    off_columns = g.mT - a @ (out @ g.mT)  # the parts of g that a's columns and rows cannot reach
    off_rows = g.mT - (g.mT @ out) @ a
    return off_columns @ (out @ out.mT) + (out.mT @ (out @ off_rows)) - out.mT @ g @ out.mT


pinv = built_in("pinv", np.linalg.pinv, _pinv_rule)


def _rounding(a: Value) -> float:
    return float(np.finfo(a.dtype if a.dtype.kind == "f" else float).eps) * int(max(a.shape[-2:]))


def _truncated(a: Value, rcond: Any) -> Value:
    """a without the singular values that rcond drops. The rules assume that those are 0."""
    if np.max(rcond) <= max(_rounding(a), 1e-15):
        return a
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    dropped = (s <= np.expand_dims(rcond, -1) * s[..., :1]) & (s > _rounding(a) * s[..., :1])
    if isinstance(dropped, np.ndarray) and not dropped.any():  # a traced one may change
        return a
    return a - (u * np.where(dropped, s, 0)[..., None, :]) @ vt


@implements(np.linalg.pinv)
def _pinv(a: Value, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Value:
    if rcond is None:
        rcond = _rounding(a) if rtol is None else rtol
    a = np.tril(a) + np.tril(a, -1).mT if hermitian else a
    return pinv(_truncated(a, rcond), rcond=rcond)


def _lstsq_rule(wanted: Any, g: Any, out: Any, a: Value, b: Value, rcond: float) -> Any:
    (g_x, g_squares, _), x = g, out[0]
    inverse, residual = pinv(a, rcond=rcond), b - a @ x
    g_x = np.zeros(x.shape, x.dtype) if g_x is None else g_x
    g_b = inverse.mT @ g_x
    g_a = residual @ (inverse @ g_b).mT + (inverse.mT @ x) @ (g_x - a.mT @ g_b).mT
    if g_squares is not None and g_squares.size:  # at the minimum, moving x changes nothing
        g_b = g_b + 2 * residual * g_squares
    return g_a - g_b @ x.mT, g_b


@operation(_lstsq_rule, joint=True, outputs=3)
def lstsq(a: Array, b: Array, rcond: float) -> Any:
    """The solutions, their sums of squared residuals and the rank of a."""
    return np.linalg.lstsq(a, b, rcond)[:3]


@implements(np.linalg.lstsq)
def _lstsq(a: Value, b: Value, rcond: float | None = None) -> tuple[Value, ...]:
    a, b = with_shape(a), with_shape(b)
    if a.dtype != b.dtype:  # NumPy gives the singular values in the wider dtype too
        a = a.astype(np.result_type(a.dtype, b.dtype))
    if rcond is None or rcond < 0:  # these are NumPy's two ways to ask for rounding error
        rcond = float(np.finfo(float).eps) * (max(a.shape) if rcond is None else 1)
    x, squares, rank = lstsq(_truncated(a, rcond), b[:, None] if b.ndim == 1 else b, rcond=rcond)
    return x[:, 0] if b.ndim == 1 else x, squares, rank, np.linalg.svdvals(a)
