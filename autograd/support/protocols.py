"""What makes a Tensor act like an array: operators, methods and NumPy's protocols."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.graph import NO_OPTIONS, Handle, Value
from autograd.support.arrays import Array
from autograd.support.assignment import update
from autograd.support.dispatch import are_ordinary, call_function, call_ufunc, on_plain_arrays
from autograd.support.filling import Flat
from autograd.support.labels import (
    LABELS,
    REDUCTIONS,
    any_labelled,
    call_labelled,
    is_pandas,
    labels_of,
    reducing_method,
    remember,
)
from autograd.support.operands import ORDINARY
from autograd.support.operands import is_tracked as is_tracked
from autograd.support.refusals import unsupported, would_cut_the_graph
from autograd.support.registry import REGISTRY as REGISTRY
from autograd.support.views import in_memory

Method = Callable[..., Value]


def _operators(ufunc: np.ufunc) -> tuple[Callable[[Any, Value], Value], ...]:
    """The methods behind `t + x`, `x + t` and `t += x`."""

    def left(self: Any, other: Value) -> Value:
        is_ordinary = type(other) in ORDINARY or isinstance(other, Handle)
        if is_ordinary and not (LABELS and any_labelled(self, other)):
            try:
                return REGISTRY[ufunc].apply((self, other), NO_OPTIONS)
            except TypeError:
                pass  # such as a complex array: the slower way below deals with it
        return _with_other_type(ufunc, other, (self, other))

    def right(self: Any, other: Value) -> Value:
        if type(other) in (float, int) and id(self) not in LABELS:
            return REGISTRY[ufunc].apply((other, self), NO_OPTIONS)
        return _with_other_type(ufunc, other, (other, self))

    def augmented(self: Any, other: Value) -> Value:
        return update(self, left, other)

    return left, right, augmented


def _with_other_type(ufunc: np.ufunc, other: Any, inputs: tuple[Any, Any]) -> Value:
    if getattr(other, "__array_ufunc__", True) is None:  # it asks to handle operators itself
        return NotImplemented
    if hasattr(other, "__array_ufunc__") and not hasattr(other, "__array__"):
        return ufunc(*inputs)
    return call_ufunc(ufunc, "__call__", inputs, {})


def _comparison(ufunc: np.ufunc) -> Method:
    on_arrays = _operators(ufunc)[0]

    def compare(self: Any, other: Value) -> Value:
        if getattr(other, "__array_ufunc__", True) is None and ufunc in (np.equal, np.not_equal):
            # Such as pytest.approx. A comparison has no gradient, so it may have the numbers.
            return self.data[()] == other if ufunc is np.equal else self.data[()] != other
        return on_arrays(self, other)

    return compare


def _method(function: Any) -> Method:
    """`t.sum(...)` is `np.sum(t, ...)`."""
    return lambda *args, **kwargs: function(*args, **kwargs)


def _in_place(function: Any) -> Method:
    return lambda self, *args, **kwargs: self.__setitem__(..., function(self, *args, **kwargs))


def _without_gradient(name: str) -> Method:
    """A method of ndarray that has no rule. It still works where no gradient is lost."""
    refusal = f"the method {name}", "Call it on t.detach() if it needs no gradient."
    return lambda *args, **kwargs: on_plain_arrays(
        getattr(np.ndarray, name), args, kwargs, unsupported(*refusal)
    )


def _about_memory(name: str) -> property:
    return property(lambda self: getattr(in_memory(self), name))


def _has_own(protocol: str, kind: type) -> bool:
    """Whether this is another library's array type, which NumPy will ask after us."""
    arrays_own = getattr(np.ndarray, protocol)
    return not issubclass(kind, Handle) and getattr(kind, protocol, arrays_own) is not arrays_own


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
    __neg__, __pos__, __abs__, __invert__, __divmod__ = map(
        _method, (np.negative, np.positive, np.abs, np.invert, np.divmod)
    )
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _comparison, (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
    )
    __hash__ = object.__hash__  # == is elementwise, but each Tensor is its own dictionary key

    sum, mean, prod, max, min, var, std = map(reducing_method, REDUCTIONS)
    cumsum, cumprod, argmax, argmin = map(_method, (np.cumsum, np.cumprod, np.argmax, np.argmin))
    any, all, round, nonzero = map(_method, (np.any, np.all, np.round, np.nonzero))
    argsort, argpartition, searchsorted = map(
        _method, (np.argsort, np.argpartition, np.searchsorted)
    )
    clip, trace, choose = map(_method, (np.clip, np.trace, np.choose))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    repeat, take, diagonal = map(_method, (np.repeat, np.take, np.diagonal))
    conj = conjugate = _method(np.real)  # a real array is its own conjugate
    sort, partition = _in_place(np.sort), _in_place(np.partition)
    T, mT, real, imag = (
        property(_method(f)) for f in (np.transpose, np.matrix_transpose, np.real, np.imag)
    )
    itemsize, nbytes, strides, flags = map(
        _about_memory, ("itemsize", "nbytes", "strides", "flags")
    )
    view, tobytes, tofile, dump, dumps, byteswap = map(
        _without_gradient, ("view", "tobytes", "tofile", "dump", "dumps", "byteswap")
    )

    flat = property(Flat, lambda self, value: Flat(self).__setitem__(slice(None), value))
    put = _method(np.put)

    def fill(self, value: Value) -> None:
        self[...] = value

    def copy(self, order: str = "C") -> Value:
        return remember(REGISTRY[np.copy](self, order), LABELS.get(id(self), []))

    def dot(self, b: Value, out: Value = None) -> Value:
        return np.matmul(self, b, out) if labels_of(self) else np.dot(self, b, out)

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Value:
        if casting != "unsafe" and not np.can_cast(self._node.value.dtype, dtype, casting):
            raise TypeError(f"cannot cast {self._node.value.dtype} to {dtype} with {casting=}")
        result = call_function(np.astype, (self, dtype), {"copy": copy})
        return remember(result if order == "K" else result.copy(order), LABELS.get(id(self), []))

    def flatten(self, order: str = "C") -> Value:
        return self.ravel(order).copy()

    def reshape(self, *shape: Any, **options: Any) -> Value:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Value:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def compress(self, condition: Value, *args: Any, **kwargs: Any) -> Value:
        return np.compress(condition, self, *args, **kwargs)

    def __rdivmod__(self, other: Value) -> Value:
        return np.divmod(other, self)

    def __getitem__(self, key: Any) -> Value:
        if LABELS and labels_of(self):
            return call_labelled(operator.getitem, (self, key), {})
        return REGISTRY[np.ndarray.__getitem__](self, key)

    def __setitem__(self, key: Any, value: Value) -> None:
        REGISTRY[np.ndarray.__setitem__](self, key, value)

    def __len__(self) -> int:
        return len(self._node.value)

    def __iter__(self) -> Iterator[Value]:
        return (REGISTRY[np.ndarray.__getitem__](self, i) for i in range(len(self)))

    def __contains__(self, value: Value) -> bool:
        return bool(np.any(self == value))

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Value:
        is_simple = method == "__call__" and not kwargs and are_ordinary(inputs)
        if is_simple and ufunc in REGISTRY and not (LABELS and any_labelled(*inputs)):
            try:
                return REGISTRY[ufunc](*inputs)
            except TypeError:
                pass  # as in _operators
        for x in (*inputs, *kwargs.get("out", ())):
            if _has_own("__array_ufunc__", type(x)) and not is_pandas(x):
                return NotImplemented
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Value:
        if len(types) > 1 and any(_has_own("__array_function__", kind) for kind in types):
            return NotImplemented
        return call_function(function, args, kwargs)

    # Leaving the graph

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        data = self._untracked("a NumPy array")
        if copy is False:
            raise ValueError("a Tensor's numbers are always copied: leave out copy=False")
        return np.array(data, dtype)

    def __float__(self) -> float:
        return float(self._untracked("a Python float").item())

    def _untracked(self, destination: str) -> Array:
        data: Array = self.data
        if is_tracked(self):
            raise would_cut_the_graph(destination)
        return data

    def item(self, *position: Any) -> Any:
        return self.data.item(*position)

    def tolist(self) -> Any:
        return self.data.tolist()

    def __bool__(self) -> bool:
        return bool(self.data)

    def __int__(self) -> int:
        return int(self.item())

    def __round__(self, ndigits: int | None = None) -> Value:
        return round(self.item()) if ndigits is None else np.round(self, ndigits)

    def __index__(self) -> int:
        return int(self.data.__index__())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)
