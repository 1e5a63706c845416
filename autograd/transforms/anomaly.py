"""Trace a NaN or an infinity in a result back to the operation that made it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from autograd.backprop import BackwardPass, ChainRule, Gradients, chain_rule, fit_to_input
from autograd.graph import Array, Handle, Node, Operation, Value, is_tracing, leaf, switched
from autograd.program.tracer import CompileError
from autograd.support.arrays import copied, is_array_like
from autograd.support.hooks import Hook, show_line, user_line
from autograd.support.partial import total
from autograd.transforms.call import numbers_of

Element = tuple[int, ...]
Arrivals = dict[Node, list[tuple[Node, int, Any, Array]]]  # from which node, position, g and result


class AnomalyError(FloatingPointError, RuntimeError):
    """A NaN or an infinity reached a result under detect_anomaly()."""


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise AnomalyError, naming its origin, when a NaN or an infinity reaches a result.

    A result is a value that is differentiated, a gradient, or a value that the block leaves
    unused. One that `where` discards or softmax absorbs does no harm, and is not reported.
    """
    if is_tracing():
        raise CompileError("put detect_anomaly() around compile, vmap or scan, and not inside")
    with Detector().installed() as detector, np.errstate(all="ignore"):
        yield
    for suspect in detector.unused.values():
        raise trace_forward(suspect)


class Suspect(NamedTuple):
    """A forward operation whose result is not finite."""

    node: Node  # with its own inputs, so that it outlives the graph
    line: str
    causes: list["Suspect | None"]  # one for each input


class Detector(Hook):
    """Notes where each NaN and infinity is made, in the forward and in the backward pass."""

    def __init__(self) -> None:
        self.lines: WeakKeyDictionary[Node, str] = WeakKeyDictionary()
        self.suspects: WeakKeyDictionary[Node, Suspect] = WeakKeyDictionary()
        self.unused: dict[int, Suspect] = {}  # by a node's time

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        """Run the operation, and keep it as a Suspect if its result is not finite."""
        result = super().operation(op, inputs, options)
        if not isinstance(result, Handle):
            return result
        for tensor in (x for x in inputs if isinstance(x, Handle)):
            self.unused.pop(tensor.node.time, None)
        line = self.lines[result.node] = show_line(user_line())
        if not_finite(result).any():
            node = Node(result.node.value)
            node.op, node.options = op, options
            node.values = list(map(_kept, inputs))
            node.inputs = [leaf(v, getattr(x, "name", None)) for x, v in zip(inputs, node.values)]
            causes = [self.suspects.get(x.node) if isinstance(x, Handle) else None for x in inputs]
            self.suspects[result.node] = self.unused[result.node.time] = Suspect(node, line, causes)
        return result

    def sweep(self, backward: BackwardPass) -> Gradients:
        """Run a backward pass, and raise if its start or one of its results is not finite."""
        targets, wrap = backward.targets, backward.wrap
        for root in backward.seeds:
            if root.time in self.unused:
                raise trace_forward(self.unused.pop(root.time))
        arrivals: Arrivals = defaultdict(list)

        def watching(step: ChainRule) -> ChainRule:
            def watched(node: Node, g: Value, positions: list[int]) -> Any:
                g = total(g)
                for i, contribution in (wrap(step) if wrap else step)(node, g, positions):
                    whole = fit_to_input(node, i, total(contribution))
                    if not_finite(whole).any():
                        arrivals[node.inputs[i]].append((node, i, numbers(g), numbers(whole)))
                    yield i, whole

            return watched

        unused = dict(self.unused)
        found = super().sweep(replace(backward, wrap=watching))
        self.unused = unused  # what the rules computed along the way is no result
        for node, g in found.items():
            if not_finite(g).any() and (node in targets or not targets):
                with switched(hook=None):
                    raise self.trace_backward(node, first(not_finite(g)), arrivals)
        return found

    def trace_backward(self, end: Node, element: Element, arrivals: Arrivals) -> AnomalyError:
        """Follow one bad entry of a gradient upstream, until what came in is finite."""
        reached = f"It reached the gradient of {end.name or 'an input'}{subscript(element)}."
        node = end
        while culprits := [a for a in arrivals[node] if not_finite(a[3])[element]]:
            node, position, g, contribution = culprits[0]
            inherited = feeding_entry(node, position, element, not_finite(g))
            if inherited is not None:
                element = inherited
                continue
            made, at = flat(contribution)[element], element
            if node.op.kind == "elementwise":
                raw = not_finite(apply_rule(node, position, g))
                at = feeding_entry(node, position, element, raw) or (0,) * g.ndim
            headline = f"the backward rule of {node.op.name} made {made} for input {position}"
            line = self.lines.get(node, "a line outside detect_anomaly()")
            return report(f"{headline} at element {list(element)}", node, at, line, reached)
        cause = "the upstream gradient was not finite, or a sum of gradients overflowed"
        return AnomalyError(f"no rule made element {list(element)} bad: {cause}. {reached}")


