"""Running totals along an axis: each result depends on the entries up to its own."""

from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Function, Value
from autograd.ops.declare import built_in
from autograd.ops.selection import keep


def _shifted(x: Value, fill: int) -> Value:
    """Move the entries one place later along the first axis, and fill the first place."""
    return np.concatenate([np.full(x[:1].shape, fill, x.dtype), x[:-1]])


def _recurrence(factors: Value, terms: Value, times: Function) -> Value:
    """y[i] = terms[i] + factors[i] * y[i - 1]. Two steps at once halve the problem."""
    if (n := len(terms)) < 2:
        return terms
    pairs = terms[1::2] + times(terms[:-1:2], factors[1::2])
    odd = _recurrence(factors[1::2] * factors[:-1:2], pairs, times)
    even = terms[2::2] + times(odd[: (n - 1) // 2], factors[2::2])
    i = np.arange(n)
    return np.concatenate([terms[:1], even, odd])[i // 2 + i % 2 * ((n + 1) // 2)]


def _times_unless_zero(g: Value, factor: Value) -> Value:
    """So that a NaN in an entry whose results are not used does not reach the earlier entries."""
    return g * np.where((g == 0) & ~np.isfinite(factor), 0, factor)


def _cumsum_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    return np.flip(np.cumsum(np.flip(g, axis), axis), axis)


def _cumprod_rule(g: Value, out: Value, x: Value) -> Value:
    """The product before each entry, times all that it gains later. Nothing is divided by x."""
    gains = _recurrence(_shifted(x[::-1], 0), g[::-1], _times_unless_zero)[::-1]
    return _times_unless_zero(gains, _shifted(out, 1))


def product_before(x: Value) -> Value:
    """For each entry, the product of the earlier ones."""
    return np.cumprod(_shifted(x, 1), axis=0)


def change_of_other_products(x: Value, step: Value) -> Value:
    """How the product of all entries but one changes along the step. Nothing is divided by x."""

    def from_earlier_entries(x: Value, step: Value) -> Value:
        changes = _recurrence(x, _times_unless_zero(step, product_before(x)), _times_unless_zero)
        return _times_unless_zero(_shifted(changes, 0), product_before(x[::-1])[::-1])

    return from_earlier_entries(x, step) + from_earlier_entries(x[::-1], step[::-1])[::-1]


def _running_extreme_rule(g: Value, out: Value, x: Value) -> Value:
    """Each result shares its gradient among the entries so far that equal it."""
    winners, unchanged = x == out, out == _shifted(out, 0)
    ties = _recurrence(unchanged, winners.astype(g.dtype), keep)
    shares = g / np.maximum(ties, 1)
    return keep(_recurrence(_shifted(unchanged[::-1], 0), shares[::-1], keep)[::-1], winners)


def _running(name: str, function: Any, rule: Function, **traits: Any) -> Any:
    """Declare an operation whose rule is written for the first axis."""

    def on_any_axis(g: Value, out: Value, x: Value, axis: int) -> Value:
        return rule(*(np.swapaxes(v, 0, axis) for v in (g, out, x))).swapaxes(0, axis)

    return built_in(name, function, on_any_axis, **traits)


cumsum = built_in("cumsum", np.cumsum, _cumsum_rule, kind="routing")
cumprod = _running("cumprod", np.cumprod, _cumprod_rule)
cummax = _running("cummax", np.maximum.accumulate, _running_extreme_rule, kind="routing")
cummin = _running("cummin", np.minimum.accumulate, _running_extreme_rule, kind="routing")


def _flat_by_default(op: Function) -> Function:
    return lambda a, axis=None: (
        op(a.ravel(), axis=0) if axis is None or a.ndim == 0 else op(a, axis=axis)
    )


def _with_initial(function: Any, initial: int) -> Function:
    def running(x: Value, *, axis: int | None = None, include_initial: bool = False) -> Value:
        if axis is None and x.ndim > 1:
            raise ValueError(f"an array of {x.ndim} axes needs an axis to accumulate along")
        result = function(x, axis)
        return np.insert(result, 0, initial, axis) if include_initial else result

    return running


REGISTRY[np.cumsum] = _flat_by_default(cumsum)
REGISTRY[np.cumprod] = _flat_by_default(cumprod)
REGISTRY[np.cumulative_sum] = _with_initial(np.cumsum, 0)
REGISTRY[np.cumulative_prod] = _with_initial(np.cumprod, 1)
