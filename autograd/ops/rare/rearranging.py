"""NumPy's other ways to view, join and copy entries, composed from the shape operations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Function, Value
from autograd.ops.declare import implements
from autograd.support.operands import with_shape
from autograd.tensor import Tensor

# Views: a write to the result reaches the input.

REGISTRY[np.fliplr] = lambda m: np.flip(m, 1)
REGISTRY[np.flipud] = lambda m: np.flip(m, 0)
REGISTRY[np.unstack] = lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0))
REGISTRY[np.vsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 0)
REGISTRY[np.dsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2)
REGISTRY[np.hsplit] = lambda ary, indices_or_sections: np.split(
    ary, indices_or_sections, 1 if ary.ndim > 1 else 0
)


@implements(np.rot90)
def _rot90(m: Value, k: int = 1, axes: Any = (0, 1)) -> Value:
    first, second = np.lib.array_utils.normalize_axis_tuple(axes, m.ndim)
    flipped = np.flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return np.swapaxes(flipped, first, second) if k % 2 else flipped


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Value) -> tuple[Value, ...]:
    arrays = [with_shape(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


@implements(np.meshgrid)
def _meshgrid(*xi: Value, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    lines = np.meshgrid(*(np.empty(np.size(x)) for x in xi), sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids: Any = [np.reshape(x, line.shape) for x, line in zip(xi, lines)]
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(grid.copy() if copy else grid for grid in grids)


# Copies

REGISTRY[np.vstack] = lambda tup: np.concatenate([np.atleast_2d(a) for a in tup])
REGISTRY[np.dstack] = lambda tup: np.concatenate([np.atleast_3d(a) for a in tup], 2)
REGISTRY[np.append] = lambda arr, values, axis=None: np.concatenate([arr, values], axis)
REGISTRY[np.extract] = lambda condition, arr: np.compress(np.ravel(condition), arr)
REGISTRY[np.compress] = lambda condition, a, axis=None: REGISTRY[np.take](
    a, np.flatnonzero(condition), axis
)


@implements(np.apply_along_axis)
def _apply_along_axis(func1d: Function, axis: int, arr: Value, *args: Any, **kwargs: Any) -> Value:
    rows = np.moveaxis(arr, axis, -1)
    others = rows.shape[:-1]
    results = np.stack([with_shape(func1d(rows[i], *args, **kwargs)) for i in np.ndindex(others)])
    new_axes = np.arange(results.ndim - 1)
    results = results.reshape(others + results.shape[1:])
    return np.moveaxis(results, tuple(new_axes + len(others)), tuple(new_axes + axis % arr.ndim))


@implements(np.select)
def _select(condlist: Sequence[Value], choicelist: Sequence[Value], default: Value = 0) -> Value:
    if len(condlist) != len(choicelist):
        raise ValueError("select needs one choice for each condition")
    choices = [x if np.isscalar(x) else with_shape(x) for x in (*choicelist, default)]
    default = with_shape(default).astype(np.result_type(*choices))
    for condition, choice in list(zip(condlist, choicelist))[::-1]:  # the first true one wins
        default = np.where(condition, choice, default)
    return default.copy()  # in C order, as NumPy's is


@implements(np.choose)
def _choose(a: Value, choices: Sequence[Value]) -> Value:
    a, *options = np.broadcast_arrays(a, *choices)
    return np.take_along_axis(np.stack(options), a[None] * 1, 0)[0]


@implements(np.piecewise)
def _piecewise(x: Value, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Value:
    x = with_shape(x)
    is_one = np.ndim(condlist) == min(x.ndim, 1)
    masks = [np.asarray(c, bool) for c in ([condlist] if is_one else condlist)]
    if len(funclist) == len(masks) + 1:  # the last function is for all other entries
        masks.append(~np.any(masks, axis=0))
    result = Tensor(np.zeros(x.shape, x.dtype))
    for mask, piece in zip(masks, funclist, strict=True):
        if mask.any():
            result[mask] = piece(x[mask], *args, **kw) if callable(piece) else piece
    return result
