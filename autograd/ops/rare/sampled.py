"""Functions that are known at sample points: grids, differences, integrals and interpolation."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd.graph import Value
from autograd.ops.declare import both_ways, built_in, implements
from autograd.ops.elementwise import divide_or_zero, weigh
from autograd.ops.indexing import index
from autograd.ops.shape import along
from autograd.support.operands import with_shape
from autograd.support.views import in_c_order


@implements(np.linspace)
def _linspace(
    start: Value,
    stop: Value,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Value:
    start, stop = (x if isinstance(x, int | float) else with_shape(x) for x in (start, stop))
    span, gaps = (stop - start) * 1.0, num - 1 if endpoint else num
    if num < 0:
        raise ValueError(f"linspace needs a number of samples of at least 0, not {num}")
    counts = np.arange(num, dtype=span.dtype).reshape(num, *[1] * span.ndim)
    step = span / max(gaps, 1)
    points = counts * step + start
    points = np.moveaxis(np.where(counts == gaps, stop, points) if gaps > 0 else points, 0, axis)
    if dtype is not None:
        points = (points if np.dtype(dtype).kind == "f" else np.floor(points)).astype(dtype)
    return (points, step if gaps > 0 else np.nan) if retstep else points


@implements(np.logspace)
def _logspace(
    start: Value,
    stop: Value,
    num: int = 50,
    endpoint: bool = True,
    base: Value = 10.0,
    *,
    axis: int = 0,
) -> Value:
    powers = np.linspace(start, stop, num, endpoint)
    missing = max(np.ndim(base) + 1 - powers.ndim, 0)
    return np.moveaxis(np.power(base, np.expand_dims(powers, (*range(1, missing + 1),))), 0, axis)


@implements(np.geomspace)
def _geomspace(
    start: Value, stop: Value, num: int = 50, endpoint: bool = True, *, axis: int = 0
) -> Value:
    start, stop = (with_shape(x).astype(float) for x in (start, stop))
    return np.moveaxis(start * np.logspace(0, np.log10(stop / start), num, endpoint), 0, axis)


@implements(np.diff)
def _diff(
    a: Value, n: int = 1, axis: int = -1, prepend: Value = None, append: Value = None
) -> Value:
    a = with_shape(a)
    if n < 0:
        raise ValueError(f"diff needs an order n of at least 0, not {n}")
    before = (slice(None),) * normalize_axis_tuple(axis, a.ndim)[0]
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[: len(before)], 1, *a.shape[len(before) + 1 :])
        parts = [with_shape(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[*before, 1:], a[*before, :-1])
    return a


@implements(np.ediff1d)
def _ediff1d(ary: Value, to_end: Value = None, to_begin: Value = None) -> Value:
    steps = np.diff(np.ravel(ary))
    parts = [x for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(parts, axis=None).astype(steps.dtype)


@implements(np.trapezoid)
def _trapezoid(y: Value, x: Value = None, dx: Value = 1.0, axis: int = -1) -> Value:
    y = with_shape(y)
    if np.ndim(x) == 1:  # these points lie along the axis
        x = np.moveaxis(np.reshape(x, (-1, *[1] * (y.ndim - 1))), 0, axis)
    widths = dx if x is None else np.diff(x, axis=axis)
    sums = y[along(axis, y.ndim, np.s_[1:])] + y[along(axis, y.ndim, np.s_[:-1])]
    return np.sum(widths * sums / 2.0, axis)


@implements(np.gradient)
def _gradient(f: Value, *varargs: Value, axis: Any = None, edge_order: int = 1) -> Value:
    f = with_shape(f)
    f = f if f.dtype.kind == "f" else f.astype(float)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [with_shape(x) for x in varargs or [1.0]]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient needs one spacing, or one for each of {len(axes)} axes")
    slopes = [_slopes(f, i, spacing, edge_order) for i, spacing in zip(axes, spacings)]
    slopes = [*map(in_c_order, slopes)] if f.flags.c_contiguous else slopes
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Value, axis: int, spacing: Value, edge_order: int) -> Value:
    """The slope, at each point, of the parabola through it and its two neighbours."""
    n, f = f.shape[axis], np.moveaxis(f, axis, -1)
    if edge_order not in (1, 2) or n <= edge_order:
        raise ValueError("gradient needs an edge_order of 1 or 2, and more points than that")
    if spacing.shape not in ((), (n,)):
        raise ValueError(f"gradient needs one spacing or {n} coordinates, not {spacing.shape}")
    widths = np.diff(spacing.astype(float)) if spacing.ndim else np.broadcast_to(spacing, n - 1)
    chords = np.diff(f) / widths
    bends = np.diff(chords) / (widths[:-1] + widths[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * widths[0], last + bends[..., -1:] * widths[-1]
    if spacing.ndim:
        inner = chords[..., :-1] + bends * widths[:-1]
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    return np.moveaxis(np.concatenate([first, inner, last], axis=-1), -1, axis).astype(f.dtype)


@implements(np.interp)
@np.errstate(invalid="ignore")
def _interp(
    x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None, period: Value = None
) -> Value:
    x, xp, fp = (with_shape(v).astype(float) for v in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs xp and fp of one length, not {xp.shape} and {fp.shape}")
    if period is not None:
        period = abs(period)
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = (np.pad(index(v, order), 1, "wrap") for v in (xp, fp))
        xp = xp + period * np.array([-1, *[0] * len(order), 1])
    before, after = (np.searchsorted(xp, x, side=side) for side in ("left", "right"))
    slopes = np.pad(divide_or_zero(np.diff(fp), np.diff(xp)), 1)  # flat beyond the ends
    slope = (index(slopes, before) + index(slopes, after)) / 2  # they differ only at a knot

    def line_from(knot: Value) -> Value:
        return index(fp, knot) + weigh(np.where(np.isinf(x), 0, x - index(xp, knot)), slope)

    start, end = np.maximum(after - 1, 0), np.minimum(after, len(xp) - 1)
    inside, first = line_from(start), index(fp, start)
    is_lost = np.isnan(inside) & ~np.isnan(x)  # beside an infinity, NumPy tries the other knot
    inside = np.where(is_lost, np.where(first == index(fp, end), first, line_from(end)), inside)
    inside = inside if left is None else np.where(x < xp[0], left, inside)
    return inside if right is None else np.where(x > xp[-1], right, inside)


def _convolve_rule(g: Value, out: Value, a: Value, v: Value, mode: Any) -> Value:
    return np.convolve(g, v[::-1], "full" if len(g) + len(v) - 1 == len(a) else "valid")


convolve = built_in("convolve", np.convolve, *both_ways(_convolve_rule), kind="product")


@implements(np.convolve)
def _convolve(a: Value, v: Value, mode: Any = "full") -> Value:
    a, v = (np.atleast_1d(with_shape(x)) for x in (a, v))
    if mode not in ("same", 1):
        return convolve(a, v, mode=mode)
    shorter, longer = sorted([len(a), len(v)])
    return convolve(a, v, mode="full")[(shorter - 1) // 2 :][:longer]


@implements(np.correlate)
def _correlate(a: Value, v: Value, mode: Any = "valid") -> Value:
    a, v = with_shape(a), with_shape(v)
    if len(a) < len(v):
        return in_c_order(np.correlate(v, a, mode)[::-1])
    return np.convolve(a, v[::-1], mode)
