"""The engine's error messages. Each names the cause and the cure."""

from collections.abc import Sequence
from typing import Any

import numpy as np

NO_GRAPH = (
    "this result has no graph to go back through: make an input with requires_grad=True, and "
    "compute the result outside no_grad()"
)
NUMBER_AS_KEY = (
    "a set or a dict cannot match a Tensor by its value, as it matches a number. Use np.unique(x) "
    "for the different values, or float(t.detach()) as the key."
)
WEIGHT_UPDATE = (
    "this update would turn a parameter into a computed value. Put it under `with no_grad():`, or "
    "write `w.data -= ...`. To differentiate through the update, write `new = w - step` and call "
    "nn.functional_call(model, new_weights, x)."
)
WEIGHT_FROM_ARGUMENT = (
    "this changes a weight, and no gradient can flow through that change. To use other values as "
    "a model's weights, call nn.functional_call(model, weights, x). To only store the numbers, "
    "make the change under `with no_grad():`."
)
GRAPH_WAS_FREED = (
    "the graph behind this {} was freed by an earlier backward(). "
    "Pass retain_graph=True to that call, or compute the result again."
)
NO_GRAD_ON_COMPUTED = (
    ".grad is None, because this Tensor was computed (by {}), and backward fills "
    "in .grad only on the Tensors that you made. For a weight, do the arithmetic first, as in "
    "Tensor(values * 0.05, requires_grad=True), and update it with `w.data -= lr * w.grad`. "
    "For a value in between, call .retain_grad() on it before backward."
)
NEEDS_SEED = (
    "the result has shape {0}, not one number: reduce it first, with .sum() or "
    ".mean(), or pass its upstream gradient, as in backward(np.ones({0}))"
)
WRONG_SEED = "the upstream gradient has shape {}: pass the result's shape, {}"


def describe(inputs: Sequence[Any]) -> str:
    """Name Tensors, nodes and arrays: "W of shape (2, 3) and an array of shape (4,)"."""
    words = []
    for x in inputs[:6]:
        if hasattr(node := getattr(x, "_node", x), "tracked"):
            words.append(f"{node.name or 'a Tensor'} of shape {np.shape(node.value)}")
        elif hasattr(x, "__len__") and not isinstance(x, str | type):
            words.append(f"an array of shape {np.shape(x)}")
    return " and ".join(words)


def name_the_inputs(error: ValueError, name: str, inputs: Sequence[Any]) -> ValueError:
    if type(error) is ValueError:  # a subclass, like LinAlgError, is specific enough
        error.args = (f"{name} failed on {describe(inputs)}: {error}",)
    return error


def wrong_shape(node: Any, position: int, g: Any) -> ValueError:
    return ValueError(
        f"the rule for input {position} of {node.op.name} returned shape {g.shape} for "
        f"{describe([node.inputs[position]])}: return the input's shape, or the shape that it was "
        "broadcast to"
    )
