"""A ufunc's reduce, accumulate and outer. One with no operation of its own is applied in a loop."""

import functools
import itertools
from typing import Any

import numpy as np

from autograd.engine.rules import restore_axes
from autograd.graph import REGISTRY, Value
from autograd.ops.declare import implements
from autograd.ops.indexing import index, scatter_add
from autograd.ops.rare.cumulative import cummax, cummin
from autograd.ops.rare.masked import COMBINE
from autograd.ops.reductions import as_rows
from autograd.ops.shape import Axis
from autograd.ops.softmax import logsumexp
from autograd.support.operands import with_shape
from autograd.support.refusals import INTO_PLAIN_ARRAY, unsupported
from autograd.support.views import in_c_order

REDUCE: dict[Any, Any] = {ufunc: REGISTRY[function] for function, ufunc in COMBINE.items()}
REDUCE |= {np.fmax: REGISTRY[np.nanmax], np.fmin: REGISTRY[np.nanmin]}
ACCUMULATE: dict[Any, Any] = {np.add: np.cumsum, np.multiply: np.cumprod}
ACCUMULATE |= {np.maximum: cummax, np.minimum: cummin}


def _keeps_floats(ufunc: Any, array: Value) -> bool:
    return array.dtype.kind == "f" and "dd->d" in ufunc.types


@implements(np.ufunc.reduce)
def _reduce(
    ufunc: Any,
    array: Value,
    axis: Axis = 0,
    keepdims: bool = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    array = with_shape(array)
    if ufunc in REDUCE:
        return REDUCE[ufunc](array, axis, keepdims=keepdims, initial=initial, where=where)
    if ufunc in (np.logical_and, np.logical_or) and initial is None:
        test: Any = np.all if ufunc is np.logical_and else np.any
        return test(array, axis, keepdims=keepdims, where=where)
    if ufunc is np.logaddexp:
        kept = array if where is True else np.where(where, array, -np.inf)
        total = logsumexp(kept, axis, keepdims)
        return total if initial is None else np.logaddexp(total, initial)
    rows = as_rows(array, axis)
    items = [*np.moveaxis(rows, -1, 0)]
    if (start := ufunc.identity if initial is None else initial) is not None:
        items.insert(0, np.broadcast_to(with_shape(start).astype(rows.dtype), rows.shape[:-1]))
    if where is not True or not items or not _keeps_floats(ufunc, array):
        raise unsupported(f"{ufunc.__name__}.reduce with these arguments")
    result = functools.reduce(ufunc, items[1:], items[0].copy())
    return restore_axes(result, array, axis) if keepdims else result


@implements(np.ufunc.accumulate)
def _accumulate(ufunc: Any, array: Value, axis: int = 0) -> Value:
    if ufunc in ACCUMULATE:
        return ACCUMULATE[ufunc](array, axis=axis)
    if not _keeps_floats(ufunc, array):
        raise unsupported(f"{ufunc.__name__}.accumulate of {array.dtype}")
    rows = np.moveaxis(array, axis, 0)
    if len(rows) and ufunc not in (np.logaddexp, np.logaddexp2):
        return np.stack([*itertools.accumulate(rows, ufunc)], axis)
    for doublings in range(len(rows).bit_length()):  # each round looks twice as far back
        steps = 2**doublings
        rows = np.concatenate([rows[:steps], ufunc(rows[:-steps], rows[steps:])])
    return in_c_order(np.moveaxis(rows, 0, axis))


@implements(np.ufunc.reduceat)
def _reduceat(ufunc: Any, array: Value, indices: Any, axis: int = 0) -> Value:
    rows, starts = np.moveaxis(array, axis, 0), np.asarray(indices).tolist()
    spans = zip(starts, [*starts[1:], len(rows)])
    results = [ufunc.reduce(rows[a:b]) if a < b else rows[a] for a, b in spans]
    return np.stack(results, axis) if results else np.take(array, [], axis)


@implements(np.ufunc.outer)
def _outer(ufunc: Any, a: Value, b: Value) -> Value:
    a, b = with_shape(a), with_shape(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


@implements(np.ufunc.at)
def _at(ufunc: Any, a: Value, indices: Any, b: Value = None) -> None:
    """Like `a[indices] += b`, but a place that is named twice gets both of its values."""
    if isinstance(a, np.ndarray):
        raise unsupported(f"{ufunc.__name__}.at on a plain array", INTO_PLAIN_ARRAY)
    key = indices if isinstance(indices, tuple) else (indices,)
    places = np.ravel(index(np.arange(a.size).reshape(a.shape), *key))
    operands = [] if b is None else [np.broadcast_to(with_shape(b), np.shape(a[key])).ravel()]
    if ufunc in (np.add, np.subtract):
        sums = scatter_add(*operands, places, shape=(a.size,), lengths=(2,))
        a[...] = ufunc(a, sums.reshape(a.shape))
        return
    flat, waiting = a.flatten(), np.arange(len(places))
    while len(waiting):  # each round takes the first use of every place
        now = waiting[np.unique(places[waiting], return_index=True)[1]]
        flat[places[now]] = ufunc(flat[places[now]], *(x[now] for x in operands))
        waiting = np.setdiff1d(waiting, now)
    a[...] = flat.reshape(a.shape)
