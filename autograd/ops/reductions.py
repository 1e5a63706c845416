"""Operations that combine entries along axes. Their rules spread the gradient back out."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd.engine.rules import restore_axes, sum_rule
from autograd.graph import REGISTRY, Array, Function, Kind, Operation, Rule, Value
from autograd.ops.declare import built_in, operation
from autograd.ops.elementwise import divide_or_zero
from autograd.ops.rare.cumulative import change_of_other_products, product_before
from autograd.ops.rare.kinks import with_curvature
from autograd.ops.rare.masked import reduce_where, spread_where
from autograd.ops.selection import keep
from autograd.ops.shape import Axis
from autograd.support.operands import is_tracked, with_shape


def reduced_axes(x: Value, axis: Axis) -> tuple[int, ...]:
    ndim = len(x.shape)
    return tuple(range(ndim)) if axis is None or ndim == 0 else normalize_axis_tuple(axis, ndim)


def count(x: Value, axis: Axis) -> int:
    """How many entries of x go into each result."""
    return math.prod(x.shape[i] for i in reduced_axes(x, axis))


def as_rows(x: Value, axis: Axis) -> Value:
    """x with the reduced axes merged into one last axis."""
    axes = reduced_axes(x, axis)
    kept = [i for i in range(x.ndim) if i not in axes]
    moved = x if [*kept, *axes] == [*range(x.ndim)] else x.transpose(*kept, *axes)
    return moved if len(axes) == 1 else moved.reshape(*moved.shape[: len(kept)], count(x, axis))


def reduction(function: Any, rule: Rule, length_of: Any = None, **traits: Any) -> Operation:
    """Declare a reduction whose rule gets g and out already lined up with x.

    If the result is a length, `length_of(x, axis, ...)` is the gradient of half of its square.
    """

    def lined_up(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool, **more: Any) -> Value:
        gradient = rule(restore_axes(g, x, axis), restore_axes(out, x, axis), x, axis, **more)
        if length_of is None or not is_tracked(g) or (v := length_of(x, axis, **more)) is None:
            return gradient
        return with_curvature(gradient, g, out, v, lambda r: restore_axes(r, x, axis))

    lined_up.__wrapped__ = rule  # type: ignore[attr-defined]
    return _declare(function, lined_up, **traits)


def _declare(function: Any, rule: Rule, kind: Kind = "along_axis") -> Operation:
    op = built_in(function.__name__, function, rule, kind=kind)
    REGISTRY[function] = _with_options(function, op, skips_nan=False)
    if skipping := getattr(np, "nan" + op.name, None):  # np.nansum, np.nanmax and so on
        REGISTRY[skipping] = _with_options(function, op, skips_nan=True)
    return op


def _with_options(function: Function, op: Operation, skips_nan: bool) -> Function:
    """The operation takes all entries. A call that leaves some out goes to rare/masked.py."""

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
        over = {"axis": axis, "keepdims": keepdims}
        where = ~np.isnan(a) & where if skips_nan else where
        if function in (np.var, np.std):  # NumPy gives ddof and mean only to these
            if where is True and mean is None:
                return op.apply((a,), over | {"ddof": ddof})
            return spread_where(function, with_shape(a), where, ddof, mean, skips_nan, **over)
        if where is True and initial is None:
            return op.apply((a,), over)
        return reduce_where(function, with_shape(a), where, initial, skips_nan, **over)

    return reduce


def _mean_rule(g: Value, out: Value, x: Value, axis: Axis) -> Value:
    return np.broadcast_to(g / count(x, axis), x.shape)


def _var_rule(g: Value, out: Value, x: Value, axis: Axis, ddof: float) -> Value:
    return g * 2 * centered(x, axis=axis) / max(count(x, axis) - ddof, 0)


def _std_rule(g: Value, out: Value, x: Value, axis: Axis, ddof: float) -> Value:
    direction = unit_vector(centered(x, axis=axis), axis=axis)
    return g * direction / math.sqrt(max(count(x, axis) - ddof, 0))


def _share_among_ties(g: Value, out: Value, x: Value, axis: Axis) -> Value:
    winners = equals_extreme(x, out)
    ties = winners.astype(np.promote_types(g.dtype, np.float32)).sum(axis=axis, keepdims=True)
    return keep(g / ties, winners)


_declare(np.sum, sum_rule, kind="routing")
reduction(np.mean, _mean_rule, kind="routing")
reduction(np.prod, lambda g, out, x, axis: g * product_of_others(x, axis=reduced_axes(x, axis)))
reduction(np.max, _share_among_ties, kind="routing")
reduction(np.min, _share_among_ties, kind="routing")
REGISTRY[np.amax], REGISTRY[np.amin] = REGISTRY[np.max], REGISTRY[np.min]
reduction(np.var, _var_rule)
reduction(np.std, _std_rule, lambda x, axis, ddof: _var_rule(1, None, x, axis, ddof) / 2)


# The careful pieces that the rules above are made of


@operation(None)
def equals_extreme(x: Array, extreme: Array) -> Any:
    """Where x equals its maximum or minimum. If that is NaN, the NaNs made it so."""
    return (x == extreme) | np.isnan(x) if np.isnan(extreme).any() else x == extreme


@operation(lambda g, out, x, axis: centered(g, axis=axis), kind="along_axis")
def centered(x: Array, axis: Axis) -> Any:
    """x - mean(x), and exactly 0 for equal entries, whose mean may not round to their value."""
    if not x.size:
        return x
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - shifted.mean(axis=axis, keepdims=True)


def _unit_vector_rule(g: Value, out: Value, x: Value, axis: Axis) -> Value:
    across = g - out * (g * out).sum(axis=axis, keepdims=True)
    return divide_or_zero(across, (x * out).sum(axis=axis, keepdims=True))


@operation(_unit_vector_rule, kind="along_axis")
def unit_vector(x: Array, axis: Axis) -> Any:
    """x / norm(x), and 0 at 0. Scaling first keeps the squares in range."""
    scale = np.abs(x).max(axis=axis, keepdims=True, initial=0)
    scaled = x / np.where(scale == 0, 1, scale)
    return scaled / np.sqrt(np.maximum((scaled * scaled).sum(axis=axis, keepdims=True), 1))


def _on_one_axis(function: Function, axis: tuple[int, ...], *arrays: Value) -> Value:
    """Call a function that works along the first axis, with these axes merged into that one."""
    first = tuple(range(len(axis)))
    moved = [np.moveaxis(x, axis, first) for x in arrays]
    merged = (count(moved[0], first), *moved[0].shape[len(axis) :])
    result = function(*(x.reshape(merged) for x in moved))
    return np.moveaxis(result.reshape(moved[0].shape), first, axis)


# The Hessian of prod is symmetric, so the gradient is the change along g.
@operation(lambda g, out, x, axis: _on_one_axis(change_of_other_products, axis, x, g))
def product_of_others(x: Array, axis: tuple[int, ...]) -> Any:
    """prod(x) / x without dividing: the product before each entry times the product after it."""
    return _on_one_axis(lambda x: product_before(x) * product_before(x[::-1])[::-1], axis, x)
