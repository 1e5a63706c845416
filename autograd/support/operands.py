"""What may stand beside a Tensor in a call: numbers, arrays, and lists that hold Tensors."""

import sys
from typing import Any

import numpy as np

from autograd import engine
from autograd.graph import Handle, Value, mode
from autograd.support.refusals import ONLY_REAL, Unsupported

# Types that need no check. Nearly every call has only these and Tensors.
ORDINARY = {float, int, bool, np.ndarray, np.float64, np.float32, str, slice, type(None)}

# Functions whose lists mean several arrays, and not the rows of one array.
TAKE_SEVERAL = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack),
    *(np.linalg.multi_dot, np.select, np.choose, np.piecewise, np.ravel_multi_index),
    vars(np).get("row_stack"),  # an old name of vstack
}


def holds_tensor(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return not ORDINARY.issuperset(map(type, x)) and any(map(holds_tensor, x))
    return isinstance(x, Handle)


def is_tracked(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(is_tracked, x))
    return isinstance(x, Handle) and x.node.tracked and mode.recording


def with_shape(x: Value) -> Value:
    """A Tensor or an array. A nested list is stacked, so its Tensors keep their gradients."""
    if isinstance(x, Handle) or type(x) is np.ndarray:
        return x
    if holds_tensor(x):
        return np.stack([with_shape(item) for item in x])
    check(x)
    return np.asarray(x)


def stack_lists(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments of a NumPy function, with each list that holds Tensors as one Tensor."""

    def stacked(x: Any) -> Any:
        if function in (np.block, np.bmat) or isinstance(x, Handle) or not holds_tensor(x):
            return x
        if function in TAKE_SEVERAL:
            return [with_shape(item) if holds_tensor(item) else item for item in x]
        return with_shape(x)

    return [*map(stacked, args)], {k: x if k == "out" else stacked(x) for k, x in kwargs.items()}


def are_ordinary(args: Any) -> bool:
    for x in args:  # noqa: SIM110  (a generator would take twice as long)
        if type(x) not in ORDINARY and not isinstance(x, Handle):
            return False
    return True


def ready(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments of a NumPy function, checked, and with their lists of Tensors stacked."""
    if are_ordinary(args) and (not kwargs or are_ordinary(kwargs.values())):
        return args, kwargs
    check([*args, *kwargs.values()])
    return stack_lists(function, args, kwargs)


def is_sparse(x: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def check(x: Any) -> None:
    """Refuse what has other arithmetic than a real array's, since we would compute it as one."""
    if isinstance(x, list | tuple):
        if not {float, int}.issuperset(map(type, x)):
            for item in x:
                check(item)
    elif isinstance(x, complex | np.generic | np.ndarray) and np.iscomplexobj(x):
        raise Unsupported(ONLY_REAL)
    elif isinstance(x, np.matrix):
        raise Unsupported(
            "a Tensor cannot be combined with a NumPy matrix, for which * and ** are matrix "
            "products. Pass a plain array, np.asarray(matrix), and write products with @."
        )
    elif isinstance(x, np.ndarray) and hasattr(x, "filled"):
        raise Unsupported(
            "a Tensor cannot be combined with a MaskedArray, since the mask would be lost. Pass "
            "a plain array, masked.filled(0), and leave entries out with where=~masked.mask."
        )
    elif isinstance(x, engine.Tensor) and not isinstance(x, Handle):
        raise TypeError("these are two kinds of Tensor: import it from autograd for both")
    elif is_sparse(x):
        raise Unsupported(
            "a sparse matrix works with a Tensor only as `t @ sparse`. For anything else, pass "
            "sparse.toarray()."
        )
