"""Operations that combine entries along axes. Their rules spread the gradient back out."""

# Rules name operations that are declared further down.
# mypy: disable-error-code="has-type"

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd.graph import Operation, Value
from autograd.ops.declare import built_in, implements, operation
from autograd.ops.elementwise import divide_or_zero
from autograd.ops.selection import keep
from autograd.support.arrays import Array
from autograd.support.protocols import REGISTRY, unsupported

Axis: TypeAlias = int | tuple[int, ...] | None


def reduced_axes(x: Value, axis: Axis) -> tuple[int, ...]:
    if axis is None or x.ndim == 0:
        return tuple(range(x.ndim))
    return normalize_axis_tuple(axis, x.ndim)


def count(x: Value, axis: Axis) -> int:
    """How many entries of x go into each result."""
    return math.prod(x.shape[i] for i in reduced_axes(x, axis))


def restore_axes(reduced: Value, x: Value, axis: Axis) -> Value:
    """Put the reduced axes back with length 1, so that a result lines up with x."""
    axes = reduced_axes(x, axis)
    return reduced.reshape(tuple(1 if i in axes else n for i, n in enumerate(x.shape)))


def reduction(function: Any, rule: Callable[..., Value], **traits: Any) -> Operation:
    """Declare a reduction whose rule gets g and out already lined up with x."""

    def lined_up(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool, **more: Any) -> Value:
        return rule(restore_axes(g, x, axis), restore_axes(out, x, axis), x, axis, **more)

    lined_up.__wrapped__ = rule  # type: ignore[attr-defined]
    traits.setdefault("kind", "along_axis")
    op = built_in(function.__name__, function, lined_up, **traits)
    REGISTRY[function] = lambda a, axis=None, *, keepdims=False: op(a, axis=axis, keepdims=keepdims)
    return op


def _share_among_ties(g: Value, out: Value, x: Value, axis: Axis) -> Value:
    winners = equals_extreme(x, out)
    ties = winners.astype(np.promote_types(g.dtype, np.float32)).sum(axis=axis, keepdims=True)
    return keep(g / ties, winners)


reduction(np.sum, lambda g, out, x, axis: np.broadcast_to(g, x.shape), kind="routing")
reduction(
    np.mean, lambda g, out, x, axis: np.broadcast_to(g / count(x, axis), x.shape), kind="routing"
)
reduction(np.prod, lambda g, out, x, axis: g * product_of_others(x, axis=reduced_axes(x, axis)))
reduction(np.max, _share_among_ties, kind="routing")
reduction(np.min, _share_among_ties, kind="routing")
REGISTRY[np.amax], REGISTRY[np.amin] = REGISTRY[np.max], REGISTRY[np.min]

var = reduction(
    np.var,
    lambda g, out, x, axis, ddof: g * 2 * centered(x, axis=axis) / max(count(x, axis) - ddof, 0),
)
std = reduction(
    np.std,
    lambda g, out, x, axis, ddof: (
        g
        * unit_vector(centered(x, axis=axis), axis=axis)
        / math.sqrt(max(count(x, axis) - ddof, 0))
    ),
)


def _with_ddof(op: Operation) -> Callable[..., Value]:
    return lambda a, axis=None, *, ddof=0, keepdims=False: op(
        a, axis=axis, keepdims=keepdims, ddof=ddof
    )


REGISTRY[np.var], REGISTRY[np.std] = _with_ddof(var), _with_ddof(std)


def _norm_rule(g: Value, out: Value, x: Value, axis: Axis, ord: float | None) -> Value:
    if ord is None:
        return g * unit_vector(x, axis=axis)
    return g * np.sign(x) * np.where(x == 0, 1, divide_or_zero(abs(x), out)) ** (ord - 1)


norm = reduction(np.linalg.norm, _norm_rule)


