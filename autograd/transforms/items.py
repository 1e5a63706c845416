"""What `t.item()` gives inside `grad`. A Python float would lose the gradient without a word."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from autograd.graph import Node, Value, clock, mode, switched
from autograd.support.refusals import CutsTheGraph
from autograd.tensor import Tensor

ITEM_AS_FLOAT = (
    "f turns t.item() into a Python float, as `math` and `float` do, and then goes on to compute "
    "its result. To keep the gradient, use NumPy's functions. To drop it, use t.detach().item()."
)


class Item(Tensor):
    """A Tensor that prints like a float. When the call of `grad` ends, it lets go of the graph."""

    _as_float_at: list[int]  # the times at which any Item of this call became a Python float

    def __repr__(self) -> str:
        return repr(self._numbers().item())

    def __float__(self) -> float:
        """As in `"%f" % loss.item()`. It loses no gradient if f's result is already computed."""
        self._as_float_at.append(next(clock))
        return float(self._numbers().item())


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
def keeping_gradients() -> Iterator[list[Tensor]]:
    """Inside this block, `item` of a tracked Tensor gives an Item. Put f's results in the list."""
    made: list[Item] = []
    results: list[Tensor] = []
    as_float_at: list[int] = []

    def as_number(tensor: Tensor) -> Item:
        made.append(Item.__new__(Item))
        made[-1]._node, made[-1]._as_float_at = tensor.node, as_float_at
        return made[-1]

    try:
        with switched(as_number=mode.as_number or as_number):  # the outermost call owns them
            yield results
        if as_float_at and any(x.node.time > as_float_at[0] for x in results):
            raise CutsTheGraph(ITEM_AS_FLOAT)
    finally:
        for number in made:
            number._node = Node(number._node.value.copy())
