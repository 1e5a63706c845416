"""The Program behind a result, with the numbers that the engine found for each step."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from autograd.backprop import backpropagate, history, seed_for
from autograd.explain.simplifying.formulas import evaluate, program_of
from autograd.graph import Array, Node, known, tensor_of
from autograd.program.program import Program, Step, from_graph
from autograd.tensor import Tensor

MOST_KEPT = 5000  # operations, the last ones
MOST_REWRITTEN = 20_000_000  # entries; an array that is filled step by step is kept for each step
FREED = "backward() has freed this graph: call explain or draw before it, or use retain_graph=True"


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
        """The step that is explained."""
        return self.program.outputs[0]

    def value(self, step: Step) -> Any:
        """The numbers of a step, or of a formula made of steps."""
        return self.values[step] if step in self.values else evaluate(step, self.values)

    def names(self) -> set[str]:
        """The names that its inputs and steps have so far."""
        return {x.name for x in [*self.program.inputs, *self.program.steps] if x.name}

    def renamed(self, names: dict[Step, str]) -> "Recording":
        """The same recording, with these names."""
        return self.rewrite(lambda x, old: replace(x, name=names[old]) if old in names else x)

    @cached_property
    def users(self) -> defaultdict[Step, list[Step]]:
        """The steps that use each value, once for each use."""
        found = defaultdict(list)
        for step in self.program.steps:
            for x in step.operands:
                found[x].append(step)
        return found

    @cached_property
    def tracked(self) -> set[Step]:
        """The inputs that have a gradient, and all that is computed from them."""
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
        new = replace(self, gradients={})
        moved: dict[Step, Step] = {}

        def carry(step: Step) -> Step:
            old = whole.steps[len(moved)]
            found = moved[old] = rule(step, old) or step
            if old in self.values:
                self.values.setdefault(found, self.values[old])
            # Two steps that become one add their gradients. A step that is skipped adds nothing.
            if old in self.gradients and found not in step.operands:
                new.gradients[found] = new.gradients.get(found, 0) + self.gradients[old]
            return found

        rewritten = whole.rewrite(carry)
        new.has_unkept_uses = {moved[x] for x in self.has_unkept_uses if x in moved}
        new.notes = {moved[x]: note for x, note in self.notes.items() if x in moved}
        alive = program_of([*rewritten.outputs, *new.has_unkept_uses])
        order = {step: i for i, step in enumerate(rewritten.steps)}.__getitem__
        inputs, steps = sorted(alive.inputs, key=order), sorted(alive.steps, key=order)
        new.program = Program(inputs, steps, rewritten.outputs)
        for x in set(inputs).difference(self.program.inputs):  # the caller may change its own array
            self.values[x] = np.array(self.values[x])
        return new


def record(result: Tensor, upstream: Array | None, names: dict[Node, str]) -> Recording:
    """The last operations behind a result, with their values and gradients."""
    try:
        order = history([result.node])
    except RuntimeError:
        raise RuntimeError(FREED) from None
    done = [node for node in order if node.op]
    copied = itertools.accumulate(x.value.size if x.op is known.assign else 0 for x in done[::-1])
    older = done[: -min(MOST_KEPT, 1 + sum(n <= MOST_REWRITTEN for n in copied))]
    program, given, nodes = from_graph([result], since=older[-1].time if older else -1)
    targets = {node for x, node in nodes.items() if node.tracked and x.dtype is not None}
    found = backpropagate(order, {result.node: seed_for(result.node, upstream)}, targets)
    recording = Recording(program, {}, {}, len(done), len(older), upstream is None)
    used_earlier = {id(x) for node in older for x in node.inputs}
    recording.has_unkept_uses = {x for x, node in nodes.items() if id(node) in used_earlier}
    for step in program.steps:
        _require_one_value_each(step, nodes[step], given)
        tensor_of(nodes[step]).inputs  # noqa: B018  This brings back arrays that were overwritten.
    for step in [*program.inputs, *program.steps]:
        node = nodes.get(step)
        value = given[step] if step in given else nodes[step].value
        recording.values[step] = value if isinstance(value, tuple) else np.array(value)
        if node in targets:
            recording.gradients[step] = np.array(found.get(node, np.zeros_like(value)))
        if node is not None and (name := node.name or names.get(node)):
            step.name = str(name)
    return recording


def _require_one_value_each(step: Step, node: Node, given: dict[Step, Any]) -> None:
    for x, seen in zip(step.args, node.values):
        first = given.get(x, seen) if isinstance(x, Step) else seen
        if first is not seen and not np.array_equal(first, seen, equal_nan=True):
            raise RuntimeError(f"{x.name or 'a Tensor'} changed between two uses: run it again")
