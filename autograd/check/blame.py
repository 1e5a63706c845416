"""Once a gradient is known to be wrong, find where: in a rule, or at a cut in the graph."""

import inspect
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from autograd.backprop import history
from autograd.check.report import Report
from autograd.check.subject import TensorFunction
from autograd.graph import Node, Operation, Value, mode
from autograd.ops import known
from autograd.support.hooks import Hook, show_line, user_line
from autograd.support.trees import leaves
from autograd.tensor import Tensor

MOST_USES = 200  # of one operation that are tested, in a very long graph
CUT = "Each operation is right, but the graph is cut (by detach, .data, .item() or no_grad) at:"
NO_CUT = (
    "Each recorded operation is right by itself. Look for a primitive that keeps state between "
    "calls or writes to its inputs, for inputs that are reached outside the graph, or for kinks "
    "that meet here, where the chain rule does not hold."
)


def blame(subject: TensorFunction, report: Report, check: Callable[[Any], Report]) -> None:
    """Test each recorded operation alone, on the values that it saw, and add to the report."""
    with CutFinder().installed() as finder:
        outputs = [out.node for out in subject.result() if isinstance(out, Tensor)]
    nodes = [node for node in reversed(history(outputs)) if node.op not in (None, known.output)]
    uses: Counter[Operation] = Counter()
    for node in sorted(nodes, key=lambda node: node.op.built_in):
        uses[node.op] += 1
        varying = [i for i, x in enumerate(node.inputs) if isinstance(x, Node) and x.tracked]
        if uses[node.op] <= MOST_USES and (alone := check(_alone(node, varying))).status == "wrong":
            faulty = [i for i, f in zip(varying, alone.findings) if f.status == "wrong"]
            if not alone.findings[0].detail:  # a rule crashed, so try each alone
                faulty = [i for i in faulty[:8] if check(_alone(node, [i])).status == "wrong"]
            report.notes = [
                *(_accusation(node, i) for i in faulty[:3] or varying[:1]),
                *alone.notes,
            ]
            report.culprit = node.op.name
            return
    cuts = [f"  {line}" for line in dict.fromkeys(finder.cuts)][:8]
    report.notes = [CUT, *cuts] if cuts else [*report.notes, NO_CUT]


def _alone(node: Node, positions: list[int]) -> TensorFunction:
    def call(*tensors: Tensor) -> Value:
        given = dict(zip(positions, tensors))
        result = node.op(*(given.get(i, x) for i, x in enumerate(node.values)), **node.options)
        return [out for out in leaves(result) if out.dtype.kind == "f"]

    inputs = [Tensor(node.values[i], True, name=f"input {i}") for i in positions]
    return TensorFunction(call, inputs, {})


def _accusation(node: Node, position: int) -> str:
    name, rules = node.inputs[position].name, node.op.rules
    text = f"Culprit: {node.op.name}, the rule for input {position}" + f" ({name})" * bool(name)
    rule = inspect.unwrap(rules[min(position, len(rules) - 1)])
    # custom_vjp wraps the user's function in a rule of ours, whose place would mislead.
    is_ours = str(getattr(rule, "__module__", "")).startswith("autograd.")
    if (code := getattr(rule, "__code__", None)) and is_ours == node.op.built_in:
        file = code.co_filename.removeprefix(os.getcwd() + os.sep)
        text += f", defined at {file}:{code.co_firstlineno}"
    return text


class CutFinder(Hook):
    """Notes each line at which numbers leave the graph."""

    def __init__(self) -> None:
        self.cuts: list[str] = []

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        for x in inputs if not mode.recording and any(op.rules) else ():
            self.read(x)
        return super().operation(op, inputs, options)

    def read(self, tensor: Value) -> None:
        if isinstance(tensor, Tensor) and tensor.requires_grad:
            self.cuts.append(show_line(user_line()))