def _kept(x: Value) -> Value:
    return copied(x.node.value) if isinstance(x, Handle) else np.array(x) if is_array_like(x) else x


def trace_forward(suspect: Suspect) -> AnomalyError:
    """Follow one bad entry of a result back, until the values that went in are finite."""
    element = first(not_finite(suspect.node.value))
    reached = f"It reached the result of {suspect.line}"
    while True:
        node, made = suspect.node, flat(suspect.node.value)
        chosen = np.zeros(made.shape, bool)
        chosen[element] = True
        bad = {i: not_finite(value) for i, value in enumerate(node.values)}
        bad = {i: entries & sources(node, i, chosen) for i, entries in bad.items() if entries.any()}
        culprits = [(i, first(entries)) for i, entries in bad.items() if entries.any()]
        if not (earlier := [(x, at) for i, at in culprits if (x := suspect.causes[i])]):
            break
        suspect, element = earlier[0]
    headline = f"{node.op.name} made {made[element]} at element {list(element)}"
    for i, at in culprits[:1]:
        headline += f", because {name_of(node, i)}{subscript(at)} was {flat(node.values[i])[at]}"
    return report(f"{headline} in the forward pass", node, element, suspect.line, reached)


def feeding_entry(node: Node, position: int, element: Element, candidates: Array) -> Element | None:
    """One of the candidate entries of the output that depends on this element of an input."""
    entries = np.flatnonzero(candidates)
    positions = np.arange(candidates.size).reshape(candidates.shape)

    def feeds_up_to(last: int) -> bool:
        return bool(sources(node, position, candidates & (positions <= last))[element])

    found = bisect_left(entries, True, key=feeds_up_to)
    return first(positions == entries[found]) if found < len(entries) else None


def sources(node: Node, position: int, chosen: Array) -> Array:
    """The entries of an input that the chosen entries of the output depend on."""
    op, shape = node.op, flat(node.values[position]).shape
    has_rule = position < len(op.rules) or op.variadic or op.joint
    if op.kind != "elementwise" and not (op.kind in ("selection", "routing") and has_rule):
        return np.ones(shape, bool)
    reach = chosen.astype(float)
    if op.kind != "elementwise":
        reach = apply_rule(node, position, reach)
    if reach is None or not shape:
        return np.full(shape, reach is not None and reach.any())
    return np.asarray(fit_to_input(node, position, reach) != 0)


def apply_rule(node: Node, position: int, g: Value) -> Value:
    """What the node's rule sends to one input, or None."""
    return total(dict(chain_rule(node, g, [position])).get(position))


def report(headline: str, node: Node, element: Element, line: str, reached: str) -> AnomalyError:
    """The error, with what went into the operation."""
    lines = [headline, f"  at {line}"]
    for i, array in enumerate(map(flat, node.values)):
        own: Element = ()
        if node.op.kind == "elementwise":  # the entry that was broadcast to this element
            own = tuple(k % n for k, n in zip(element[len(element) - array.ndim :], array.shape))
        shown = np.array2string(array, threshold=12) if array.ndim > len(own) else array[own]
        lines.append(f"  {name_of(node, i)}{subscript(own)} = {shown}")
    return AnomalyError("\n".join([*lines, reached]))


def name_of(node: Node, position: int) -> str:
    """What to call one of the node's inputs in a message."""
    return getattr(node.inputs[position], "name", None) or f"input {position}"


def numbers(value: Value) -> Any:
    """The plain value, also for several outputs."""
    return tuple(map(numbers, value)) if isinstance(value, tuple) else numbers_of(value)


def flat(value: Value) -> Array:
    """The numbers as one array. Those of several outputs are put one after another."""
    if not isinstance(value := numbers(value), tuple):
        return np.asarray(value)
    return np.concatenate([[], *(np.ravel(x) for x in value if np.asarray(x).dtype.kind == "f")])


def not_finite(value: Value) -> Array:
    """A mask of the NaNs and infinities."""
    array = flat(value)
    return np.asarray(~np.isfinite(array if array.dtype.kind == "f" else np.zeros(array.shape)))


def first(mask: Array) -> Element:
    """The index of the first entry that is true."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def subscript(element: Element) -> str:
    """The index as text, such as `[0, 2]`. A single number has none."""
    return str(list(element)) if element else ""
