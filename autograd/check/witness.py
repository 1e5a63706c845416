"""A second witness beside finite differences: f's own graph, if f runs on Tensors.

`Trace` records it. `Witness` reads what differences cannot show: how many digits f loses inside, a
slope that ends at a kink very close by, and a tiny constant that only keeps a logarithm finite.
`blame` and `PathSearch` find the step of the graph at which a wrong gradient goes wrong.
"""

import inspect
import linecache
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from itertools import combinations, islice
from types import FrameType, FunctionType
from typing import Any

import numpy as np

import autograd.numpy
from autograd.backprop import backpropagate, chain_rule, history, sweep
from autograd.check.hints import Target
from autograd.check.probe import Probe
from autograd.check.report import Report
from autograd.check.slopes import jump
from autograd.check.subject import TensorFunction, Variable
from autograd.graph import Array, Node, Operation, Value, known, mode, new_tensor, switched
from autograd.support.hooks import Hook, show_line, user_frames, user_line
from autograd.support.partial import total
from autograd.support.trees import leaves, map_leaves
from autograd.tensor import Tensor

MOST_NODES = 3000  # that are traced in a function of plain arrays
MOST_USES = 200  # of one operation that are tested, in a very long graph
MOST_WORK = 10_000  # paths that are tried, times nodes; a large node counts more
SKIPPABLE = {"elementwise", "selection"}  # kinds of operation whose g fits their input too
CUT = "Each operation is right, but the graph is cut (by detach, .data, .item() or no_grad) at:"
NO_CUT = "Each operation is right. Look for one that keeps state, or for inputs outside the graph."
Edges = set[tuple[Node, int]]  # each is a node, and the position of one of its inputs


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
        logs = {node.inputs[0]: node for node in self.order if node.op is known.log}
        probe, found = self.probe, False
        for node, i in [(node, i) for node in self.order if node.op is known.add for i in (0, 1)]:
            is_constant = not (getattr(node.inputs[i], "tracked", False) or np.ndim(node.values[i]))
            c = node.values[i] if is_constant else 0
            if 0 < c <= 1e-5 and node in logs:  # the effect can be large, so work it out
                logs[node].values, found = (node.values[1 - i],), True
            elif 0 < c <= 1e-7:
                probe.epsilon_share, found = max(probe.epsilon_share, 30 * c), True
        textbook = self._swept()[0] if found else probe.derived
        probe.shifts = {v: g - textbook[v] for v, g in probe.derived.items()}
        return found


def blame(trace: Trace, report: Report, check: Callable[[Probe, int], Report]) -> bool:
    """Test each recorded operation alone, and add to the report. Says if a fault was found."""

    def alone(node: Node, positions: list[int]) -> Report:
        def call(*tensors: Tensor) -> Value:
            given = dict(zip(positions, tensors))
            result = node.op(*(given.get(i, x) for i, x in enumerate(node.values)), **node.options)
            return [out for out in leaves(result) if out.dtype.kind == "f"]

        inputs = [Tensor(node.values[i], True, name=f"input {i}") for i in positions]
        return check(trace.probe.of(TensorFunction(call, inputs, (), {})), report.order)

    nodes = [node for node in reversed(trace.order) if node.op not in (None, known.output)]
    for op in sorted(dict.fromkeys(node.op for node in nodes), key=lambda op: op.built_in):
        for node in [node for node in nodes if node.op is op][:MOST_USES]:
            varying = [i for i, x in enumerate(node.inputs) if isinstance(x, Node) and x.tracked]
            if (found := alone(node, varying)).status == "wrong":
                faulty = [i for i in varying[:8] if alone(node, [i]).status == "wrong"]
                accusations = [_accusation(node, i) for i in faulty[:3] or varying[:1]]
                report.notes, report.culprit = accusations + found.notes, op.name
                return True
    cuts = [f"  {line}" for line in dict.fromkeys(trace.cuts)][:8]
    if report.status == "wrong":
        report.notes = [CUT, *cuts] if cuts else [*report.notes, NO_CUT]
    return bool(cuts)


def _accusation(node: Node, position: int) -> str:
    name, rules = node.inputs[position].name, node.op.rules
    text = f"Culprit: {node.op.name}, the rule for input {position}{f' ({name})' if name else ''}"
    rule = inspect.unwrap(rules[min(position, len(rules) - 1)])
    # custom_vjp wraps the user's function in a rule of ours, whose place would mislead.
    is_ours = str(getattr(rule, "__module__", "")).startswith("autograd.")
    if (code := getattr(rule, "__code__", None)) and is_ours == node.op.built_in:
        text += f", defined at {code.co_filename}:{code.co_firstlineno}"
    return text


