"""Trace a NaN or an infinity in a result back to the operation that made it."""

import weakref
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import FrameSummary
from typing import Any

import numpy as np

from autograd.arrays import Array, is_array_like
from autograd.backprop import Gradients, apply_rule, fit_to_input, sweep
from autograd.graph import Node, Operation, Value, mode, switched
from autograd.watcher import Watcher, show_line, user_line


class AnomalyError(FloatingPointError, RuntimeError):
    """A NaN or an infinity reached a result under detect_anomaly()."""


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise AnomalyError, naming its origin, when a NaN or an infinity reaches a result.

    A result is a value that is differentiated, a gradient, or a value that the block leaves
    unused. One that `where` discards or softmax absorbs does no harm, and is not reported.
    """
    if mode.watcher is not None:  # already watching, or recording for the compiler
        yield
        return
    detector = Detector()
    with switched(watcher=detector), np.errstate(all="ignore"):
        yield
    for step in detector.unused.values():
        raise trace_forward(step)


@dataclass
class Step:
    """A forward step whose result is not finite. Unlike the graph, it outlives backward()."""

    node: Node  # a copy, with op and values even if the step was not tracked
    causes: list["Step | None"]
    line: FrameSummary


class Detector(Watcher):
    def __init__(self) -> None:
        self.lines: dict[int, FrameSummary] = {}  # all three are keyed by a node's time
        self.steps: dict[int, Step] = {}
        self.unused: dict[int, Step] = {}

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        result = super().operation(op, inputs, options)
        if not isinstance(result, Node):
            return result
        times = [x.time if isinstance(x, Node) else -1 for x in inputs]
        for time in times:
            self.unused.pop(time, None)
        line = self.lines[result.time] = user_line()
        weakref.finalize(result, self.forget, result.time)
        if not_finite(result).any():
            node = Node(result._data)
            node.op, node.options = op, options
            node.values = tuple(
                np.array(x) if is_array_like(x) else x for x in map(numbers, inputs)
            )
            node.inputs = tuple(
                Node(v, getattr(x, "name", None)) for x, v in zip(inputs, node.values)
            )
            step = Step(node, [self.steps.get(time) for time in times], line)
            self.steps[result.time] = self.unused[result.time] = step
        return result

    def forget(self, time: int) -> None:
        self.lines.pop(time, None)
        self.steps.pop(time, None)

    def sweep(
        self,
        order: Sequence[Node],
        seeds: Gradients,
        targets: Set[Node] = frozenset(),
        on_tensors: bool = False,
    ) -> Gradients:
        for root in seeds:
            if root.time in self.unused:
                raise trace_forward(self.unused.pop(root.time))
        arrivals: dict[Node, list[tuple[Node, int, Array, Array]]] = {}

        def visit(node: Node, position: int, g: Value, contribution: Value) -> None:
            if not_finite(contribution).any():
                arrival = (node, position, numbers(g), numbers(contribution))
                arrivals.setdefault(node.inputs[position], []).append(arrival)

        unused = dict(self.unused)
        found = sweep(order, seeds, targets, on_tensors, visit)
        self.unused = unused  # what the rules computed along the way is no result
        for node, g in found.items():
            if not_finite(g).any() and (node in targets or not targets):
                with switched(watcher=None):
                    raise self.trace_backward(node, first(not_finite(g)), arrivals)
        return found

    def trace_backward(
        self,
        end: Node,
        element: tuple[int, ...],
        arrivals: dict[Node, list[tuple[Node, int, Array, Array]]],
    ) -> AnomalyError:
        """Follow one bad entry of a gradient upstream, until what came in is finite."""
        reached = f"It reached the gradient of {end.name or 'an input'}{subscript(element)}."
        node = end
        while culprits := [a for a in arrivals.get(node, []) if not_finite(a[3])[element]]:
            node, position, g, contribution = culprits[0]
            op: Any = node.op
            inherited = feeding_entry(node, position, element, not_finite(g))
            if inherited is not None:
                element = inherited
                continue
            made, at = contribution[element], element
            if op.kind == "elementwise":
                raw = not_finite(apply_rule(node, position, g))
                at = feeding_entry(node, position, element, raw) or (0,) * g.ndim
            headline = f"the backward rule of {op.name} made {made} for input {position}"
            line = self.lines.get(node.time)
            return report(headline + f" at element {list(element)}", node, at, line, reached)
        return AnomalyError(
            f"a gradient is not finite at element {list(element)}, though no rule made it so: the "
            f"upstream gradient held it, or a sum of gradients overflowed. {reached}"
        )


def feeding_entry(
    node: Node, position: int, element: tuple[int, ...], candidates: Array
) -> tuple[int, ...] | None:
    """One of the candidate entries of the output that depends on this element of an input."""
    entries = np.flatnonzero(candidates)
    while len(entries):
        half = entries[: (len(entries) + 1) // 2]
        chosen = np.isin(np.arange(candidates.size), half).reshape(candidates.shape)
        if not sources(node, position, chosen)[element]:
            entries = entries[len(half) :]
        elif len(half) == 1:
            return first(chosen)
        else:
            entries = half
    return None


def sources(node: Node, position: int, chosen: Array) -> Array:
    """The entries of an input that the chosen entries of the output depend on."""
    op: Any = node.op
    shape = np.shape(node.values[position])
    if op.kind is None or (
        op.kind != "elementwise" and len(op.rules) <= position and not op.variadic
    ):
        return np.ones(shape, bool)
    reach = chosen.astype(float)
    if op.kind != "elementwise":
        reach = apply_rule(node, position, reach)
    if reach is None or not shape:
        return np.full(shape, reach is not None and reach.any())
    return np.asarray(fit_to_input(node, position, reach) != 0)


def trace_forward(step: Step) -> AnomalyError:
    """Follow one bad entry of a result back, until the values that went in are finite."""
    element = first(not_finite(step.node))
    reached = f"It reached the result of {show_line(step.line)}"
    while True:
        node, op = step.node, step.node.op and step.node.op.name
        chosen = np.zeros(node._data.shape, bool)
        chosen[element] = True
        bad = [
            (i, entries)
            for i, value in enumerate(node.values)
            if not_finite(value).any()
            and (entries := not_finite(value) & sources(node, i, chosen)).any()
        ]
        for i, entries in bad:
            if cause := step.causes[i]:
                step, element = cause, first(entries)
                break
        else:
            headline = f"{op} made {node._data[element]} at element {list(element)}"
            for i, entries in bad[:1]:
                name, at = node.inputs[i].name or f"input {i}", first(entries)
                headline += f", because {name}{subscript(at)} was {np.asarray(node.values[i])[at]}"
            return report(headline + " in the forward pass", node, element, step.line, reached)


def report(
    headline: str, node: Node, element: tuple[int, ...], line: FrameSummary | None, reached: str
) -> AnomalyError:
    lines = [headline, "  at " + (show_line(line) if line else "a line outside detect_anomaly()")]
    for i, (x, value) in enumerate(zip(node.inputs, node.values)):
        array, name = np.asarray(value), getattr(x, "name", None) or f"input {i}"
        if node.op and node.op.kind == "elementwise":
            own = tuple(
                min(k, n - 1) for k, n in zip(element[len(element) - array.ndim :], array.shape)
            )
            lines.append(f"  {name}{subscript(own)} = {array[own]}")
        else:
            lines.append(f"  {name} = {np.array2string(array, threshold=12, edgeitems=2)}")
    return AnomalyError("\n".join([*lines, reached]))


def numbers(value: Value) -> Any:
    return value._data if isinstance(value, Node) else value


def not_finite(value: Value) -> Array:
    array = np.asarray(numbers(value))
    return (
        np.asarray(~np.isfinite(array)) if array.dtype.kind == "f" else np.zeros(array.shape, bool)
    )


def first(mask: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def subscript(element: tuple[int, ...]) -> str:
    return str(list(element)) if element else ""
