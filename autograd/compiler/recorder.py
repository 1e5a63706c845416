"""The Tracer, with what `compile` adds: it notices what only f itself can do."""

from itertools import pairwise
from traceback import walk_tb
from typing import Any

import numpy as np

from autograd.backprop import BackwardPass, Gradients
from autograd.compiler.float_errors import ERROR_SETTINGS, end_of_warnings, errors_are_raised
from autograd.graph import Function, Operation, Value
from autograd.program.guards.pins import Unrepeatable
from autograd.program.guards.reach import Reach
from autograd.program.program import Program, Step
from autograd.program.tracer import CompileError, Tracer
from autograd.support.hooks import is_ours, line_of
from autograd.support.masks import NeedsMasks
from autograd.support.trees import leaves
from autograd.support.views import Unshared
from autograd.tensor import Tensor
from autograd.transforms.call import requires_grad

AS_INDEX = Tensor.__index__.__code__, Tensor.__array__.__code__  # what `table[t]` calls


def is_foreign_array(value: Any) -> bool:
    """Such as a pandas table, a masked array or an np.matrix."""
    is_ours = type(value) in (np.ndarray, np.memmap) or isinstance(value, Tensor | np.generic)
    return hasattr(type(value), "__array__") and not is_ours


class Recorder(Tracer):
    """It raises Unrepeatable where f itself must run, and CompileError where f needs a change."""

    def __init__(self, reach: Reach, with_masks: bool, run_step: Function | None) -> None:
        super().__init__(fixed_shapes=True)
        self.unshared, self.run_step = Unshared(), run_step
        self.reach, self.assume_constant = reach, reach.assume_constant
        self.can_trace_again = not with_masks
        self._may_warn = run_step is None  # only generated NumPy warns: see float_errors.py

    def record(self, f: Function, args: Any, kwargs: Any) -> tuple[Program, Any]:
        """Run f on stand-ins. Return its program and its result."""
        try:
            with self.tracing():
                self._error_settings = ERROR_SETTINGS.get()
                result = f(*args, **kwargs)
                _check_outputs(outputs := leaves(result))
                return self.program(outputs), result
        except Exception as error:
            if not isinstance(error, NeedsMasks):
                _try_uncompiled_after(error)
            raise

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        """Trace the operation, if generated code could repeat it."""
        for rng in (x for x in options.values() if isinstance(x, np.random.Generator)):
            self.can_trace_again = False  # a second try would draw again
            if not any(pin.things[0] is rng for pin in self.reach.generators):
                raise Unrepeatable("makes a Generator and draws from it", "Make it once, outside")
        if not op.built_in and isinstance(op.forward, np.ufunc | type(np.sum)):
            self.reach.add(op, op.name)  # f does not mention the rules that attach_rule gave
        if any(isinstance(x, Tensor) for x in inputs):
            if ERROR_SETTINGS.get() is not self._error_settings:  # f has called np.errstate
                if errors_are_raised():
                    raise Unrepeatable("asks np.errstate to raise", "Test with np.isfinite")
                if self._may_warn:
                    self.steps.append(Step(end_of_warnings, (), None))
                self._may_warn = False
            if any(map(is_foreign_array, inputs)) and not any(map(requires_grad, inputs)):
                raise Unrepeatable("computes with pandas data", "Use np.asarray(...) of it")
        return super().operation(op, inputs, options)

    def sweep(self, backward: BackwardPass) -> Gradients:
        """Trace a backward pass, unless it goes through a graph from before the call."""
        for node in backward.order if backward.targets else ():
            if node.op is not None and node.time < self.start:
                what = "uses a graph that was computed before the call, and would be freed"
                raise self.refuse(what, "Compute that Tensor in f, so that it follows the weights")
        return super().sweep(backward)


def _try_uncompiled_after(error: Exception) -> None:
    """f may well work on plain arrays. Only a refusal that needs a cure stays an error."""
    frames = list(walk_tb(error.__traceback__))
    line = next((line_of(*at) for at in reversed(frames) if not is_ours(at[0])), None)
    if any("scipy" in str(frame.f_globals.get("__package__")) for frame, _ in frames):
        raise Unrepeatable("gives a recorded value to SciPy", "Use autograd.scipy", line)
    if not isinstance(error, CompileError):
        what = f"fails on the Tensors that stand for its arguments ({error})"
        raise Unrepeatable(what, "Use only operations that take Tensors", line)
    for (caller, _), (frame, _) in pairwise(frames):
        is_index = frame.f_code in AS_INDEX and frame.f_locals["self"].dtype.kind != "f"
        if is_index and not caller.f_globals.get("__name__", "").startswith("autograd."):
            what = "looks up a plain table with a recorded index, or counts with one"
            raise Unrepeatable(what, "Write Tensor(table)[index], or pass a Python int", line)


def _check_outputs(outputs: list[Any]) -> None:
    for x in outputs:
        is_plain = type(x) is np.ndarray or type(x) is str and "Tensor" not in x  # as in f"{x}"
        if not (is_plain or isinstance(x, Tensor | np.generic | int | float)):
            cure = "Return arrays and numbers, or lists, tuples and dicts of them"
            raise Unrepeatable(f"returns a {type(x).__name__}", cure)
