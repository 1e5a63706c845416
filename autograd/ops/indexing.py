"""Operations that pick entries. An entry that is picked twice gets both gradients."""

# Rules name operations that are declared further down.
# mypy: disable-error-code="has-type"

from typing import Any

import numpy as np

from autograd.arrays import Array
from autograd.graph import Node, Value, primitive
from autograd.ops.declare import implements, operation
from autograd.ops.shape import along, with_shape
from autograd.tensor import REGISTRY, unsupported


@operation(lambda g, out, x, *key: scatter_add(g, *key, shape=x.shape), kind="routing")
def index(x: Array, *key: Any) -> Any:
    return x[key]


@operation(lambda g, out, x, *key, shape: index(g, *key), kind="routing")
def scatter_add(x: Array, *key: Any, shape: tuple[int, ...]) -> Array:
    """Zeros, with x added at the indexed places."""
    result = np.zeros(shape, x.dtype)
    if any(isinstance(part, np.ndarray) for part in key):
        np.add.at(result, key, x)
    else:  # slices cannot repeat an entry
        result[key] = x
    return result


def _as_index(part: Any) -> Any:
    if isinstance(part, Node) or not hasattr(part, "__len__"):
        return part
    return np.asarray(part, None if np.size(part) or hasattr(part, "dtype") else np.intp)


@implements(np.ndarray.__getitem__)
def _getitem(x: Value, key: Any) -> Value:
    return index(x, *map(_as_index, key if isinstance(key, tuple) else (key,)))


@implements(np.take)
def _take(a: Value, indices: Value, axis: int | None = None) -> Value:
    a, axis = (np.ravel(a), 0) if axis is None else (with_shape(a), axis)
    indices = with_shape(_as_index(indices))
    return index(a, *along(axis, a.ndim, indices * 1 if indices.dtype == bool else indices))


@implements(np.take_along_axis)
def _take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    arr, axis = (np.ravel(arr), 0) if axis is None else (arr, axis)
    if np.ndim(indices) != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"take_along_axis needs whole-number indices with {arr.ndim} axes")
    key = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return index(arr, *key)


def copying(function: Any) -> Any:
    """Declare a NumPy function whose result is only copies of its input's entries.

    Applied to the entries' positions, the function itself says where each copy came from.
    """

    def rule(g: Value, out: Value, x: Value, **options: Any) -> Value:
        source = function(np.arange(x.size).reshape(x.shape), **options)
        return scatter_add(g, np.asarray(source), shape=(x.size,)).reshape(x.shape)

    return primitive(function.__name__, function, rule, kind="routing")


tile, repeat, diagonal, pad = map(copying, (np.tile, np.repeat, np.diagonal, np.pad))

REGISTRY[np.tile] = lambda A, reps: tile(A, reps=np.asarray(reps).tolist())
REGISTRY[np.repeat] = lambda a, repeats, axis=None: repeat(
    a, repeats=np.asarray(repeats).tolist(), axis=axis
)


@implements(np.diagonal)
def _diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return diagonal(a, offset=offset, axis1=axis1, axis2=axis2)


@implements(np.trace)
def _trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return _diagonal(a, offset, axis1, axis2).sum(axis=-1)


diag = primitive("diag", np.diag, lambda g, out, v, k: np.diag(g, k), kind="routing")


@implements(np.diag)
def _diag(v: Value, k: int = 0) -> Value:
    return _diagonal(v, k) if v.ndim == 2 else diag(v, k=k)


def _unpad(g: Value, out: Value, x: Value, pad_width: Any, constant_values: Any) -> Value:
    return g[tuple(slice(before, before + n) for (before, _), n in zip(pad_width, x.shape))]


constant_pad = primitive("pad", np.pad, _unpad, kind="routing")


@implements(np.pad)
def _pad(
    array: Value, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Value:
    if isinstance(pad_width, dict):
        raise unsupported("pad with a dict of widths")
    widths = np.broadcast_to(np.asarray(pad_width), (array.ndim, 2)).tolist()
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return pad(array, pad_width=widths, mode=mode)
    if mode != "constant":
        raise unsupported(f"pad with mode={mode!r}")
    fill = np.asarray(constant_values).tolist()
    return constant_pad(array, pad_width=widths, constant_values=fill)
