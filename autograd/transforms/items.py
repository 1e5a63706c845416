"""What `t.item()` gives inside `grad`. A Python float would lose the gradient without a word."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from autograd.graph import Node, Value, mode, switched
from autograd.tensor import Tensor


class Item(Tensor):
    """A Tensor that prints like a float. When the call of `grad` ends, it lets go of the graph."""

    def __repr__(self) -> str:
        return repr(self._numbers().item())


def _giving_numbers(method: Callable[..., Any]) -> Callable[..., Any]:
    """Arithmetic on numbers gives a number, so a running total does not keep a graph either."""

    def on_numbers(self: Item, *others: Value) -> Value:
        result = method(self, *others)
        is_number = all(isinstance(x, int | float | Item) for x in others)
        return result.item() if is_number and isinstance(result, Tensor) else result

    return on_numbers


for name in "add sub mul truediv pow radd rsub rmul rtruediv rpow iadd isub neg abs round".split():  # noqa: SIM905
    setattr(Item, f"__{name}__", _giving_numbers(getattr(Tensor, f"__{name}__")))


@contextmanager
def keeping_gradients() -> Iterator[None]:
    """Inside this block, `item` and `tolist` of a tracked Tensor give Items."""
    made: list[Item] = []

    def as_number(tensor: Tensor) -> Item:
        made.append(Item.__new__(Item))
        made[-1]._node = tensor.node
        return made[-1]

    try:
        with switched(as_number=mode.as_number or as_number):  # the outermost call owns them
            yield
    finally:
        for number in made:
            number._node = Node(number._node.value.copy())
