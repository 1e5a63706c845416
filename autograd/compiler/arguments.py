"""The arguments of a call: a stand-in for each one that may vary, and guards for the rest."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.guards import PLAIN_VALUES
from autograd.compiler.recorder import Recorder
from autograd.graph import mode
from autograd.tensor import Tensor


def is_input(value: Any) -> bool:
    """Whether an argument may have other numbers at the next call."""
    return type(value) in (float, np.ndarray, np.memmap) or isinstance(value, Tensor | np.generic)


def is_foreign_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and not is_input(value)


class Arguments:
    def __init__(self, recorder: Recorder, f: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.recorder, self.reach, self.guards = recorder, recorder.reach, recorder.reach.guards
        self.sources: dict[Tensor, str] = {}  # for each stand-in, the variable with its value
        self.arrays: list[str] = []  # those variables that hold arrays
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
        if is_input(value):
            return self._input(source, value, name)
        if isinstance(value, list | tuple | dict):
            return self._container(source, value, name)
        if isinstance(value, PLAIN_VALUES) or not _has_equality(value):
            guards.require_value(source, value, label)
        else:  # such as a frozen dataclass or a bound method, which may be made anew for each call
            kind, value_name = guards.name(type(value)), guards.name(value)
            guards.require(f"type({source}) is {kind} and {source} == {value_name}", label)
        self.reach.add(value, name)
        return value

    def _input(self, source: str, value: Any, name: str) -> Any:
        guards, label, variable = self.guards, f"the argument {name}", f"x{len(self.sources)}"
        guards.require(f"type({variable} := {source}) is {guards.name(type(value))}", label)
        if isinstance(value, Tensor):
            if mode.recording:
                guards.require(f"not {variable}.requires_grad", label)
            guards.require(f"({variable} := {variable}.data) is not None", label)
            value = value.data
        if isinstance(value, np.ndarray):
            guards.require_form(variable, value, label)
            self.arrays.append(variable)
            value = np.asarray(value)
        stand_in = self.recorder.argument(value, name)
        self.sources[stand_in] = variable
        return stand_in

    def _container(self, source: str, value: Any, name: str) -> Any:
        guards, kind = self.guards, type(value)
        form = f"type({source}) is {guards.name(kind)} and len({source}) == {len(value)}"
        guards.require(form, f"the argument {name}")
        if isinstance(value, dict):
            keys = f"tuple({source}) == {guards.name(tuple(value))}"
            guards.require(keys, f"the keys of the argument {name}")
            copy: Any = {}
            for key, item in value.items():
                copy[key] = self._stand_in(f"{source}[{guards.name(key)}]", item, name)
        else:
            items = [self._stand_in(f"{source}[{i}]", x, name) for i, x in enumerate(value)]
            copy = kind(*items) if hasattr(value, "_fields") else kind(items)
        if not isinstance(copy, tuple):
            self.reach.state.watch_container(copy)  # a change to it would not reach the caller's
        return copy


def _has_equality(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__hash__ not in (None, object.__hash__)


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    names = code.co_varnames[inspect.ismethod(f) : code.co_argcount] if code else ()
    return [*names, *["x"] * count][:count]
