"""The full backward pass. It is the engine's loop, with a step that can do more.

The step can call joint rules and users' rules, and it can run on Tensors, which gives higher
derivatives. The write guard, the masks and `detect_anomaly` each wrap that step.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from autograd.engine import backprop as engine
from autograd.graph import Node, Value, known, mode
from autograd.support import errors, masks, overflow, writes
from autograd.support.arrays import blank, owns_its_memory, real_array
from autograd.support.partial import Partial, total
from autograd.support.rules import chain_rule as chain_rule

Gradients: TypeAlias = dict[Node, Value]
# From a node and its gradient to what it adds to the gradients of the inputs at some positions.
ChainRule: TypeAlias = Callable[[Node, Value, list[int]], Iterable[tuple[int, Value]]]

_locks: dict[int, threading.Lock] = {}  # one for each process, so a fork never inherits a held one


def history(roots: Iterable[Node], since: int = -1) -> list[Node]:
    """Every tracked node that the roots depend on, once each, oldest first."""
    order: list[Any] = engine.history(roots, since)
    for node in reversed(order):
        if not node.inputs and node.op is not None and node.time > since:
            raise RuntimeError(errors.GRAPH_WAS_FREED.format(node.op.name))
    return order


def sweep(
    order: Sequence[Node], seeds: Gradients, targets: Set[Node], step: ChainRule
) -> Gradients:
    """Return the gradients of the leaves, of the targets, and of nodes that retain theirs."""
    wanted, found = set(order), {}
    has_float16 = 2 in [getattr(node.value, "itemsize", 0) for node in order]
    is_plain = step is chain_rule and not targets and not has_float16

    def send_back(node: Node, g: Value) -> Iterable[tuple[Any, Value]]:
        if node.retains_grad or node in targets:
            g = found[node] = finished(node, g)
        op = node.op
        if is_plain and op.built_in and not (op.joint or op.outputs or op.drops) and all(op.rules):
            return engine.chain_rule(node, g.total() if isinstance(g, Partial) else g)
        return through_step(node, g)

    def through_step(node: Node, g: Value) -> Iterator[tuple[Node, Value]]:
        if has_float16 and (node.op is known.output or not node.op.built_in):
            g = finished(node, g)
        positions = [i for i, x in enumerate(node.inputs) if type(x) is Node and x in wanted]
        for i, contribution in step(node, g, positions):
            x = node.inputs[i]
            if has_float16 and _is_float16(x) and not isinstance(contribution, Partial):
                # In float16, 2048 + 1 is 2048. So its gradients are added up in float32.
                wide = blank(node.values[i].shape, np.float32)
                yield x, engine.fit_to_input(contribution.astype(np.float32), wide)
            else:
                yield x, fit_to_input(node, i, contribution)

    def finished(node: Node, g: Value) -> Value:
        return total(g).astype(np.float16) if has_float16 and _is_float16(node) else total(g)

    leaves: dict[Any, Value] = engine.sweep(order, seeds, send_back)  # type: ignore[arg-type]
    for node, g in leaves.items():
        if node in wanted:
            found[node] = finished(node, g)
    return found


def _is_float16(node: Node) -> bool:
    return getattr(node.value, "itemsize", None) == 2


def fit_to_input(node: Node, position: int, g: Value) -> Value:
    """The engine's `fit_to_input`, with a check that the rule returned a possible shape."""
    if isinstance(g, Partial):
        return g
    value = node.values[position]
    if g.shape != value.shape:
        lengths = zip(reversed(value.shape), reversed(g.shape))
        if g.ndim < value.ndim or any(n not in (1, m) for n, m in lengths):
            raise errors.wrong_shape(node, position, g)
    return engine.fit_to_input(g, value)


@dataclass(slots=True)
class BackwardPass:
    """All that one backward pass needs. A tool can look at it, or change it, before it runs."""

    order: Sequence[Node]
    seeds: Gradients
    targets: Set[Node] = frozenset()
    on_tensors: bool = False
    wrap: Callable[[ChainRule], ChainRule] | None = None  # a tool's wrapper round the step

    @np.errstate(all="ignore")  # an unselected branch may overflow; detect_anomaly finds faults
    def run(self) -> Gradients:
        """`sweep`, with the write guard and masks if this graph needs them."""
        order, seeds, on_tensors, wrap = self.order, self.seeds, self.on_tensors, self.wrap
        step: ChainRule = partial(chain_rule, on_tensors=True) if on_tensors else chain_rule
        step = writes.guarded(step, order, on_tensors)
        if masks.may_matter(order):
            if wrap is None and masks.can_wait(order, on_tensors):  # masks only remove NaNs
                found = sweep(order, seeds, self.targets, step)
                if not masks.has_nan(found):
                    return found
            if overflow.may_matter(order):
                step = overflow.absorbed(step, order, on_tensors)
            step = masks.Masks(step, fit_to_input, seeds, on_tensors)
        return sweep(order, seeds, self.targets, wrap(step) if wrap else step)


def backpropagate(*fields: Any) -> Gradients:
    """Run the BackwardPass that has these fields, or hand it to the tool that is watching."""
    backward = BackwardPass(*fields)
    return backward.run() if mode.hook is None else mode.hook.sweep(backward)


def seed_for(root: Node, seed: Value) -> Value:
    """The gradient that a sweep starts from: 1 for a single number, else the caller's."""
    shape, dtype = root.value.shape, root.value.dtype
    if seed is None:
        if root.value.size != 1:
            raise ValueError(errors.NEEDS_SEED.format(shape))
        return np.ones(shape, dtype) if shape else dtype.type(1)
    array = real_array(seed, "the upstream gradient")
    if array.shape != shape:
        raise ValueError(errors.WRONG_SEED.format(array.shape, shape))
    return array.astype(dtype, copy=False)


def backward(root: Node, seed: Value, retain_graph: bool) -> None:
    """Add the gradient of root to the .grad of every leaf that it depends on."""
    if not root.tracked:
        raise RuntimeError(errors.NO_GRAPH)
    order = history([root])
    found = backpropagate(order, {root: seed_for(root, seed)})

    taken = set()
    with _locks.setdefault(os.getpid(), threading.Lock()):  # threads may share a leaf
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
