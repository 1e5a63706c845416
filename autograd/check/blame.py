"""Once a gradient is known to be wrong, find where: in a rule, or at a cut in the graph."""

import inspect
import os
from collections import Counter
from collections.abc import Callable

from autograd.check.report import Report
from autograd.check.subject import TensorFunction
from autograd.check.witness import Trace
from autograd.graph import Node, Operation, Value
from autograd.ops import known
from autograd.support.trees import leaves
from autograd.tensor import Tensor

MOST_USES = 200  # of one operation that are tested, in a very long graph
CUT = "Each operation is right, but the graph is cut (by detach, .data, .item() or no_grad) at:"
NO_CUT = (
    "Each recorded operation is right by itself. Look for a primitive that keeps state or writes "
    "to its inputs, for inputs that are reached outside the graph, or for kinks that meet here."
)


def blame(trace: Trace, report: Report, check: Callable[[TensorFunction], Report]) -> bool:
    """Test each recorded operation alone, and add to the report. Says if a fault was found."""
    nodes = [node for node in reversed(trace.order) if node.op not in (None, known.output)]
    uses: Counter[Operation] = Counter()
    for node in sorted(nodes, key=lambda node: node.op.built_in):
        uses[node.op] += 1
        varying = [i for i, x in enumerate(node.inputs) if isinstance(x, Node) and x.tracked]
        if uses[node.op] <= MOST_USES and (alone := check(_alone(node, varying))).status == "wrong":
            faulty = [i for i in varying[:8] if check(_alone(node, [i])).status == "wrong"]
            report.notes = [_accusation(node, i) for i in faulty[:3] or varying[:1]] + alone.notes
            report.culprit = node.op.name
            return True
    cuts = [f"  {line}" for line in dict.fromkeys(trace.cuts)][:8]
    if report.status == "wrong":
        report.notes = [CUT, *cuts] if cuts else [*report.notes, NO_CUT]
    return bool(cuts)


def _alone(node: Node, positions: list[int]) -> TensorFunction:
    def call(*tensors: Tensor) -> Value:
        given = dict(zip(positions, tensors))
        result = node.op(*(given.get(i, x) for i, x in enumerate(node.values)), **node.options)
        return [out for out in leaves(result) if out.dtype.kind == "f"]

    inputs = [Tensor(node.values[i], True, name=f"input {i}") for i in positions]
    return TensorFunction(call, inputs, (), {})


def _accusation(node: Node, position: int) -> str:
    name, rules = node.inputs[position].name, node.op.rules
    label = f"{position} ({name})" if name else position
    text = f"Culprit: {node.op.name}, the rule for input {label}"
    rule = inspect.unwrap(rules[min(position, len(rules) - 1)])
    # custom_vjp wraps the user's function in a rule of ours, whose place would mislead.
    is_ours = str(getattr(rule, "__module__", "")).startswith("autograd.")
    if (code := getattr(rule, "__code__", None)) and is_ours == node.op.built_in:
        file = code.co_filename.removeprefix(os.getcwd() + os.sep)
        text += f", defined at {file}:{code.co_firstlineno}"
    return text
