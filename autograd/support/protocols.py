"""What makes a Tensor act like an array: operators, methods and NumPy's protocols."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.graph import NO_OPTIONS, Handle, Operation, Value, mode
from autograd.support.arrays import Array
from autograd.support.assignment import update
from autograd.support.registry import REGISTRY as REGISTRY


def _operators(ufunc: np.ufunc) -> tuple[Callable[[Any, Value], Value], ...]:
    """The methods behind `t + x`, `x + t` and `t += x`."""

    def left(self: Any, other: Value) -> Value:
        return REGISTRY[ufunc].apply((self, other), NO_OPTIONS)

    def right(self: Any, other: Value) -> Value:
        return REGISTRY[ufunc].apply((other, self), NO_OPTIONS)

    def augmented(self: Any, other: Value) -> Value:
        return update(self, left, other)

    return left, right, augmented


def _method(function: Any) -> Callable[..., Value]:
    """`t.sum(...)` is `np.sum(t, ...)`."""
    return lambda *args, **kwargs: function(*args, **kwargs)


class ArrayLike(Handle):
    data: Any
    _is_variable = False  # whether the user made it, and did not compute it
    _version = 0  # how many times it was written

    __pandas_priority__ = 5000  # `series * t` comes to us too

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __neg__, __pos__, __abs__, __invert__ = map(
        _method, (np.negative, np.positive, np.abs, np.invert)
    )
    __lt__, __le__, __gt__, __ge__ = map(
        _method, (np.less, np.less_equal, np.greater, np.greater_equal)
    )
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __hash__ = object.__hash__  # == is elementwise, but each Tensor is its own dictionary key

    sum, mean, prod, var, std = map(_method, (np.sum, np.mean, np.prod, np.var, np.std))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))
    any, all, round, argsort = map(_method, (np.any, np.all, np.round, np.argsort))
    cumsum, clip, dot, trace = map(_method, (np.cumsum, np.clip, np.dot, np.trace))
    ravel, squeeze, copy, astype = map(_method, (np.ravel, np.squeeze, np.copy, np.astype))
    swapaxes, repeat, take, diagonal = map(_method, (np.swapaxes, np.repeat, np.take, np.diagonal))
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))

    def flatten(self, order: str = "C") -> Value:
        return self.ravel(order).copy()

    def reshape(self, *shape: Any, **options: Any) -> Value:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Value:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def __getitem__(self, key: Any) -> Value:
        return REGISTRY[np.ndarray.__getitem__](self, key)

    def __setitem__(self, key: Any, value: Value) -> None:
        REGISTRY[np.ndarray.__setitem__](self, key, value)

    def __len__(self) -> int:
        return len(self._node.value)

    def __iter__(self) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Value:
        if method != "__call__":
            return _outside(getattr(ufunc, method), f"{ufunc.__name__}.{method}", inputs, kwargs)
        if kwargs:
            what = f"{ufunc.__name__} with {', '.join(key + '=' for key in kwargs)}"
            if "out" in kwargs:
                what += " (for `array += t`, write `array = array + t`)"
            return _outside(ufunc, what, inputs, kwargs)
        if ufunc in REGISTRY:
            return REGISTRY[ufunc](*inputs)
        if ufunc.nout == 1 and not is_tracked(inputs):
            return Operation(ufunc.__name__, ufunc, (None,))(*inputs)
        return _outside(ufunc, ufunc.__name__, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Value:
        ours = REGISTRY.get(function)
        if ours is None:
            return _outside(function, function.__name__, args, kwargs)
        kwargs = {k: v for k, v in kwargs.items() if v is not None or k not in ("out", "dtype")}
        try:
            return ours(*args, **kwargs)
        except TypeError:
            try:
                inspect.signature(ours).bind(*args, **kwargs)
            except TypeError as mismatch:
                return _outside(function, f"{function.__name__} ({mismatch})", args, kwargs)
            raise

    # Leaving the graph

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._untracked("a NumPy array"), dtype)

    def __float__(self) -> float:
        return float(self._untracked("a Python float").item())

    def _untracked(self, destination: str) -> Array:
        data = self.data
        if is_tracked(self):
            raise TypeError(
                f"turning a tracked Tensor into {destination} would cut the graph. To keep the "
                "gradient, use NumPy's functions on it (np.exp(t), np.stack([t, u])); to take "
                "just the numbers, use t.data, t.item() or t.detach()."
            )
        return data

    def item(self) -> Any:
        return self.data.item()

    def tolist(self) -> Any:
        return self.data.tolist()

    def __bool__(self) -> bool:
        return bool(self.data)

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self.data.__index__()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)


def is_tracked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_tracked, value))
    return isinstance(value, Handle) and value.node.tracked and mode.recording


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, ArrayLike):  # read-only, or out= could change it behind the graph's back
        return np.broadcast_to(value.data, value.data.shape)
    return value


def _outside(function: Callable[..., Any], what: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a call that has no rule, provided that no gradient is lost by it."""
    if is_tracked([args, *kwargs.values()]):
        raise unsupported(what)
    return function(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})


def unsupported(what: str) -> TypeError:
    return TypeError(
        f"{what} is not supported on tracked Tensors. Give it a rule with autograd.primitive, "
        "or call it on t.detach() if it needs no gradient."
    )
