"""The Tracer, with what `compile` adds: it watches the state around f, and it refuses more."""

import inspect
from collections.abc import Callable, Sequence, Set
from traceback import walk_tb
from types import FrameType
from typing import Any

import numpy as np

from autograd.backprop import Gradients
from autograd.compiler.captured import Captured
from autograd.compiler.float_errors import ERROR_SETTINGS, errors_are_raised
from autograd.compiler.reach import Reach
from autograd.compiler.state import State
from autograd.compiler.watching import (
    Unrepeatable,
    is_users,
    line_of,
    package_running,
    run_watched,
    unwatched,
)
from autograd.graph import Handle, Node, Operation, Value
from autograd.program.program import Program, Step, draws
from autograd.program.tracer import CompileError, Tracer
from autograd.support.arrays import Array
from autograd.support.errors import graph_was_freed
from autograd.support.masks import NeedsMasks
from autograd.support.trees import leaves
from autograd.support.views import Unshared
from autograd.tensor import Tensor
from autograd.transforms.anomaly import detect_anomaly

ARRAYS = np.ndarray, np.memmap
AS_INDEX = Tensor.__index__.__code__, Tensor.__array__.__code__  # what `table[t]` calls
FOREIGN = (
    "computes with pandas data, or another kind of array whose operations may differ from NumPy's",
    "Use np.asarray(...) of it",
)


def is_foreign_array(value: Any) -> bool:
    """Such as a pandas table, a masked array or an np.matrix."""
    is_ours = type(value) in ARRAYS or isinstance(value, Tensor | np.generic)
    return hasattr(type(value), "__array__") and not is_ours


