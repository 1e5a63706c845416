"""The arguments of a call: a stand-in for each one that may vary, and guards for the rest."""

import inspect
from typing import Any

import numpy as np

from autograd.compiler.recorder import Recorder
from autograd.graph import Function, mode
from autograd.program.guards.libraries import DICTS, origin_of
from autograd.program.guards.pins import Guards, Unrepeatable, is_value, same
from autograd.program.guards.reach import own_names
from autograd.tensor import Tensor


class Arguments:
    """`args` and `kwargs` are what f gets while it is recorded."""

    def __init__(self, recorder: Recorder, f: Function, args: Any, kwargs: Any) -> None:
        self.recorder, self.guards = recorder, Guards()
        self.sources: dict[Tensor, str] = {}  # for each stand-in, the variable with its value
        self.arrays: dict[str, Any] = {}  # those variables that hold arrays, with their dtypes
        self._copies: list[tuple[Any, tuple[Any, ...], str]] = []  # of lists and dicts
        self.guards.require("the number of arguments", f"len(args) == {len(args)}")
        names = enumerate(_parameter_names(f, len(args)))
        self.args = [self._stand_in(f"args[{i}]", args[i], name) for i, name in names]
        self.kwargs = self._container("kwargs", kwargs, "")  # each goes by its own name

    def refuse_changes(self) -> None:
        """f had a copy of each list and dict, so a change has not reached the caller's."""
        for copy, items, label in self._copies:
            if not same(_items_of(copy), items):
                raise Unrepeatable(f"changes {label}", "Return the new value from f")

    def _stand_in(self, source: str, value: Any, name: str) -> Any:
        kind = type(value)
        if kind is float or hasattr(kind, "__array__") and kind is not np.str_:
            return self._input(source, value, name)
        if kind in (list, tuple, *DICTS) or isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._container(source, value, name)
        self.guards.require(f"the argument {name}", is_value(source, "{0}"), value)
        self.recorder.reach.add(value, name)
        return value

    def _input(self, source: str, value: Any, name: str) -> Any:
        """Each guard that unwraps the value leaves the result in the variable x."""
        require, label, x = self.guards.require, f"the argument {name}", f"x{len(self.sources)}"
        require(label, f"type({x} := {source}) is {{0}}", kind := type(value))
        if isinstance(value, Tensor) and origin_of(kind) != "user" and not own_names(value):
            require(label, f"not ({{0}}({x}) or {mode.recording} and {x}.requires_grad)", own_names)
            require(label, f"({x} := {x}._numbers()) is not None")
            value = value._numbers()
        elif not (kind in (float, np.ndarray, np.memmap) or isinstance(value, np.generic)):
            what = f"gets {name} as a {kind.__name__}, which does not act like a plain array"
            raise Unrepeatable(what, "Pass np.asarray(...) of it")
        if isinstance(value, np.ndarray):
            require(f"the shape of {label}", f"{x}.shape == {value.shape}")
            require(f"the dtype of {label}", is_value(f"{x}.dtype", "{0}"), value.dtype)
            if value.ndim > 1:  # this decides whether `reshape` gives a view or a copy
                require(f"the memory order of {label}", f"{x}.strides == {value.strides}")
            self.arrays[x], value = value.dtype, np.asarray(value)
        stand_in = self.recorder.argument(value, name)
        if kind is np.ndarray and not value.ndim:
            stand_in.node.layout = value  # `+=` changes such an array, but replaces a number
        self.sources[stand_in] = x
        return stand_in

    def _container(self, source: str, value: Any, name: str) -> Any:
        guards, kind, label = self.guards, type(value), f"the argument {name or 'list'}"
        guards.require(label, f"type({source}) is {{0}} and len({source}) == {len(value)}", kind)
        if kind in DICTS and value:
            guards.require(f"the keys of {label}", f"same((*{source},), {{0}})", (*value,))
            self.recorder.reach.add((*value,), name)
            sources = {key: f"{source}[{guards.name(key)}]" for key in value}
            copy = kind({k: self._stand_in(sources[k], x, name or k) for k, x in value.items()})
        else:
            items = [self._stand_in(f"{source}[{i}]", x, name) for i, x in enumerate(value)]
            copy = kind(*items) if hasattr(value, "_fields") else kind(items)
            self.recorder.reach.add(kind, name)  # a named tuple may have methods
        self._copies.append((copy, _items_of(copy), label))
        return copy


def _items_of(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if type(container) in DICTS else (*container,)


def _parameter_names(f: Function, count: int) -> list[str]:
    code = getattr(inspect.unwrap(f), "__code__", None)
    names = code.co_varnames[inspect.ismethod(f) : code.co_argcount] if code else ()
    return [*names, *["x"] * count][:count]
