"""The backward pass. It applies the chain rule to each node, from the result to the leaves."""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy import float64

from autograd.graph import Node, Value, mode, tensor_of
from autograd.support import errors, masks, rules, writes
from autograd.support.arrays import owns_its_memory, real_array
from autograd.support.partial import Partial, add, total

Gradients: TypeAlias = dict[Node, Value]
# From a node and its gradient to what it adds to the gradients of the inputs at some positions.
ChainRule: TypeAlias = Callable[[Node, Value, list[int]], Iterable[tuple[int, Value]]]


def history(roots: Iterable[Node], since: int = -1) -> list[Node]:
    """Every tracked node that the roots depend on, once each, oldest first."""
    found = [root for root in set(roots) if root.tracked]
    seen = set(found)
    for node in found:  # the list grows as we walk it, so a deep graph needs no recursion
        if node.time <= since:
            continue
        if node.op is not None and not node.inputs:
            raise errors.graph_was_freed(node)
        for x in node.inputs:
            if type(x) is Node and x.tracked and x not in seen:
                seen.add(x)
                found.append(x)
    return sorted(found, key=attrgetter("time"))


def sweep(
    order: Sequence[Node], seeds: Gradients, targets: Set[Node], step: ChainRule
) -> Gradients:
    """Return the gradients of the leaves, of the targets, and of nodes that retain theirs."""
    wanted, pending, found = set(order), dict(seeds), {}
    for node in reversed(order):  # the newest first, so a gradient is complete before it is used
        if (g := pending.pop(node, None)) is None:
            continue
        if node.op is None or node.retains_grad or node in targets:
            g = found[node] = total(g)
        if node.op is not None:  # the chain rule: each input adds up what all its uses send back
            positions = [i for i, x in enumerate(node.inputs) if type(x) is Node and x in wanted]
            for i, contribution in step(node, g, positions):
                x, contribution = node.inputs[i], fit_to_input(node, i, contribution)
                pending[x] = add(pending[x], contribution) if x in pending else contribution
    return found


def chain_rule(node: Node, g: Value, positions: list[int], on_tensors: bool = False) -> Any:
    """Call the node's rules. Given Tensors, they record a graph that can be differentiated too."""
    op, out, inputs = node.op, node.value, node.values
    if on_tensors:
        out, inputs = tensor_of(node), tuple(map(tensor_of, node.inputs))
    if op.joint or op.outputs or not op.built_in:
        yield from rules.call(node, g, out, inputs, positions)
        return
    arguments = (total(g), out) + inputs
    for i in positions:
        if rule := op.rules[i]:
            yield i, rule(*arguments, **node.options) if node.options else rule(*arguments)


def fit_to_input(node: Node, position: int, g: Value) -> Value:
    """Give a gradient its input's shape and dtype. Sum over the axes that were broadcast."""
    value = node.values[position]
    if type(g) is type(value) is float64 or isinstance(g, Partial):
        return g
    if g.shape != value.shape:
        summed, extra = g, g.ndim - value.ndim
        if extra > 0:
            summed = summed.sum(0 if extra == 1 else tuple(range(extra)))
        if extra >= 0 and summed.shape != value.shape:
            stretched = [i for i, n in enumerate(value.shape) if n == 1 != summed.shape[i]]
            summed = summed.sum(tuple(stretched), keepdims=True)
        if summed.shape != value.shape:
            raise errors.wrong_shape(node, position, g)
        g = summed
    return g if g.dtype == value.dtype else g.astype(value.dtype)


@np.errstate(all="ignore")  # an unselected branch may overflow; detect_anomaly finds real faults
def backpropagate(
    order: Sequence[Node],
    seeds: Gradients,
    targets: Set[Node] = frozenset(),
    on_tensors: bool = False,
    wrap: Callable[[ChainRule], ChainRule] | None = None,
    hooks: bool = True,
) -> Gradients:
    """`sweep`, with the write guard and masks if this graph needs them. Tools `wrap` the step."""
    if hooks and mode.hook is not None:
        return mode.hook.sweep(order, seeds, targets, on_tensors, wrap)  # type: ignore[no-any-return]
    step: ChainRule = partial(chain_rule, on_tensors=True) if on_tensors else chain_rule
    step = writes.guarded(step, order, on_tensors)
    if masks.may_matter(order):
        if wrap is None and masks.can_wait(order, on_tensors):  # masks only remove NaNs
            found = sweep(order, seeds, targets, step)
            if not masks.has_nan(found):
                return found
        step = masks.Masks(step, fit_to_input, seeds, on_tensors)
    return sweep(order, seeds, targets, wrap(step) if wrap else step)


def seed_for(root: Node, seed: Value) -> Value:
    """The gradient that a sweep starts from: 1 for a single number, else the caller's."""
    shape, dtype = root.value.shape, root.value.dtype
    if seed is None and root.value.size == 1:
        return np.ones(shape, dtype) if shape else dtype.type(1)
    array = None if seed is None else real_array(seed, "the upstream gradient")
    if array is None or array.shape != shape:
        raise errors.wrong_seed(shape, array)
    return array.astype(dtype, copy=False)


def backward(root: Node, seed: Value, retain_graph: bool) -> None:
    """Add the gradient of root to the .grad of every leaf that it depends on."""
    if not root.tracked:
        raise RuntimeError(errors.NO_GRAPH)
    order = history([root])
    found = backpropagate(order, {root: seed_for(root, seed)})

    taken = set()
    for node, g in found.items():
        if node.grad is not None:
            found[node] = np.asarray(node.grad + g, g.dtype, order="C")
        elif id(g) in taken or not owns_its_memory(g):
            found[node] = np.array(g, order="C")  # each .grad is an array of its own
        else:
            taken.add(id(g))
    for node, g in found.items():  # nothing changes until everything above has worked
        node.grad = g
    if not retain_graph:
        for node in order:
            node.inputs = node.values = ()
