"""The computation graph: operations, the nodes they record, and the switch that stops recording."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from autograd.watcher import Watcher

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = Any  # a number, an array or a Tensor: a rule must not care which
Rule: TypeAlias = Callable[..., Value]  # rule(g, out, *inputs, **options)
Kind: TypeAlias = Literal["elementwise", "selection", "routing"]

# Nodes and writes take their times from one clock. A node is always younger than its inputs,
# so sorting by time is a topological sort.
clock = itertools.count()


class Mode(threading.local):
    """What the current thread is doing."""

    recording = True
    nesting = 0  # how many calls of grad and its relatives are in progress
    watcher: Watcher | None = None


mode = Mode()


@contextmanager
def switched(**settings: Any) -> Iterator[None]:
    """Change this thread's mode for the length of a block."""
    before = {name: getattr(mode, name) for name in settings}
    vars(mode).update(settings)
    try:
        yield
    finally:
        vars(mode).update(before)


def no_grad() -> Any:
    """Record nothing in this thread. Use it as `with no_grad():` or as `@no_grad()`."""
    context: AbstractContextManager[None] = switched(recording=False)
    return context


NO_OPTIONS: dict[str, Any] = {}


class Node:
    """A value, and how it was made. A leaf has no `op`."""

    result_type: ClassVar[type[Node]]  # Tensor, which adds the operators

    _tracked = False  # whether a gradient may be asked for
    _retains_grad = False
    grad: Any = None
    name: str | None = None
    op: Operation | None = None
    inputs: tuple[Value, ...] = ()  # emptied when backward frees the graph
    values: tuple[Value, ...] = ()  # the inputs' arrays, as the operation saw them
    options: dict[str, Any] = NO_OPTIONS

    def __init__(self, data: Any, name: str | None = None) -> None:
        self._data, self.time, self.name = data, next(clock), name


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Operation:
    """A NumPy function with a backward rule for each input. `primitive` makes one."""

    name: str
    forward: Callable[..., Any]
    rules: tuple[Rule | None, ...]
    kind: Kind | None = None
    variadic: bool = False
    inline: bool = False
    built_in: bool = False

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __call__(self, *inputs: Value, **options: Any) -> Value:
        return self.apply(inputs, options)

    def apply(
        self, inputs: tuple[Value, ...], options: dict[str, Any], watch: bool = True
    ) -> Value:
        """Run the forward function, and record it if a gradient may be asked for."""
        values = []
        any_node = tracked = borrowed = False
        for x in inputs:
            if isinstance(x, Node):
                any_node = True
                tracked = tracked or x._tracked
                x = x._data
            elif type(x) is _ARRAY:
                borrowed = True
            elif type(x) is not float and is_array_like(x):
                borrowed = True
                x = np.asarray(x)
            values.append(x)
        if any_node and watch and mode.watcher is not None:
            return mode.watcher.operation(self, inputs, options)

        try:
            result = self.forward(*values, **options)
        except ValueError as error:
            if type(error) is not ValueError:
                raise  # already specific, like LinAlgError
            raise ValueError(f"{self.name} failed on {describe(inputs)}: {error}") from error
        if not any_node or not any(self.rules):
            return result

        if type(result) is not _FLOAT and (type(result) is not _ARRAY or result.dtype.kind != "f"):
            result = self._real(result)
            tracked = tracked and result.dtype.kind == "f"
        node = object.__new__(Node.result_type)
        node._data, node.time = result, next(clock)
        if tracked and mode.recording:
            if borrowed:  # callers may write to their own arrays before backward, so keep copies
                inputs = tuple(
                    x if isinstance(x, Node) else _copy(v) for x, v in zip(inputs, values)
                )
                values = [x._data if isinstance(x, Node) else x for x in inputs]
            if options:
                node.options = {key: _copy(value) for key, value in options.items()}
            node._tracked, node.op = True, self
            node.inputs, node.values = inputs, tuple(values)
        return node

    def _real(self, result: Any) -> Array:
        if isinstance(result, Node | tuple):
            raise TypeError(
                f"the forward function of {self.name} must return one NumPy array, not a "
                f"{type(result).__name__}. Pass every Tensor that it uses as a positional input."
            )
        return real_array(result, f"the result of {self.name}", copy=None)


