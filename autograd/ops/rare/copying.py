"""Functions whose result is made of copies of their input's entries."""

from typing import Any

import numpy as np

from autograd.graph import Value
from autograd.ops.declare import built_in, implements
from autograd.ops.indexing import scatter_add
from autograd.support.operands import holds_tensor, with_shape
from autograd.support.refusals import unsupported
from autograd.support.registry import REGISTRY


def copying(function: Any) -> Any:
    """Declare a NumPy function whose result is only copies of its input's entries.

    Applied to the entries' positions, the function itself says where each copy came from.
    """

    def rule(g: Value, out: Value, x: Value, **options: Any) -> Value:
        source = np.asarray(function(np.arange(x.size).reshape(x.shape), **options))
        return scatter_add(g, source, shape=(x.size,), lengths=(2,)).reshape(x.shape)

    drops = function in (np.diagonal, np.repeat)
    return built_in(function.__name__, function, rule, kind="routing", drops=drops)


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


diag = built_in("diag", np.diag, lambda g, out, v, k: np.diag(g, k), kind="routing")


@implements(np.diag)
def _diag(v: Value, k: int = 0) -> Value:
    return _diagonal(v, k) if v.ndim == 2 else diag(v, k=k)


def _unpad(g: Value, out: Value, x: Value, pad_width: Any, constant_values: Any) -> Value:
    return g[tuple(slice(before, before + n) for (before, _), n in zip(pad_width, x.shape))]


constant_pad = built_in("pad", np.pad, _unpad, key="constant_pad", kind="routing")


@implements(np.pad)
def _pad(
    array: Value, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Value:
    if isinstance(pad_width, dict):
        raise unsupported("pad with a dict of widths")
    if not array.ndim:
        return array.copy()
    widths = np.broadcast_to(np.asarray(pad_width), (array.ndim, 2)).tolist()
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return pad(array, pad_width=widths, mode=mode)
    if mode != "constant":
        raise unsupported(f"pad with mode={mode!r}")
    if holds_tensor(constant_values):  # NumPy's pad shows which of them goes where
        fills = with_shape(constant_values)
        numbers = np.arange(fills.size).reshape(fills.shape)
        source = np.pad(np.full(array.shape, -1), widths, constant_values=numbers)
        border = fills.astype(array.dtype).ravel()[source]
        return np.where(source < 0, np.pad(array, widths), border)
    fill = np.asarray(constant_values).tolist()
    return constant_pad(array, pad_width=widths, constant_values=fill)
