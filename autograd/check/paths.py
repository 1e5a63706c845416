"""Find the path or step of f that a hand-written gradient leaves out.

If f runs on Tensors, the engine knows its derivation. Go through that with one slip at a time,
and see which slip gives the user's numbers.
"""

import linecache
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, groupby, islice
from types import FunctionType
from typing import Any

import numpy as np

import autograd.numpy
from autograd.backprop import chain_rule, history, sweep
from autograd.check.hints import Target
from autograd.check.probe import Probe
from autograd.check.subject import Variable
from autograd.graph import Node, Operation, Value, switched
from autograd.ops import known
from autograd.support.arrays import Array
from autograd.support.hooks import Hook, user_frames
from autograd.support.partial import total
from autograd.tensor import Tensor

SKIPPABLE = ("elementwise", "selection")  # kinds of operation whose g fits their input too
MOST_NODES, MOST_WORK = 600, 12_000  # in f's graph, and that times the slips that are tried
# For some nodes and positions of their inputs: a factor on the gradient, "skip" or "transpose".
Slip = dict[tuple[Node, int], Any]


class Derivation(Hook):
    """The graph from one variable to f's outputs, with the user's text for each node."""

    def __init__(self, probe: Probe, variable: Variable) -> None:
        subject, self.leaf = probe.subject, Tensor(variable.value, True)
        self.text: dict[Node, str] = {}
        # With grad=True, the loss may be complete before the gradient's code refuses a Tensor.
        with suppress(Exception), switched(nesting=1), self.installed():
            variables = subject.varying.values()
            given = [self.leaf.copy() if v is variable else v.value[()] for v in variables]
            _with_our_numpy(subject.f)(*subject.arguments(given))
        self.seeds: dict[Node, Value] = {}
        for out, g in zip(subject.arrays(), probe.upstream()):
            like = [node for node in self.text if np.shape(node.value) == out.shape]
            for node in [node for node in like if np.allclose(node.value, out, 1e-9, 0)][-1:]:
                self.seeds[node] = g
        self.order = history(self.seeds)

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        result = super().operation(op, inputs, options)
        if isinstance(result, Tensor) and result.requires_grad and not op.outputs:
            if len(self.text) > MOST_NODES:
                raise OverflowError("the graph is too large to search")
            self.text[result.node] = _expression(user_frames()[0])
        return result

    def gradient(self, slip: Slip) -> Array:
        def step(node: Node, g: Value, positions: list[int]) -> Iterator[tuple[int, Value]]:
            for i, part in chain_rule(node, g := total(g), positions):
                if (change := slip.get((node, i))) == "transpose":
                    yield i, node.values[0] @ g if i else g @ node.values[1]
                else:
                    yield (
                        i,
                        part if change is None else g if change == "skip" else change * total(part),
                    )

        return np.asarray(sweep(self.order, self.seeds, set(), step)[self.leaf.node])

    def slip(self, claimed: Array, right: Target) -> str | None:
        if not self.order or not right.fits(whole := self.gradient({})):
            return None
        target = Target(claimed, whole, 1e-7)
        slips = islice(self.slips(whole, target), MOST_WORK // len(self.order))
        return next((words for words, slip in slips if target.fits(self.gradient(slip))), None)

    def slips(self, whole: Array, target: Target) -> Iterator[tuple[str, Slip]]:
        """Each slip, the simplest first. Code in a loop makes the same slip every time."""
        paths: dict[Any, Slip] = defaultdict(dict)  # from one expression into another
        for node in filter(self.text.__contains__, self.order):
            for i, x in enumerate(node.inputs):
                if isinstance(x, Node) and x.tracked:
                    paths[self.text[node], self.text.get(x)][node, i] = 0
        branches = []
        for (text, _), path in paths.items():
            nodes = list(dict.fromkeys(node for node, _ in path))
            for kept in (nodes[0], nodes[-1]) if len(nodes) > 1 else ():
                others: Slip = {edge: 0 for edge in path if edge[0] is not kept}
                yield f"only one of the {len(nodes)} uses of {text} counts: add them up", others
            if (rest := self.gradient(path)).any():
                branches.append((text, path, rest))
                yield f"the path through {text} is left out", path
                yield f"the path through {text} has the wrong sign", dict.fromkeys(path, -1)
            shapes = [np.shape(n.values[1 - i]) for n, i in path if n.op is known.matmul]
            if len(shapes) == len(path) and all(shape[:1] == shape[1:] for shape in shapes):
                yield f"{text} lacks a transpose in backward", dict.fromkeys(path, "transpose")
        steps = [(t, p) for (t, _), p in paths.items() if all(n.op.kind in SKIPPABLE for n, _ in p)]
        lines = groupby(steps, key=lambda step: step[0][step[0].rindex("line") :].strip(")"))
        whole_lines: Any = [(f"on {n}", [e for _, p in group for e in p]) for n, group in lines]
        for text, edges in (*steps, *whole_lines):
            yield f"the step {text} is left out of the chain rule", dict.fromkeys(edges, "skip")
        for text, path, rest in branches:
            for c in target.factors(whole - rest, plus=rest):
                if target.variety > 2 or round(c, 6) in (0.5, 2):
                    yield f"the path through {text} counts {c:.6g} times", dict.fromkeys(path, c)
        for (first, a, _), (second, b, _) in combinations(branches, 2):
            yield f"the paths through {first} and {second} are left out", a | b


def _with_our_numpy(f: Any) -> Any:
    """A copy of f whose `np.zeros` and the like can be filled with Tensors."""
    if not isinstance(f, FunctionType):
        return f
    names = {name: autograd.numpy if x is np else x for name, x in f.__globals__.items()}
    return FunctionType(f.__code__, names, None, f.__defaults__, f.__closure__)


def _expression(frame: Any) -> str:
    """The part of a line that a frame is running."""
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    line = linecache.getline(frame.f_code.co_filename, first).encode()
    text = line[start : end if first == last else None].decode().strip()
    return f"`{text}` (line {first})" if text else f"column {start} (line {first})"
