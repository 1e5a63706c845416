"""Hooks that the tracer and the anomaly detector use to observe the engine."""

import sys
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from traceback import FrameSummary, walk_stack
from types import FrameType
from typing import Any, Self

from autograd.backprop import Gradients, backpropagate
from autograd.graph import Handle, Node, Operation, Value, mode, switched
from autograd.support.views import Unshared


class Hook:
    """While installed, it gets these events in its thread.

    Hooks stack: by default, each method passes its event to the hook that was installed before.
    """

    outer: "Hook | None" = None
    can_trace_again = False  # whether its owner will catch masks.NeedsMasks
    unshared: Unshared | None = None  # a hook that keeps no values sets it: see views.py

    @contextmanager
    def installed(self) -> Iterator[Self]:
        self.outer = mode.hook
        with switched(hook=self):
            yield self

    @property
    def is_tracing(self) -> bool:
        """Whether the values are only examples, so that every result must stay a Tensor."""
        return self.outer is not None and self.outer.is_tracing

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        if self.outer is not None:
            return self.outer.operation(op, inputs, options)
        return op.apply(inputs, options, hooks=False)

    def sweep(
        self, order: Sequence[Node], seeds: Gradients, targets: Set[Node], *how: Any
    ) -> Gradients:
        """`how` is on_tensors and wrap, as in `backpropagate`."""
        if self.outer is not None:
            return self.outer.sweep(order, seeds, targets, *how)
        return backpropagate(order, seeds, targets, how[0], how[1], hooks=False)

    def read(self, tensor: Handle) -> None:
        """Python code is about to see the Tensor's numbers."""
        if self.outer is not None:
            self.outer.read(tensor)

    def write(self, tensor: Handle, value: Value) -> bool:
        """`tensor.data = value` is about to run. Return True if the hook has done it."""
        return self.outer is not None and self.outer.write(tensor, value)

    def move(self, tensor: Handle) -> None:
        """An assignment is about to move the Tensor to a new node."""
        if self.outer is not None:
            self.outer.move(tensor)

    def setting(self, owner: object, name: str) -> None:
        """An attribute that decides what is computed has been read."""
        if self.outer is not None:
            self.outer.setting(owner, name)


def is_tracing() -> bool:
    return mode.hook is not None and mode.hook.is_tracing


def setting(owner: object, name: str) -> Any:
    """`getattr` for a switch such as train/eval: compiled code records again when it changes."""
    if mode.hook is not None:
        mode.hook.setting(owner, name)
    return getattr(owner, name)


def is_ours(frame: FrameType) -> bool:
    """Whether a call in progress is in this library or in NumPy, and not in the user's code."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in ("autograd", "nn", "numpy", "contextlib")


def user_frames() -> list[FrameType]:
    """The user's calls that are in progress, innermost first."""
    return [frame for frame, _ in walk_stack(sys._getframe()) if not is_ours(frame)]


def user_line() -> FrameSummary:
    """Where the user's program is now."""
    frame = (user_frames() or [sys._getframe(1)])[0]
    code = frame.f_code
    return FrameSummary(code.co_filename, frame.f_lineno, code.co_name, lookup_line=False)


def show_line(place: FrameSummary) -> str:
    return f"{place.filename}, line {place.lineno}" + (f": {place.line}" if place.line else "")
