"""Trace a NaN or an infinity in a result back to the operation that made it."""

import weakref
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from traceback import FrameSummary
from typing import Any

import numpy as np

from autograd.backprop import ChainRule, Gradients, chain_rule, fit_to_input
from autograd.graph import Handle, Node, Operation, Value, leaf, switched
from autograd.program.program import Step, constant
from autograd.program.tracer import CompileError
from autograd.support.arrays import Array, copied, is_array_like
from autograd.support.hooks import Hook, is_tracing, show_line, user_line
from autograd.support.partial import total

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
        raise CompileError(
            "detect_anomaly() must see the numbers of every call, but here they are only examples "
            "for compile, vmap or scan. Put `with detect_anomaly():` around that call instead."
        )
    with Detector().installed() as detector, np.errstate(all="ignore"):
        yield
    for step in detector.unused.values():
        raise detector.trace_forward(step)


class Detector(Hook):
    """Keeps a Step, with its numbers, for each forward operation whose result is not finite."""

    def __init__(self) -> None:
        self.lines: dict[int, FrameSummary] = {}  # all three are keyed by a node's time
        self.steps: dict[int, Step] = {}
        self.unused: dict[int, Step] = {}
        self.line_of: weakref.WeakKeyDictionary[Step, FrameSummary] = weakref.WeakKeyDictionary()

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        result = super().operation(op, inputs, options)
        if not isinstance(result, Handle):
            return result
        node = result.node
        for x in inputs:
            if isinstance(x, Handle):
                self.unused.pop(x.node.time, None)
        self.lines[node.time] = user_line()
        weakref.finalize(node, self.forget, node.time)
        if not_finite(node.value).any():
            step = Step(op, tuple(map(self.step_of, inputs)), node.value, options)
            self.steps[node.time] = self.unused[node.time] = step
            self.line_of[step] = self.lines[node.time]
        return result

    def step_of(self, x: Value) -> Step:
        if not isinstance(x, Handle):
            return constant(np.array(x) if is_array_like(x) else x)
        step = self.steps.get(x.node.time) or constant(copied(x.node.value))
        step.name = x.node.name
        return step

    def forget(self, time: int) -> None:
        self.lines.pop(time, None)
        self.steps.pop(time, None)

    def sweep(
        self, order: Sequence[Node], seeds: Gradients, targets: Set[Node], *how: Any
    ) -> Gradients:
        for root in seeds:
            if root.time in self.unused:
                raise self.trace_forward(self.unused.pop(root.time))
        on_tensors, wrap = how
        arrivals: Arrivals = {}

        def watching(step: ChainRule) -> ChainRule:
            def watched(node: Node, g: Value, positions: list[int]) -> Any:
                g = total(g)
                for i, contribution in (wrap(step) if wrap else step)(node, g, positions):
                    whole = fit_to_input(node, i, total(contribution))
                    if not_finite(whole).any():
                        arrival = (node, i, numbers(g), numbers(whole))
                        arrivals.setdefault(node.inputs[i], []).append(arrival)
                    yield i, whole

            return watched

        unused = dict(self.unused)
        found = super().sweep(order, seeds, targets, on_tensors, watching)
        self.unused = unused  # what the rules computed along the way is no result
        for node, g in found.items():
            if not_finite(g).any() and (node in targets or not targets):
                with switched(hook=None):
                    raise self.trace_backward(node, first(not_finite(g)), arrivals)
        return found

    def trace_forward(self, step: Step) -> AnomalyError:
        """Follow one bad entry of a result back, until the values that went in are finite."""
        element = first(not_finite(step.example))
        reached = f"It reached the result of {show_line(self.line_of[step])}"
        while True:
            node, made = as_node(step), flat(step.example)
            chosen = np.zeros(made.shape, bool)
            chosen[element] = True
            bad = [
                (i, entries)
                for i, value in enumerate(node.values)
                if not_finite(value).any()
                and (entries := not_finite(value) & sources(node, i, chosen)).any()
            ]
            for i, entries in bad:
                if step.args[i].op is not None:
                    step, element = step.args[i], first(entries)
                    break
            else:
                headline = f"{node.op.name} made {made[element]} at element {list(element)}"
                for i, entries in bad[:1]:
                    name, at = step.args[i].name or f"input {i}", first(entries)
                    headline += f", because {name}{subscript(at)} was {flat(node.values[i])[at]}"
                headline += " in the forward pass"
                return report(headline, node, element, self.line_of[step], reached)

    def trace_backward(self, end: Node, element: Element, arrivals: Arrivals) -> AnomalyError:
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
            made, at = flat(contribution)[element], element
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


def feeding_entry(node: Node, position: int, element: Element, candidates: Array) -> Element | None:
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
    shape = flat(node.values[position]).shape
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
    return total(dict(chain_rule(node, g, [position])).get(position))


def as_node(step: Step) -> Node:
    """The step as a node, to which its rules can be applied."""
    node = Node(step.example)
    node.op, node.options = step.op, step.options
    node.inputs = tuple(leaf(x.example, x.name) for x in step.args)
    node.values = tuple(x.example for x in step.args)
    return node


def report(
    headline: str, node: Node, element: Element, line: FrameSummary | None, reached: str
) -> AnomalyError:
    lines = [headline, "  at " + (show_line(line) if line else "a line outside detect_anomaly()")]
    for i, (x, value) in enumerate(zip(node.inputs, node.values)):
        array, name = flat(value), getattr(x, "name", None) or f"input {i}"
        if node.op and node.op.kind == "elementwise":
            own = tuple(
                min(k, n - 1) for k, n in zip(element[len(element) - array.ndim :], array.shape)
            )
            lines.append(f"  {name}{subscript(own)} = {array[own]}")
        else:
            lines.append(f"  {name} = {np.array2string(array, threshold=12, edgeitems=2)}")
    return AnomalyError("\n".join([*lines, reached]))


def numbers(value: Value) -> Any:
    if isinstance(value, tuple):
        return tuple(map(numbers, value))
    return value.node.value if isinstance(value, Handle) else value


def flat(value: Value) -> Array:
    """The numbers as one array. Those of several outputs are put one after another."""
    if not isinstance(value := numbers(value), tuple):
        return np.asarray(value)
    return np.concatenate([[], *(np.ravel(x) for x in value if np.asarray(x).dtype.kind == "f")])


def not_finite(value: Value) -> Array:
    array = flat(value)
    return (
        np.asarray(~np.isfinite(array)) if array.dtype.kind == "f" else np.zeros(array.shape, bool)
    )


def first(mask: Array) -> Element:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def subscript(element: Element) -> str:
    return str(list(element)) if element else ""
