"""Once a gradient is known to be wrong, find where: in a rule, or at a cut in the graph."""

import inspect
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.arrays import read_only
from autograd.backprop import apply_rule, fit_to_input, history
from autograd.check.report import Report
from autograd.check.subject import TensorFunction
from autograd.graph import Node, Operation, Value, mode, switched
from autograd.tensor import Tensor
from autograd.watcher import Watcher, show_line, user_line

MOST_USES = 200  # of one operation that are tested, in a very long graph


def blame(
    subject: TensorFunction, report: Report, check: Callable[[TensorFunction], Report]
) -> None:
    """Test each recorded operation alone, on the values that it saw, and add to the report."""
    finder = CutFinder()
    with switched(watcher=finder):
        outputs = [out for out in subject.outputs() if isinstance(out, Node)]
    steps = [(node, node.op) for node in reversed(history(outputs)) if node.op]
    uses: Counter[Operation] = Counter()
    for node, op in sorted(steps, key=lambda step: step[1].built_in):
        uses[op] += 1
        if uses[op] <= MOST_USES and (alone := check(_alone(node, op))).status == "wrong":
            report.culprit = op.name
            report.notes = [*_faulty_rules(node, op, alone), *alone.notes]
            return
    if finder.cuts:
        report.notes = [
            "Each operation is right by itself, but the graph is cut (by detach, .data, .item() "
            "or no_grad) at:",
            *(f"  {line}" for line in list(dict.fromkeys(finder.cuts))[:8]),
        ]
    else:
        report.notes.append(
            "Each recorded operation is right by itself. Look for a primitive that keeps state "
            "between calls or writes to its inputs, for inputs that are reached outside the graph, "
            "or for kinks that meet here, where the chain rule does not hold."
        )


def _varying(node: Node) -> list[int]:
    return [i for i, x in enumerate(node.inputs) if isinstance(x, Node) and x._tracked]


def _alone(node: Node, op: Operation) -> TensorFunction:
    positions = _varying(node)

    def call(*tensors: Tensor) -> Value:
        given = dict(zip(positions, tensors))
        return op(*(given.get(i, value) for i, value in enumerate(node.values)), **node.options)

    return TensorFunction(
        call, [Tensor(node.values[i], True, name=f"input {i}") for i in positions], {}
    )


def _faulty_rules(node: Node, op: Operation, alone: Report) -> list[str]:
    positions = _varying(node)
    faulty = [i for i, finding in zip(positions, alone.findings) if finding.status == "wrong"]
    lines = []
    for i in faulty[:3] or [i for i in positions if _fails(node, i)][:1] or positions[:1]:
        name = f" ({node.inputs[i].name})" if node.inputs[i].name else ""
        lines.append(f"Culprit: {op.name}, the rule for input {i}{name}{_defined_at(op, i)}")
    return lines


def _fails(node: Node, position: int) -> bool:
    try:
        g = apply_rule(node, position, read_only(np.ones_like(node._data)))
        if g is not None:
            fit_to_input(node, position, g)
    except Exception:
        return True
    return False


def _defined_at(op: Operation, position: int) -> str:
    rules = op.rules if op.variadic else op.rules[position:]
    code = getattr(inspect.unwrap(rules[0]), "__code__", None) if rules and rules[0] else None
    if code is None:
        return ""
    file = code.co_filename.removeprefix(os.getcwd() + os.sep)
    return f", defined at {file}:{code.co_firstlineno}"


class CutFinder(Watcher):
    """Notes each line at which numbers leave the graph."""

    def __init__(self) -> None:
        self.cuts: list[str] = []

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        if not mode.recording and any(op.rules):
            for x in inputs:
                self.read(x)
        return super().operation(op, inputs, options)

    def read(self, tensor: Node) -> None:
        if isinstance(tensor, Node) and tensor._tracked:
            self.cuts.append(show_line(user_line()))
