"""The gradient of a function such as 1 / (1 + exp(-z)), where exp has overflowed.

At z = -800, exp gives infinity, the result is 0, and the chain rule meets 0 times infinity. This
infinity stands for a very large finite number, so the product is 0. That is not true of the
infinity in 1 / x or log(x) at 0, so those are left alone.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograd.graph import Node, Value, known, tensor_of
from autograd.support.partial import total


def grows(node: Node) -> bool:
    """Whether the node is exp or one of its like, such as `10 ** x`."""
    return node.op.overflows or (node.op is known.power and type(node.inputs[0]) is not Node)


def _keeps_infinity(node: Node) -> bool:
    return node.op in (known.add, known.subtract, known.multiply, known.negative)


def _after_exp(order: Sequence[Node]) -> dict[Node, list[Node]]:
    """The nodes that an overflow can reach, each with the inputs through which it can come."""
    found: dict[Node, list[Node]] = {}
    for node in order:
        if node.op is not None and (grows(node) or (found and node.op.kind == "elementwise")):
            sources = [x for x in node.inputs if type(x) is Node and x in found]
            if sources or grows(node):
                found[node] = sources
    return found


def may_matter(order: Sequence[Node]) -> bool:
    """Whether an overflow can reach an operation that makes it finite again."""
    return any(sources and not _keeps_infinity(node) for node, sources in _after_exp(order).items())


def absorbed(step: Callable[..., Any], order: Sequence[Node], on_tensors: bool) -> Any:
    """The step, but an entry that overflowed and has a gradient of 0 sends back 0."""
    overflowed: dict[Node, Value] = {}
    for node, sources in _after_exp(order).items():
        out, inputs = node.value, node.values
        if on_tensors:
            out, inputs = tensor_of(node), [tensor_of(x) for x in node.inputs]
        # 0 ** -1 is a true infinity.
        has_cause = np.isfinite(inputs[-1]) & (inputs[0] != 0) if grows(node) else False
        for source in sources:
            has_cause = has_cause | overflowed[source]
        overflowed[node] = np.isinf(out) & has_cause

    def absorbing_step(node: Node, g: Value, positions: list[int]) -> Iterator[tuple[int, Value]]:
        if node not in overflowed:
            yield from step(node, g, positions)
            return
        g = total(g)
        for i, part in step(node, g, positions):
            if not _keeps_infinity(node):
                # The 0 that log sends back for an infinity is not known to be right.
                part = np.where(overflowed[node] & (part == 0), np.nan, part)
            yield i, np.where(overflowed[node] & (g == 0), 0, part)

    return absorbing_step
