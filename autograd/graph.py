"""The computation graph: operations, the nodes they record, and the switch that stops recording."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np

from autograd.arrays import Array, copied, is_array_like, real_array

if TYPE_CHECKING:
    from autograd.watcher import Watcher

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


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing in this thread. Use it as `with no_grad():` or as a decorator."""
    context = switched(recording=False)
    return context(function) if function else context


NO_OPTIONS: dict[str, Any] = {}


class Node:
    """A value, and how it was made. A leaf has no `op`."""

    result_type: ClassVar[type[Node]]  # Tensor, which adds the operators

    _tracked = False  # whether a gradient may be asked for
    _retains_grad = False
    _is_variable = False  # whether `+=` may change it; a computed value is replaced instead
    _grad: Any = None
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
                x = real_array(x, f"an input of {self.name}", copy=None)
            values.append(x)
        if (any_node or options) and watch and mode.watcher is not None:
            return mode.watcher.operation(self, inputs, options)

        try:
            result = self.forward(*values, **options) if options else self.forward(*values)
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
                    x if isinstance(x, Node) else copied(v) for x, v in zip(inputs, values)
                )
                values = [x._data if isinstance(x, Node) else x for x in inputs]
            if options:
                node.options = {key: copied(value) for key, value in options.items()}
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


def describe(inputs: Sequence[Value]) -> str:
    """Name inputs for an error message: "W of shape (2, 3) and an array of shape (4,)"."""
    return " and ".join(
        f"{x.name or 'a Tensor'} of shape {x._data.shape}"
        if isinstance(x, Node)
        else f"an array of shape {np.shape(x)}"
        for x in inputs[:6]
        if isinstance(x, Node) or is_array_like(x)
    )
