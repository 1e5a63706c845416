"""Keep NaNs out of the gradient when they come from entries that were not selected.

An entry that `where` or an index leaves out gets a gradient of 0. That is not enough, because 0
times infinity is NaN. So a mask of the entries that matter goes back beside the gradient.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd.graph import Handle, Node, Value, is_tracing, known, mode, no_grad, tensor_of
from autograd.support import overflow
from autograd.support.outputs import OutputGradients
from autograd.support.partial import Partial, add, total

EVERY_ENTRY = "every entry"


def may_matter(order: Sequence[Node]) -> bool:
    """Whether some operation leaves out entries of a computed value, or hides an overflow."""
    can_overflow = False
    for node in order:
        if (op := node.op) is not None:
            if op.drops and any(map(_uses_a_mask, node.inputs)):
                return True
            # The same as overflow.grows(node), but with no call for most nodes.
            can_overflow |= op.overflows or op is known.power and overflow.grows(node)
    return can_overflow and overflow.may_matter(order)


def _uses_a_mask(x: Any) -> bool:
    return type(x) is Node and x.op is not None and (x.op.kind is not None or x.op.drops)


def can_wait(order: Sequence[Node], on_tensors: bool) -> bool:
    """Whether it is safe to sweep without masks first, and to use them only after a NaN."""
    if is_tracing() and not mode.hook.can_trace_again:
        return False
    # A recorded sweep is differentiated later, when it is too late to add masks to it.
    return not (on_tensors and mode.recording) or all(_is_smooth(x, x.inputs) for x in order)


def _is_smooth(node: Any, inputs: Sequence[Any]) -> bool:
    """Whether a finite first derivative implies finite higher ones. For x**1.5 at 0 it does not."""
    if node.op is known.power:
        return type(p := inputs[1]) in (int, float) and p % 1 == 0
    if node.op is None or node.op.built_in and node.op.kind in ("selection", "routing", "product"):
        return True
    if node.op.built_in and node.op.kind == "nested":  # a loop is as smooth as its steps
        return all(_is_smooth(step, step.args) for step in node.options["body"].steps)
    return node.op.smooth or not any(node.op.rules)


class NeedsMasks(Exception):
    """Compiled code that has no masks met a NaN. The compiler then traces the function again."""


def has_nan(gradients: dict[Node, Value]) -> bool:
    if not is_tracing():
        arrays = (g.node.value if isinstance(g, Handle) else g for g in gradients.values())
        return any(math.isnan(np.maximum.reduce(g, None, initial=0)) for g in arrays)  # NaN wins
    for g in gradients.values():  # these are examples, so the check must be part of the program
        known.require(g, valid=_is_a_number, complain=_ask_for_masks)
    return False


def _is_a_number(g: Value) -> Value:
    return g == g


def _ask_for_masks(g: Value) -> None:
    raise NeedsMasks


@dataclass
class WithMasks:
    """The g of an operation of kind "nested", like scan. Its rule works out the masks itself."""

    gradients: Sequence[Value]  # one for each output
    of_outputs: list[Value]  # a mask for each output, or None if every entry matters
    of_inputs: dict[int, Value]  # the rule puts a mask here for each position


class Masks:
    """A step of the sweep that also works out which entries of each input matter."""

    def __init__(
        self,
        step: Callable[..., Any],
        fit_to_input: Callable[..., Value],
        roots: Iterable[Node],
        on_tensors: bool,
    ) -> None:
        self.step, self.fit_to_input, self.on_tensors = step, fit_to_input, on_tensors
        # For each node, numbers that are not 0 at the entries that matter.
        self.reach: dict[Node, Value] = dict.fromkeys(roots, EVERY_ENTRY)

    def __call__(self, node: Node, g: Value, positions: list[int]) -> Iterator[tuple[int, Value]]:
        # While a table is filled, its reach stays in parts, so that each write costs one row.
        in_parts = node.op is known.assign and isinstance(self.reach.get(node), Partial)
        kind, mask = node.op.kind, self.reach[node] if in_parts else self.mask_of(node)
        self.reach.pop(node, None)
        if kind == "nested":
            g = WithMasks(g, mask or [None] * len(g), {})
            reach, contributions = g.of_inputs, self.step(node, g, positions)
        elif mask is None and not node.op.drops:
            reach, contributions = {}, self.step(node, g, positions)
        elif kind == "product":
            reach = self._through_product(node, mask)
            contributions = self.step(self._with_zeros(node, reach), g, positions)
        elif kind in ("elementwise", "along_axis"):
            if kind == "along_axis":
                mask = _whole_rows(node, mask)
            g = total(g)
            reach = dict.fromkeys(positions, mask)
            contributions = [
                (i, np.where(mask, c, 0) if c is not g and c.shape == mask.shape else c)
                for i, c in self.step(node, g, positions)
            ]
        else:
            reach = self._moved(node, mask, positions)
            contributions = self.step(node, g, positions)

        for i, contribution in contributions:
            if self._needs_reach(x := node.inputs[i]):
                self.reach[x] = self._joined(node, i, reach[i]) if i in reach else EVERY_ENTRY
            yield i, contribution

    def mask_of(self, node: Node) -> Value:
        """Which entries matter, for a node that the sweep has just come to."""
        reach = self.reach.get(node, EVERY_ENTRY)
        if isinstance(reach, OutputGradients):
            return [None if part is None else _as_mask(part) for part in reach]
        return _as_mask(reach)

    def _needs_reach(self, x: Node) -> bool:
        return _uses_a_mask(x) and self.reach.get(x) is not EVERY_ENTRY

    def _joined(self, node: Node, position: int, reach: Value) -> Value:
        if not isinstance(reach, Partial):
            reach = self.fit_to_input(node, position, reach.astype(np.float32))
        return add(self.reach.get(node.inputs[position]), reach)

    def _moved(self, node: Node, mask: Value, positions: list[int]) -> dict[int, Value]:
        """These rules only move entries of g, so they can move a mask too."""
        needed = [i for i in positions if self._needs_reach(node.inputs[i])]
        if not needed:
            return {}
        if not isinstance(mask, Partial):
            mask = np.ones(node.value.shape, np.float32) * (True if mask is None else mask)
        with no_grad():
            return dict(self.step(node, mask, needed))

    def _through_product(self, node: Node, mask: Value) -> dict[int, Value]:
        """With ones for the factors, the rules count how many selected entries each entry is in."""
        ones = copy(node)
        ones.inputs = ones.values = tuple(np.ones(np.shape(v), np.float32) for v in node.values)
        factors = [i for i, value in enumerate(node.values) if value is not None]
        return dict(self.step(ones, mask.astype(np.float32), factors))

    def _with_zeros(self, node: Node, reach: dict[int, Value]) -> Node:
        """A copy of the node in which the entries that do not matter are 0."""
        factors = list(map(tensor_of, node.inputs) if self.on_tensors else node.values)
        for i, counts in reach.items():
            if np.ndim(factors[i]):
                mask = _as_mask(self.fit_to_input(node, i, counts))
                factors[i] = factors[i] if mask is None else np.where(mask, factors[i], 0)
        cleaned = copy(node)
        cleaned.inputs = tuple(x.node if isinstance(x, Handle) else x for x in factors)
        cleaned.values = tuple(x.value if type(x) is Node else x for x in cleaned.inputs)
        return cleaned


def _as_mask(reach: Value) -> Value:
    """Booleans, or None if every entry matters. A traced mask may be different in the next call."""
    if reach is EVERY_ENTRY:
        return None
    mask = total(reach) != 0
    return None if not isinstance(mask, Handle) and mask.all() else mask


def _whole_rows(node: Node, mask: Value) -> Value:
    """For softmax and its like: an entry matters if any result along its axis does."""
    axis, shape = node.options["axis"], np.shape(node.values[0])
    if mask.ndim == len(shape):
        mask = np.any(mask, axis=axis if shape else None, keepdims=True)
    elif axis is not None:
        mask = np.expand_dims(mask, axis)
    return np.broadcast_to(mask, shape)
