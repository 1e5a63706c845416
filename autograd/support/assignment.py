"""Assignment and `+=`, with NumPy's meaning.

A write changes no recorded value. It computes a new array with the operation `assign`, and moves
the Tensor to the new node. A write through a view goes to the view's base.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from autograd.graph import Array, Handle, Node, Value, known, mode, switched, tensor_of
from autograd.support import errors, writes
from autograd.support.arrays import blank, real_array
from autograd.support.trees import map_leaves
from autograd.support.views import Key, View, is_array, is_place, key_in_base, point, unshared


class Overwritten(np.ndarray[Any, Any]):
    """Stands for the value of an `assign` node whose array was used again by the next write."""


def move(tensor: Any, result: Any) -> None:
    """Make the Tensor, and so each of its views, stand for a result that was just computed."""
    if mode.hook is not None:
        mode.hook.move(tensor)
    point(tensor, result._node)
    tensor._link = None
    tensor._version += 1


def may_repeat(key: Sequence[Any]) -> bool:
    """Whether the key can name one place twice. Slices and masks cannot."""
    return any(getattr(part, "ndim", 0) and part.dtype != bool for part in key)


def write_into(x: Array, value: Any, *key: Any) -> Array:
    # NumPy writes in the value's memory order, and that decides which repeated write is the last.
    x[key] = np.ascontiguousarray(value) if may_repeat(key) and np.ndim(value) > 1 else value
    return x


@lru_cache(maxsize=16)
def _overwritten(shape: tuple[int, ...], dtype: Any) -> Overwritten:
    return blank(shape, dtype).view(Overwritten)


@cache
def assign_in_place() -> Any:
    return replace(known.assign, forward=write_into)


def set_item(tensor: Any, key: Key, value: Value) -> None:
    """`tensor[key] = value`."""
    if is_place(value, tensor, key):
        return  # the second half of `t[key] += x`: the first half has written through the view
    if type(view := tensor._link) is View:
        if not view.array.flags.writeable:
            raise ValueError("this view is read-only, as it is in NumPy: write to a .copy() of it")
        tensor, key = view.base, key_in_base(tensor, key)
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

    move(tensor, assigned(tensor, key, value, is_unshared=tensor._link is unshared()))
    tensor._link = unshared()


def assigned(x: Value, key: Sequence[Any], value: Value, is_unshared: bool) -> Value:
    """`assign(x, value, *key)`. If nothing else has seen x's array, the result takes it over."""
    old = x._node if isinstance(x, Handle) else None
    tracked = isinstance(value, Handle) and value.node.tracked
    if not (old and is_unshared and unshared()) or tracked and not old.tracked:
        return known.assign.apply((x, value, *key), {})
    result = assign_in_place().apply((x, value, *key), {})
    if result._node.tracked:
        result._node.op = known.assign
        old.value = _overwritten(old.value.shape, old.value.dtype)
    return result


def _is_users_leaf(tensor: Any) -> bool:
    return bool(tensor._is_variable and tensor._node.tracked and tensor._node.op is None)


def _constant(value: Value) -> Value:
    """Under no_grad, what is written has no gradient."""
    return known.identity(value) if isinstance(value, Handle) else value


def update(tensor: Any, operator: Callable[[Any, Any], Value], operand: Value) -> Value:
    """`tensor += operand` and its like. It returns what the name stands for afterwards."""
    view = tensor._link if type(tensor._link) is View else None
    base = view.base if view else tensor
    if base._node.tracked and not mode.recording and tensor.ndim and not _is_users_leaf(base):
        operand = _constant(operand)
        with switched(recording=True):  # its other names must not lose their gradient
            return update(tensor, operator, operand)

    result = operator(tensor, operand)
    is_tracked = isinstance(result, Handle) and result.node.tracked
    if getattr(result, "shape", None) != tensor.shape:
        return result
    is_number = not tensor.ndim and not is_array(tensor)
    if _is_users_leaf(base) and base._is_weight and mode.recording:
        raise RuntimeError(errors.WEIGHT_UPDATE)
    if is_number and (is_tracked or tensor.op or not tensor._is_variable):
        return result  # NumPy also replaces a single number
    if _is_users_leaf(base) and mode.recording and tensor.size >= base.size:
        if tensor._node.grad is not None and not getattr(operand, "requires_grad", False):
            raise RuntimeError(errors.WEIGHT_UPDATE)
        return result
    fits = np.can_cast(result.dtype, tensor.dtype, "same_kind")
    if _is_users_leaf(tensor) or (tensor._is_variable and not fits and not is_tracked):
        tensor.data = (
            result.astype(tensor.dtype) if fits and result.dtype != tensor.dtype else result
        )
    elif not fits and tensor.size < base.size:
        raise TypeError(f"this slice holds {tensor.dtype}, so it cannot take {result.dtype} values")
    elif not fits or (view and not view.array.flags.writeable):
        return result  # NumPy would refuse this write
    elif (
        not view and isinstance(result, Handle) and _has_form(result._node.value, base._node.value)
    ):
        move(tensor, result)
    else:
        set_item(tensor, (...,), result)
    return tensor


def _has_form(new: Array, old: Array) -> bool:
    """The order in memory matters too: it decides whether a reshape is a view."""
    return new.dtype == old.dtype and (new.strides == old.strides or new.ndim < 2)


def set_data(tensor: Any, value: Value) -> None:
    """`tensor.data = value`. After `tensor.data -= x`, value is the Tensor's own array."""
    node = tensor.node
    if value is node.value:
        return writes.note(value)
    array = real_array(map_leaves(_plain, value), "a Tensor's data")
    has_own_dtype = hasattr(value, "dtype") and array.dtype.kind == "f"
    keeps_dtype = tensor.dtype.kind == "f" and not has_own_dtype
    node.value = array.astype(tensor.dtype) if keeps_dtype else array
    tensor._link = None  # with an array of its own, it is no longer a view
    writes.note(node, node.value)


def _plain(value: Value) -> Value:
    return value._numbers() if isinstance(value, Handle) else value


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
    assignments, node = [], x
    while type(node) is Node and type(node.value) is Overwritten and node.inputs:
        assignments.append(node)
        node = node.inputs[0]
    if assignments:
        array = np.array(node.value)
        for write in reversed(assignments):
            write_into(array, *write.values[1:])
        x.value = array
    return x
