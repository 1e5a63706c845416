"""Find the path or step of f that a hand-written gradient gets wrong.

If f runs on Tensors, the engine knows its derivation. Go through that with one slip at a time,
and see which slip gives the user's numbers.
"""

import linecache
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from itertools import chain, combinations, islice
from types import FrameType, FunctionType
from typing import Any

import numpy as np

import autograd.numpy
from autograd.backprop import chain_rule, history, sweep
from autograd.check.hints import Target
from autograd.check.probe import Probe
from autograd.check.subject import Variable
from autograd.graph import Node, Operation, Value, new_tensor, switched
from autograd.ops import known
from autograd.support.arrays import Array
from autograd.support.hooks import Hook, user_frames
from autograd.support.partial import total
from autograd.support.trees import map_leaves
from autograd.tensor import Tensor

MOST_NODES, MOST_WORK = 3000, 15_000  # in f's graph; in all sweeps, where a large node counts more
SKIPPABLE = {"elementwise", "selection"}  # kinds of operation whose g fits their input too
Edge = tuple[Node, int]  # a node, and the position of one of its inputs
Paths = dict[str, list[Edge]]  # by the user's text
# What a slip passes along an edge, given the edge, the node's gradient and the right contribution.
Change = Callable[[Edge, Value, Value], Value]
Guesses = Iterator[tuple[str, Array]]  # the words for each slip, and the gradient that it gives


