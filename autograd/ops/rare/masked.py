"""Reductions that leave entries out: those with where=, and those that skip NaN."""

from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Value
from autograd.support.operands import with_shape

# For each reduction, the value that changes nothing, and the ufunc that combines two results.
NEUTRAL = {np.sum: 0, np.prod: 1, np.max: -np.inf, np.min: np.inf}
COMBINE = {np.sum: np.add, np.prod: np.multiply, np.max: np.maximum, np.min: np.minimum}


def reduce_where(
    function: Any, a: Value, where: Value, initial: Value, skips_nan: bool, **over: Any
) -> Value:
    """sum, prod, max, min or mean where `where` is true. `over` holds axis and keepdims."""
    if function is np.mean:
        a = a if a.dtype.kind == "f" else a.astype(float)
        return np.sum(a, where=where, **over) / _count(a, where, **over)
    neutral, combine = NEUTRAL[function], COMBINE[function]
    if np.isinf(neutral) and initial is None:
        if not skips_nan:
            raise ValueError(f"{function.__name__} with where= needs initial= too")
        if a.dtype.kind != "f" or not a.size:
            return function(a, **over)
        extreme = function(a, where=where, initial=neutral, **over)
        return np.where(np.any(where, **over), extreme, np.nan)
    dtype = a.dtype if np.isinf(neutral) else np.sum(np.zeros(0, a.dtype)).dtype  # of the result
    start = neutral if initial is None else with_shape(initial).astype(dtype)
    if where is not True:
        fill = start if np.isinf(neutral) and a.dtype.kind != "f" else neutral
        a = np.where(np.broadcast_to(where, a.shape), a, fill)
    if initial is not None and not a.size:  # max and min have no result of their own
        return np.sum(a, **over) + start
    changes_nothing = initial is None or (isinstance(initial, int | float) and initial == neutral)
    return function(a, **over) if changes_nothing else combine(function(a, **over), start)


def spread_where(
    function: Any, a: Value, where: Value, ddof: float, mean: Value, skips_nan: bool, **over: Any
) -> Value:
    """var or std where `where` is true."""
    mean = np.mean(a, over["axis"], keepdims=True, where=where) if mean is None else mean
    deviations = np.where(where, a - mean, 0)
    count = np.maximum(_count(deviations, where, **over) - ddof, 0)
    if function is np.var:
        spread = np.sum(deviations**2, **over) / count
    else:
        spread = REGISTRY[np.linalg.vector_norm](deviations, **over) / np.sqrt(count)
    return np.where(count > 0, spread, np.nan) if skips_nan and a.dtype.kind == "f" else spread


def _count(a: Value, where: Value, **over: Any) -> Value:
    return np.sum(np.broadcast_to(where, a.shape), **over).astype(a.dtype)


REGISTRY[np.nancumsum] = lambda a, axis=None: np.cumsum(np.where(np.isnan(a), 0, a), axis)
REGISTRY[np.nancumprod] = lambda a, axis=None: np.cumprod(np.where(np.isnan(a), 1, a), axis)
