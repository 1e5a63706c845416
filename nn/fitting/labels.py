"""The user's own labels, such as "cat" and "dog", and the class numbers that stand for them."""

from numbers import Number
from typing import Any

import numpy as np

from autograd import Array
from nn.inputs import as_examples, is_missing, place, refuse_masked, show


def text_labels(y: Any, what: str) -> Array | None:
    """y as an array, if it holds text or other objects. None if it holds numbers."""
    if (kind := getattr(getattr(y, "dtype", None), "kind", "O")) in "fiubc":
        return None
    refuse_masked(y, what)
    labels = np.asarray(y, None if kind in "mM" else object)
    try:
        distinct = set(labels.flat)
    except TypeError:  # ragged rows, which as_examples reports
        return None
    is_number = [isinstance(x, Number | np.bool_) for x in distinct if not is_missing(x)]
    if (all(is_number) and kind != "m") or not labels.ndim:
        return None
    if any(is_number) and not all(is_number):
        first = next(at for at, x in np.ndenumerate(labels) if not isinstance(x, Number))
        raise ValueError(f"{what} mixes numbers with {labels[first]!r}{place(y, first)}")
    if any(map(is_missing, distinct)):
        first = next(at for at, x in np.ndenumerate(labels) if is_missing(x))
        raise ValueError(f"{what} has no label{place(y, first)}: drop that row or fill it in")
    return labels.astype(str) if all(isinstance(x, str) for x in distinct) else labels


def find_classes(y: Any, count: int, renumber: bool) -> Array | None:
    """The sorted labels, for a model with this many classes. None if y has no labels to translate.

    renumber: whether numbers such as -1 and 1, or 1 to 3, may be labels too.
    """
    labels = text_labels(y, "y")
    categories = getattr(getattr(y, "dtype", None), "categories", ())  # of pandas
    has_categories = len(categories) == count  # y may lack some of them
    if labels is None:
        numbers = as_examples(y, "y")
        if numbers.dtype == bool and count == 2 and numbers.size == len(numbers):
            return np.array([False, True])
        if not renumber or numbers.size != len(numbers):
            return None
        if has_categories:
            return np.sort(np.asarray(categories))
        # With a 0 among them they are class numbers, and one that is too large is a mistake.
        classes = np.unique(numbers)
        is_whole = (classes == np.floor(classes)).all()
        return classes if len(classes) == count and is_whole and 0 not in classes else None
    if has_categories:
        labels = np.asarray(text_labels(np.asarray(categories, object), "y"))
    classes = labels.flat[np.unique(labels.astype(str), return_index=True)[1]]
    if len(classes) != count:
        found = f"y has {len(classes)} classes ({show(classes)})"
        raise ValueError(f"{found}, but the model has outputs for {count}: change its last layer")
    return classes


def encode(y: Any, classes: Array | None, what: str) -> Array:
    """y as numbers. Labels become class numbers; class numbers and distributions stay."""
    if classes is None:
        return as_examples(y, what)
    labels, known = text_labels(y, what), classes
    if labels is None:
        labels = as_examples(y, what)
        are_numbers = classes.dtype.kind in "fiu" and labels.size == len(labels)
        if not are_numbers or classes.tolist() == list(range(len(classes))):
            return labels
    elif labels.dtype.kind == classes.dtype.kind in "mM":  # the two may have other units
        known = classes.astype(np.result_type(classes, labels))
        labels = labels.astype(known.dtype)
    else:
        labels, known = labels.astype(str), classes.astype(str)
    numbers = {label: i for i, label in enumerate(known)}
    distinct, positions = np.unique(labels, return_inverse=True)
    if new := [label.item() for label in distinct if label not in numbers]:
        cause = f"{what} has the label {new[0]!r}, but the model's classes are {show(classes)}"
        raise ValueError(f"{cause}. To train it on other classes, first set model.classes_ = None.")
    return np.array([numbers[label] for label in distinct])[positions]


def are_distributions(y: Array) -> bool:
    """Whether the last axis holds probabilities that add up to about 1. Rows of 0 are padding."""
    sums = y.sum(axis=-1)
    return bool(y.min() >= 0 and ((sums == 0) | (abs(sums - 1) <= 0.05)).all())
