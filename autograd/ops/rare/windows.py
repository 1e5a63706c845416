"""Sliding windows. An entry that lies in several windows gets the gradient of each."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from autograd.graph import Value
from autograd.ops.declare import implements, operation
from autograd.support.arrays import Array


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
