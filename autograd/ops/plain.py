"""Functions with no gradient. They accept tracked Tensors and return plain NumPy results."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Function, Value
from autograd.ops.declare import built_in, operation
from autograd.ops.shape import blank
from autograd.support.filling import fillable
from autograd.tensor import Tensor

PIECEWISE_CONSTANT = (
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift),
    *(np.sign, np.signbit, np.floor, np.ceil, np.trunc, np.rint, np.round, np.around, np.fix),
    *(np.floor_divide, np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf),
    *(np.argmax, np.argmin, np.argsort, np.any, np.all, np.count_nonzero, np.searchsorted),
    *(np.isclose, np.allclose, np.array_equal, np.array_equiv, np.isin, np.isreal, np.iscomplex),
    *(np.nanargmax, np.nanargmin, np.argpartition, np.lexsort, np.digitize, np.linalg.matrix_rank),
)
WITH_AXIS = (np.any, np.all, np.count_nonzero)
FINDING = (np.nonzero, np.flatnonzero, np.argwhere)  # the result's shape depends on the values
SHAPE_ONLY = (
    *(np.shape, np.ndim, np.size, np.result_type, np.common_type, np.can_cast, np.imag),
    *(np.isrealobj, np.iscomplexobj, np.diag_indices_from, np.tril_indices_from),
    np.triu_indices_from,
)
NEW_LIKE = (np.zeros_like, np.ones_like, np.empty_like)


def _piecewise_constant(function: Any) -> Function:
    op = built_in(function.__name__, function, None)

    def call(*args: Any, **kwargs: Any) -> Value:
        if len(args) > 1 and function in WITH_AXIS:  # a tuple of axes must not become an array
            args, kwargs = args[:1], dict(zip(("axis", "out", "keepdims"), args[1:])) | kwargs
        if isinstance(out := kwargs.get("out"), Tensor):
            out[...] = call(*args, **kwargs | {"out": None})
            return out
        options = {key: x._numbers() if isinstance(x, Tensor) else x for key, x in kwargs.items()}
        return op(*args, **options)

    return op if isinstance(function, np.ufunc) else call


def _on_stand_in(function: Any, stand_in: Callable[[Value], Any]) -> Function:
    def plain(x: Any) -> Any:
        return stand_in(x) if isinstance(x, Tensor) else x

    return lambda *args, **kwargs: function(
        *map(plain, args), **{key: plain(x) for key, x in kwargs.items()}
    )


def filled_later(make: Function) -> Function:
    """Inside a derivative, the new array is a Tensor, so that Tensors can be written into it."""
    return functools.wraps(make)(lambda *args, **kwargs: fillable(make(*args, **kwargs)))


REGISTRY.update({f: _piecewise_constant(f) for f in PIECEWISE_CONSTANT})
REGISTRY.update({f: _on_stand_in(f, Tensor._numbers) for f in FINDING})
REGISTRY.update({f: _on_stand_in(f, blank) for f in SHAPE_ONLY})
REGISTRY.update({f: filled_later(_on_stand_in(f, blank)) for f in NEW_LIKE})


@operation(None)
def require(*values: Any, valid: Function, complain: Function) -> None:
    """Unless all of `valid(*values)` is true, call `complain(*values)`, which raises an error.

    It is an operation, so that compiled code makes the check at every call too.
    Write `valid` with NumPy's operations: the native back end turns it into C.
    """
    is_valid = valid(*values)
    if is_valid is not True and np.count_nonzero(is_valid) < getattr(is_valid, "size", 1):
        complain(*values)
