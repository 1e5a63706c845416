"""The Tensor: an array that remembers how it was computed."""

from __future__ import annotations

import weakref
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from autograd import backprop
from autograd.graph import Handle, Node, Value, mode, no_grad
from autograd.support import assignment, pickling, writes
from autograd.support.arrays import Array, real_array
from autograd.support.protocols import REGISTRY as REGISTRY
from autograd.support.protocols import ArrayLike, is_tracked


class Tensor(ArrayLike):
    """An n-dimensional array that records the operations applied to it.

    The data is copied. Whole numbers become float64 if they need a gradient. Walk the graph
    through `.op` and `.inputs`. The operators and array methods come from ArrayLike: `a * b`
    finds the Operation for np.multiply in the REGISTRY, and applies it.
    """

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        from_tensor = isinstance(data, Tensor) and not is_tracked(data)
        array = real_array(data.node.value if from_tensor else data, "a Tensor's data")
        if dtype is not None:
            array = real_array(array.astype(dtype), "a Tensor's data")
        elif requires_grad and array.dtype.kind != "f":
            array = array.astype(np.float64)
        self._node, self._is_variable = Node(array, name), True
        self._node.handle = weakref.ref(self)
        if from_tensor:  # copy it with an operation, so that a tracer can follow the value
            assignment.move(self, data.astype(array.dtype))
        self.requires_grad = requires_grad

    shape = property(attrgetter("_node.value.shape"))
    ndim = property(attrgetter("_node.value.ndim"))
    size = property(attrgetter("_node.value.size"))
    dtype = property(attrgetter("_node.value.dtype"))
    op = property(attrgetter("node.op"))
    options = property(attrgetter("node.options"))
    inputs = property(assignment.inputs_of)

    @property
    def data(self) -> Array:
        """The numbers. Backward notices `t.data = ` and `t.data -= `, but not `t.data[i] = `."""
        if mode.hook is not None:
            mode.hook.read(self)
        node = self._node if self._link is None else self.node
        if type(node.value) is not np.ndarray:  # NumPy returns 0-d results as scalars
            node.value = np.asarray(node.value)
        return node.value

    @data.setter
    def data(self, value: Value) -> None:
        if mode.hook is None or not mode.hook.write(self, value):
            writes.set_data(self, value)

    @property
    def grad(self) -> Any:
        """An array like .data, or None before backward."""
        if mode.hook is not None:
            mode.hook.read(self)
        return self._node.grad

    @grad.setter
    def grad(self, value: Value) -> None:
        if value is not None:
            value = real_array(value, "a gradient", copy=None).astype(self.dtype, copy=False)
            if value.shape != self.shape:
                raise ValueError(f".grad must have shape {self.shape}, not {value.shape}")
        self._node.grad = value

    @property
    def requires_grad(self) -> bool:
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"a Tensor of {self.dtype} cannot have a gradient: use a float dtype")
        if self.op is not None and not wanted:
            raise RuntimeError("only a leaf can stop requiring a gradient: use .detach()")
        self.node.tracked = bool(wanted)

    @property
    def name(self) -> str | None:
        return self._node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    def named(self, name: str) -> Self:
        self.name = name
        return self

    def backward(self, grad: Value = None, retain_graph: bool = False) -> None:
        """Add this Tensor's gradient to each leaf's .grad, then free the graph."""
        backprop.backward(self.node, grad, retain_graph)

    def retain_grad(self) -> Self:
        """Keep .grad on this intermediate value too."""
        if not self.requires_grad:
            raise RuntimeError("this Tensor gets no gradient: give an input requires_grad=True")
        self.node.retains_grad = True
        return self

    def detach(self) -> Tensor:
        """A copy of the numbers, cut from the graph."""
        with no_grad():
            detached: Tensor = self.copy()
        detached._is_variable = True
        return detached

    def __repr__(self) -> str:
        parts = [np.array2string(np.asarray(self.node.value), separator=", ", prefix="Tensor(")]
        parts += [f"dtype={self.dtype}"] * (self.dtype != np.float64)
        parts += [f"name={self.name!r}"] * (self.name is not None)
        parts += [f"op={self.op.name}"] if self.op else ["requires_grad=True"] * self.requires_grad
        return f"Tensor({', '.join(parts)})"

    __getstate__, __setstate__ = pickling.state_of, pickling.restore
    __copy__ = __deepcopy__ = pickling.duplicate


Handle.tensor_type = Tensor
