"""pandas matches entries by label, and a Tensor by position. Refuse where the two would differ.

A Tensor that is computed, entry by entry, from a Series or a DataFrame remembers its labels.
"""

import weakref
from typing import Any

import numpy as np

from autograd.graph import Handle, Value

LABELS: dict[int, list[Any]] = {}  # by the id of a Tensor: a pandas Index for each last axis


def is_pandas(x: Any) -> bool:
    return hasattr(x, "__pandas_priority__") and not isinstance(x, Handle)


def labels_of(x: Any) -> list[Any]:
    return list(getattr(x, "axes", [])) if is_pandas(x) else LABELS.get(id(x), [])


def shared_labels(ufunc: np.ufunc, inputs: Any) -> list[Any]:
    """The labels that pandas would give to the result."""
    found = sorted(map(labels_of, inputs), key=len)
    if ufunc is np.matmul:
        left, right = map(labels_of, inputs)
        _check(left[-1:], right[:1])
        return left[:-1] if np.ndim(inputs[1]) == 1 else []
    for labels in found[:-1]:
        _check(labels, found[-1])
    return [] if ufunc.signature else found[-1]


def _check(first: list[Any], second: list[Any]) -> None:
    if not all(a.equals(b) for a, b in zip(first[::-1], second[::-1])):
        raise ValueError(
            "these pandas operands have different labels, or the same ones in another order. "
            "pandas would match them by label, but a Tensor matches by position. Line them up "
            "first, as in `a, b = a.align(b)`, or pass .to_numpy() to match by position."
        )


def remember(result: Value, labels: list[Any]) -> Value:
    if labels and isinstance(result, Handle):
        LABELS[id(result)] = labels
        weakref.finalize(result, LABELS.pop, id(result), None)
    return result
