"""Running totals along an axis: each result depends on the entries up to its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.graph import Value
from autograd.ops.declare import built_in
from autograd.ops.selection import keep
from autograd.support.registry import REGISTRY


def _shifted(x: Value, steps: int, fill: int) -> Value:
    """Move the entries later along the first axis, and fill the places that they leave."""
    return np.concatenate([np.full(x[:steps].shape, fill, x.dtype), x[:-steps]])


def _recurrence(factors: Value, terms: Value, times: Callable[..., Value]) -> Value:
    """y[i] = terms[i] + factors[i] * y[i - 1]. Each round doubles how far back y has looked."""
    steps = 1
    while steps < len(terms):
        terms = terms + times(_shifted(terms, steps, 0), factors)
        factors = factors * _shifted(factors, steps, 0)
        steps *= 2
    return terms


def _times_unless_zero(g: Value, factor: Value) -> Value:
    """So that a NaN in an entry whose results are not used does not reach the earlier entries."""
    return g * np.where((g == 0) & ~np.isfinite(factor), 0, factor)


def _cumprod_rule(g: Value, out: Value, x: Value) -> Value:
    """The product before each entry, times all that it gains later. Nothing is divided by x."""
    gains = _recurrence(_shifted(x[::-1], 1, 0), g[::-1], _times_unless_zero)[::-1]
    return _times_unless_zero(gains, _shifted(out, 1, 1))


def _running_extreme_rule(g: Value, out: Value, x: Value) -> Value:
    """Each result shares its gradient among the entries so far that equal it."""
    winners, unchanged = x == out, out == _shifted(out, 1, 0)
    ties = _recurrence(unchanged, winners.astype(g.dtype), keep)
    shares = g / np.maximum(ties, 1)
    return keep(_recurrence(_shifted(unchanged[::-1], 1, 0), shares[::-1], keep)[::-1], winners)


def _running(name: str, function: Any, rule: Callable[..., Value], **traits: Any) -> Any:
    """Declare an operation whose rule is written for the first axis."""

    def on_any_axis(g: Value, out: Value, x: Value, axis: int) -> Value:
        return rule(*(np.swapaxes(v, 0, axis) for v in (g, out, x))).swapaxes(0, axis)

    return built_in(name, function, on_any_axis, **traits)


cumsum = built_in(
    "cumsum",
    np.cumsum,
    lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis),
    kind="routing",
)
cumprod = _running("cumprod", np.cumprod, _cumprod_rule)
cummax = _running("cummax", np.maximum.accumulate, _running_extreme_rule, kind="routing")
cummin = _running("cummin", np.minimum.accumulate, _running_extreme_rule, kind="routing")


def _flat_by_default(op: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, axis=None: (
        op(a.ravel(), axis=0) if axis is None or a.ndim == 0 else op(a, axis=axis)
    )


def _with_initial(function: Any, initial: int) -> Callable[..., Value]:
    def running(x: Value, *, axis: int | None = None, include_initial: bool = False) -> Value:
        if axis is None and x.ndim > 1:
            raise ValueError(f"an array of {x.ndim} axes needs an axis to accumulate along")
        result = function(x, axis)
        if not include_initial:
            return result
        widths = np.zeros((result.ndim, 2), int)
        widths[axis or 0, 0] = 1
        return np.pad(result, widths, constant_values=initial)

    return running


REGISTRY[np.cumsum] = _flat_by_default(cumsum)
REGISTRY[np.cumprod] = _flat_by_default(cumprod)
REGISTRY[np.cumulative_sum] = _with_initial(np.cumsum, 0)
REGISTRY[np.cumulative_prod] = _with_initial(np.cumprod, 1)
