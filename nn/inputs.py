"""Turn what users pass as data into arrays, or say exactly where it is wrong."""

from numbers import Real
from typing import Any

import numpy as np

from autograd import Array, Tensor, Value


def as_numbers(data: Any, what: str) -> Value:
    """Tensors as they are; arrays, lists and pandas objects as real arrays."""
    if isinstance(data, Tensor):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{what} is ragged: give every row the same length") from error
    if array.dtype.kind in "fiub":
        return array
    entries = np.asarray(data, object)
    for position, entry in np.ndenumerate(entries):
        if not isinstance(entry, Real | np.bool_):
            raise ValueError(
                f"{what} has {entry!r}{_place(data, position)}, which is not a real number"
            )
    return entries.astype(float)


def in_dtype(data: Any, dtype: Any, what: str) -> Value:
    """Cast data to the model's dtype. What needs a gradient keeps its own precision."""
    value = as_numbers(data, what)
    return (
        value
        if value.dtype == dtype or getattr(value, "requires_grad", False)
        else value.astype(dtype)
    )


def as_examples(data: Any, what: str) -> Array:
    """A finite array with a row for each example."""
    array: Array = data.data if isinstance(data, Tensor) else as_numbers(data, what)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{what} has no examples: its shape is {array.shape}")
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        position = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        value = "NaN" if np.isnan(array[position]) else array[position]
        raise ValueError(f"{what} has {value}{_place(data, position)}: drop that row or fill it in")
    return array


def _place(data: Any, position: tuple[int, ...]) -> str:
    parts = [f"{axis} {i}" for axis, i in zip(("row", "column"), position)]
    if len(position) > 2:
        parts[1] = f"entry {list(position[1:])}"
    if len(position) == 2 and hasattr(data, "columns"):
        parts[1] += f" ({data.columns[position[1]]!r})"
    return " at " + ", ".join(parts) if parts else ""