class Derivation(Hook):
    """The graph from one variable to f's outputs, with the user's text for each node."""

    def __init__(self, probe: Probe, variable: Variable) -> None:
        subject, self.leaf = probe.subject, Tensor(variable.value, True)
        variables = subject.varying.values()
        given = [self.leaf.copy() if v is variable else Tensor(v.value) for v in variables]
        self.text = {tensor.node: v.name for tensor, v in zip(given, variables)}
        self.blocks: Paths = defaultdict(list)  # the edges of each line and of each call
        self.depth = len(user_frames())
        # With grad=True, the loss may be complete before the gradient's code refuses a Tensor.
        with suppress(Exception), switched(nesting=1), self.installed():
            _with_our_numpy(subject.f)(*map_leaves(_as_tensor, subject.arguments(given)))
        self.seeds: dict[Node, Value] = {}
        for k, (out, g) in enumerate(zip(subject.arrays(), probe.upstream())):
            like = [node for node in self.text if node.tracked and node.value.shape == out.shape]
            for node in [node for node in like if np.allclose(node.value, out, 1e-9, 0)][-1:]:
                end = new_tensor(node).copy().node
                self.seeds[end], self.text[end] = g, f"f's result[{k}]"
        self.order = history(self.seeds)
        self.ignored: list[Edge] = []

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        if len(self.text) > MOST_NODES:
            raise OverflowError("the graph is too large to search")
        result = super().operation(op, inputs, options)
        if isinstance(result, Tensor) and not op.outputs:
            frames = user_frames()[::-1][self.depth :]  # from f inward
            *calls, self.text[result.node] = list(map(_expression, frames)) or [op.name]
            for block in (*calls, *(f"on line {frame.f_lineno}" for frame in frames[-1:])):
                self.blocks[block] += [(result.node, i) for i in range(len(inputs))]
        return result

    def gradient(self, edges: list[Edge], change: Change = lambda edge, g, part: 0 * part) -> Array:
        """The gradient with a change on these edges. By default they are cut."""
        changed = set(edges)

        def step(node: Node, g: Value, positions: list[int]) -> Iterator[tuple[int, Value]]:
            wanted = [i for i in positions if (node, i) not in self.ignored]
            for i, part in chain_rule(node, g := total(g), wanted):
                yield i, change((node, i), g, total(part)) if (node, i) in changed else part

        return np.asarray(sweep(self.order, self.seeds, set(), step)[self.leaf.node])

    def slip(self, claimed: Array, right: Target) -> str | None:
        if not self.order or not right.fits(whole := self.gradient([])):
            return None
        # The maximum that a softmax subtracts cancels, so people leave it out of the derivation.
        shifts = [(node, 0) for node in self.order if node.op is known.max]
        if shifts and np.allclose(self.gradient(shifts), whole, 1e-7, 1e-15):
            self.ignored = shifts
        paths, target = self.paths(), Target(claimed, whole, 1e-7)
        pairs = {f"{a} and {b}": paths[a] + paths[b] for a, b in combinations(list(paths)[:20], 2)}
        guesses = chain(
            self.scaled("the path through", paths, whole, target),
            self.with_steps_left_out(paths),
            self.with_other_values(paths),
            self.scaled("each of the paths through", pairs, whole, target),
            self.with_a_factor(whole),
        )
        work = sum(1 + getattr(node.value, "size", 0) // 2000 for node in self.order)
        affordable = islice(guesses, MOST_WORK // work)
        return next((words for words, gradient in affordable if target.fits(gradient)), None)

    def paths(self) -> Paths:
        """The edges from one expression into another. In a loop, one slip repeats on them all."""
        found = defaultdict(list)
        for node in filter(self.text.__contains__, self.order[2:]):  # past the leaf and its copy
            for i, x in enumerate(node.inputs):
                if isinstance(x, Node) and x.tracked and self.text.get(x) != self.text[node]:
                    found[self.text[node], self.text.get(x)].append((node, i))
        sources = Counter(text for text, _ in found)
        return {t + f" from {x}" * (sources[t] > 1): edges for (t, x), edges in found.items()}

    def scaled(self, the: str, paths: Paths, whole: Array, target: Target) -> Guesses:
        for text, edges in paths.items():
            rest = self.gradient(edges)
            yield f"{the} {text} is left out", rest
            for c in target.factors(whole - rest, plus=rest) if rest.any() else ():
                verb = "has the wrong sign" if round(c, 6) == -1 else f"counts {c:.6g} times"
                if target.variety > 2 or round(c, 6) in (-1, 0.5, 2):  # few numbers fit any factor
                    yield f"{the} {text} {verb}", rest + c * (whole - rest)

    def with_steps_left_out(self, paths: Paths) -> Guesses:
        for text, edges in paths.items():
            nodes = list(dict.fromkeys(node for node, _ in edges))
            for kept in (nodes[0], nodes[-1]) if len(nodes) > 1 else ():
                rest = self.gradient([edge for edge in edges if edge[0] is not kept])
                yield f"only one of the {len(nodes)} uses of {text} counts: add them up", rest
        for text, edges in (*paths.items(), *self.blocks.items()):
            kinds = {node.op.kind for node, _ in edges if node.tracked}
            if kinds and kinds <= SKIPPABLE:
                skipped = self.gradient(edges, lambda edge, g, part: g)
                yield f"the step {text} is left out of the chain rule", skipped

    def with_a_factor(self, whole: Array) -> Guesses:
        for node, text in self.text.items():
            with suppress(ValueError):  # the shapes do not broadcast
                factor = np.broadcast_to(node.value, whole.shape)
                yield f"it is the right gradient times {text}", whole * factor
                yield f"it is the right gradient divided by {text}", whole / factor

    def with_other_values(self, paths: Paths) -> Guesses:
        """A rule reads its only input, or the other one. The user's may read something else."""
        for text, edges in paths.items():
            node, i = edges[0]
            shape = np.shape(node.values[-1 - i])
            if node.op is known.matmul and shape[:1] == shape[1:]:
                yield f"{text} lacks a transpose in backward", self.gradient(edges, _reading(None))
            if len(edges) == 1 and shape and node.op.kind in ("elementwise", "product"):
                for other in (x for x in self.text if x.value.shape == shape):
                    name = "its own result" if other is node else self.text[other]
                    found = self.gradient(edges, _reading(other.value))
                    yield f"the rule for {text} reads the wrong value, {name}", found


def _reading(value: Array | None) -> Change:
    """The rule, with this value for the input that it reads. None stands for its transpose."""

    def change(edge: Edge, g: Value, part: Value) -> Value:
        node, i, values = copy(edge[0]), edge[1], list(edge[0].values)
        values[-1 - i] = values[-1 - i].T if value is None else value
        node.values, node.value = tuple(values), node.op(*values, **node.options)
        return dict(chain_rule(node, g, [i]))[i]

    return change


def _as_tensor(x: Any) -> Any:
    """Constants become Tensors too, because an array's `X.dot(W)` does not take a Tensor."""
    return Tensor(x) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


def _with_our_numpy(f: Any) -> Any:
    """A copy of f and its module's functions, in which `np.zeros` can be filled with Tensors."""
    module = getattr(f, "__globals__", {})
    names: dict[str, Any] = {}

    def ours(x: Any) -> Any:
        if isinstance(x, FunctionType) and x.__globals__ is module and not x.__kwdefaults__:
            return FunctionType(x.__code__, names, None, x.__defaults__, x.__closure__)
        return autograd.numpy if x is np else x

    names.update({name: ours(x) for name, x in module.items()})
    return ours(f)


def _expression(frame: FrameType) -> str:
    """The part of a line that a frame is running."""
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).encode()
    text = line[start : end if first == last else None].decode().strip()
    return f"`{text}` (line {first})" if text else f"column {start} (line {first})"
