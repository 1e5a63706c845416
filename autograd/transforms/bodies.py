"""What scan and checkpoint share: an operation that holds a Program as its option `body`.

Its backward rule runs the body again, and sweeps back through it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from autograd.graph import Function, Node, Value, new_tensor, switched
from autograd.ops.elementwise import identity
from autograd.program.program import Program
from autograd.program.rewrites import drop_dead_code
from autograd.support.masks import Masks, WithMasks
from autograd.tensor import Tensor
from autograd.transforms.call import requires_grad, sweep_to, variable


class Gradient(NamedTuple):
    """A gradient, and the entries of it that were selected (see support/masks.py)."""

    value: Value
    mask: Value = None  # None if every entry was selected, or if the sweep has no masks


ByPosition = dict[int, Gradient]


@cache
def with_body(family: type, name: str, forward: Function, rule: Function, outputs: int) -> Any:
    """The operation of this family that has so many outputs."""
    return family(name, forward, (rule,), "nested", built_in=True, joint=True, outputs=outputs)


def arriving(g: Any) -> ByPosition:
    """A rule's g, by the position of each output that was used."""
    seeds, masks = (g.gradients, g.of_outputs) if type(g) is WithMasks else (g, [None] * len(g))
    return {i: Gradient(seed, masks[i]) for i, seed in enumerate(seeds) if seed is not None}


def leaving(g: Any, found: ByPosition, inputs: Sequence[Value]) -> list[Value]:
    """What a rule returns. The masks go back to the outer sweep inside g."""
    if isinstance(g, WithMasks):
        g.of_inputs.update({i: mask for i, (_, mask) in found.items() if mask is not None})
    return [found[i].value if i in found else None for i in range(len(inputs))]


def run_again(
    body: Program, inputs: Sequence[Value], targets: list[int], seeds: ByPosition, apply: Function
) -> tuple[dict[int, Tensor], list[Value]]:
    """Record the steps that lead to the seeded outputs. Return the variables, and those outputs."""
    steps = [step for step in body.steps if step.example is not None]  # the checks have been made
    needed = drop_dead_code(replace(body, steps=steps, outputs=[body.outputs[i] for i in seeds]))
    with switched(recording=True):
        variables = {i: identity(variable(_without_copy(inputs[i]))) for i in targets}
        return variables, needed.run([variables.get(i, x) for i, x in enumerate(inputs)], apply)


def _without_copy(x: Value) -> Value:
    return x if isinstance(x, Tensor) else new_tensor(Node(x))


def sweep_back(
    variables: dict[int, Tensor], outputs: list[Value], seeds: ByPosition, g: Any, on_tensors: bool
) -> ByPosition:
    """The gradient of each variable that has one. If the rule's g has masks, so has the result."""
    pairs = [(y, seed) for y, seed in zip(outputs, seeds.values()) if requires_grad(y)]
    with switched(recording=True):
        ends: Any = [(y if mask is None else np.where(mask, y, 0), x) for y, (x, mask) in pairs]
    masks = dict.fromkeys(x.node for x in variables.values())

    def noting_masks(step: Function) -> Function:
        def noted(node: Node, g: Value, positions: list[int]) -> Any:
            if node in masks and isinstance(step, Masks):
                masks[node] = step.mask_of(node)
            return step(node, g, positions)

        return noted

    wrap = noting_masks if isinstance(g, WithMasks) else None
    found = sweep_to(list(variables.values()), ends, on_tensors, wrap)
    gradients = zip(variables, map(Gradient, found, masks.values()))
    return {i: gradient for i, gradient in gradients if gradient.value is not None}
