"""The Program behind a result, with the numbers that the engine found for each step."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autograd.backprop import backpropagate, history, seed_for
from autograd.explain.simplifying.formulas import evaluate, program_of
from autograd.graph import Node, tensor_of
from autograd.ops import known
from autograd.program.program import Program, Step, from_graph
from autograd.support.arrays import Array
from autograd.tensor import Tensor

MOST_KEPT = 5000  # operations, the last ones
MOST_REWRITTEN = 20_000_000  # entries; an array that is filled step by step is kept for each step


@dataclass
class Recording:
    """Later updates and backward() calls do not change it. A step's name is the user's for it."""

    program: Program
    values: dict[Step, Any]
    gradients: dict[Step, Array]  # of the tracked steps
    operations: int  # in the whole graph
    left_out: int  # how many of them are not in the program
    is_loss: bool  # if not, the result has an upstream gradient
    has_unkept_uses: set[Step] = field(default_factory=set)
    notes: dict[Step, str] = field(default_factory=dict)

    @property
    def result(self) -> Step:
        return self.program.outputs[0]

    def value(self, step: Step) -> Any:
        return self.values[step] if step in self.values else evaluate(step, self.values)

    def names(self) -> set[str]:
        """The names that its inputs and steps have so far."""
        return {x.name for x in [*self.program.inputs, *self.program.steps] if x.name}

    def renamed(self, names: dict[Step, str]) -> "Recording":
        """The same recording, with these names."""
        return self.rewrite(lambda x, old: replace(x, name=names[old]) if old in names else x)

    def tracked(self) -> set[Step]:
        found = {x for x in self.program.inputs if x in self.gradients}
        for step in self.program.steps:
            if not found.isdisjoint(step.operands):
                found.add(step)
        return found

    def rewrite(self, rule: Callable[[Step, Step], Step | None]) -> "Recording":
        """`Program.rewrite`, for a rule that keeps each value. It gets the old step too.

        The rule may replace inputs as well. What is known about a step goes to its replacement.
        """
        whole = Program([], [*self.program.inputs, *self.program.steps], self.program.outputs)
        old_steps = iter(whole.steps)
        new = replace(self, gradients={}, has_unkept_uses=set(), notes={})

        def carry(step: Step) -> Step:
            old = next(old_steps)
            if old in self.values:
                self.values.setdefault(step, self.values[old])  # for the rule to look at
            step = rule(step, old) or step
            if old in self.gradients:  # two steps that become one add their gradients
                new.gradients[step] = new.gradients.get(step, 0) + self.gradients[old]
            if old in self.values:
                self.values.setdefault(step, self.values[old])
            if old in self.has_unkept_uses:
                new.has_unkept_uses.add(step)
            if old in self.notes:
                new.notes[step] = self.notes[old]
            return step

        rewritten = whole.rewrite(carry)
        alive = program_of([*rewritten.outputs, *new.has_unkept_uses])
        order = {step: i for i, step in enumerate(rewritten.steps)}.__getitem__
        inputs, steps = sorted(alive.inputs, key=order), sorted(alive.steps, key=order)
        new.program = Program(inputs, steps, rewritten.outputs)
        return new


def record(result: Tensor, upstream: Array | None, names: dict[Node, str]) -> Recording:
    try:
        order = history([result.node])
    except RuntimeError:
        raise RuntimeError(
            "backward() has already freed this graph. Call explain or draw before it (they work "
            "out the gradients themselves), or call backward(retain_graph=True)."
        ) from None
    whole, given, nodes = from_graph([result])
    rewritten = itertools.accumulate(x.size * (x.op is known.assign) for x in whole.steps[::-1])
    first = -min(MOST_KEPT, 1 + sum(n <= MOST_REWRITTEN for n in rewritten))
    older, kept = whole.steps[:first], whole.steps[first:]
    inside = set(kept)
    used = [*(x for step in kept for x in step.operands), *whole.outputs]
    program = Program([x for x in dict.fromkeys(used) if x not in inside], kept, whole.outputs)
    steps = [*program.inputs, *kept]

    targets = {nodes[x] for x in steps if x in nodes and nodes[x].tracked and x.dtype is not None}
    found = backpropagate(order, {result.node: seed_for(result.node, upstream)}, targets)
    recording = Recording(program, {}, {}, len(whole.steps), len(older), upstream is None)
    recording.has_unkept_uses = {x for step in older for x in step.operands} & set(steps)
    for step in kept:
        _require_one_value_each(step, nodes[step], given)
        tensor_of(nodes[step]).inputs  # noqa: B018  This brings back arrays that were overwritten.
    for step in steps:
        node = nodes.get(step)
        value = given[step] if step in given else nodes[step].value
        recording.values[step] = value if isinstance(value, tuple) else np.array(value)
        if node in targets:
            recording.gradients[step] = np.array(found.get(node, np.zeros_like(value)))
        if node is not None and (name := node.name or names.get(node)):
            step.name = str(name)
    for step in program.inputs:  # an earlier result that is used here is taken as given
        step.op, step.args, step.options = None, (), {}
    return recording


def _require_one_value_each(step: Step, node: Node, given: dict[Step, Any]) -> None:
    for x, seen in zip(step.args, node.values):
        first = given.get(x, seen) if isinstance(x, Step) else seen
        if first is not seen and not np.array_equal(first, seen, equal_nan=True):
            raise RuntimeError(
                f"{x.name or 'a Tensor'} changed between two of its uses: compute the loss again"
            )
