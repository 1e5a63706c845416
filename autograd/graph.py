"""The engine's Node and Operation, with what the rest of the library needs from them.

The forward pass is still the engine's `Node.compute`. This file adds `no_grad`, inputs that are not
plain arrays, checks with clear errors, and a hook through which tools see each operation.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, TypeVar, overload

from numpy import asarray, float32, float64, ndarray

from autograd import engine
from autograd.engine.graph import Array as Array, Rule as Rule, Value as Value, clock as clock
from autograd.support import writes
from autograd.support.arrays import copied, is_array_like, real_array, real_result
from autograd.support.errors import name_the_inputs

Function: TypeAlias = Callable[..., Value]
Kind: TypeAlias = Literal["elementwise", "selection", "routing", "product", "along_axis", "nested"]
Entry = TypeVar("Entry", bound=Function)

FLOATS = {float32, float64}  # NumPy returns a result with no axes as one of these

# Where the Tensor and the tools find the operations. The folder ops/ fills both tables.
REGISTRY: dict[Any, Any] = {}  # a NumPy function -> its version for Tensors
known = SimpleNamespace()  # the built-in Operations, as known.add, known.reshape and so on


def enter_in(table: dict[Any, Any], keys: Iterable[Any]) -> Callable[[Entry], Entry]:
    """A decorator that puts a function into the table, under each of the keys."""

    def enter(function: Entry) -> Entry:
        table.update(dict.fromkeys(keys, function))
        return function

    return enter


def built_in_named(key: str) -> Any:
    """Pickles call this, so its name and its module must not change."""
    return getattr(known, key)


class Mode(threading.local):
    """What the current thread is doing."""

    recording = True
    nesting = 0  # how many calls of grad and its relatives are in progress
    hook: Any = None  # a tool that observes the operations: see support/hooks.py
    as_number: Any = None  # inside grad, what `item` calls: see transforms/items.py
    by_position = False  # whether pandas' labels are ignored: see support/labels.py


mode = Mode()


def is_tracing() -> bool:
    """Whether the values are only examples, so that every result must stay a Tensor."""
    return mode.hook is not None and mode.hook.is_tracing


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
    """Record nothing in this thread. Use it as `with no_grad():` or as a decorator.

    >>> w = Tensor([1.0, 2.0], requires_grad=True)
    >>> with no_grad():
    ...     w -= 0.5
    >>> w
    Tensor([0.5, 1.5], requires_grad=True)
    """
    context = switched(recording=False)
    return context(function) if function else context


class Node(engine.graph.Node):
    """The engine's Node, with a name and a way back to its Tensor."""

    name: str | None = None
    retains_grad = False  # whether backward fills in .grad although this is not a leaf
    layout: Array | None = None  # the array that it stands for, if that lies differently in memory
    used_grad: Any = None  # the .grad that an optimiser stepped with, until .grad is assigned
    handle: Any = None  # a weak reference to its Tensor, so that there is no cycle


def leaf(value: Value, name: str | None) -> Node:
    """A new node with a name and no inputs."""
    node = Node(value)
    node.name = name
    return node


class Handle(engine.Tensor):
    """The Tensor as the code below tensor.py sees it: a pointer that assignment can move."""

    tensor_type: ClassVar[type[Handle]]  # the public Tensor
    _node: Node
    _link: Any = None  # set on a view and on an array being filled: see support/views.py
    _is_variable = False  # whether the user made it, and did not compute it
    _is_weight = False  # whether it belongs to a model, as an nn.Parameter does
    _version = 0  # how many times it was written

    @property
    def node(self) -> Node:  # type: ignore[override]
        """This Tensor's place in the graph."""
        return self._node if self._link is None else self._link.node_of(self)

    def _numbers(self) -> Array:
        """Like `.data`, for callers that will not write to the array or keep it."""
        if mode.hook is not None:
            mode.hook.read(self)
        node = self._node if self._link is None else self.node
        if type(node.value) is not ndarray:  # NumPy returns a result with no axes as a scalar
            node.value = asarray(node.value)
        return node.value


def new_tensor(node: Node) -> Any:
    """A new Tensor that points to the node."""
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


Result = TypeVar("Result", covariant=True)


class AnyTensor(Protocol[Result]):
    """For type checkers: a Tensor or one of its subclasses. Results have the type Tensor."""

    def detach(self) -> Result: ...


@dataclass(frozen=True, eq=False, repr=False)
class Operation(engine.graph.Operation):
    """The engine's Operation, with what tools need to know. `primitive` explains the fields."""

    kind: Kind | None = None
    variadic: bool = False
    inline: bool = False
    built_in: bool = False
    joint: bool = False
    outputs: int | None = None
    drops: bool = False  # whether it can leave out entries of an input, as indexing does
    smooth: bool = False  # whether a finite first derivative implies finite higher ones
    overflows: bool = False  # whether it grows like exp, so that its infinity is a finite number
    looks_up: bool = False  # whether its first input is a table, whose numbers no rule reads

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle a built-in operation by its name, since its rules cannot be pickled."""
        for key, op in vars(known).items():
            if op is self:
                return built_in_named, (key,)
        return super().__reduce_ex__(protocol)

    def __setstate__(self, state: Any) -> None:
        if type(state) is list:  # some saved models hold the fields in a list
            state = zip((field.name for field in fields(self)), state)
        vars(self).update(state)

    @overload
    def __call__(self, x: AnyTensor[Result], /, *inputs: Value, **options: Any) -> Result: ...
    @overload
    def __call__(self, *inputs: Value, **options: Any) -> Value: ...
    def __call__(self, *inputs: Value, **options: Any) -> Value:
        return self.apply(inputs, options)

    def apply(self, inputs: tuple[Any, ...], options: dict[str, Any], hooks: bool = True) -> Value:
        """Run the operation. Given no Tensor, or with no rules, it returns a plain result."""
        if hooks and mode.hook is not None:
            return mode.hook.operation(self, inputs, options)

        sources: list[Any] = []  # nodes and constants
        any_tensor = any_array = False  # any_array: one that the caller can write to later
        recording = mode.recording and any(self.rules)
        for x in inputs:
            if isinstance(x, Handle):
                any_tensor, x = True, x._node if x._link is None else x.node
                if not recording:
                    x = x.value
                elif writes.shown and writes.may_change(x):
                    any_array = True
            elif type(x) is ndarray:
                any_array = True
            elif type(x) is not float and is_array_like(x):
                any_array, x = True, real_array(x, f"an input of {self.name}", copy=None)
            sources.append(x)

        try:
            if not any_tensor or not (recording or any(self.rules)):
                return self.forward(*sources, **options)
            node = Node.compute(self, sources, options)
        except ValueError as error:
            raise name_the_inputs(error, self.name, inputs) from error.__cause__

        value = node.value
        if not (value.dtype.kind == "f" if type(value) is ndarray else type(value) in FLOATS):
            node.value = real_result(value, self.name, self.outputs)
            if self.outputs is None and node.value.dtype.kind != "f":
                node = Node(node.value)  # whole numbers have no gradient
        if any_array and node.tracked:
            writes.keep_copies(node)
        if options and node.tracked:
            node.options = {key: copied(value) for key, value in options.items()}
        return new_tensor(node)
