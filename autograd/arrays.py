"""What counts as array data, and copies of it."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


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


def copied(value: Any) -> Any:
    """A copy of an array or a list. Anything else is taken not to change."""
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    return [copied(item) for item in value] if isinstance(value, list) else value


def read_only(array: Array) -> Any:
    if not array.ndim:
        return array[()]  # a NumPy scalar, which is faster too
    view = array.view()
    view.setflags(write=False)
    return view
