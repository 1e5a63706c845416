"""Hooks that the tracer and the anomaly detector use to observe the engine."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import FrameSummary, walk_stack
from types import FrameType
from typing import Any, Self

from autograd.backprop import BackwardPass, Gradients
from autograd.graph import Handle, Operation, Value, mode, switched
from autograd.support.views import Unshared


class Hook:
    """While installed, it gets these events in its thread.

    Hooks stack: by default, each method passes its event to the hook that was installed before.
    """

    outer: "Hook | None" = None
    can_trace_again = False  # whether its owner will catch masks.NeedsMasks
    unshared: Unshared | None = None  # a hook that keeps no values sets it: see views.py
    assume_constant = False  # as in `compile`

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

    def sweep(self, backward: BackwardPass) -> Gradients:
        return backward.run() if self.outer is None else self.outer.sweep(backward)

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


def setting(owner: object, name: str) -> Any:
    """The same as `getattr(owner, name)`. Compiled code follows an attribute either way."""
    return getattr(owner, name)


def is_ours(frame: FrameType) -> bool:
    """Whether a call in progress is in this library or in NumPy, and not in the user's code."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in ("autograd", "nn", "numpy", "scipy", "contextlib")


def user_frames() -> list[FrameType]:
    """The user's calls that are in progress, innermost first."""
    return [frame for frame, _ in walk_stack(sys._getframe()) if not is_ours(frame)]


def user_line() -> FrameSummary:
    """Where the user's program is now."""
    frame = (user_frames() or [sys._getframe(1)])[0]
    return line_of(frame, frame.f_lineno)


def line_of(frame: FrameType, number: int) -> FrameSummary:
    return FrameSummary(frame.f_code.co_filename, number, frame.f_code.co_name, lookup_line=False)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points to the user's own line."""
    stack = [frame for frame, _ in walk_stack(sys._getframe())]
    warnings.warn(message, category, stacklevel=1 + stack.index((user_frames() or stack)[0]))


def show_line(place: FrameSummary) -> str:
    return f"{place.filename}, line {place.lineno}" + (f": {place.line}" if place.line else "")