class PathSearch(Trace):
    """Finds the path or step of f that a hand-written gradient gets wrong.

    The graph from one variable to f's outputs is the right derivation. Go through it with one slip
    at a time, and see which slip gives the user's numbers.
    """

    def __init__(self, probe: Probe, variable: Variable) -> None:
        self.text: dict[Node, str] = {}
        self.blocks: dict[str, Edges] = defaultdict(set)  # the edges of each line and of each call
        self.depth = len(user_frames())
        super().__init__(probe, [variable])
        self.text = {x.node: v.name for v, x in self.given.items()} | self.text
        self.text.update((node, f"f's result[{k}]") for k, node in enumerate(self.seeds))

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        result = super().operation(op, inputs, options)
        if isinstance(result, Tensor) and not op.outputs:
            frames = user_frames()[::-1][self.depth :]  # from f inward
            *calls, self.text[result.node] = list(map(_expression, frames)) or [op.name]
            for block in (*calls, *(f"on line {frame.f_lineno}" for frame in frames[-1:])):
                self.blocks[block] |= {(result.node, i) for i in range(len(inputs))}
        return result

    def gradient(self, edges: Edges, is_skipped: bool = False) -> Array:
        """The gradient with these edges cut, or else with g passed along them as it is."""

        def step(node: Node, g: Value, positions: list[int]) -> Iterator[tuple[int, Value]]:
            wanted = [i for i in positions if (node, i) not in self.ignored]
            for i, part in chain_rule(node, g := total(g), wanted):
                yield i, part if (node, i) not in edges else g if is_skipped else 0 * total(part)

        # The variable is the graph's first node.
        return np.asarray(sweep(self.order, self.seeds, set(), step).get(self.order[0], 0.0))

    def slips(self, claimed: Array, right: Target) -> Iterator[str]:
        """The words for each slip that gives the claimed gradient."""
        # The maximum that a softmax subtracts cancels, so people leave it out of the derivation.
        self.ignored = [(node, 0) for node in self.order if node.op is known.max]
        if not right.fits(self.gradient(set())):
            self.ignored = []
        if not right.fits(whole := self.gradient(set())):
            return
        paths, target = self.paths(), Target(claimed, whole, 1e-6)
        pairs = {f"{a} and {b}": paths[a] | paths[b] for a, b in combinations(list(paths)[:20], 2)}
        work = sum(1 + getattr(node.value, "size", 0) // 2000 for node in self.order)
        for text, edges in islice((paths | self.blocks | pairs).items(), MOST_WORK // work):
            the = "each of the paths through" if text in pairs else "the path through"
            if target.fits(rest := self.gradient(edges)):
                yield f"{the} {text} is left out"
            for c in target.factors(whole - rest, plus=rest) if rest.any() else ():
                verb = "has the wrong sign" if round(c, 6) == -1 else f"counts {c:.6g} times"
                if target.variety > 2 or round(c, 6) in (-1, 0.5, 2):  # few numbers fit any factor
                    yield f"{the} {text} {verb}"
            is_skippable = {node.op.kind for node, _ in edges if node.tracked} <= SKIPPABLE
            if is_skippable and text not in pairs and target.fits(self.gradient(edges, True)):
                yield f"the step {text} is left out of the chain rule"

    def paths(self) -> dict[str, Edges]:
        """The edges from one expression into another. In a loop, one slip repeats on them all."""
        found = defaultdict(set)
        for node in filter(self.text.__contains__, self.order[2:]):  # past the leaf and its copy
            for i, x in enumerate(node.inputs):
                if isinstance(x, Node) and x.tracked and self.text.get(x) != self.text[node]:
                    found[self.text[node], self.text.get(x)].add((node, i))
        sources = Counter(text for text, _ in found)
        return {f"{t} from {x}" if sources[t] > 1 else t: edges for (t, x), edges in found.items()}


def _expression(frame: FrameType) -> str:
    """The part of a line that a frame is running."""
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).encode()
    text = line[start : end if first == last else None].decode().strip()
    return f"`{text}` (line {first})" if text else f"column {start} (line {first})"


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
