"""Functions that repeat or pick their input's entries: tiles, diagonals, padding and windows."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from autograd.graph import REGISTRY, Array, Function, Value
from autograd.ops.declare import built_in, implements, operation
from autograd.ops.indexing import scatter_add
from autograd.ops.shape import blank
from autograd.support.operands import holds_tensor, with_shape
from autograd.support.refusals import unsupported
from autograd.support.trees import leaves, rebuild


def copying(function: Any) -> Any:
    """Declare a NumPy function whose result is only copies of its input's entries.

    Applied to the entries' positions, the function itself says where each copy came from.
    """

    def rule(g: Value, out: Value, x: Value, **options: Any) -> Value:
        source = np.asarray(function(np.arange(x.size).reshape(x.shape), **options))
        return scatter_add(g, source, shape=(x.size,), lengths=(2,)).reshape(x.shape)

    drops = function in (np.diagonal, np.repeat)
    return built_in(function.__name__, function, rule, kind="routing", drops=drops)


tile, repeat, diagonal, pad = map(copying, (np.tile, np.repeat, np.diagonal, np.pad))

REGISTRY[np.diagflat] = lambda v, k=0: np.diag(np.ravel(v), k)
REGISTRY[np.tile] = lambda A, reps: tile(A, reps=np.asarray(reps).tolist())
REGISTRY[np.repeat] = lambda a, repeats, axis=None: repeat(
    a, repeats=np.asarray(repeats).tolist(), axis=axis
)


@implements(np.diagonal)
def _diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return diagonal(a, offset=offset, axis1=axis1, axis2=axis2)


@implements(np.trace)
def _trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return _diagonal(a, offset, axis1, axis2).sum(axis=-1)


diag = built_in("diag", np.diag, lambda g, out, v, k: np.diag(g, k), kind="routing")


@implements(np.diag)
def _diag(v: Value, k: int = 0) -> Value:
    return _diagonal(v, k) if v.ndim == 2 else diag(v, k=k)


def _unpad(g: Value, out: Value, x: Value, pad_width: Any, constant_values: Any) -> Value:
    return g[tuple(slice(before, before + n) for (before, _), n in zip(pad_width, x.shape))]


constant_pad = built_in("pad", np.pad, _unpad, key="constant_pad", kind="routing")


@implements(np.pad)
def _pad(
    array: Value, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Value:
    if isinstance(pad_width, dict):
        raise unsupported("pad with a dict of widths")
    if not array.ndim:
        return array.copy()
    widths = np.broadcast_to(np.asarray(pad_width), (array.ndim, 2)).tolist()
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return pad(array, pad_width=widths, mode=mode)
    if mode != "constant":
        raise unsupported(f"pad with mode={mode!r}")
    if holds_tensor(constant_values):
        fills = with_shape(constant_values).astype(array.dtype)
        return copy_entries(lambda a, fills: np.pad(a, widths, constant_values=fills), array, fills)
    fill = np.asarray(constant_values).tolist()
    return constant_pad(array, pad_width=widths, constant_values=fill)


def copy_entries(function: Function, *arrays: Value) -> Value:
    """function(*arrays), for any function whose result holds only their entries and zeros.

    Applied to the entries' positions, the function itself says where each copy comes from.
    """
    blanks = (np.zeros(x.shape, x.dtype) if holds_tensor(x) else x for x in arrays)
    dtype = function(*blanks).dtype
    parts = [with_shape(x) for x in arrays]
    starts = itertools.accumulate((x.size for x in parts), initial=1)  # position 0 holds a zero
    counted = (start + np.arange(x.size).reshape(x.shape) for start, x in zip(starts, parts))
    positions = (np.full_like(blank(x), n, int) for x, n in zip(parts, counted))  # in x's layout
    entries = np.concatenate([np.zeros(1, dtype), *parts], axis=None)
    return (entries if entries.dtype == dtype else entries.astype(dtype))[function(*positions)]


@implements(np.delete)
def _delete(arr: Value, obj: Any, axis: int | None = None) -> Value:
    return copy_entries(lambda arr: np.delete(arr, _numbers(obj), axis), arr)


@implements(np.insert)
def _insert(arr: Value, obj: Any, values: Value, axis: int | None = None) -> Value:
    return copy_entries(lambda arr, new: np.insert(arr, _numbers(obj), new, axis), arr, values)


@implements(np.block)
def _block(arrays: Any) -> Value:
    return copy_entries(lambda *blocks: np.block(rebuild(arrays, blocks)), *leaves(arrays))


def _numbers(x: Value) -> Any:
    return np.asarray(x) if holds_tensor(x) else x


REGISTRY[np.resize] = lambda a, new_shape: copy_entries(lambda a: np.resize(a, new_shape), a)


# Sliding windows. An entry that lies in several windows gets the gradient of each.


@operation(lambda g, out, x, size, axis: overlap_add(g, axis=axis), kind="routing")
def windows(x: Array, size: int, axis: int) -> Any:
    """Each run of `size` entries along the axis. The position in the run is a new last axis."""
    return sliding_window_view(x, size, axis)


@operation(lambda g, out, x, axis: windows(g, size=x.shape[-1], axis=axis), kind="routing")
def overlap_add(x: Value, axis: int) -> Any:
    """Put each window back in its place, and add where they overlap."""
    *shape, size = x.shape
    count, before = shape[axis], (slice(None),) * axis
    shape[axis] = count + size - 1
    # The same memory order as x, so that each addition reads and writes in sequence.
    total = np.zeros_like(x[..., 0], shape=shape) if size else np.zeros(shape, x.dtype)
    if size <= count:
        for offset in range(size):
            total[*before, offset : offset + count] += x[..., offset]
    else:  # a few long windows
        for start in range(count):
            total[*before, start : start + size] += np.moveaxis(x[*before, start], -1, axis)
    return total


@implements(sliding_window_view)
def _sliding_window_view(x: Value, window_shape: Any, axis: Any = None) -> Value:
    sizes = np.atleast_1d(window_shape).tolist()
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    if len(sizes) != len(axes):
        raise ValueError(f"window_shape {window_shape} needs one size for each of {len(axes)} axes")
    for size, one_axis in zip(sizes, axes):
        x = windows(x, size=size, axis=one_axis)
    return x
