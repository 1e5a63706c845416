"""Mark a student's own gradients: which is the first wrong one, and which only inherit a slip."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from autograd.arrays import Array, real_array
from autograd.backprop import Gradients, history, seed_for, sweep
from autograd.check.gradcheck import gradcheck
from autograd.check.hints import slip_in_numbers
from autograd.explain.forms import equation
from autograd.explain.lines import Board, Line
from autograd.explain.notation import Notation
from autograd.explain.snapshot import Snapshot
from autograd.graph import Node

TOLERANCE = 1e-4  # of the gradient's largest entry


class Mark(NamedTuple):
    verdict: Literal["right", "wrong", "inherited"]
    text: str


@dataclass(repr=False)
class Marking:
    """`marks` has an entry for each gradient that was given, in the order of the backward pass."""

    marks: dict[str, Mark]

    @property
    def first_wrong(self) -> str | None:
        return next((name for name, mark in self.marks.items() if mark.verdict != "right"), None)

    @property
    def ok(self) -> bool:
        return self.first_wrong is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        headline = "All right." if self.ok else f"First wrong step: {self.first_wrong}"
        return "\n".join([headline, *(mark.text for mark in self.marks.values())])


def mark(board: Board, write: Notation, answers: dict[str, Any]) -> Marking:
    snapshot = board.snapshot
    lines = {snapshot.names[line.node]: line for line in board.backward}
    if not answers or answers.keys() - lines.keys():
        unknown = "".join(
            f"nothing with a gradient is named {name!r}; " for name in answers if name not in lines
        )
        raise ValueError(
            f"{unknown}pass your gradients by name, for any of: {', '.join(list(lines)[:40])}"
        )
    order = history([snapshot.loss])
    sizes = [n for node in snapshot.nodes for n in (*node._data.shape, node._data.size)]
    # Where contributions cancel, what is left is the rounding in the largest of them.
    noise = max(
        100 * np.finfo(g.dtype).eps * np.abs(g[np.isfinite(g)]).max(initial=0)
        for g in snapshot.gradients.values()
    )
    # The sweep is linear, so a slip flows on as one more seed: the answer less what it should be.
    seeds: Gradients = {snapshot.loss: seed_for(snapshot.loss, None)}
    marks: dict[str, Mark] = {}
    for name, line in lines.items():
        if name not in answers:
            continue
        given = real_array(
            getattr(answers[name], "_data", answers[name]), f"your gradient of {name}"
        )
        if given.size == 1 and line.value.size and (line.value == line.value.flat[0]).all():
            given = np.full(line.value.shape, given.item())
        follows = np.asarray(sweep(order, seeds, {line.node}).get(line.node, 0 * line.value))
        slips = [
            other
            for other, m in marks.items()
            if m.verdict == "wrong" and line.node in set(history([lines[other].node]))
        ]
        left = f"  {write(line.left)}"
        if _agrees(given, line.value, noise) or (not slips and _agrees(given, follows, noise)):
            marks[name] = Mark("right", f"{left} is right.")
        elif _is_subgradient(snapshot, line.node, given):
            marks[name] = Mark("right", f"{left} is right: at this kink, it is one valid choice.")
        elif _agrees(given, follows, noise):
            marks[name] = Mark(
                "inherited",
                f"{left} inherits the slip in {', '.join(slips)}; this step itself is right.",
            )
        else:
            marks[name] = Mark("wrong", _advice(line, write, given, follows, sizes, bool(slips)))
        if given.size == follows.size:
            turned = given.T if given.shape == follows.shape[::-1] != follows.shape else given
            seeds[line.node] = (turned.reshape(follows.shape) - follows).astype(follows.dtype)
    return Marking(marks)


def _is_subgradient(snapshot: Snapshot, node: Node, given: Array) -> bool:
    """Whether the loss has a kink in this value, and the answer lies between the slopes."""

    def loss(value: Array) -> Any:
        again = {node: value}
        for step in snapshot.nodes:
            if step.op and step is not node:
                inputs = (again.get(x, x._data) if isinstance(x, Node) else x for x in step.inputs)
                again[step] = step.op(*inputs, **step.options)
        return again[snapshot.loss]

    is_small = given.size * len(snapshot.nodes) <= 2000
    return is_small and gradcheck(loss, node._data, grad=lambda _: given).status == "kink"


def _agrees(given: Array, right: Array, noise: float) -> bool:
    """Equal to rounding, the student's included if it keeps two digits of the largest entry."""
    if given.shape != right.shape:
        return False
    scale = np.abs(right[np.isfinite(right)]).max(initial=0)
    decimals = next((d for d in range(1, 9) if np.array_equal(np.round(given, d), given)), None)
    first_kept = 1 - int(np.floor(np.log10(scale))) if scale else 0
    rounding = 0.501 * 10.0 ** -max(decimals, first_kept) if decimals and scale else 0
    return np.allclose(
        given, right, 0, max(TOLERANCE * scale, rounding, noise * (scale <= noise)), equal_nan=True
    )


def _advice(
    line: Line, write: Notation, given: Array, follows: Array, sizes: list[int], is_later: bool
) -> str:
    rows = [f"  {write(line.left)} is wrong{', and not only by inheritance' * is_later}."]
    if hint := slip_in_numbers(given.astype(float), follows, sizes, tolerance=2e-3):
        rows.append(f"Likely slip: {hint}.")
    rows.append(f"The rule: {equation(line, write)}")
    if line.is_small and given.size <= 12:
        rows.append(
            f"Yours is {write.numbers(given)}; the right one is {write.numbers(line.value)}."
        )
    return "\n    ".join(rows)
