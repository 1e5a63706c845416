"""Assignment and views, with NumPy's meaning.

A write changes no recorded value. It computes a new array with the operation `assign`, and moves
the Tensor to the new node. A view remembers how it was made from its base. A write through it goes
to the base, and after the base has changed, the view is made again.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from autograd.graph import Handle, Node, Operation, Value, mode, new_tensor, switched, tensor_of
from autograd.support.arrays import Array, blank
from autograd.support.registry import known

Key = tuple[Any, ...]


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

    def node_of(self, tensor: Any) -> Node:
        outdated = []
        while type(view := tensor._link) is View and view.version != view.base._version:
            outdated.append(tensor)
            tensor = view.parent
        for tensor in reversed(outdated):
            view = tensor._link
            with switched(recording=view.recording):
                result, array = _look(view.op, view.parent, view.key, view.options)
            _point(tensor, result._node)
            view.array = view.array if array is None else array
            view.version = view.base._version
        return tensor._node  # type: ignore[no-any-return]


class Unshared:
    """Marks a Tensor whose array nothing else has seen, so that the next write need not copy it."""

    @staticmethod
    def node_of(tensor: Any) -> Node:
        tensor._link = None  # the caller may keep the array
        return tensor._node  # type: ignore[no-any-return]


class Overwritten(np.ndarray[Any, Any]):
    """Stands for the value of an `assign` node whose array was used again by the next write."""


class MayMakeView(Operation):
    """An operation whose result, in NumPy, may share memory with its first input."""

    def __call__(self, *inputs: Value, **options: Any) -> Value:
        parent = inputs[0]
        if not isinstance(parent, Handle):
            return self.apply(inputs, options)
        result, array = _look(self, parent, inputs[1:], options)
        if array is not None:
            link = parent._link
            base: Any = link.base if type(link) is View else parent
            result._link = View(
                self, parent, inputs[1:], options, base, base._version, mode.recording, array
            )
        return result


def _look(op: Operation, parent: Any, key: Key, options: dict[str, Any]) -> tuple[Any, Any]:
    """Apply the operation. Return its result, and NumPy's view, or None if NumPy makes a copy."""
    stays_unshared = parent._link is Unshared and op is known.index and mode.hook is None
    result = op.apply((parent, *key), options)
    if not isinstance(result, Handle):
        return result, None
    array, source = result._node.value, in_memory(parent)
    if source is not parent._node.value and type(array) is np.ndarray:
        array = op.forward(
            source, *(x.node.value if isinstance(x, Handle) else x for x in key), **options
        )
    base = getattr(array, "base", None)
    is_view = type(array) is np.ndarray and (
        array is source
        or base is source
        or (base is not None and np.may_share_memory(array, source))
    )
    if stays_unshared:  # copying a row now saves copying the whole table at the next write
        parent._link, result._node.value = Unshared, np.array(array) if is_view else array
    return result, array if is_view else None


def in_memory(tensor: Any) -> Any:
    """An array that lies in memory as the Tensor would in NumPy. Use its flags, not its numbers."""
    return tensor._link.array if type(tensor._link) is View else tensor._node.value


def _point(tensor: Any, node: Node) -> None:
    node.name, node.retains_grad = tensor._node.name, tensor._node.retains_grad and node.tracked
    tensor._node, node.handle = node, weakref.ref(tensor)


def move(tensor: Any, result: Any) -> None:
    """Make the Tensor, and so each of its views, stand for a result that was just computed."""
    if mode.hook is not None:
        mode.hook.move(tensor)
    _point(tensor, result._node)
    tensor._link = None
    tensor._version += 1


def may_repeat(key: Sequence[Any]) -> bool:
    """Whether the key can name one place twice. Slices and masks cannot."""
    for part in key:
        if getattr(part, "ndim", 0) and part.dtype != bool:
            return True
    return False


def write_into(x: Array, value: Any, *key: Any) -> Array:
    # NumPy writes in the value's memory order, and that decides which repeated write is the last.
    x[key] = np.ascontiguousarray(value) if may_repeat(key) and np.ndim(value) > 1 else value
    return x


@lru_cache(maxsize=16)
def _overwritten(shape: tuple[int, ...], dtype: Any) -> Overwritten:
    return blank(shape, dtype).view(Overwritten)


@cache
def _assign_in_place() -> Any:
    return replace(known.assign, forward=write_into)


def set_item(tensor: Any, key: Key, value: Value) -> None:
    """`tensor[key] = value`."""
    if type(view := getattr(value, "_link", None)) is View and _is_place(view, tensor, key):
        return  # the second half of `t[key] += x`: the first half has written through the view
    if type(view := tensor._link) is View:
        if not view.array.flags.writeable:
            raise ValueError("this view is read-only, as it is in NumPy: write to a .copy() of it")
        tensor, key = view.base, _key_in_base(tensor, key)
    old = tensor._node
    if _is_users_leaf(tensor):
        if mode.recording:
            raise TypeError(
                "a write to a leaf that requires a gradient, or to a slice of it, would make it a "
                "computed value. Write to a .copy() of it, or update it under `with no_grad():`."
            )
        tensor.data = known.assign(tensor, value, *key)
        tensor._version += 1
        return

    if not mode.recording:
        value = _constant(value)
        with switched(recording=True):  # the other entries keep their gradients
            return set_item(tensor, key, value)

    tracked = old.tracked or isinstance(value, Handle) and value.node.tracked
    in_place = tensor._link is Unshared and mode.hook is None and tracked == old.tracked
    result = (_assign_in_place() if in_place else known.assign).apply((tensor, value, *key), {})
    if in_place and tracked:
        result._node.op = known.assign
        old.value = _overwritten(old.value.shape, old.value.dtype)
    move(tensor, result)
    if mode.hook is None:
        tensor._link = Unshared


