"""The conditions under which a recording is true, written as Python source.

They are joined into one flat `and`, because a call of compiled code may last only microseconds.
The user's objects reach this source only under made-up names, such as `_7`.
"""

import contextvars
import keyword
import operator
from typing import Any

import numpy as np

from autograd.support.arrays import Array

FULLY_COMPARED = 2**20  # bytes; of a larger array, only a sample is compared at each call
SAMPLE = 256  # entries
PLAIN_VALUES = (int, float, complex, str, bytes, range, slice, np.generic, np.dtype)
# What a condition raises if the thing that it reads is gone. An empty cell gives a ValueError.
GONE = (AttributeError, LookupError, ValueError)

# NumPy keeps np.errstate's settings in a context variable. Using it directly is 20 times quicker.
_context = contextvars.Context()
_context.run(np.seterr, all="ignore")
((ERROR_SETTINGS, QUIET),) = _context.items()


def same(a: Any, b: Any) -> bool:
    """Whether a and b are one object, or equal numbers, texts or tuples."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    if isinstance(a, int | str | bytes):
        return bool(a == b)
    return isinstance(a, PLAIN_VALUES) and repr(a) == repr(b)  # repr tells 0.0 from -0.0


class Guards:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"same": same}
        self.conditions: dict[str, str] = {}  # source -> what it is about, in the user's words
        self._names: dict[int, str] = {}

    def name(self, thing: Any) -> str:
        """The name under which the source can use this object."""
        if thing is None or type(thing) is bool:
            return str(thing)
        if id(thing) not in self._names:
            name = self._names[id(thing)] = f"_{len(self._names)}"
            self.namespace[name] = thing
        return self._names[id(thing)]

    def attribute(self, owner: Any, name: str) -> str:
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{self.name(owner)}.{name}"
        return f"getattr({self.name(owner)}, {self.name(name)})"

    def require(self, source: str, label: str) -> None:
        self.conditions.setdefault(source, label)

    def require_value(self, source: str, value: Any, label: str) -> None:
        condition = f"{source} is {self.name(value)}"
        if isinstance(value, (*PLAIN_VALUES, tuple)) and not isinstance(value, bool):
            condition = f"({condition} or same({source}, {self.name(value)}))"
        self.require(condition, label)

    def require_form(self, source: str, array: Array, label: str) -> None:
        self.require(f"{source}.shape == {array.shape}", f"the shape of {label}")
        dtype = self.name(array.dtype)
        self.require(
            f"({source}.dtype is {dtype} or {source}.dtype == {dtype})", f"the dtype of {label}"
        )

    def require_numbers(self, array: Array, label: str) -> None:
        if array.nbytes <= FULLY_COMPARED:
            source = f"{self.name(array)}.tobytes()"
        else:
            spread_out = np.linspace(0, array.size - 1, SAMPLE, dtype=np.intp)
            entries = np.unravel_index(spread_out, array.shape)
            source = f"{self.name(array)}[{self.name(entries)}].tobytes()"
        self.require(f"{source} == {self.name(eval(source, self.namespace))}", label)

    def source(self) -> str:
        return " and ".join(self.conditions)

    def first_broken(self, **variables: Any) -> str | None:
        """What has changed. It takes the conditions one by one, so it is only for messages."""
        namespace = self.namespace | variables
        for source, label in self.conditions.items():
            try:
                if not eval(source, namespace):
                    return label
            except GONE:
                return label
        return None
