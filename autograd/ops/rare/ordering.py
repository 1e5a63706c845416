"""Sorting, and the statistics that are read from sorted entries. Equal entries share a gradient."""

from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Array, Function, Handle, Value
from autograd.ops.declare import built_in, implements, operation
from autograd.ops.indexing import index
from autograd.ops.reductions import as_rows, reduced_axes
from autograd.ops.shape import Axis
from autograd.support.operands import with_shape
from autograd.support.refusals import unsupported


@operation(lambda g, out, x, ordered, axis: mean_over_ties(g, ordered, axis=axis), None)
def mean_over_ties(x: Array, ordered: Array, axis: int) -> Any:
    """Average x over each run of equal entries in `ordered`."""
    rows, ordered = np.moveaxis(x, axis, -1), np.moveaxis(ordered, axis, -1)
    starts = np.ones(rows.shape, bool)
    starts[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    run = np.cumsum(starts) - 1
    means = np.bincount(run, rows.ravel()) / np.bincount(run)
    return np.moveaxis(means[run].reshape(rows.shape), -1, axis).astype(x.dtype)


def _sort_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    rank = np.argsort(np.argsort(x, axis=axis), axis=axis)
    return np.take_along_axis(mean_over_ties(g, out, axis=axis), rank, axis)


sort = built_in("sort", np.sort, _sort_rule, kind="routing")


@implements(np.sort)
def _sort(a: Value, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Value:
    return sort(a.ravel(), axis=0) if axis is None else sort(a, axis=axis)


partitioned = built_in("partition", np.partition, None)


@implements(np.partition)
def _partition(a: Value, kth: Any, axis: int | None = -1) -> Value:
    """The sorted entries, in the order that NumPy's partition gives them."""
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    order = np.argsort(partitioned(a, kth=np.asarray(kth).tolist(), axis=axis), axis=axis)
    return np.take_along_axis(sort(a, axis=axis), np.argsort(order, axis=axis), axis)


def _position_rule(g: Value, out: Value, rows: Value, q: Value, method: str, skip_nan: bool) -> Any:
    if method != "linear":
        raise unsupported(f"the gradient for q of a quantile with method={method!r}")
    last = np.sum(~np.isnan(rows), axis=-1) - 1
    return np.sum(g * last, axis=tuple(range(np.ndim(q), g.ndim)))


@operation(None, _position_rule)
def quantile_position(rows: Array, q: Array, method: Any, skip_nan: bool) -> Any:
    """Where each quantile lies in each sorted row: 2.25 is a quarter of the way from 2 to 3."""
    positions = np.where(np.isnan(rows), np.nan, np.arange(rows.shape[-1]))
    return (np.nanquantile if skip_nan else np.quantile)(positions, q, -1, method=method)


def _quantile(a: Value, q: Value, axis: Axis, method: Any, keepdims: bool, skip_nan: bool) -> Value:
    """With no method, this is the median, which NumPy computes as a mean."""
    rows = np.sort(as_rows(a, axis))
    rows = rows if rows.dtype.kind == "f" else rows.astype(float)
    if not rows.shape[-1]:  # no entries: NaN
        rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, 1)], constant_values=np.nan)
    last = rows.shape[-1] - 1
    position = quantile_position(rows, q, method=method or "linear", skip_nan=skip_nan)
    position = np.where(np.isnan(position), last, position)  # NaNs are sorted last
    below, above = np.floor(position), np.ceil(position)
    if isinstance(q, Handle) and method == "linear":  # at an entry, q needs a neighbour's slope
        final = np.maximum(np.sum(~np.isnan(rows), axis=-1) - 1, above)
        above = np.minimum(below + 1, final)
        below = np.maximum(above - 1, 0)
    grid = np.indices(rows.shape[:-1], sparse=True)
    low, high = (index(rows, *grid, i.astype(np.intp)) for i in (below, above))
    if method is None:
        result = (low + high) / 2
    elif method in ("lower", "higher", "nearest", "inverted_cdf", "closest_observation"):
        result = low.astype(a.dtype)
    else:
        result = low + (high - low) * (position - below)
        result = result.astype(np.result_type(rows.dtype, getattr(q, "dtype", q)))
    removed = tuple(np.ndim(q) + i for i in reduced_axes(a, axis))
    return np.expand_dims(result, removed) if keepdims else result


def _quantiles(whole: int, skip_nan: bool) -> Function:
    def quantile(
        a: Value, q: Value, axis: Axis = None, *, method: str = "linear", keepdims: bool = False
    ) -> Value:
        q = q if isinstance(q, int | float) else with_shape(q)
        return _quantile(with_shape(a), q / whole, axis, method, keepdims, skip_nan)

    return quantile


def _median(skip_nan: bool) -> Function:
    return lambda a, axis=None, *, keepdims=False: _quantile(a, 0.5, axis, None, keepdims, skip_nan)


REGISTRY[np.quantile], REGISTRY[np.nanquantile] = _quantiles(1, False), _quantiles(1, True)
REGISTRY[np.percentile], REGISTRY[np.nanpercentile] = _quantiles(100, False), _quantiles(100, True)
REGISTRY[np.median], REGISTRY[np.nanmedian] = _median(False), _median(True)
