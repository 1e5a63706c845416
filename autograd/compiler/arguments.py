"""The arguments of a call: a stand-in for each one that may vary, and guards for the rest."""

import inspect
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.guards import PLAIN_VALUES, same
from autograd.compiler.reach import attributes_of
from autograd.compiler.recorder import FOREIGN, Recorder, is_foreign_array
from autograd.compiler.watching import Unrepeatable
from autograd.graph import mode
from autograd.support import labels
from autograd.tensor import Tensor

# A subclass of the user's own may hold more than its items, so it is guarded as an object.
CONTAINERS = list, tuple, dict, OrderedDict, defaultdict


class Arguments:
    def __init__(self, recorder: Recorder, f: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.recorder, self.guards = recorder, recorder.state.guards
        self.sources: dict[Tensor, str] = {}  # for each stand-in, the variable with its value
        self.arrays: dict[str, Any] = {}  # those variables that hold arrays, with their dtypes
        keywords = f"tuple(kwargs) == {self.guards.name(tuple(kwargs))}" if kwargs else "not kwargs"
        self.guards.require(f"len(args) == {len(args)} and {keywords}", "the number of arguments")
        self.args = [
            self._stand_in(f"args[{i}]", args[i], name)
            for i, name in enumerate(_parameter_names(f, len(args)))
        ]
        self.kwargs = {
            name: self._stand_in(f"kwargs[{self.guards.name(name)}]", value, name)
            for name, value in kwargs.items()
        }

    def _stand_in(self, source: str, value: Any, name: str) -> Any:
        guards, label = self.guards, f"the argument {name}"
        if type(value) is float or hasattr(type(value), "__array__") and type(value) is not np.str_:
            return self._input(source, value, name)
        if type(value) in CONTAINERS or isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._container(source, value, name)
        if isinstance(value, PLAIN_VALUES) or not _has_equality(value):
            guards.require(guards.is_value(source, value), label)
        else:  # such as a frozen dataclass or a bound method, which may be made anew for each call
            guards.require(f"{guards.name(_are_alike)}({source}, {guards.name(value)})", label)
        self.recorder.reach.add(value, name)
        return value

    def _input(self, source: str, value: Any, name: str) -> Any:
        """Each guard that unwraps the value leaves the result in the variable."""
        guards, label, variable = self.guards, f"the argument {name}", f"x{len(self.sources)}"
        guards.require(f"type({variable} := {source}) is {guards.name(type(value))}", label)
        example, is_foreign = value, is_foreign_array(value)
        if isinstance(value, Tensor):
            if mode.recording:
                guards.require(f"not {variable}.requires_grad", label)
            guards.require(f"({variable} := {variable}.data) is not None", label)
            example = value.data
        elif is_foreign:
            for i, axis in enumerate(labels.labels_of(value)):
                same_labels = f"{variable}.axes[{i}].equals({guards.name(axis)})"
                guards.require(same_labels, f"the index of {label}")
            guards.require(
                f"({variable} := {guards.name(np.asarray)}({variable})) is not None", label
            )
            example = np.asarray(value)
            if isinstance(value, np.ndarray) or example.dtype.kind not in "fiub":
                raise Unrepeatable(*FOREIGN)
        if isinstance(example, np.ndarray):
            guards.require_form(variable, example, label)
            self.arrays[variable] = example.dtype
            example = np.asarray(example)
        stand_in = self.recorder.argument(example, name)
        self.sources[stand_in] = variable
        if is_foreign:
            self.recorder.foreign.add(labels.remember(stand_in, labels.labels_of(value)))
        return stand_in

    def _container(self, source: str, value: Any, name: str) -> Any:
        guards, kind, label = self.guards, type(value), f"the argument {name}"
        form = f"type({source}) is {guards.name(kind)} and len({source}) == {len(value)}"
        guards.require(form, label)
        if isinstance(value, dict):
            guards.require(
                f"tuple({source}) == {guards.name(tuple(value))}", f"the keys of {label}"
            )
            copy: Any = value.copy()
            for key, item in value.items():
                copy[key] = self._stand_in(f"{source}[{guards.name(key)}]", item, name)
        else:
            items = [self._stand_in(f"{source}[{i}]", x, name) for i, x in enumerate(value)]
            copy = kind(*items) if hasattr(value, "_fields") else kind(items)
        if not isinstance(copy, tuple):
            self.recorder.state.copy_of_argument(copy, label)
        return copy


def _has_equality(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__hash__ not in (None, object.__hash__)


def _are_alike(a: Any, b: Any) -> bool:
    """Whether f cannot tell a from b. `==` is not enough, as it may leave out an attribute."""
    if same(a, b) or type(a) is not type(b) or isinstance(a, PLAIN_VALUES):
        return same(a, b)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_are_alike, a, b))
    parts = [tuple(attributes_of(x).items()) for x in (a, b)]
    return _has_equality(a) and _are_alike(*parts) and bool(a == b)


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    names = code.co_varnames[inspect.ismethod(f) : code.co_argcount] if code else ()
    return [*names, *["x"] * count][:count]
