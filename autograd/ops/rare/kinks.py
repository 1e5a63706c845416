"""Second derivatives of a function such as norm(x)**2 at x = 0.

A length r = |x| has no derivative at 0, but f(r) has one if f'(0) = 0. Its gradient is
f'(r) / r * x, and at r = 0 the quotient tends to f''(0). The rule of the length gives the gradient
0 there, which is right. But for the second derivative it must add f''(0) * x, which is 0 too.
"""

import numpy as np

from autograd.graph import Function, Handle, Node, Value, known, tensor_of
from autograd.support.operands import is_tracked

DEPTH = 16  # how many operations back to look. Without a limit, long loops would cost n**2.


def with_curvature(
    gradient: Value, g: Value, length: Value, x: Value, line_up: Function = lambda v: v
) -> Value:
    """The gradient that the rule of a length gives to x, plus the term above where it applies."""
    if not is_tracked(g):
        return gradient  # no second derivative is being recorded
    is_smooth_zero = (length == 0) & (g == 0)
    if not isinstance(is_smooth_zero, Handle) and not is_smooth_zero.any():
        return gradient
    slopes = {length.node: np.ones(length.shape, length.dtype)}
    curvature = _slope(g.node, slopes, length.node.time, DEPTH)  # g is f'(r), so this is f''(r)
    if curvature is None:
        return gradient
    applies = line_up(is_smooth_zero & np.isfinite(curvature))
    return gradient + np.where(applies, line_up(curvature) * x, 0)


def _slope(node: Node, found: dict[Node, Value], since: int, depth: int) -> Value:
    """How fast the node changes with the length, or None if it does not."""
    if node in found or node.op is None or node.time < since or not depth:
        return found.get(node)
    op, inputs, terms = node.op, [*map(tensor_of, node.inputs)], []
    is_linear = op in (known.sum, known.reshape, known.transpose, known.broadcast_to)
    if is_linear or (op.built_in and op.kind in ("elementwise", "selection")):
        for x, rule in zip(node.inputs, op.rules):
            slope = _slope(x, found, since, depth - 1) if rule and type(x) is Node else None
            if slope is not None and is_linear:
                terms.append(op(slope, **node.options))
            elif slope is not None:  # an elementwise rule multiplies by the derivative
                slope = np.broadcast_to(slope, np.shape(node.value))
                terms.append(rule(slope, tensor_of(node), *inputs, **node.options))
    found[node] = sum(terms[1:], terms[0]) if terms else None
    return found[node]
