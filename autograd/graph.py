"""The forward pass. Each operation computes a value and records a node that says how."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from numpy import float32, float64, ndarray

from autograd.support.arrays import copied, is_array_like, real_array, real_result
from autograd.support.errors import name_the_inputs

Value: TypeAlias = Any  # a number, an array or a Tensor: a rule works on each of them
Rule: TypeAlias = Callable[..., Value]  # rule(g, out, *inputs, **options)
Kind: TypeAlias = Literal["elementwise", "selection", "routing", "product", "along_axis", "nested"]

NO_OPTIONS: dict[str, Any] = {}
FLOATS = {float32, float64}  # NumPy returns a result with no axes as one of these
clock = itertools.count()  # a node is made after its inputs, so its time is later than theirs


class Mode(threading.local):
    """What the current thread is doing."""

    recording = True
    nesting = 0  # how many calls of grad and its relatives are in progress
    hook: Any = None  # a tool that observes the operations: see support/hooks.py


mode = Mode()


@contextmanager
def switched(**settings: Any) -> Iterator[None]:
    """Change this thread's mode inside a `with` block."""
    before = {name: getattr(mode, name) for name in settings}
    vars(mode).update(settings)
    try:
        yield
    finally:
        vars(mode).update(before)


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing in this thread. Use it as `with no_grad():` or as a decorator."""
    context = switched(recording=False)
    return context(function) if function else context


class Node:
    """One value in the graph, and how it was made. A leaf has no `op`."""

    __slots__ = (
        *("value", "time", "tracked", "op", "inputs", "values", "options"),
        *("name", "grad", "retains_grad", "handle", "__weakref__"),
    )

    def __init__(self, value: Any, name: str | None = None) -> None:
        self.value, self.time, self.name = value, next(clock), name
        self.tracked = self.retains_grad = False  # tracked: a gradient may be asked for
        self.op: Any = None
        self.inputs: tuple[Any, ...] = ()  # nodes and plain values
        self.values: tuple[Any, ...] = ()  # the numbers that the operation saw in them
        self.options = NO_OPTIONS
        self.grad: Any = None
        self.handle: Any = None  # a weak reference to its Tensor, so that there is no cycle


class Handle:
    """What a user holds: a pointer to a node. Assignment moves it to a new node."""

    tensor_type: ClassVar[type[Handle]]  # Tensor, which adds the operators
    _node: Node
    _link: Any = None  # set on a view and on an array being filled: see support/views.py

    @property
    def node(self) -> Node:
        return self._node if self._link is None else self._link.node_of(self)


def new_tensor(node: Node) -> Any:
    tensor = object.__new__(Handle.tensor_type)
    tensor._node = node
    if node.handle is None:
        node.handle = weakref.ref(tensor)
    return tensor


def tensor_of(x: Any) -> Value:
    """The Tensor that points to a node, or a new one if none does. A plain value stays as it is."""
    if type(x) is not Node:
        return x
    tensor = x.handle and x.handle()
    if tensor is None or tensor.node is not x:
        x.handle = None
        tensor = new_tensor(x)
    return tensor


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """A NumPy function with its backward rules. `primitive` makes one and explains the fields."""

    name: str
    forward: Callable[..., Any]
    rules: tuple[Rule | None, ...]
    kind: Kind | None = None
    variadic: bool = False
    inline: bool = False
    built_in: bool = False
    joint: bool = False
    outputs: int | None = None
    drops: bool = False  # whether it can leave out entries of an input, as indexing does

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __setstate__(self, state: Any) -> None:  # version 0.1 pickled the fields as a list
        vars(self).update(zip(Operation.__annotations__, state) if type(state) is list else state)

    def __call__(self, *inputs: Value, **options: Any) -> Value:
        return self.apply(inputs, options)

    def apply(self, inputs: tuple[Any, ...], options: dict[str, Any], hooks: bool = True) -> Value:
        """Run the forward function, and record a node if a gradient may be asked for."""
        if hooks and mode.hook is not None:
            return mode.hook.operation(self, inputs, options)

        parents, values = [], []
        any_tensor = tracked = any_array = False
        for x in inputs:
            if isinstance(x, Handle):
                x = x._node if x._link is None else x.node
                any_tensor, tracked = True, tracked or x.tracked
                values.append(x.value)
            else:
                if type(x) is ndarray:
                    any_array = True
                elif type(x) is not float and is_array_like(x):
                    any_array, x = True, real_array(x, f"an input of {self.name}", copy=None)
                values.append(x)
            parents.append(x)

        try:
            result = self.forward(*values, **options) if options else self.forward(*values)
        except ValueError as error:
            raise name_the_inputs(error, self.name, inputs) from error.__cause__
        if not any_tensor or not any(self.rules):
            return result
        if not (result.dtype.kind == "f" if type(result) is ndarray else type(result) in FLOATS):
            result = real_result(result, self.name, self.outputs)
            tracked = tracked and (self.outputs is not None or result.dtype.kind == "f")

        node = Node(result)
        if tracked and mode.recording:
            if any_array:  # callers may write to their own arrays before backward, so keep copies
                for i, x in enumerate(parents):
                    if type(x) is ndarray:
                        parents[i] = values[i] = copied(x)
            node.tracked, node.op = True, self
            node.inputs, node.values = tuple(parents), tuple(values)
            if options:
                node.options = {key: copied(value) for key, value in options.items()}
        return new_tensor(node)
