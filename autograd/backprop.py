"""The reverse sweep: apply the chain rule to each node, from the result back to the leaves."""

from collections.abc import Callable, Iterable, Sequence, Set
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy import float64, ndarray

from autograd.arrays import Array, read_only, real_array
from autograd.graph import Node, Value, describe, mode
from autograd.writes import check_unchanged, writes

Gradients: TypeAlias = dict[Node, Value]
Visitor: TypeAlias = Callable[[Node, int, Value, Value], None]  # (node, position, g, contribution)

NO_GRAPH = (
    "this result has no graph to go back through: make an input with requires_grad=True, and "
    "compute the result outside no_grad()"
)


def backward(root: Node, seed: Value, retain_graph: bool) -> None:
    """Add the gradient of root to the .grad of every leaf that it depends on."""
    if not root._tracked:
        raise RuntimeError(NO_GRAPH)
    order = history([root])
    run = mode.watcher.sweep if mode.watcher else sweep
    found = run(order, {root: seed_for(root, seed)})

    # Nothing changes until the whole sweep has worked.
    for node, g in found.items():
        if node._grad is not None:
            found[node] = np.asarray(node._grad + g, g.dtype, order="C")
        elif type(g) is not ndarray or g.base is not None or not g.flags.c_contiguous:
            found[node] = np.array(g, order="C")  # each .grad is an array of its own
    for node, g in found.items():
        node._grad = g
    if not retain_graph:
        for node in order:
            node.inputs = node.values = ()


def seed_for(root: Node, seed: Value) -> Array:
    """The gradient that a sweep starts from: 1 for a single number, else the caller's."""
    shape, dtype = root._data.shape, root._data.dtype
    if seed is None and root._data.size == 1:
        return np.array(1, dtype, ndmin=len(shape))
    if seed is None:
        raise ValueError(
            f"the result has shape {shape}, not one number: reduce it first, with .sum() or "
            f".mean(), or pass its upstream gradient, as in backward(np.ones({shape}))"
        )
    array = real_array(seed, "the upstream gradient")
    if array.shape != shape:
        raise ValueError(
            f"the upstream gradient has shape {array.shape}: pass the result's shape, {shape}"
        )
    return array.astype(dtype, copy=False)


def history(roots: Iterable[Node], since: int = -1) -> list[Node]:
    """Every tracked node that the roots depend on, once each, oldest first."""
    found = [root for root in set(roots) if root._tracked]
    seen = set(found)
    for node in found:  # the list grows as we walk it, so a deep graph needs no recursion
        if node.time <= since:
            continue
        if node.op is not None and not node.inputs:
            raise RuntimeError(
                f"the graph behind this {node.op.name} was freed by an earlier backward(). "
                "Pass retain_graph=True to that call, or compute the result again."
            )
        for parent in node.inputs:
            if isinstance(parent, Node) and parent._tracked and parent not in seen:
                seen.add(parent)
                found.append(parent)
    return sorted(found, key=attrgetter("time"))


@np.errstate(all="ignore")  # an unselected branch may overflow; detect_anomaly finds real faults
def sweep(
    order: Sequence[Node],
    seeds: Gradients,
    targets: Set[Node] = frozenset(),
    on_tensors: bool = False,
    visit: Visitor | None = None,
) -> Gradients:
    """Return the gradients of the targets, the leaves and the nodes that retain theirs.

    The youngest node goes first, so a gradient is complete before it is passed on. With
    `on_tensors` the rules get Tensors, and the sweep is itself recorded.
    """
    wanted = set(map(id, order))
    pending = dict(seeds)
    selected: dict[Node, Value] = {}  # for a node under a `where`: the entries that matter
    found: Gradients = {}
    for node in reversed(order):
        g = pending.pop(node, None)
        if g is None:
            continue
        if node.op is None or node._retains_grad or node in targets:
            found[node] = g
            if node.op is None:
                continue
        if type(g) is ndarray:
            g = read_only(g)  # several rules may share it

        for position, parent in enumerate(node.inputs):
            if id(parent) not in wanted:
                continue
            if writes.latest > node.time:
                check_unchanged(node, on_tensors)
            contribution = apply_rule(node, position, g, on_tensors)
            if contribution is None:
                continue
            if selected or node.op.kind == "selection":
                if node in selected and contribution is not g:
                    contribution = drop_unselected(node, contribution, selected[node])
                pass_selection(node, position, selected, parent in pending, on_tensors)
            if not type(contribution) is type(node.values[position]) is float64:
                contribution = fit_to_input(node, position, contribution)
            if visit:
                visit(node, position, g, contribution)
            earlier = pending.get(parent)
            pending[parent] = contribution if earlier is None else earlier + contribution
        if selected:
            selected.pop(node, None)
    return found


