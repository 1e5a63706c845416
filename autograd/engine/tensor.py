"""The Tensor: an array that remembers how it was computed."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import backprop, rules
from .graph import Array, Node, Operation, Value


class Tensor:
    """Holds a node of the graph. Arithmetic on Tensors adds new nodes to the graph.

    It has + - * / @ and `sum`. For indexing, powers and the rest of NumPy, use `autograd.Tensor`.

    Args:
        data: a number, a list or an array. It is copied.
        requires_grad: whether `backward` should find the gradient of this Tensor.
    """

    __array_ufunc__: Any = None  # this makes NumPy pass `array * tensor` to __rmul__ below

    def __init__(self, data: ArrayLike, requires_grad: bool = False) -> None:
        self.node = Node(as_floats(data), tracked=requires_grad)

    # Python turns `a + b` into a.__add__(b). The operations and their derivatives are in rules.py.

    def __add__(self, other: Value) -> Tensor:
        return self._apply(rules.add, self, other)

    def __sub__(self, other: Value) -> Tensor:
        return self._apply(rules.subtract, self, other)

    def __mul__(self, other: Value) -> Tensor:
        return self._apply(rules.multiply, self, other)

    def __truediv__(self, other: Value) -> Tensor:
        return self._apply(rules.divide, self, other)

    def __matmul__(self, other: Value) -> Tensor:
        return self._apply(rules.matmul, self, other)

    def __neg__(self) -> Tensor:
        return self._apply(rules.negative, self)

    # Python calls these when the Tensor is on the right, as in `2 * tensor`.

    def __radd__(self, other: Value) -> Tensor:
        return self._apply(rules.add, other, self)

    def __rsub__(self, other: Value) -> Tensor:
        return self._apply(rules.subtract, other, self)

    def __rmul__(self, other: Value) -> Tensor:
        return self._apply(rules.multiply, other, self)

    def __rtruediv__(self, other: Value) -> Tensor:
        return self._apply(rules.divide, other, self)

    def __rmatmul__(self, other: Value) -> Tensor:
        return self._apply(rules.matmul, other, self)

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Tensor:
        """The sum of all entries, or the sums along an axis."""
        return self._apply(rules.total, self, axis=axis, keepdims=keepdims)

    def _apply(self, op: Operation, *inputs: Value, **options: Any) -> Tensor:
        """Run an operation on Tensors, arrays and numbers. Return the result as a new Tensor."""
        nodes = [x.node if isinstance(x, Tensor) else as_constant(x) for x in inputs]
        result = Tensor.__new__(Tensor)  # an empty Tensor, since the node comes from the next line
        result.node = Node.compute(op, nodes, options)
        # The rules need these numbers as they are now, even if you change an array later.
        result.node.values = [as_constant(value) for value in result.node.values]
        return result

    def backward(self) -> None:
        """Call this on the loss. It adds to the .grad of each Tensor that requires a gradient."""
        if self.node.value.size != 1:
            raise ValueError("backward needs a single number: call .sum() first")
        if not self.node.tracked:
            raise RuntimeError("nothing needs a gradient: make an input with requires_grad=True")
        backprop.backward(self.node)

    @property
    def data(self) -> Array:
        """The numbers. To train a weight w, write `w.data -= learning_rate * w.grad`."""
        if self.node.op is not None:
            return np.array(self.node.value)  # a copy, because the rules need it unchanged
        return np.asarray(self.node.value)

    @data.setter
    def data(self, data: Value) -> None:
        if self.node.op is not None:
            raise ValueError("this Tensor was computed: change its inputs, and compute it again")
        self.node.value = as_floats(data)

    @property
    def grad(self) -> Value:
        """The gradient. It is None before `backward`, and on a Tensor that was computed.

        `backward` adds to it, so set it to None before the next training step.
        """
        return self.node.grad

    @grad.setter
    def grad(self, g: Value) -> None:
        self.node.grad = g

    def __repr__(self) -> str:
        return f"Tensor({self.node.value})"


def exp(x: Tensor | ArrayLike) -> Tensor:
    """e to the power of each entry."""
    return as_tensor(x)._apply(rules.exp, x)


def log(x: Tensor | ArrayLike) -> Tensor:
    """The natural logarithm of each entry."""
    return as_tensor(x)._apply(rules.log, x)


def relu(x: Tensor | ArrayLike) -> Tensor:
    """Each entry, or 0 if it is negative."""
    return as_tensor(x)._apply(rules.relu, x)


def as_tensor(x: Tensor | ArrayLike) -> Tensor:
    """A number or an array becomes a Tensor that needs no gradient."""
    return x if isinstance(x, Tensor) else Tensor(x)


def as_floats(data: ArrayLike) -> Array:
    """A copy of the data, as floating-point numbers. Whole numbers have no derivative."""
    array = np.array(data)
    if array.dtype.kind not in "fiub":  # floats, integers, unsigned integers and booleans
        raise TypeError(f"a Tensor works with real numbers, not with {array.dtype} values")
    return array if array.dtype.kind == "f" else array.astype(float)


def as_constant(x: Value) -> Value:
    """A copy of an array or a list. A Python number cannot change, so it needs no copy."""
    return x if isinstance(x, int | float) else as_floats(x)
