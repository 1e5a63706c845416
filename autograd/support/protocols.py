"""How NumPy and Python see a Tensor: NumPy's protocols, and conversions that leave the graph."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.graph import REGISTRY, Array, Handle, Value
from autograd.support.dispatch import call_function, call_ufunc
from autograd.support.labels import LABELS, any_labelled, is_pandas
from autograd.support.operands import ORDINARY, are_ordinary, check, is_tracked
from autograd.support.refusals import WOULD_CUT_THE_GRAPH, CutsTheGraph


def operate(ufunc: np.ufunc, inputs: tuple[Value, ...]) -> Any:
    """An operator such as `a + b`, where at least one side is a Tensor."""
    other = inputs[-1] if isinstance(inputs[0], Handle) else inputs[0]
    is_ordinary = type(other) in ORDINARY or isinstance(other, Handle)
    if is_ordinary and not (LABELS and any_labelled(*inputs)):
        try:
            return REGISTRY[ufunc].apply(inputs, {})
        except TypeError:
            pass  # such as a complex array: the slower way below deals with it
    if getattr(other, "__array_ufunc__", True) is None:
        check(other)
        return NotImplemented  # it asks to handle operators itself
    if hasattr(other, "__array_ufunc__") and not hasattr(other, "__array__"):
        return ufunc(*inputs)
    return call_ufunc(ufunc, "__call__", inputs, {})


def _has_own(protocol: str, kind: type) -> bool:
    """Whether this is another library's array type, which NumPy will ask after us."""
    arrays_own = getattr(np.ndarray, protocol)
    return not issubclass(kind, Handle) and getattr(kind, protocol, arrays_own) is not arrays_own


class Protocols(Handle):
    """The special methods through which NumPy and Python's built-in functions use a Tensor."""

    __pandas_priority__ = 5000  # `series * t` comes to us too

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Value:
        is_simple = method == "__call__" and not kwargs and are_ordinary(inputs)
        if is_simple and ufunc in REGISTRY and not (LABELS and any_labelled(*inputs)):
            try:
                return REGISTRY[ufunc](*inputs)
            except TypeError:
                pass  # as in `operate`
        for x in (*inputs, *kwargs.get("out", ())):
            if _has_own("__array_ufunc__", type(x)) and not is_pandas(x):
                return NotImplemented
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Value:
        if len(types) > 1 and any(_has_own("__array_function__", kind) for kind in types):
            return NotImplemented
        return call_function(function, args, kwargs)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        numbers = self._untracked("a NumPy array")
        if copy is False:
            raise ValueError("a Tensor's numbers are always copied: leave out copy=False")
        array = np.array(numbers, dtype)
        if copy is None and array.dtype == numbers.dtype:
            array.flags.writeable = False  # a write to np.asarray(t) is meant to reach t
        return array

    def __float__(self) -> float:
        return float(self._untracked("a Python float").item())

    def _untracked(self, destination: str) -> Array:
        numbers = self._numbers()
        if is_tracked(self):
            raise CutsTheGraph(WOULD_CUT_THE_GRAPH.format(destination))
        return numbers

    def __len__(self) -> int:
        return len(self._node.value)

    def __contains__(self, value: Value) -> bool:
        return bool(np.any(self == value))

    def __bool__(self) -> bool:
        return bool(self._numbers())

    def __int__(self) -> int:
        return int(self._numbers().item())

    def __round__(self, ndigits: int | None = None) -> Value:
        return round(self._numbers().item()) if ndigits is None else np.round(self, ndigits)

    def __index__(self) -> int:
        return int(self._numbers().__index__())

    def __format__(self, spec: str) -> str:
        return format(self._numbers().item(), spec) if spec else repr(self)
