"""New arrays, as Tensors that can be filled: `np.zeros(3, like=t)` and `np.array(x, like=t)`."""

from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Function, Value
from autograd.ops.declare import implements
from autograd.support.operands import holds_tensor, with_shape
from autograd.support.views import as_array
from autograd.tensor import Tensor

CREATING = (np.zeros, np.ones, np.empty, np.eye, np.identity, np.arange, np.tri)


def _as_tensor(function: Any) -> Function:
    return lambda *args, **kwargs: Tensor(function(*args, **kwargs))


def _converting(function: Any, always_copies: bool = False, least_axes: int = 0) -> Any:
    def convert(a: Value, dtype: Any = None, order: Any = None, **options: Any) -> Value:
        if not holds_tensor(a):
            return Tensor(function(a, dtype, **options))
        tensor = with_shape(a)
        copy = tensor is a and bool(options.get("copy", always_copies))
        tensor = tensor.astype(tensor.dtype if dtype is None else dtype, copy=copy)
        order = "C" if function is np.ascontiguousarray else order
        if order in ("C", "F") and not tensor.flags[order]:
            tensor = tensor.copy(order)
        missing = options.get("ndmin", least_axes) - tensor.ndim
        if missing > 0:
            return tensor[(None,) * missing]
        return tensor if tensor is a else as_array(tensor)

    return convert


@implements(np.full)
def _full(shape: Any, fill_value: Value, dtype: Any = None, order: Any = "C") -> Value:
    if not holds_tensor(fill_value):
        return Tensor(np.full(shape, fill_value, dtype, order))
    return REGISTRY[np.array](np.broadcast_to(with_shape(fill_value), shape), dtype, order)


REGISTRY[np.array] = _converting(np.array, always_copies=True)
REGISTRY[np.ascontiguousarray] = _converting(np.ascontiguousarray, least_axes=1)
REGISTRY.update({f: _converting(f) for f in (np.asarray, np.asanyarray)})
REGISTRY.update({f: _as_tensor(f) for f in CREATING})
