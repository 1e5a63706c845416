"""The backward pass. It applies the chain rule at each node, from the loss back to the leaves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from .graph import Node, Value

Step = Callable[[Node, Value], Iterable[tuple[Node, Value]]]  # a function like chain_rule below


def backward(loss: Node) -> None:
    """Add the gradient of each leaf to its .grad."""
    start = {loss: np.ones_like(loss.value)}  # the derivative of the loss with respect to itself
    for leaf, g in sweep(history([loss]), start, chain_rule).items():
        leaf.grad = np.array(g if leaf.grad is None else leaf.grad + g)


def history(results: Iterable[Node], since: int = -1) -> list[Node]:
    """The tracked nodes that the results depend on, oldest first.

    `since` lets a tool leave out the inputs of old nodes. `backward` leaves out nothing.
    """
    found = [node for node in set(results) if node.tracked]
    seen = set(found)
    for node in found:  # the list grows while we walk along it, so we need no recursion
        if node.time > since:
            for x in node.inputs:
                if isinstance(x, Node) and x.tracked and x not in seen:
                    seen.add(x)
                    found.append(x)
    return sorted(found, key=attrgetter("time"))


def sweep(order: Sequence[Node], start: dict[Node, Value], step: Step) -> dict[Node, Value]:
    """Send the gradients in `start` back through the nodes. Return the gradients of the leaves.

    `step` is `chain_rule`, or a function of your own round it, such as one that prints each step.
    """
    gradients = dict(start)
    # Every use of a node is newer than the node. So if we go from the newest to the oldest,
    # a node's gradient is complete when we reach it.
    for node in reversed(order):
        if node.op is not None and node in gradients:
            for x, contribution in step(node, gradients.pop(node)):
                # A value that was used several times gets the sum of the contributions.
                gradients[x] = gradients[x] + contribution if x in gradients else contribution
    return gradients


def chain_rule(node: Node, g: Value) -> Iterator[tuple[Node, Value]]:
    """From a node's gradient g, find what it contributes to the gradient of each tracked input."""
    for x, value, rule in zip(node.inputs, node.values, node.op.rules):
        if isinstance(x, Node) and x.tracked:
            contribution = rule(g, node.value, *node.values, **node.options)
            yield x, fit_to_input(contribution, value)


def fit_to_input(g: Value, x: Value) -> Value:
    """Give a gradient the shape and dtype of its input x.

    In `matrix + bias`, NumPy repeats the bias for each row. That is called broadcasting. The bias
    is then used once for each row, so its gradient is the sum over the rows.
    """
    if g.shape != x.shape:
        added = g.ndim - x.ndim  # broadcasting adds axes at the front
        if added > 0:
            g = g.sum(0 if added == 1 else tuple(range(added)))
        if g.shape != x.shape:  # and it stretches axes of length 1
            stretched = [i for i, n in enumerate(x.shape) if n != g.shape[i]]
            g = g.sum(tuple(stretched), keepdims=True)
    return g if g.dtype == x.dtype else g.astype(x.dtype)
