"""Operations that rearrange entries. Each rule moves the gradient back the way the entries came."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd.graph import REGISTRY, Array, Function, Handle, Value
from autograd.ops.declare import built_in, implements, operation
from autograd.support.errors import describe
from autograd.support.filling import fillable
from autograd.support.operands import with_shape
from autograd.support.refusals import unsupported
from autograd.support.views import in_memory

Axis: TypeAlias = int | tuple[int, ...] | None


def blank(x: Value) -> Value:
    """A stand-in for x, on which NumPy can work out a shape and check the arguments."""
    return np.empty_like(x._node.value if isinstance(x, Handle) else x)


def along(axis: int, ndim: int, key: Any) -> tuple[Any, ...]:
    """An index that applies key to one axis."""
    return (*(slice(None),) * normalize_axis_index(axis, ndim), key)


@operation(lambda g, out, x, shape: g.reshape(x.shape), kind="routing")
def reshape(x: Array, shape: Any) -> Any:
    return x.reshape(shape)


def _transpose_rule(g: Value, out: Value, x: Value, axes: tuple[int, ...]) -> Value:
    return g.transpose(tuple(axes.index(i) for i in range(len(axes))))


def _roll_rule(g: Value, out: Value, x: Value, shift: Any, axis: Axis) -> Value:
    return np.roll(g, np.negative(shift).tolist(), axis)


transpose = built_in("transpose", np.transpose, _transpose_rule, kind="routing")
# The engine already sums over broadcast axes.
broadcast_to = built_in("broadcast_to", np.broadcast_to, lambda g, out, x, shape: g, kind="routing")
flip = built_in("flip", np.flip, lambda g, out, x, axis: np.flip(g, axis), kind="routing")
roll = built_in("roll", np.roll, _roll_rule, kind="routing")
tril = built_in("tril", np.tril, lambda g, out, x, k: np.tril(g, k), kind="routing", drops=True)
triu = built_in("triu", np.triu, lambda g, out, x, k: np.triu(g, k), kind="routing", drops=True)

REGISTRY[np.broadcast_to] = lambda array, shape: broadcast_to(array, shape=shape)
REGISTRY[np.flip] = lambda m, axis=None: flip(m, axis=axis)
REGISTRY[np.roll] = lambda a, shift, axis=None: roll(a, shift=np.asarray(shift).tolist(), axis=axis)
REGISTRY[np.tril] = lambda m, k=0: tril(m, k=k)
REGISTRY[np.triu] = lambda m, k=0: triu(m, k=k)


@implements(np.reshape)
def _reshape(a: Value, shape: Any, order: str = "C", *, copy: bool | None = None) -> Value:
    if copy is not None:
        np.reshape(blank(a), shape, order, copy=copy)  # type: ignore[call-overload]  # it may refuse
        return _reshape(a.copy(order) if copy else a, shape, order)
    if order == "F" or (order == "A" and a.flags.fnc):
        return reshape(a.T, shape=blank(a).reshape(shape).shape[::-1]).T
    if order not in ("C", "A"):
        raise unsupported(f"reshape or ravel with order={order!r}", 'Use "C" or "F".')
    return reshape(a, shape=shape)


@implements(np.transpose)
def _transpose(a: Value, axes: Any = None) -> Value:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return transpose(a, axes=tuple(order))


def _as_reshape(function: Function) -> Function:
    return lambda a, *args, **kwargs: reshape(a, shape=function(blank(a), *args, **kwargs).shape)


def _as_transpose(function: Function) -> Function:
    # When axis i has length i, the shape that NumPy returns spells out the permutation.
    return lambda a, *args, **kwargs: transpose(
        a, axes=function(np.empty(tuple(range(a.ndim))), *args, **kwargs).shape
    )


@implements(np.ravel)
def _ravel(a: Value, order: str = "C") -> Value:
    """Unlike reshape, ravel makes a view only of an array that has no gaps in memory."""
    flat = _reshape(a, -1, order)
    is_view = np.may_share_memory(in_memory(flat), in_memory(a))
    return flat.copy() if is_view and not a.flags["FORC" if order == "A" else order] else flat


def _of_each(function: Function) -> Function:
    def convert(*arys: Value) -> Value:
        results = tuple(_as_reshape(function)(with_shape(a)) for a in arys)
        return results[0] if len(results) == 1 else results

    return convert


REORDERING = (np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose)
REGISTRY.update({f: _as_transpose(f) for f in REORDERING})
REGISTRY.update({f: _as_reshape(f) for f in (np.squeeze, np.expand_dims)})
REGISTRY.update({f: _of_each(f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})


@implements(np.full_like)
def _full_like(a: Value, fill_value: Value, dtype: Any = None, *, shape: Any = None) -> Value:
    a = with_shape(a)
    if not isinstance(fill_value, Handle):
        return fillable(np.full_like(blank(a), fill_value, dtype, shape=shape))
    filled = broadcast_to(fill_value, shape=a.shape if shape is None else shape)
    return (filled.copy("F") if a.flags.fnc else filled).astype(dtype or a.dtype)


def _cut_up(wanted: Any, g: Value, out: Value, *parts: Value, axis: int, edges: Any) -> Any:
    spans = itertools.starmap(slice, itertools.pairwise(edges))
    return [g[along(axis, g.ndim, span)] if w else None for w, span in zip(wanted, spans)]


@operation(_cut_up, kind="routing", joint=True)
def concatenate(*parts: Array, axis: int, edges: Any) -> Any:
    return np.concatenate(parts, axis=axis)


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Value], axis: int | None = 0) -> Value:
    parts = [with_shape(a) if axis is not None else np.ravel(a) for a in arrays]
    if any(part.ndim != parts[0].ndim or not part.ndim for part in parts):
        cure = "give each the same number of axes, or join single numbers with np.stack"
        raise ValueError(f"concatenate cannot join {describe(parts)}: {cure}")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    edges = tuple(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    return concatenate(*parts, axis=axis, edges=edges)


@implements(np.stack)
def _stack(arrays: Sequence[Value], axis: int = 0) -> Value:
    parts = [with_shape(a) for a in arrays]
    if odd := [part for part in parts if part.shape != parts[0].shape]:
        raise ValueError(f"stack needs equal shapes, not {describe([parts[0], odd[0]])}")
    shape = np.expand_dims(blank(parts[0]), axis).shape
    return _concatenate([part.reshape(shape) for part in parts], axis)


@implements(np.hstack)
def _hstack(tup: Sequence[Value]) -> Value:
    parts = [np.atleast_1d(a) for a in tup]
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@implements(np.column_stack)
def _column_stack(tup: Sequence[Value]) -> Value:
    return _concatenate([a if np.ndim(a) > 1 else np.reshape(a, (-1, 1)) for a in tup], 1)


def _as_slices(function: Function) -> Callable[..., list[Value]]:
    def split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
        runs = function(np.arange(ary.shape[axis]), np.asarray(indices_or_sections)[()])
        spans = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
        return [ary[along(axis, ary.ndim, span)] for span in spans]

    return split


REGISTRY.update({f: _as_slices(f) for f in (np.split, np.array_split)})