def apply_rule(node: Node, position: int, g: Value, on_tensors: bool = False) -> Value:
    """One step of the chain rule: from the node's gradient to that of one input."""
    op: Any = node.op
    if not op.variadic and position >= len(op.rules):
        raise TypeError(
            f"{op.name} has no rule for input {position}: give primitive one rule for each input, "
            "or None where no gradient flows"
        )
    rule = op.rules[0 if op.variadic else position]
    if rule is None:
        return None
    arguments = (g, node) + node.inputs if on_tensors else (g, node._data) + node.values
    if op.variadic:
        arguments = (position, *arguments)
    try:
        contribution = rule(*arguments, **node.options) if node.options else rule(*arguments)
    except Exception as error:
        error.add_note(
            f"This happened in the rule for input {position} of {op.name}. A rule is a NumPy "
            "expression of (g, out, *inputs, **options) that writes to none of them."
        )
        raise
    if op.built_in or isinstance(contribution, Node):
        return contribution
    if isinstance(contribution, ndarray) and contribution.dtype.kind in "fiub":
        return contribution.view()  # the rule may keep hold of this array
    return real_array(contribution, f"what the rule for input {position} of {op.name} returns")


def fit_to_input(node: Node, position: int, g: Value) -> Value:
    """Give a gradient its input's shape and dtype. A broadcast value's copies are summed."""
    value = node.values[position]
    if g.shape != value.shape:
        extra = g.ndim - value.ndim
        total = g.sum(0 if extra == 1 else tuple(range(extra))) if extra > 0 else g
        if total.shape != value.shape:
            stretched = tuple(
                i for i, (n, m) in enumerate(zip(value.shape, total.shape)) if n == 1 != m
            )
            total = total.sum(stretched, keepdims=True) if extra >= 0 else total
        if total.shape != value.shape:
            raise ValueError(
                f"the rule for input {position} of {node.op and node.op.name} returned shape "
                f"{g.shape} for {describe([node.inputs[position]])}: return the input's shape, "
                "or the shape that it was broadcast to"
            )
        g = total
    return g if g.dtype == value.dtype else g.astype(value.dtype)


# Zero times infinity is NaN, so a gradient of zero cannot silence a branch that `where` did not
# select. A mask of the selected entries therefore travels beside the gradient.


def drop_unselected(node: Node, contribution: Value, mask: Value) -> Value:
    """Erase whatever an elementwise rule made of the entries that were not selected."""
    if node.op and node.op.kind == "elementwise" and contribution.shape == mask.shape:
        return np.where(mask, contribution, 0)
    return contribution


def pass_selection(
    node: Node, position: int, selected: dict[Node, Value], has_other_uses: bool, on_tensors: bool
) -> None:
    """Work out which entries of an input matter, given those of the node that do."""
    parent, kind = node.inputs[position], node.op and node.op.kind
    earlier = selected.pop(parent, None)
    if parent.op is None or parent.op.kind is None or (has_other_uses and earlier is None):
        return  # the input has no use for a mask, or another use needs all of it
    if node not in selected and kind != "selection":
        return
    reach = selected.get(node, np.True_) * np.ones(node._data.shape, np.float32)
    if kind != "elementwise":  # these rules only move gradient about, so they can move a mask
        reach = apply_rule(node, position, reach, on_tensors)
    mask = fit_to_input(node, position, reach) != 0
    selected[parent] = mask if earlier is None else earlier | mask
