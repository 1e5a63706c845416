"""What counts as array data, and copies of it."""

import weakref
from typing import Any

import numpy as np

from autograd.engine.graph import Array

SHARED_FROM = 2**12  # bytes; a smaller array is quicker to copy than to look up
_copies: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()

# The C library on Linux gives large arrays back to the system, and taking them again can cost more
# than the arithmetic. Once it has seen a block this large freed, it keeps them.
np.empty(30_000_000, np.uint8)


def is_array_like(x: Any) -> bool:
    return isinstance(x, list | tuple | range) or (
        hasattr(x, "__array__") and not isinstance(x, np.generic | type)
    )


def real_array(data: Any, what: str, copy: bool | None = True) -> Array:
    """Copy data into an array of real numbers, or say why it is not one."""
    if type(data).__name__ in ("matrix", "MaskedArray"):  # their arithmetic is not an array's
        raise TypeError(f"{what} is a NumPy {type(data).__name__}: pass a plain array")
    try:
        array = np.array(data, copy=copy)
    except ValueError as error:
        raise ValueError(f"{what} is ragged: give every row the same length") from error
    if array.dtype.kind not in "fiub":
        found = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind)
        raise TypeError(f"{what} must hold real numbers, not {found or repr(data)[:60]}")
    return array


def real_result(result: Any, name: str, outputs: int | None) -> Any:
    """Check what a forward function returned: one array, or a tuple of several."""
    if getattr(result, "requires_grad", None) is False:
        result = result.data  # it was filled, as autograd.numpy's zeros can be
    if outputs is None and not (isinstance(result, tuple) or hasattr(result, "_node")):
        is_box = type(result) is np.ndarray and result.dtype == object and not result.ndim
        return result if is_box else real_array(result, f"the result of {name}", copy=None)
    if not isinstance(result, tuple | list) or len(result) != outputs:
        wanted = "one NumPy array" if outputs is None else f"a tuple of {outputs} NumPy arrays"
        raise TypeError(
            f"the forward function of {name} must return {wanted}, not this "
            f"{type(result).__name__}. Pass every Tensor that it uses as a positional input, and "
            "declare several results with outputs=."
        )
    return tuple(real_result(item, name, None) for item in result)


def copied(value: Any) -> Any:
    """A copy of an array or a list. Anything else is taken not to change.

    A large array that is used again, unchanged, gets the same copy. So do not write to a copy.
    """
    if not isinstance(value, np.ndarray):
        return [copied(item) for item in value] if isinstance(value, list) else value
    if value.nbytes < SHARED_FROM or value.dtype.kind not in "fiub" or value.itemsize > 8:
        return value.copy(order="K")
    place = (value.__array_interface__["data"][0], value.shape, value.strides, value.dtype)
    copy, bits = _copies.get(place), f"u{value.itemsize}"  # as bits, NaN is equal to NaN
    if copy is None or not (copy.view(bits) == value.view(bits)).all():
        copy = _copies[place] = value.copy(order="K")
    return copy


def owns_its_memory(value: Any) -> bool:
    return type(value) is np.ndarray and value.base is None and value.flags.c_contiguous


def blank(shape: tuple[int, ...], dtype: Any) -> Array:
    """Read-only zeros that take no memory. Use them where only shape and dtype matter."""
    return np.ndarray(shape, dtype, bytes(32), strides=(0,) * len(shape))


def read_only(array: Array) -> Any:
    if not array.ndim:
        return array[()]  # a NumPy scalar, which is faster too
    view = array.view()
    view.setflags(write=False)
    return view
