"""Operations that choose between values. What was not chosen gets no gradient, not even NaN."""

from typing import Any

import numpy as np

from autograd.graph import Array, Value
from autograd.ops.declare import both_ways, built_in, implements, operation, ufunc


@operation(lambda g, out, x, share: keep(g, share), None, kind="selection")
def keep(x: Array, share: Array) -> Any:
    """x * share, but exactly 0 where the share is 0, even if x is infinite or NaN."""
    x, share = np.asarray(x), np.asarray(share)
    if share.dtype != bool:
        return np.where(share == 0, 0, x * share)
    if x.itemsize > 8 or not share.ndim:
        return np.where(share, x, 0)
    # Multiplying the bits as integers does the same without a branch: ten times as fast.
    return (x.view(f"i{x.itemsize}") * share).view(x.dtype)


where = built_in(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: keep(g, condition),
    lambda g, out, condition, a, b: keep(g, np.logical_not(condition)),
    kind="selection",
)


@implements(np.where)
def _where(condition: Value, *branches: Value) -> Value:
    if not branches:
        return np.nonzero(condition)
    is_mask = getattr(condition, "dtype", None) == np.bool_
    return where(condition if is_mask else np.not_equal(condition, 0), *branches)


@operation(None)
def share_of_maximum(a: Array, b: Array) -> Any:
    """1 where a is the larger, 0 where b is, and a half for a tie."""
    return np.logical_not(a < b) - np.float32(0.5) * (a == b)


def _maximum_rule(g: Value, out: Value, a: Value, b: Value) -> Value:
    return keep(g, share_of_maximum(a, b))


for_a, for_b = both_ways(_maximum_rule)
ufunc(np.maximum, for_a, for_b, kind="selection")
ufunc(np.minimum, for_b, for_a, kind="selection")  # it chooses the other one

clip = built_in(
    "clip",
    np.clip,
    lambda g, out, x, low, high: keep(g, (x > low) & (x < high)),
    lambda g, out, x, low, high: keep(g, (x <= low) & (low < high)),
    lambda g, out, x, low, high: keep(g, (x >= high) | (low >= high)),
    kind="selection",
)


@implements(np.clip)
def _clip(
    a: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None
) -> Value:
    limits = np.iinfo(a.dtype) if np.dtype(getattr(a, "dtype", float)).kind in "iu" else None
    low = next(x for x in (a_min, min, limits.min if limits else -np.inf) if x is not None)
    high = next(x for x in (a_max, max, limits.max if limits else np.inf) if x is not None)
    return clip(a, low, high)
