"""Find the path or step of f that a hand-written gradient gets wrong.

If f runs on Tensors, the engine knows its derivation. Go through that with one slip at a time,
and see which slip gives the user's numbers.
"""

import linecache
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, combinations, islice
from types import FrameType
from typing import Any

import numpy as np

from autograd.backprop import chain_rule, sweep
from autograd.check.hints import Target
from autograd.check.probe import Probe
from autograd.check.subject import Variable
from autograd.check.witness import Trace
from autograd.graph import Node, Operation, Value
from autograd.ops import known
from autograd.support.arrays import Array
from autograd.support.hooks import user_frames
from autograd.support.partial import total
from autograd.tensor import Tensor

MOST_WORK = 15_000  # nodes in all sweeps, where a large node counts more
SKIPPABLE = {"elementwise", "selection"}  # kinds of operation whose g fits their input too
Edge = tuple[Node, int]  # a node, and the position of one of its inputs
Paths = dict[str, list[Edge]]  # by the user's text
Guesses = Iterator[tuple[str, Array]]  # the words for each slip, and the gradient that it gives


class PathSearch(Trace):
    """The graph from one variable to f's outputs, with the user's text for each node."""

    def __init__(self, probe: Probe, variable: Variable) -> None:
        self.text: dict[Node, str] = {}
        self.blocks: Paths = defaultdict(list)  # the edges of each line and of each call
        self.ignored: list[Edge] = []
        self.depth = len(user_frames())
        super().__init__(probe, [variable])
        self.leaf = self.leaves[variable]
        self.text = {x.node: v.name for v, x in self.given.items()} | self.text
        self.text.update((node, f"f's result[{k}]") for k, node in enumerate(self.seeds))

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        result = super().operation(op, inputs, options)
        if isinstance(result, Tensor) and not op.outputs:
            frames = user_frames()[::-1][self.depth :]  # from f inward
            *calls, self.text[result.node] = list(map(_expression, frames)) or [op.name]
            for block in (*calls, *(f"on line {frame.f_lineno}" for frame in frames[-1:])):
                self.blocks[block] += [(result.node, i) for i in range(len(inputs))]
        return result

    def gradient(self, edges: list[Edge], is_skipped: bool = False) -> Array:
        """The gradient with these edges cut, or else with g passed along them as it is."""
        changed = set(edges)

        def step(node: Node, g: Value, positions: list[int]) -> Iterator[tuple[int, Value]]:
            wanted = [i for i in positions if (node, i) not in self.ignored]
            for i, part in chain_rule(node, g := total(g), wanted):
                yield i, part if (node, i) not in changed else g if is_skipped else 0 * total(part)

        return np.asarray(sweep(self.order, self.seeds, set(), step)[self.leaf.node])

    def slips(self, claimed: Array, right: Target) -> Iterator[str]:
        """The words for each slip that gives the claimed gradient."""
        if not self.order or not right.fits(whole := self.gradient([])):
            return
        # The maximum that a softmax subtracts cancels, so people leave it out of the derivation.
        shifts = [(node, 0) for node in self.order if node.op is known.max]
        if shifts and np.allclose(self.gradient(shifts), whole, 1e-7, 1e-15):
            self.ignored = shifts
        paths, target = self.paths(), Target(claimed, whole, 1e-6)
        pairs = {f"{a} and {b}": paths[a] + paths[b] for a, b in combinations(list(paths)[:20], 2)}
        guesses = chain(
            self.scaled("the path through", paths, whole, target),
            self.with_steps_left_out(paths),
            self.scaled("each of the paths through", pairs, whole, target),
        )
        work = sum(1 + getattr(node.value, "size", 0) // 2000 for node in self.order)
        affordable = islice(guesses, MOST_WORK // work)
        yield from (words for words, gradient in affordable if target.fits(gradient))

    def paths(self) -> Paths:
        """The edges from one expression into another. In a loop, one slip repeats on them all."""
        found = defaultdict(list)
        for node in filter(self.text.__contains__, self.order[2:]):  # past the leaf and its copy
            for i, x in enumerate(node.inputs):
                if isinstance(x, Node) and x.tracked and self.text.get(x) != self.text[node]:
                    found[self.text[node], self.text.get(x)].append((node, i))
        sources = Counter(text for text, _ in found)
        return {f"{t} from {x}" if sources[t] > 1 else t: edges for (t, x), edges in found.items()}

    def scaled(self, the: str, paths: Paths, whole: Array, target: Target) -> Guesses:
        for text, edges in paths.items():
            rest = self.gradient(edges)
            yield f"{the} {text} is left out", rest
            for c in target.factors(whole - rest, plus=rest) if rest.any() else ():
                verb = "has the wrong sign" if round(c, 6) == -1 else f"counts {c:.6g} times"
                if target.variety > 2 or round(c, 6) in (-1, 0.5, 2):  # few numbers fit any factor
                    yield f"{the} {text} {verb}", rest + c * (whole - rest)

    def with_steps_left_out(self, paths: Paths) -> Guesses:
        for text, edges in (*paths.items(), *self.blocks.items()):
            kinds = {node.op.kind for node, _ in edges if node.tracked}
            if kinds and kinds <= SKIPPABLE:
                skipped = self.gradient(edges, is_skipped=True)
                yield f"the step {text} is left out of the chain rule", skipped


def _expression(frame: FrameType) -> str:
    """The part of a line that a frame is running."""
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).encode()
    text = line[start : end if first == last else None].decode().strip()
    return f"`{text}` (line {first})" if text else f"column {start} (line {first})"