def _is_users_leaf(tensor: Any) -> bool:
    return bool(tensor._is_variable and tensor._node.tracked and tensor._node.op is None)


def _constant(value: Value) -> Value:
    """Under no_grad, what is written has no gradient."""
    return known.identity(value) if isinstance(value, Handle) else value


def _is_place(view: View, tensor: Any, key: Key) -> bool:
    return (
        view.parent is tensor
        and view.op is known.index
        and view.recording == mode.recording
        and len(view.key) == len(key)
        and all(a is b for a, b in zip(view.key, key))
    )


def _key_in_base(tensor: Any, key: Key) -> Key:
    """Where `tensor[key]` is in the base. The same views of the base's coordinates show that."""
    views = []
    while type(view := tensor._link) is View:
        views.append(view)
        tensor = view.parent
    if len(views) == 1 and views[0].op is known.index and len(key) == 1 and key[0] is ...:
        return views[0].key
    coordinates = [np.broadcast_to(c, tensor.shape) for c in np.indices(tensor.shape, sparse=True)]
    for view in reversed(views):
        coordinates = [view.op.apply((c, *view.key), view.options) for c in coordinates]
    return tuple(known.index.apply((c, *key), {}) for c in coordinates)


def update(tensor: Any, operator: Callable[[Any, Any], Value], operand: Value) -> Value:
    """`tensor += operand` and its like. It returns what the name stands for afterwards."""
    is_view = type(tensor._link) is View
    owner = tensor._link.base if is_view else tensor
    if owner._node.tracked and not mode.recording and tensor.ndim and not _is_users_leaf(owner):
        operand = _constant(operand)
        with switched(recording=True):  # its other names must not lose their gradient
            return update(tensor, operator, operand)

    result = operator(tensor, operand)
    if getattr(result, "shape", None) != tensor.shape or not (tensor.ndim or owner._is_variable):
        return result  # a new shape, or a single number: only this name changes
    is_tracked = isinstance(result, Handle) and result.node.tracked
    if is_view and tensor.ndim:
        if not np.can_cast(result.dtype, tensor.dtype, "same_kind"):
            raise TypeError(f"a view of {tensor.dtype} cannot hold {result.dtype}: use a .copy()")
        set_item(tensor, (...,), result)
    elif is_view or (not tensor.ndim and (is_tracked or tensor.op)):
        return result
    elif _is_users_leaf(tensor) and is_tracked:
        if tensor._node.grad is not None and not getattr(operand, "requires_grad", False):
            raise RuntimeError(
                "this update would turn a parameter into a computed value. Put it under "
                "`with no_grad():`, or write `w.data -= ...`."
            )
        return result
    elif _is_users_leaf(tensor):
        tensor.data = result if result.dtype == tensor.dtype else result.astype(tensor.dtype)
    elif isinstance(result, Handle) and _has_form(result._node.value, tensor._node.value):
        move(tensor, result)
    elif np.can_cast(result.dtype, tensor.dtype, "same_kind"):
        set_item(tensor, (...,), result)
    elif tensor._is_variable and not is_tracked:
        tensor.data = result  # whole numbers become floats
    else:
        return result
    return tensor


def _has_form(new: Array, old: Array) -> bool:
    """The order in memory matters too: it decides whether a reshape is a view."""
    return new.dtype == old.dtype and (new.strides == old.strides or new.ndim < 2)


def fillable(array: Array) -> Value:
    """A new float array, as a Tensor that can be filled while a derivative is taken or traced."""
    is_needed = mode.nesting or (mode.hook is not None and mode.hook.is_tracing)
    if not is_needed or type(array) is not np.ndarray or array.dtype.kind != "f":
        return array
    tensor = new_tensor(Node(array))
    tensor._is_variable = True
    return tensor


def inputs_of(tensor: Any) -> tuple[Value, ...]:
    """The Tensors and plain values that the operation was given, with the numbers that it saw."""
    inputs = []
    for x in tensor.node.inputs:
        is_held = type(x) is not Node or (x.handle and x.handle()) is not None
        inputs.append(tensor_of(_restored(x)))
        if not is_held:  # keep a new Tensor, so that asking again gives the same one
            vars(tensor).setdefault("_inputs", []).append(inputs[-1])
    return tuple(inputs)


def _restored(x: Any) -> Any:
    """Compute an overwritten value again, from the last array before it that was kept."""
    writes, node = [], x
    while type(node) is Node and type(node.value) is Overwritten and node.inputs:
        writes.append(node)
        node = node.inputs[0]
    if writes:
        array = np.array(node.value)
        for write in reversed(writes):
            write_into(array, *write.values[1:])
        x.value = array
    return x
