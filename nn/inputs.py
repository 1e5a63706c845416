"""Turn what users pass as data into arrays, or say exactly where it is wrong."""

import reprlib
from collections.abc import Callable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from autograd import Array, Tensor, Value, require

NUMBER = (Real, np.bool_, Decimal)
INDEX = np.dtype(np.intp)


def as_numbers(data: Any, what: str) -> Value:
    """Tensors as they are; arrays, lists and pandas objects as real arrays."""
    if isinstance(data, Tensor) or (type(data) is np.ndarray and data.dtype.kind in "fiub"):
        return data
    refuse_masked(data, what)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{what} is ragged: give every row the same length") from error
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind in "mM":
        raise ValueError(f"{what} holds dates or times: turn them into numbers, such as days")
    entries = np.asarray(data, object)
    if not all(issubclass(kind, NUMBER) for kind in set(map(type, entries.flat))):
        position, entry = next(x for x in np.ndenumerate(entries) if not isinstance(x[1], NUMBER))
        found = f"{reprlib.repr(entry)}{place(data, position)}"
        raise ValueError(f"{what} has {found}, which is not a real number{_cure(entry, position)}")
    return entries.astype(float)


def _cure(entry: Any, position: tuple[int, ...]) -> str:
    if is_missing(entry):
        return ": drop that row or fill it in"
    if hasattr(entry, "toarray"):
        return ": make a sparse matrix dense with .toarray()"
    if isinstance(entry, str) and len(position) == 2:
        return ": turn that column into numbers, with pd.to_numeric or pd.get_dummies"
    return ""


def is_missing(entry: Any) -> bool:
    return not isinstance(entry, str) and str(entry) in ("None", "nan", "<NA>", "NaT")


def refuse_masked(data: Any, what: str) -> None:
    """np.asarray drops a mask, and the hidden entries would then count as data."""
    if isinstance(data, np.ndarray) and np.ma.is_masked(data):
        where = place(data, tuple(np.argwhere(np.ma.getmaskarray(data))[0].tolist()))
        raise ValueError(f"{what} has a masked entry{where}: drop that row or fill it in")


def as_floats(data: Any, what: str) -> Value:
    """Like `as_numbers`, and whole numbers become float64."""
    value = data if type(data) is Tensor else as_numbers(data, what)
    return value if value.dtype.kind == "f" else value.astype(float)


def in_dtype(data: Any, dtype: Any, what: str) -> Value:
    """Cast data to the model's dtype. What needs a gradient keeps its own precision."""
    value = data if type(data) in (np.ndarray, Tensor) else as_numbers(data, what)
    if value.dtype == dtype or getattr(value, "requires_grad", False):
        return value
    return as_numbers(value, what).astype(dtype)


class EntryError(ValueError):
    """A bad label or id. An operation would add the shapes of its inputs to a plain ValueError."""


def check_entries(values: Value, valid: Callable[[Value], Value], message: str) -> None:
    """A check that compiled code repeats at every call. The first bad entry fills the `{}`."""

    def complain(x: Array) -> NoReturn:
        raise EntryError(message.format(x[~valid(x)].flat[0]))

    require(values, valid=valid, complain=complain)


def as_indices(values: Value, count: int, message: str) -> Value:
    """Whole numbers from 0 to count - 1. Any other fills the `{}` in the message of the error."""
    if _are_usual_indices(values, count):
        return values

    def is_index(x: Value) -> Value:
        if _are_usual_indices(x, count):  # compiled code runs only this function
            return True
        in_range = (x >= 0) & (x < count)
        return in_range & (x == np.floor(x)) if x.dtype.kind == "f" else in_range

    check_entries(values, is_index, message)
    return values if values.dtype == INDEX else values.astype(INDEX)


def _are_usual_indices(x: Value, count: int) -> bool:
    is_usual = type(x) is np.ndarray and x.dtype is INDEX and x.size > 0
    # argmin starts far sooner than min does.
    return is_usual and x.item(x.argmin()) >= 0 and x.item(x.argmax()) < count


def as_examples(data: Any, what: str) -> Array:
    """A finite array with a row for each example, stored row by row so that batches are quick."""
    array: Array = data.data if isinstance(data, Tensor) else as_numbers(data, what)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{what} has no examples: its shape is {array.shape}")
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        position = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        value = "NaN" if np.isnan(array[position]) else array[position]
        raise ValueError(f"{what} has {value}{place(data, position)}: drop that row or fill it in")
    return np.ascontiguousarray(array)


def is_yes_or_no(y: Array) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def is_one_hot(y: Array) -> bool:
    return is_yes_or_no(y) and bool((y.sum(axis=-1) == 1).all())


def column_names(data: Any) -> Array | None:
    return np.array([str(name) for name in data.columns]) if hasattr(data, "columns") else None


def with_columns(data: Any, names: Array | None, what: str) -> Any:
    """A table's columns of these names, in this order. Arrays have no names, and stay as given."""
    given = column_names(data)
    if names is None or given is None or np.array_equal(given, names):
        return data
    originals = dict(zip(given.tolist(), data.columns))
    if missing := [name for name in names.tolist() if name not in originals]:
        cure = f"rename them, or pass {what}.to_numpy() to match by position"
        raise ValueError(f"{what} lacks the columns {missing}, and has {show(given)}: {cure}")
    if len(originals) < len(given) or len(set(names)) < len(names):
        raise ValueError(f"two columns of {what} have the same name: rename one")
    return data[[originals[name] for name in names]]


def check_count(name: str, count: Any, least: int = 1) -> int:
    if not isinstance(count, Integral) or int(count) < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {count!r}")
    return int(count)


def show(labels: Array) -> str:
    return ", ".join(map(repr, labels[:8].tolist())) + (", ..." if len(labels) > 8 else "")


def place(data: Any, position: tuple[int, ...]) -> str:
    parts = [f"{axis} {i}" for axis, i in zip(("row", "column"), position)]
    if len(position) > 2:
        parts[1] = f"entry {list(position[1:])}"
    if len(position) == 2 and hasattr(data, "columns"):
        parts[1] += f" ({data.columns[position[1]]!r})"
    return " at " + ", ".join(parts) if parts else ""