class Recorder(Tracer):
    def __init__(self, state: State, with_masks: bool) -> None:
        super().__init__(fixed_shapes=True)
        self.unshared = Unshared()
        self.state, self.reach = state, Reach(state)
        self.captured = Captured(self.reach)
        self.can_trace_again = not with_masks
        self.foreign: set[Tensor] = set()  # the stand-ins for foreign arrays
        self.steps_that_warn: int | None = None  # how many, if not all: see float_errors.py
        self._is_sweeping = self._needs_masks = self._has_users_rules = False

    def record(self, f: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Program, Any]:
        """Run f on stand-ins. If that fails, or f changes any state, put everything back."""
        self.reach.add(f, "self" if inspect.ismethod(f) else getattr(f, "__name__", "self"))
        try:
            with self.tracing():
                self._error_settings = ERROR_SETTINGS.get()
                result = run_watched(lambda: f(*args, **kwargs), self._on_call)
                _check_outputs(outputs := leaves(result), self.foreign)
                program = self.program(outputs)
            self.reach.follow_imports()
            if self._needs_masks:
                raise NeedsMasks
            self.state.check()
        except BaseException as error:
            self.state.undo()
            if isinstance(error, Exception) and (reason := self._reason_to_run_uncompiled(error)):
                raise reason from None
            raise
        return program, result

    def _on_call(self, frame: FrameType) -> Any:
        self.reach.enter(frame)
        self.captured.note_call(frame)
        is_searched = self.state.suspects and is_users(frame)
        return self.state.line_finder(frame.f_lineno) if is_searched else None

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        if draws(options):
            self.can_trace_again = False  # a second try would draw again
            self._refuse_new_generators(options)
        if not op.built_in:
            self.reach.add(op, op.name)
            self._has_users_rules = True
        for option in leaves(options):
            if isinstance(option, np.ndarray | Program):  # a Program is the body of a scan
                self.captured.note_constant(option)
        if tensors := [x for x in inputs if isinstance(x, Tensor)]:
            self._note_error_settings()
            self._refuse_foreign_meaning(inputs, tensors)
            inputs = tuple(self._read_afresh(x) if type(x) in ARRAYS else x for x in inputs)
        if op.built_in and op.kind == "nested":  # a long loop, whose body we have watched once
            with unwatched():
                return super().operation(op, inputs, options)
        return super().operation(op, inputs, options)

    def _refuse_new_generators(self, options: dict[str, Any]) -> None:
        """f would start such a Generator again at each call, but generated code would go on."""
        for option in options.values():
            if isinstance(option, np.random.Generator) and not self.state.knows(option):
                raise Unrepeatable("makes a Generator and draws from it", "Make it once, outside")

    def _note_error_settings(self) -> None:
        if ERROR_SETTINGS.get() is not self._error_settings:
            self._error_settings = ERROR_SETTINGS.get()
            if errors_are_raised():
                raise Unrepeatable("asks np.errstate to raise", "Test the results with np.isfinite")
            if self.steps_that_warn is None:
                self.steps_that_warn = len(self.steps)

    def _refuse_foreign_meaning(self, inputs: tuple[Value, ...], tensors: list[Tensor]) -> None:
        """Beside a tracked Tensor, a foreign array is a plain one in eager code too."""
        if self._is_sweeping or any(x.requires_grad for x in tensors):
            return
        if self.foreign.intersection(tensors) or any(map(is_foreign_array, inputs)):
            raise Unrepeatable(*FOREIGN)

    def _read_afresh(self, array: Array) -> Value:
        """A mask stays a constant, because it decides a shape."""
        if not self.captured.is_large(array) or array.dtype.kind not in "fiu":
            return array
        place = array.ctypes.data, array.shape, array.strides, array.dtype
        if place not in self.captured.inputs:
            array = np.asarray(array)
            self.captured.inputs[place] = array, self.argument(array, "captured")
        return self.captured.inputs[place][1]

    def step_of(self, x: Value) -> Any:
        step = super().step_of(x)
        may_be_users = self._has_users_rules or not self._is_sweeping
        if type(step) is Step and step.is_constant and may_be_users:
            self.captured.note_constant(x)
        return step

    def sweep(
        self, order: Sequence[Node], seeds: Gradients, targets: Set[Node], *how: Any
    ) -> Gradients:
        for node in order if targets else ():
            if node.op is not None and node.time < self.start:
                raise CompileError(
                    "cannot compile a gradient through a Tensor that was computed before the call, "
                    "because its value would never follow the weights. Compute it in the function, "
                    f"or in forward. A second eager step would say: {graph_was_freed(node)}"
                )
        was_sweeping, self._is_sweeping = self._is_sweeping, True
        try:
            return super().sweep(order, seeds, targets, *how)
        except NeedsMasks:
            self._needs_masks = True  # in case f catches the error
            raise
        finally:
            self._is_sweeping = was_sweeping

    def _reason_to_run_uncompiled(self, error: Exception) -> Unrepeatable | None:
        """f may well work on plain arrays. Only a refusal that needs a cure stays an error."""
        if isinstance(error, NeedsMasks):
            return None
        frames = list(walk_tb(error.__traceback__))
        line = next((line_of(*at) for at in reversed(frames) if is_users(at[0])), None)
        packages = {package_running(frame) for frame, _ in frames}
        if self.foreign or "pandas" in packages:
            return Unrepeatable(*FOREIGN, line)
        if "scipy" in packages:
            return Unrepeatable("gives a recorded value to SciPy", "Use autograd.scipy", line)
        if not isinstance(error, CompileError):
            what = f"fails on the Tensors that stand for its arguments ({error})"
            return Unrepeatable(what, "Use only operations that take Tensors", line)
        for frame, _ in frames:
            if frame.f_code is inspect.unwrap(detect_anomaly).__code__:
                return Unrepeatable("uses detect_anomaly", "Take it out to compile again", line)
            if frame.f_code in AS_INDEX and frame.f_locals["self"].dtype.kind != "f":
                if package_running(frame.f_back) == "autograd":
                    break  # one of our operations needs the number itself
                what = "looks up a plain table with a recorded index, or counts with one"
                return Unrepeatable(what, "Write Tensor(table)[index], or pass a Python int", line)
        return None


def _check_outputs(outputs: list[Any], foreign: set[Tensor]) -> None:
    for output in outputs:
        if is_foreign_array(output) or isinstance(output, Handle) and output in foreign:
            raise Unrepeatable(*FOREIGN)
        if not isinstance(output, Handle | np.ndarray | np.generic | int | float | str):
            raise Unrepeatable(
                f"returns a {type(output).__name__}",
                "Return arrays and numbers, or lists, tuples and dicts of them",
            )
