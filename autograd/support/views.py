"""Views, with NumPy's meaning.

A view remembers how it was made from its base. After a write to the base, it is made again.
"""

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd.graph import Array, Handle, Node, Operation, Value, known, mode, switched

Key = tuple[Any, ...]

DEEP = 8  # a view of more views than this is read straight from the base


@dataclass(slots=True)
class View:
    """`op(parent, *key, **options)` made this view. The base is the Tensor that owns the memory."""

    op: Operation
    parent: Any
    key: Key
    options: dict[str, Any]
    base: Any
    version: int  # how many writes the base had had
    recording: bool
    array: Array  # the view that NumPy makes. The node may hold a copy of it: see _look
    depth: int  # how many views lead from the base to this one
    coordinates: Key | None = None  # see coordinates_in_base

    def node_of(self, tensor: Any) -> Node:
        """The view's node, made again if the base has been written since."""
        if self.version != self.base._version:
            with switched(recording=self.recording):
                if self.depth > DEEP:  # making each view on the way would take too long
                    result = known.index.apply((self.base, *coordinates_in_base(tensor)), {})
                else:
                    result, array = _look(self.op, self.parent, self.key, self.options)
                    self.array = self.array if array is None else array
            point(tensor, result._node)
            self.version = self.base._version
        return tensor._node  # type: ignore[no-any-return]


class Unshared:
    """Marks a Tensor whose array nothing else has seen, so that the next write need not copy it."""

    def node_of(self, tensor: Any) -> Node:
        tensor._link = None  # the caller may keep the array
        return tensor._node  # type: ignore[no-any-return]


_UNSHARED = Unshared()


def unshared() -> Unshared | None:
    """The mark that counts now. A hook has its own, or None if it keeps the values that it sees."""
    return _UNSHARED if mode.hook is None else mode.hook.unshared


class MayMakeView(Operation):
    """An operation whose result, in NumPy, may share memory with its first input."""

    def __call__(self, *inputs: Value, **options: Any) -> Value:
        parent = inputs[0]
        if not isinstance(parent, Handle):
            return self.apply(inputs, options)
        result, array = _look(self, parent, inputs[1:], options)
        if array is not None:
            base, depth, recording = parent, 1, mode.recording
            if type(link := parent._link) is View:
                base, depth, recording = link.base, link.depth + 1, recording and link.recording
            result._link = View(
                self, parent, inputs[1:], options, base, base._version, recording, array, depth
            )
        return result


def _look(op: Operation, parent: Any, key: Key, options: dict[str, Any]) -> tuple[Any, Any]:
    """Apply the operation. Return its result, and NumPy's view, or None if NumPy makes a copy."""
    stays_unshared = op is known.index and parent._link and parent._link is unshared()
    # While a table is filled, making a whole view of it again for each row would copy the table.
    from_base = op is known.index and type(view := parent._link) is View and view.base._version
    if from_base:
        with switched(recording=mode.recording and view.recording):
            result, _ = _look(op, view.base, key_in_base(parent, key), options)
    else:
        result = op.apply((parent, *key), options)
    if not isinstance(result, Handle):
        return result, None
    array, source = result._node.value, in_memory(parent)
    if (from_base or source is not parent._node.value) and type(array) is np.ndarray:
        array = op.forward(
            source, *(x.node.value if isinstance(x, Handle) else x for x in key), **options
        )
        if from_base:  # lay it out as NumPy would
            result._node.value = np.full_like(array, result._node.value, result._node.value.dtype)
    base = getattr(array, "base", None)
    is_view = type(array) is np.ndarray and (
        array is source
        or base is source
        or (base is not None and np.may_share_memory(array, source))
    )
    if stays_unshared:  # copying a row now saves copying the whole table at the next write
        parent._link, result._node.value = unshared(), np.array(array) if is_view else array
    return result, array if is_view else None


def in_memory(tensor: Any) -> Any:
    """An array that lies in memory as the Tensor would in NumPy. Use its flags, not its numbers."""
    if type(tensor._link) is View:
        return tensor._link.array
    return tensor._node.value if tensor._node.layout is None else tensor._node.layout


def is_array(tensor: Any) -> bool:
    """Whether a Tensor with no axes stands for an array, which `+=` changes, or for a number."""
    is_slice = type(tensor._link) is View and tensor._link.op is known.index
    return is_slice or tensor._node.layout is not None


def as_array(tensor: Any) -> Any:
    """Mark a new Tensor as one that stands for an array, even if it has no axes."""
    if mode.nesting and not tensor.ndim:
        tensor._node.layout = np.empty((), tensor.dtype)
    return tensor


def in_c_order(result: Value) -> Value:
    """Lay out a new result as NumPy would. That decides whether a reshape of it is a view."""
    if isinstance(result, Handle) and not in_memory(result).flags.c_contiguous:
        result._link, result._node.value = None, np.ascontiguousarray(result._node.value)
    return result


def point(tensor: Any, node: Node) -> None:
    node.name, node.retains_grad = tensor._node.name, tensor._node.retains_grad and node.tracked
    node.layout = tensor._node.layout
    tensor._node, node.handle = node, weakref.ref(tensor)


def is_place(value: Value, tensor: Any, key: Key) -> bool:
    """Whether the value is the view `tensor[key]` itself."""
    return (
        type(view := getattr(value, "_link", None)) is View
        and view.parent is tensor
        and view.op is known.index
        and view.recording == mode.recording
        and len(view.key) == len(key)
        and all(a is b for a, b in zip(view.key, key))
    )


def key_in_base(tensor: Any, key: Key) -> Key:
    """Where `tensor[key]` is in the base."""
    view = tensor._link
    if view.depth == 1 and view.op is known.index and len(key) == 1 and key[0] is ...:
        return view.key  # type: ignore[no-any-return]
    return tuple(known.index.apply((c, *key), {}) for c in coordinates_in_base(tensor))


def coordinates_in_base(tensor: Any) -> Key:
    """For each axis of the base, where each entry of a view lies along it."""
    views = []
    while type(view := tensor._link) is View and view.coordinates is None:
        views.append(view)
        tensor = view.parent
    found = view.coordinates if type(view) is View else None
    if found is None:
        found = np.broadcast_arrays(*np.indices(tensor.shape, sparse=True))
    for view in reversed(views):  # the same views of the base's coordinates
        found = view.coordinates = tuple(view.op.apply((c, *view.key), view.options) for c in found)
    return found