_FLOAT, _ARRAY = np.float64, np.ndarray


def primitive(
    name: str,
    forward: Callable[..., Any],
    *rules: Rule | None,
    kind: Kind | None = None,
    variadic: bool = False,
    inline: bool = False,
) -> Operation:
    """Declare an operation: `forward(*inputs, **options)` and one rule for each input.

    `rule(g, out, *inputs, **options)` turns `g`, the gradient of the output, into the gradient of
    its input. Write it as a NumPy expression, so that it runs on arrays and on Tensors alike. The
    engine sums over broadcast axes, casts, and adds up fan-out. A rule of `None` says that no
    gradient flows to that input; with nothing but `None`, the result is a plain array.

    kind: lets "not selected" pass through (see `where` in docs/operations.md).
    variadic: one rule serves all inputs, as `rule(position, g, out, *inputs, **options)`.
    inline: `forward` is a short formula, which `explain` and `compile` may write out.
    """
    if (
        not isinstance(name, str)
        or not rules
        or not all(map(callable, [forward, *filter(None, rules)]))
    ):
        raise TypeError(
            "primitive takes a name, a forward function and a rule for each input, as in "
            'primitive("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)'
        )
    if kind not in (None, "elementwise", "selection", "routing"):
        raise ValueError(f'kind must be "elementwise", "selection" or "routing", not {kind!r}')
    if kind is None and isinstance(forward, np.ufunc) and forward.signature is None:
        kind = "elementwise"
    built_in = all(
        str(getattr(rule, "__module__", "")).startswith("autograd.") for rule in rules if rule
    )
    return Operation(name, forward, rules, kind, variadic, inline, built_in)


def is_array_like(x: Any) -> bool:
    return isinstance(x, list | tuple | range) or (
        hasattr(x, "__array__") and not isinstance(x, np.generic | type)
    )


def _copy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    return [_copy(item) for item in value] if isinstance(value, list) else value


def real_array(data: Any, what: str, copy: bool | None = True) -> Array:
    """Copy data into an array of real numbers, or say why it is not one."""
    try:
        array = np.array(data, copy=copy)
    except ValueError as error:
        raise ValueError(f"{what} is ragged: give every row the same length") from error
    if array.dtype.kind not in "fiub":
        found = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind)
        raise TypeError(f"{what} must hold real numbers, not {found or repr(data)[:60]}")
    return array


def describe(inputs: Sequence[Value]) -> str:
    """Name inputs for an error message: "W of shape (2, 3) and an array of shape (4,)"."""
    return " and ".join(
        f"{x.name or 'a Tensor'} of shape {x._data.shape}"
        if isinstance(x, Node)
        else f"an array of shape {np.shape(x)}"
        for x in inputs[:6]
        if isinstance(x, Node) or is_array_like(x)
    )


class Writes:
    """When memory was last written, so that backward can refuse values that have changed."""

    def __init__(self) -> None:
        self.latest = -1
        # Keyed by id. A reused id is harmless: its new owner is younger than the old write.
        self.times: dict[int, int] = {}

    def note(self, written: object) -> None:
        self.latest = self.times[id(self.owner(written))] = next(clock)

    def note_owners(self, ids: list[int]) -> None:
        now = self.latest = next(clock)
        for owner in ids:
            self.times[owner] = now

    def since(self, time: int, thing: object) -> bool:
        return self.times.get(id(self.owner(thing)), -1) > time

    @staticmethod
    def owner(thing: object) -> object:
        """Views of one array share its record."""
        while (base := getattr(thing, "base", None)) is not None:
            thing = base
        return thing


writes = Writes()
