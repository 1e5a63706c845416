"""The one door through which tools see the engine at work."""

import sys
from collections.abc import Sequence, Set
from traceback import FrameSummary, walk_stack
from types import FrameType
from typing import Any

from autograd.backprop import Gradients, sweep
from autograd.graph import Node, Operation, Value, mode


class Watcher:
    """Set as `mode.watcher`, it is handed each of these events in its thread."""

    symbolic = False  # whether results must stay Tensors for the watcher to follow them

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        return op.apply(inputs, options, watch=False)

    def sweep(
        self,
        order: Sequence[Node],
        seeds: Gradients,
        targets: Set[Node] = frozenset(),
        on_tensors: bool = False,
    ) -> Gradients:
        return sweep(order, seeds, targets, on_tensors)

    def read(self, tensor: Node) -> None:
        """Python code is about to see the tensor's numbers."""

    def write(self, tensor: Node, value: Value) -> bool:
        """The tensor is about to be given a new value. Return True to take that over."""
        return False

    def setting(self, owner: object, name: str) -> None:
        """An attribute that decides what is computed has been read."""


def setting(owner: object, name: str) -> Any:
    """`getattr` for a switch such as train/eval: compiled code records again when it changes."""
    if mode.watcher is not None:
        mode.watcher.setting(owner, name)
    return getattr(owner, name)


def user_frames() -> list[FrameType]:
    """The calls in progress outside this library and NumPy, innermost first."""
    return [
        frame
        for frame, _ in walk_stack(sys._getframe())
        if frame.f_globals.get("__name__", "").partition(".")[0]
        not in ("autograd", "nn", "numpy", "contextlib")
    ]


def user_line() -> FrameSummary:
    """Where the user's program is now."""
    frame = (user_frames() or [sys._getframe(1)])[0]
    code = frame.f_code
    return FrameSummary(code.co_filename, frame.f_lineno, code.co_name, lookup_line=False)


def show_line(place: FrameSummary) -> str:
    return f"{place.filename}, line {place.lineno}" + (f": {place.line}" if place.line else "")
