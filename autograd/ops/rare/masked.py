"""Reductions that leave entries out: those with where=, and those that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.graph import Value
from autograd.ops.shape import Axis
from autograd.support.operands import with_shape
from autograd.support.registry import REGISTRY

# For each reduction, the value that changes nothing, and the ufunc that combines two results.
NEUTRAL: dict[Any, tuple[float, Any]] = {
    np.sum: (0, np.add),
    np.prod: (1, np.multiply),
    np.max: (-np.inf, np.maximum),
    np.min: (np.inf, np.minimum),
}


def reduce_where(
    function: Any, a: Value, axis: Axis, keepdims: bool, where: Value, initial: Value
) -> Value:
    """sum, prod, max, min or mean of the entries where `where` is true."""
    a = with_shape(a)
    if function is np.mean:
        a = a if a.dtype.kind == "f" else a.astype(float)
        return np.sum(a, axis, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)
    neutral, combine = NEUTRAL[function]
    if np.isinf(neutral) and initial is None:
        raise ValueError(f"{function.__name__} with where= needs initial= too")
    dtype = a.dtype if np.isinf(neutral) else np.sum(np.zeros(0, a.dtype)).dtype  # of the result
    start = neutral if initial is None else with_shape(initial).astype(dtype)
    if where is not True:
        fill = start if np.isinf(neutral) and a.dtype.kind != "f" else neutral
        a = np.where(np.broadcast_to(where, a.shape), a, fill)
    if initial is not None and not a.size:  # max and min have no result of their own
        return np.sum(a, axis, keepdims=keepdims) + start
    result = function(a, axis, keepdims=keepdims)
    changes_nothing = initial is None or (isinstance(initial, int | float) and initial == neutral)
    return result if changes_nothing else combine(result, start)


def spread_where(
    function: Any, a: Value, axis: Axis, keepdims: bool, where: Value, ddof: float, mean: Value
) -> Value:
    """var or std of the entries where `where` is true."""
    a = with_shape(a)
    mean = np.mean(a, axis, keepdims=True, where=where) if mean is None else mean
    deviations = np.where(where, a - mean, 0)
    count = np.maximum(_count(deviations, axis, keepdims, where) - ddof, 0)
    if function is np.var:
        return np.sum(deviations**2, axis, keepdims=keepdims) / count
    length = REGISTRY[np.linalg.vector_norm](deviations, axis=axis, keepdims=keepdims)
    return length / np.sqrt(count)


def _count(a: Value, axis: Axis, keepdims: bool, where: Value) -> Value:
    return np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims).astype(a.dtype)


def _skipping_nan(function: Any) -> Callable[..., Value]:
    def reduce(
        a: Value,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        where: Value = True,
        initial: Value = None,
        ddof: float = 0,
        mean: Value = None,
    ) -> Value:
        present = ~np.isnan(a) & where
        if function in (np.var, np.std):
            spread = spread_where(function, a, axis, keepdims, present, ddof, mean)
            is_defined = np.sum(present, axis, keepdims=keepdims) > ddof
            return np.where(is_defined, spread, np.nan) if a.dtype.kind == "f" else spread
        if function not in (np.max, np.min) or initial is not None:
            return reduce_where(function, a, axis, keepdims, present, initial)
        if a.dtype.kind != "f" or not a.size:
            return function(a, axis, keepdims=keepdims)
        extreme = reduce_where(function, a, axis, keepdims, present, NEUTRAL[function][0])
        return np.where(np.any(present, axis, keepdims=keepdims), extreme, np.nan)

    return reduce


for _function in (np.sum, np.prod, np.max, np.min, np.mean, np.var, np.std):
    REGISTRY[getattr(np, "nan" + _function.__name__)] = _skipping_nan(_function)
REGISTRY[np.nancumsum] = lambda a, axis=None: np.cumsum(np.where(np.isnan(a), 0, a), axis)
REGISTRY[np.nancumprod] = lambda a, axis=None: np.cumprod(np.where(np.isnan(a), 1, a), axis)
