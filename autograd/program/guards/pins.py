"""A pin says that an expression, such as `table["key"]`, still gives what it gave before f ran.

Tested after f has run, it shows whether f changed that place. Tested before compiled code runs, it
shows whether other code did. The expression is source text, so that `compile` can join all pins.
"""

import functools
import operator
from contextlib import suppress
from traceback import FrameSummary
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

import numpy as np

from autograd.support.hooks import show_line, user_line

# The values of exactly these types cannot change, and hold no other objects.
PLAIN_TYPES = {complex, *(np.dtype(x).type for x in np.typecodes["All"] if x not in "OV")}
PLAIN_TYPES |= {type(None), type(...), type(NotImplemented), bool, int, float, str, bytes, range}
# What an expression raises if the thing that it reads is gone. An empty cell gives a ValueError.
GONE = (AttributeError, LookupError, ValueError)


class Unrepeatable(BaseException):
    """One run of f cannot stand for the next. It is no Exception, so that no handler catches it."""

    def __init__(self, what: str, cure: str, line: FrameSummary | None = None) -> None:
        super().__init__(f"it {what}.\n  {show_line(line or user_line())}\n{cure}.")


class Place(NamedTuple):
    """How the user knows a value: its name, and the line that mentions it."""

    label: str
    line: FrameSummary | None = None
    is_private: bool = False  # whether only nn's own code can reach it

    def refusal(self, why: str, cure: str) -> Unrepeatable:
        """The reason why a function that uses this value must run uncompiled."""
        return Unrepeatable(f"uses {self.label}, which {why}", cure, self.line)


class Pin(NamedTuple):
    """A condition that holds while one place is unchanged."""

    condition: str  # Python source, with {0}, {1} and so on for the things
    things: tuple[Any, ...]
    place: Place

    def holds(self) -> bool:
        """Test the condition now."""
        with suppress(*GONE):
            return bool(as_function(self.condition)(*self.things))
        return False


class Guards:
    """Conditions for one flat `and`, because a call of compiled code may last only microseconds.

    The user's objects reach this source only under made-up names, such as `_14032`.
    """

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"same": same, "__name__": __name__}
        self.conditions: dict[str, str] = {}  # source -> what it is about, in the user's words

    def name(self, thing: Any) -> str:
        """The name under which the source can use this object."""
        self.namespace[f"_{id(thing)}"] = thing
        return f"_{id(thing)}"

    def require(self, label: str, template: str, *things: Any) -> None:
        """Add a condition, with the things' names in place of {0}, {1} and so on."""
        self.conditions.setdefault(template.format(*map(self.name, things)), label)

    def first_broken(self, **variables: Any) -> str | None:
        """What has changed. This is slow, so it is only for messages."""
        for condition, label in self.conditions.items():
            with suppress(*GONE):
                if eval(condition, self.namespace, variables):
                    continue
            return label
        return None


@functools.cache
def as_function(source: str) -> Any:
    """A function of the things, from a pin's source. Only our own text is in that source."""
    return eval("lambda *x: " + source.format("x[0]", "x[1]", "x[2]"), {"same": same})


def same(a: Any, b: Any) -> bool:
    """Whether f cannot tell a from b. `==` is not enough: it takes 1 for 1.0, and 0.0 for -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    if type(a) in (int, str, bytes, MethodType, BuiltinMethodType):
        return bool(a == b)
    if getattr(getattr(type(a), "__dataclass_params__", None), "frozen", False):
        names = {*getattr(a, "__dict__", ()), *a.__dataclass_fields__}
        return all(same(getattr(a, name, ...), getattr(b, name, ...)) for name in names)
    return (type(a) in PLAIN_TYPES or isinstance(a, np.dtype | slice)) and repr(a) == repr(b)


def is_value(source: str, name: str) -> str:
    """The condition that the source gives the value with this name. `is` is the quick way."""
    return f"({source} is {name} or same({source}, {name}))"