@implements(np.linalg.norm)
def _norm(x: Value, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Value:
    axes = reduced_axes(x, axis)
    largest = np.max if ord in (1, np.inf) else np.min
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return norm(x, axis=axis, keepdims=keepdims, ord=None)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        result = largest(abs(x).sum(summed, keepdims=True), compared, keepdims=True)
        return result if keepdims else np.squeeze(result, axes)
    if len(axes) != 1 or isinstance(ord, str) or ord == 0:
        raise unsupported(f"norm with ord={ord!r} over {len(axes)} axes")
    if abs(ord) == np.inf:
        return largest(abs(x), axis, keepdims=keepdims)
    if ord == 1:
        return np.sum(abs(x), axis, keepdims=keepdims)
    return norm(x, axis=axis, keepdims=keepdims, ord=ord)


cumsum = built_in(
    "cumsum",
    np.cumsum,
    lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis),
    kind="routing",
)


@implements(np.cumsum)
def _cumsum(a: Value, axis: int | None = None) -> Value:
    return cumsum(a.ravel(), axis=0) if axis is None or a.ndim == 0 else cumsum(a, axis=axis)


def _sort_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    rank = np.argsort(np.argsort(x, axis=axis), axis=axis)
    return np.take_along_axis(mean_over_ties(g, out, axis=axis), rank, axis)


sort = built_in("sort", np.sort, _sort_rule, kind="routing")


@implements(np.sort)
def _sort(a: Value, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Value:
    return sort(a.ravel(), axis=0) if axis is None else sort(a, axis=axis)


@implements(np.diff)
def _diff(a: Value, n: int = 1, axis: int = -1) -> Value:
    if n < 0:
        raise ValueError(f"diff needs an order n of at least 0, not {n}")
    before = (slice(None),) * normalize_axis_tuple(axis, a.ndim)[0]
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[*before, 1:], a[*before, :-1])
    return a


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


def _product_of_others_rule(g: Value, out: Value, x: Value, axis: tuple[int, ...]) -> Value:
    last = tuple(range(-len(axis), 0))
    g, x = np.moveaxis(g, axis, last), np.moveaxis(x, axis, last)
    n = count(x, last)
    rows = (*x.shape[: x.ndim - len(axis)], 1, n)
    own = np.eye(n, dtype=bool)
    without_both = product_of_others(np.where(own, 1, x.reshape(rows)), axis=(len(rows) - 1,))
    total = keep(without_both * g.reshape(rows), ~own).sum(axis=-1)
    return np.moveaxis(total.reshape(x.shape), last, axis)


@operation(_product_of_others_rule)
def product_of_others(x: Array, axis: tuple[int, ...]) -> Any:
    """prod(x) / x without dividing: the product before each entry times the product after it."""
    if not x.size:
        return x
    last = tuple(range(-len(axis), 0))
    moved = np.moveaxis(np.asarray(x), axis, last)
    rows = moved.reshape(*moved.shape[: moved.ndim - len(axis)], -1)
    before, after = np.ones_like(rows), np.ones_like(rows)
    before[..., 1:] = np.cumprod(rows[..., :-1], axis=-1)
    after[..., :-1] = np.cumprod(rows[..., :0:-1], axis=-1)[..., ::-1]
    return np.moveaxis((before * after).reshape(moved.shape), last, axis)


@operation(lambda g, out, x, ordered, axis: mean_over_ties(g, ordered, axis=axis), None)
def mean_over_ties(x: Array, ordered: Array, axis: int) -> Any:
    """Average x over each run of equal entries in `ordered`."""
    rows, ordered = np.moveaxis(x, axis, -1), np.moveaxis(ordered, axis, -1)
    starts = np.ones(rows.shape, bool)
    starts[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    run = np.cumsum(starts) - 1
    means = np.bincount(run, rows.ravel()) / np.bincount(run)
    return np.moveaxis(means[run].reshape(rows.shape), -1, axis).astype(x.dtype)
