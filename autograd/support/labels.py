"""pandas matches entries by label and skips NaN. A Tensor does neither, so refuse where it matters.

A Tensor that is computed from a Series or a DataFrame remembers the labels that pandas would give.
"""

import sys
import warnings
import weakref
from typing import Any

import numpy as np

from autograd.graph import Function, Handle, Value, mode, switched

LABELS: dict[int, list[Any]] = {}  # by the id of a Tensor: a pandas Index for each last axis

REDUCTIONS = (np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std)


def is_pandas(x: Any) -> bool:
    return hasattr(x, "__pandas_priority__") and not isinstance(x, Handle)


def any_labelled(*operands: Any) -> bool:
    return not LABELS.keys().isdisjoint(map(id, operands))


def labels_of(x: Any) -> list[Any]:
    if mode.by_position:
        return []
    return list(getattr(x, "axes", [])) if is_pandas(x) else LABELS.get(id(x), [])


def remember(result: Value, labels: list[Any]) -> Value:
    if labels and isinstance(result, Handle):
        LABELS[id(result)] = labels
        weakref.finalize(result, LABELS.pop, id(result), None)
        result._node.handle = None  # so the backward rules get another Tensor, with no labels
    elif labels and type(result) is np.ndarray and result.ndim == len(labels):
        return _in_pandas(result, labels)  # such as a comparison, which has no gradient
    return result


def shared_labels(ufunc: np.ufunc, inputs: Any) -> list[Any]:
    """The labels that pandas would give to the result of a ufunc."""
    if ufunc is np.matmul:
        left, right = map(labels_of, inputs)
        check_same(left[-1:], right[:1])
        return left[:-1] + right[1:] if min(map(np.ndim, inputs)) == 1 else []
    found = sorted(map(labels_of, inputs), key=len)
    for labels in found[:-1]:
        check_same(labels, found[-1])
    return [] if ufunc.signature else found[-1]


def check_same(first: list[Any], second: list[Any]) -> None:
    if not all(a.equals(b) for a, b in zip(first[::-1], second[::-1])):
        raise ValueError(
            "these pandas operands have different labels, or the same ones in another order. "
            "pandas would match them by label, but a Tensor matches by position. Line them up "
            "first, as in `a, b = a.align(b)`, or pass .to_numpy() to match by position."
        )


def reducing_method(function: Any) -> Function:
    """`t.sum(...)` is `np.sum(t, ...)`. But pandas' methods have other defaults."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Value:
        if not LABELS or not labels_of(self):
            return function(self, *args, **kwargs)
        if function in (np.var, np.std) and "ddof" not in kwargs:
            raise TypeError(
                f"this Tensor was computed from pandas data. pandas' .{function.__name__}() means "
                "ddof=1, and NumPy's means ddof=0. Pass the one that you want."
            )
        if len(labels_of(self)) == self.ndim == 2 and not args:
            kwargs.setdefault("axis", 0)  # a result for each column
        return function(self, *args, **kwargs)

    return method


def call_labelled(function: Function, args: Any, kwargs: dict[str, Any]) -> Value:
    """Call a function on a Tensor with labels. Try it on pandas and on NumPy, to compare them."""
    with switched(by_position=True):
        result = function(*args, **kwargs)
    has_labels = isinstance(result, Handle) or function in (np.round, np.around, np.fix)
    if not has_labels or function is np.apply_along_axis:
        return result
    try:
        with warnings.catch_warnings(action="ignore"):
            in_pandas, in_numpy = (
                function(*map(example, args), **{key: example(x) for key, x in kwargs.items()})
                for example in (_pandas_example, _numpy_example)
            )
    except (LookupError, TypeError, ValueError, sys.modules["pandas"].errors.InvalidIndexError):
        return result  # it has no meaning in pandas
    if np.shape(in_pandas) != np.shape(in_numpy) and not np.ndim(in_numpy):
        return result  # pandas before version 3 sums a DataFrame by columns
    if np.shape(in_pandas) != np.shape(in_numpy) or not np.allclose(
        np.asarray(in_pandas, float), in_numpy, rtol=1e-4, equal_nan=True
    ):
        raise ValueError(
            f"this Tensor was computed from pandas data, and {function.__name__} has another "
            "result in pandas, which skips NaN and looks up labels. Compute the Tensor from "
            ".to_numpy() or .dropna(), or use np.nansum and its relatives to skip NaN."
        )
    return remember(result, labels_of(in_pandas))


def _numpy_example(x: Any) -> Any:
    """For a Tensor, numbers that all differ, with its NaNs. Its own numbers might all be 0."""
    if not isinstance(x, Handle):
        return np.asarray(x) if is_pandas(x) else x
    value = x.node.value
    if value.dtype.kind != "f":
        return value.copy()
    return np.where(np.isnan(value), np.nan, np.linspace(1, 2, value.size).reshape(value.shape))


def _pandas_example(x: Any) -> Any:
    labels = labels_of(x)
    if is_pandas(x) or not labels or len(labels) != x.ndim:
        return x if is_pandas(x) else _numpy_example(x)
    return _in_pandas(_numpy_example(x), labels)


def _in_pandas(array: Value, labels: list[Any]) -> Any:
    pandas = sys.modules["pandas"]
    return (pandas.Series if array.ndim == 1 else pandas.DataFrame)(array, *labels)
