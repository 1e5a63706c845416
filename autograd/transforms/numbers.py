"""What `t.item()` gives inside `grad`. A Python float would lose the gradient without a word."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from autograd.graph import Node, Value, mode, switched
from autograd.tensor import Tensor


class Number(Tensor):
    """A Tensor that prints like a float. When the call of `grad` ends, it lets go of the graph."""

    def __repr__(self) -> str:
        return repr(self._numbers().item())


def _giving_numbers(method: Callable[..., Any]) -> Callable[..., Any]:
    """Arithmetic on numbers gives a number, so a running total does not keep a graph either."""

    def on_numbers(self: Number, *others: Value) -> Value:
        result = method(self, *others)
        is_number = all(isinstance(x, int | float | Number) for x in others)
        return result.item() if is_number and isinstance(result, Tensor) else result

    return on_numbers


for name in "add sub mul truediv pow radd rsub rmul rtruediv rpow iadd isub neg abs round".split():  # noqa: SIM905
    setattr(Number, f"__{name}__", _giving_numbers(getattr(Tensor, f"__{name}__")))


@contextmanager
def keeping_gradients() -> Iterator[None]:
    """Inside this block, `item` and `tolist` of a tracked Tensor give Numbers."""
    made: list[Number] = []

    def as_number(tensor: Tensor) -> Number:
        made.append(Number.__new__(Number))
        made[-1]._node = tensor.node
        return made[-1]

    try:
        with switched(as_number=mode.as_number or as_number):  # the outermost call owns them
            yield
    finally:
        for number in made:
            number._node = Node(number._node.value.copy())
