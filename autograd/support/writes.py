"""The write guard. It notices a value that changes between the forward and the backward pass."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.graph import Handle, Node, Value, clock
from autograd.support.arrays import real_array
from autograd.support.errors import describe


class _Write(weakref.ref[Any]):
    """When an array or a node was last written. The entry goes when that object is freed."""

    __slots__ = ("key", "time")
    key: int
    time: int


times: dict[int, _Write] = {}  # by the id of what was written
latest = -1


def note(*written: Any) -> None:
    """Say that these arrays were changed in place, or that these nodes were given new arrays."""
    global latest
    latest = now = next(clock)
    for thing in written:
        if getattr(thing, "base", None) is not None:
            thing = owner_of(thing)
        write = times.get(id(thing))
        if write is None:
            write = times[id(thing)] = _Write(thing, _forget)
            write.key = id(thing)
        write.time = now


def _forget(write: Any, times: dict[int, _Write] = times) -> None:
    times.pop(write.key, None)


def owner_of(thing: Any) -> Any:
    """Views of one array share its entry."""
    owner = thing
    while (thing := getattr(thing, "base", None)) is not None:
        owner = thing if isinstance(thing, np.ndarray) else owner
    return owner


def _written_since(time: int, thing: Any) -> bool:
    write = times.get(id(owner_of(thing)))
    return write is not None and write.time > time


def set_data(tensor: Any, value: Value) -> None:
    """`tensor.data = value`. After `tensor.data -= x`, value is the Tensor's own array."""
    node = tensor._node if tensor._link is None else tensor.node
    if value is node.value:
        return note(value)
    array = real_array(_numbers(value), "a Tensor's data")
    has_own_dtype = hasattr(value, "dtype") and array.dtype.kind == "f"
    keeps_dtype = tensor.dtype.kind == "f" and not has_own_dtype
    node.value = array.astype(tensor.dtype) if keeps_dtype else array
    tensor._link = None  # with an array of its own, it is no longer a view
    note(node, node.value)


def _numbers(value: Any) -> Any:
    if type(value) in (list, tuple):
        return [_numbers(item) for item in value]
    return value.data if isinstance(value, Handle) else value  # type: ignore[attr-defined]


def guarded(step: Callable[..., Any], order: Sequence[Node], on_tensors: bool) -> Any:
    """The step, with a check before it if anything was written since the graph was begun."""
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
        if type(x) is Node and (
            _written_since(node.time, value) or (on_tensors and _written_since(node.time, x))
        ):
            raise RuntimeError(
                f"{describe([x])} was changed after {node.op.name} used it, so its gradient would "
                "be wrong. Call backward() before the update, or compute the result again after it."
            )
