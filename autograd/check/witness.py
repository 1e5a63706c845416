"""A second witness beside finite differences: f's own graph, if f runs on Tensors.

The graph shows what differences cannot: how many digits f loses inside, a slope that ends at a
kink very close by, and a tiny constant that is there only to keep a logarithm finite.
"""

from collections.abc import Container
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

import autograd.numpy
from autograd.backprop import backpropagate, history
from autograd.check.probe import Probe
from autograd.check.slopes import jump
from autograd.check.subject import TensorFunction, Variable
from autograd.graph import Node, Operation, Value, mode, new_tensor, switched
from autograd.ops import known
from autograd.support.arrays import Array
from autograd.support.hooks import Hook, show_line, user_line
from autograd.support.trees import map_leaves
from autograd.tensor import Tensor

MOST_NODES = 3000  # that are traced in a function of plain arrays


class Trace(Hook):
    """The graph from some variables to f's outputs. `order` is empty if f refuses Tensors."""

    def __init__(self, probe: Probe, variables: Container[Variable]) -> None:
        self.probe, subject = probe, probe.subject
        self.leaves = {v: Tensor(subject.value(v), v in variables) for v in subject.variables}
        self.given = {v: leaf.copy() for v, leaf in self.leaves.items()}  # f may work in place
        self.cuts: list[str] = []  # the lines at which numbers leave the graph
        self.results = [(x.node, 0) for x in self.given.values()]  # with the cuts before each
        # With grad=True, the loss may be complete before the gradient's code refuses a Tensor.
        with suppress(Exception), switched(nesting=1, recording=True), self.installed():
            if isinstance(subject, TensorFunction):
                self.leaves = dict(zip(subject.variables, subject.run()[0]))
            else:
                f, *arguments = _traceable([subject.f, *subject.arguments(self.given.values())])
                f(*arguments)
        self.seeds: dict[Node, Value] = {}
        self.is_whole = True  # whether every output was reached before any cut
        for out, g in zip(subject.arrays(), probe.upstream()):
            like = (r for r in self.results[::-1] if r[0].tracked and r[0].value.shape == out.shape)
            equal = (r for r in like if np.allclose(r[0].value, out, 1e-9, 0))
            node, cuts = next(equal, (Node(out), 1))
            self.seeds[new_tensor(node).copy().node] = g
            self.is_whole &= not cuts
        self.order = history(self.seeds)

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        if len(self.results) > MOST_NODES and not isinstance(self.probe.subject, TensorFunction):
            raise OverflowError("the graph is too large to search")
        for x in inputs if not mode.recording and any(op.rules) else ():
            self.read(x)
        result = super().operation(op, inputs, options)
        if isinstance(result, Tensor) and not op.outputs:
            self.results.append((result.node, len(self.cuts)))
        return result

    def read(self, tensor: Value) -> None:
        if isinstance(tensor, Tensor) and tensor.requires_grad:
            self.cuts.append(show_line(user_line()))


class Witness(Trace):
    """Tells the probe what the graph shows."""

    def __init__(self, probe: Probe) -> None:
        super().__init__(probe, [v for v in probe.subject.variables if not v.is_skipped])
        rounding = 0.0
        with suppress(Exception):  # a user's rule may fail
            probe.derived, rounding = self._swept() if self.is_whole else ({}, _treads(probe))
        probe.hidden_noise = rounding if rounding > 30 * probe.noise(True) else 0.0
        probe.is_vouched = not isinstance(probe.subject, TensorFunction)  # no vouching for itself

    def _swept(self) -> tuple[dict[Variable, Array], float]:
        """The gradients, and the rounding in f: a step's last digit, times its effect on f."""
        steps = {node for node in self.order if node.op and not node.op.outputs}
        found = backpropagate(self.order, self.seeds, steps)
        errors = [np.nan_to_num(found.get(x, 0) * np.spacing(x.value)) for x in steps]
        gradients = {v: found[x.node].ravel() for v, x in self.leaves.items() if x.node in found}
        return gradients, max((float(np.linalg.norm(error)) for error in errors), default=0.0)

    def allow_for_epsilons(self) -> bool:
        """Let a gradient ignore tiny constants, as in log(p + 1e-8). Says whether f has any."""
        in_logs = {node.inputs[0] for node in self.order if node.op is known.log}
        sums = [(node, i) for node in self.order if node.op is known.add for i in (0, 1)]
        probe, found = self.probe, False
        for node, i in sums:
            c = node.values[i]
            is_constant = not (getattr(node.inputs[i], "tracked", False) or np.ndim(c))
            if is_constant and 0 < c <= 1e-5 and node in in_logs:  # here the effect can be large
                node.inputs, found = (node.inputs[1 - i], 0.0), True
            elif is_constant and 0 < c <= 1e-7:
                probe.rtol, found = max(probe.rtol, 30 * c), True
        for node in (node for node in self.order if node.op and found):  # the forward pass again
            node.values = tuple(x.value if isinstance(x, Node) else x for x in node.inputs)
            node.value = node.op.forward(*node.values, **node.options)
        textbook = self._swept()[0] if found else probe.derived
        probe.shifts = {v: g - textbook[v] for v, g in probe.derived.items()}
        return found


def _treads(probe: Probe) -> float:
    """With no graph, rounding shows as low jumps on both sides. High ones are meant: see floor."""
    height = jump(line := probe.line(probe.everywhere(), 1.0), 0.3)
    height = min(height, jump(line, -0.3)) if height > 30 * probe.noise(True) else 0.0
    return height if height < min(0.005, 2e-4 * np.abs(probe.base).max()) else 0.0


def _traceable(call: list[Any]) -> Any:
    """A copy of a function and its arguments, and of what they use in that function's module.

    Arrays become Tensors, because an array's `X.dot(W)` does not take a Tensor. NumPy becomes ours,
    so that `np.zeros` can be filled with Tensors.
    """
    module = getattr(call[0], "__globals__", {})
    names: dict[str, Any] = {}

    def ours(x: Any) -> Any:
        if isinstance(x, FunctionType) and x.__globals__ is module and not x.__kwdefaults__:
            return FunctionType(x.__code__, names, None, x.__defaults__, x.__closure__)
        if type(x) is np.ndarray and x.dtype.kind == "f" and x.size < 10**6:
            return Tensor(x)
        return autograd.numpy if x is np else x

    names.update({name: ours(x) for name, x in module.items()})
    return map_leaves(ours, call)
