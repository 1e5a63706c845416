r"""The forward pass. Each operation computes a value, and a node records how.

After `loss = a * b + c`, the nodes form a graph. Each node points to its inputs, drawn below it:

           add (the loss)
          /   \
    multiply   c
     /    \
    a      b
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # a NumPy array of any dtype
Value: TypeAlias = Any  # a number or an array, or something that acts like one
Rule: TypeAlias = Callable[..., Value]  # rules.py explains its arguments

clock = itertools.count()  # gives 0, 1, 2, ...


@dataclass(frozen=True, eq=False)
class Operation:
    """A function, and for each of its inputs a rule that gives that input's gradient."""

    name: str
    forward: Callable[..., Value]
    rules: tuple[Any, ...]


class Node:
    """One value in the graph, and how it was made. A node with no operation is called a leaf."""

    def __init__(self, value: Value, tracked: bool = False) -> None:
        self.value = value
        self.tracked = tracked  # whether it needs a gradient; a Tensor calls this requires_grad
        self.time = next(clock)  # a node is made after its inputs, so its time is later
        self.op: Any = None  # the Operation that made the value
        self.inputs: Sequence[Any] = ()  # what it was given: nodes and constants
        self.values: Sequence[Value] = ()  # the value of each input at that time
        self.options: dict[str, Any] = {}  # its settings, such as the axis of a sum
        self.grad: Value = None  # the backward pass fills this in on the leaves

    @classmethod
    def compute(cls, op: Operation, inputs: Sequence[Any], options: dict[str, Any]) -> Self:
        """Run an operation on nodes and constants, and return a node that holds the result."""
        values, tracked = [], False
        for x in inputs:
            if isinstance(x, Node):
                values.append(x.value)
                tracked = tracked or x.tracked  # if an input needs a gradient, the result does too
            else:
                values.append(x)

        node = cls(op.forward(*values, **options), tracked)
        if tracked:  # keep what the backward pass will need
            node.op, node.inputs, node.values, node.options = op, inputs, values, options
        return node
