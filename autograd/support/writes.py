"""The write guard. It notices a value that changes between the forward and the backward pass.

We are told about some writes, such as an optimiser's step. But once `.data` has shown an array to
the user, it can change at any time. So operations that use such an array later keep a copy of it.
For operations that used it earlier, we keep its bytes as they were, and compare them in backward.
"""

import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autograd.engine.graph import Array, Node, Value, clock
from autograd.support.arrays import copied
from autograd.support.errors import describe


class _Event(weakref.ref[Any]):
    """When something happened to an array or a node. It leaves its table when that is freed."""

    __slots__ = ("table", "key", "time", "before")
    table: dict[int, "_Event"]
    key: int
    time: int
    before: Array | None


# Each table is by the id of the array that owns the memory, or of a node.
times: dict[int, _Event] = {}  # the last write that we were told about
shown: dict[int, _Event] = {}  # the first read of `.data`
latest = -1  # backward need not check a node that is newer than this


def _new_event(table: dict[int, _Event], thing: Any) -> _Event:
    event = _Event(thing, lambda event: event.table.pop(event.key, None))
    event.table, event.key, event.time, event.before = table, id(thing), -1, None
    return table.setdefault(id(thing), event)


def note(*written: Any) -> None:
    """Say that these arrays were changed in place, or that these nodes were given new arrays."""
    global latest
    latest = now = next(clock)
    for thing in written:
        if getattr(thing, "base", None) is not None:
            thing = owner_of(thing)
        (times.get(id(thing)) or _new_event(times, thing)).time = now


def updating(tensors: Iterable[Any]) -> list[Array]:
    """The Tensors' own arrays, for a caller that changes them in place now and keeps none."""
    arrays = [tensor._numbers() for tensor in tensors]
    note(*arrays)
    return arrays


def owner_of(thing: Any) -> Any:
    """The array that owns the memory of a view. Anything else is its own owner."""
    owner = thing
    while (thing := getattr(thing, "base", None)) is not None:
        owner = thing if isinstance(thing, np.ndarray) else owner
    return owner


def _references(node: Node) -> int:
    return sys.getrefcount(node.value)


ONLY_ITS_NODE = _references(Node(np.empty(1)))


def _is_shared(node: Node) -> bool:
    """Whether a graph, a view or a variable of the user's holds the node's array too."""
    return getattr(node.value, "base", None) is not None or _references(node) > ONLY_ITS_NODE


def show(node: Node) -> None:
    """Say that the user now has the node's array."""
    global latest
    is_in_use = bool(node.inputs) or _is_shared(node)
    owner = owner_of(node.value)
    if id(owner) not in shown and owner.flags.owndata and owner.dtype != object:
        event = _new_event(shown, owner)
        if is_in_use:
            event.before = owner.flatten("K")
            latest = event.time = next(clock)


def may_change(node: Node) -> bool:
    """Whether the user still has the node's array. If not, we stop watching it."""
    event = shown.get(id(owner_of(node.value)))
    if event is None or _is_shared(node):
        return event is not None
    if event.before is not None and _differs_from_before(event, node.value):
        note(node.value)
    shown.pop(event.key, None)
    return False


def keep_copies(node: Node) -> None:
    """The user may write to their arrays before backward, so keep copies for the rules."""
    global latest
    inputs, values = list(node.inputs), list(node.values)
    for i, (x, value) in enumerate(zip(node.inputs, node.values)):
        if type(x) is np.ndarray:
            inputs[i] = values[i] = copied(x)
        elif shown and id(owner_of(value)) in shown and not _is_only_indexed(node, value):
            values[i], latest = copied(value), next(clock)
    node.inputs, node.values = inputs, values


def _is_only_indexed(node: Node, value: Value) -> bool:
    """The rule of `table[key]` does not read the table, which may be large."""
    return node.op.looks_up and value is node.values[0]


def _differs_from_before(event: _Event, view: Array) -> bool:
    if not view.size:
        return False
    offset = view.ctypes.data - owner_of(view).ctypes.data
    old = np.ndarray(view.shape, view.dtype, event.before, offset, view.strides)
    return old.tobytes() != view.tobytes()


def changed_since(time: int, thing: Any) -> bool:
    """Whether this array has changed, or this node has been given a new array."""
    key = id(owner_of(thing))
    if key in times and times[key].time > time:
        return True
    event = shown.get(key)
    return event is not None and event.time > time and _differs_from_before(event, thing)


def guarded(step: Callable[..., Any], order: Sequence[Node], on_tensors: bool) -> Any:
    """The step, with a check before it if anything may have changed since the graph was begun."""
    for node in order:
        if node.op is not None:
            break
    if not order or node.time > latest:
        return step

    def checked_step(node: Node, g: Value, positions: list[int]) -> Any:
        if positions and node.time < latest:
            _check_unchanged(node, on_tensors)
        return step(node, g, positions)

    return checked_step


def _check_unchanged(node: Node, on_tensors: bool) -> None:
    for x, value in zip((*node.inputs, node), (*node.values, node.value)):
        if not isinstance(x, Node) or _is_only_indexed(node, value):
            continue
        is_changed = changed_since(node.time, value)
        if on_tensors and not is_changed:  # then the rules read x itself, and not a copy
            was_copied = value is not x.value and id(owner_of(x.value)) in shown
            is_changed = changed_since(node.time, x) or (
                was_copied and not np.array_equal(value, x.value, equal_nan=True)
            )
        if is_changed:
            raise RuntimeError(
                f"{describe([x])} was changed after {node.op.name} used it, so its gradient would "
                "be wrong. Call backward() before the update, or compute the result again after it."
            )
