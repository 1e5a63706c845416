"""The Tensor: an array that remembers how it was computed, and that NumPy's functions accept."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from autograd import backprop
from autograd.arrays import Array, real_array
from autograd.graph import NO_OPTIONS, Node, Operation, Value, clock, mode, no_grad
from autograd.writes import writes

# NumPy function -> its version for Tensors. The ops package fills this in.
REGISTRY: dict[Any, Any] = {}


def _operators(ufunc: np.ufunc) -> tuple[Callable[[Tensor, Value], Tensor], ...]:
    """The methods behind `t + x`, `x + t` and `t += x`."""

    def left(self: Tensor, other: Value) -> Value:
        return REGISTRY[ufunc].apply((self, other), NO_OPTIONS)

    def right(self: Tensor, other: Value) -> Value:
        return REGISTRY[ufunc].apply((other, self), NO_OPTIONS)

    def augmented(self: Tensor, other: Value) -> Value:
        return self._update(left(self, other), other)

    return left, right, augmented


def _method(function: Any) -> Callable[..., Value]:
    """`t.sum(...)` is `np.sum(t, ...)`."""
    return lambda *args, **kwargs: function(*args, **kwargs)


class Tensor(Node):
    """An n-dimensional array that records the operations applied to it.

    The data is copied. Whole numbers become float64 if they need a gradient. Walk the graph
    through `.op` and `.inputs`.
    """

    __pandas_priority__ = 5000  # `series * t` comes to us too

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        from_tensor = isinstance(data, Node) and not _is_tracked(data)
        array = real_array(data._data if from_tensor else data, "a Tensor's data")
        if dtype is not None:
            array = real_array(array.astype(dtype), "a Tensor's data")
        elif requires_grad and array.dtype.kind != "f":
            array = array.astype(np.float64)
        super().__init__(array, name)
        self._is_variable = True
        if from_tensor:  # as an operation, so that a watcher can follow the value
            self.data = data.astype(array.dtype)
        self.requires_grad = requires_grad

    @property
    def data(self) -> Array:
        """The numbers. Backward notices `t.data = ` and `t.data -= `, but not `t.data[i] = `."""
        if mode.watcher is not None:
            mode.watcher.read(self)
        array = self._data = np.asarray(self._data)  # NumPy hands back 0-d results as scalars
        return array

    @data.setter
    def data(self, value: Value) -> None:
        if mode.watcher is not None and mode.watcher.write(self, value):
            return
        if value is not self._data:
            array = real_array(_plain(value), "a Tensor's data")
            has_own_dtype = hasattr(value, "dtype") and array.dtype.kind == "f"
            keeps_dtype = self.dtype.kind == "f" and not has_own_dtype
            self._data = array.astype(self.dtype) if keeps_dtype else array
            writes.note(self)
        writes.note(self._data)

    @property
    def grad(self) -> Any:
        """An array like .data, or None before backward."""
        if mode.watcher is not None:
            mode.watcher.read(self)
        return self._grad

    @grad.setter
    def grad(self, value: Value) -> None:
        if value is not None:
            value = real_array(value, "a gradient", copy=None).astype(self.dtype, copy=False)
            if value.shape != self.shape:
                raise ValueError(f".grad must have shape {self.shape}, not {value.shape}")
        self._grad = value

    @property
    def requires_grad(self) -> bool:
        return self._tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"a Tensor of {self.dtype} cannot have a gradient: use a float dtype")
        if self.op is not None and not wanted:
            raise RuntimeError("only a leaf can stop requiring a gradient: use .detach()")
        self._tracked = bool(wanted)

    shape = property(attrgetter("_data.shape"))
    ndim = property(attrgetter("_data.ndim"))
    size = property(attrgetter("_data.size"))
    dtype = property(attrgetter("_data.dtype"))

    # The graph

    def backward(self, grad: Value = None, retain_graph: bool = False) -> None:
        """Add this Tensor's gradient to each leaf's .grad, then free the graph."""
        backprop.backward(self, grad, retain_graph)

    def detach(self) -> Tensor:
        """A copy of the numbers, cut from the graph."""
        with no_grad():
            detached: Tensor = self.copy()
        detached._is_variable = True
        return detached

    def retain_grad(self) -> Self:
        """Keep .grad on this intermediate value too."""
        if not self._tracked:
            raise RuntimeError("this Tensor gets no gradient: give an input requires_grad=True")
        self._retains_grad = True
        return self

    def named(self, name: str) -> Self:
        self.name = name
        return self

    # Operators and methods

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
        raise TypeError(
            "a Tensor's entries cannot be assigned. Build the result with np.where, np.stack or "
            "np.concatenate, or write to t.data[...] where no gradient is needed."
        )

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def _update(self, result: Value, operand: Value) -> Value:
        """`t += x` changes a Tensor that you made, if no gradient is being recorded.

        Otherwise it is `t = t + x`.
        """
        if getattr(self._data.base, "size", 0) > self.size:
            raise TypeError(
                "this would not change the Tensor that the slice came from. Write `t = t + x` for "
                "a new value, or update the whole Tensor."
            )
        if not self._is_variable or getattr(result, "shape", None) != self.shape:
            return result
        if not _is_tracked(result):
            needs_cast = self.dtype.kind == "f" and result.dtype != self.dtype
            self.data = result.astype(self.dtype) if needs_cast else result
            return self
        if self._grad is not None and not _is_tracked(operand):
            raise RuntimeError(
                "this update would turn a parameter into a computed value. Put it under "
                "`with no_grad():`, or write `w.data -= ...`."
            )
        return result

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
        if ufunc.nout == 1 and not _is_tracked(inputs):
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
        if _is_tracked(self):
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

    def __repr__(self) -> str:
        parts = [np.array2string(np.asarray(self._data), separator=", ", prefix="Tensor(")]
        parts += [f"dtype={self.dtype}"] * (self.dtype != np.float64)
        parts += [f"name={self.name!r}"] * (self.name is not None)
        parts += [f"op={self.op.name}"] if self.op else ["requires_grad=True"] * self._tracked
        return f"Tensor({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        if self.inputs:
            raise TypeError("a graph cannot be copied or pickled: use t.copy() or t.detach()")
        is_leaf = self._tracked and self.op is None
        return vars(self) | {
            "_data": self.data,
            "_tracked": is_leaf,
            "op": None,
            "_is_variable": True,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _data=np.array(state["_data"]), time=next(clock))


Node.result_type = Tensor


def _is_tracked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_tracked, value))
    return isinstance(value, Node) and value._tracked and mode.recording


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, Tensor):  # read-only, or out= could change it behind the graph's back
        return np.broadcast_to(value.data, value.shape)
    return value


def _outside(function: Callable[..., Any], what: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a call that has no rule, provided that no gradient is lost by it."""
    if _is_tracked([args, *kwargs.values()]):
        raise unsupported(what)
    return function(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})


def unsupported(what: str) -> TypeError:
    return TypeError(
        f"{what} is not supported on tracked Tensors. Give it a rule with autograd.primitive, "
        "or call it on t.detach() if it needs no gradient."
    )
