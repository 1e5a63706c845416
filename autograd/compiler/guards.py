"""The conditions under which a recording is true, written as Python source.

They are joined into one flat `and`, because a call of compiled code may last only microseconds.
The user's objects reach this source only under made-up names, such as `_7`.
"""

import keyword
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from autograd.support.arrays import Array

PLAIN_VALUES = (int, float, complex, str, bytes, range, slice, np.number, np.bool_, np.dtype)
# What a condition raises if the thing that it reads is gone. An empty cell gives a ValueError.
GONE = (AttributeError, LookupError, ValueError)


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
        self.namespace: dict[str, Any] = {"same": same, "__name__": __name__}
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

    def write(self, template: str, *things: Any) -> str:
        """Source with the things' names in place of each {}."""
        return template.format(*map(self.name, things))

    def attribute(self, owner: Any, name: str) -> str:
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{self.name(owner)}.{name}"
        return self.write("getattr({}, {})", owner, name)

    def is_value(self, source: str, value: Any) -> str:
        """The condition that an expression gives this value. `is` comes first, as it is quick."""
        condition = f"{source} is {self.name(value)}"
        if isinstance(value, (*PLAIN_VALUES, tuple)) and not isinstance(value, bool):
            return f"({condition} or same({source}, {self.name(value)}))"
        return condition

    def stays_equal(self, template: str, *things: Any) -> str:
        """The condition that an expression still equals what it gives now."""
        source = self.write(template, *things)
        return f"{source} == {self.name(eval(source, self.namespace))}"

    def require(self, condition: str, label: str) -> None:
        self.conditions.setdefault(condition, label)

    def require_form(self, source: str, array: Array, label: str) -> None:
        self.require(f"{source}.shape == {array.shape}", f"the shape of {label}")
        dtype = self.name(array.dtype)
        self.require(
            f"({source}.dtype is {dtype} or {source}.dtype == {dtype})", f"the dtype of {label}"
        )

    def holds(self, condition: str, variables: dict[str, Any] | None = None) -> bool:
        """Test one condition. This is slow, so it is only for recording and for messages."""
        try:
            return bool(eval(condition, self.namespace, variables))
        except GONE:
            return False

    def forget_all_but(self, names: Collection[str]) -> None:
        """Free the objects that were needed only while recording."""
        for name in set(self._names.values()).difference(names):
            self.namespace[name] = None

    def first_broken(self, **variables: Any) -> str | None:
        broken = (label for c, label in self.conditions.items() if not self.holds(c, variables))
        return next(broken, None)
