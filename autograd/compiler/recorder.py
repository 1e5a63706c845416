"""The Tracer, with what `compile` adds: large arrays stay inputs, and more is refused."""

import inspect
from collections.abc import Sequence, Set
from traceback import FrameSummary, walk_tb
from typing import Any

import numpy as np

from autograd.backprop import Gradients
from autograd.compiler.names import is_users, package_running
from autograd.compiler.reach import SMALL_ARRAY, Reach
from autograd.compiler.state import Unrepeatable
from autograd.graph import Handle, Node, Operation, Value
from autograd.program.program import Step, draws
from autograd.program.tracer import CompileError, Tracer
from autograd.support.arrays import Array
from autograd.support.errors import graph_was_freed
from autograd.support.masks import NeedsMasks
from autograd.support.writes import owner_of
from autograd.tensor import Tensor
from autograd.transforms.anomaly import detect_anomaly

AS_INDEX = Tensor.__index__.__code__, Tensor.__array__.__code__  # what `table[t]` calls


class Recorder(Tracer):
    def __init__(self, reach: Reach, with_masks: bool) -> None:
        super().__init__(fixed_shapes=True)
        self.reach, self.can_trace_again, self.needs_masks = reach, not with_masks, False
        self.captured: dict[Any, tuple[Array, Any]] = {}  # large arrays, each with its stand-in
        self._is_sweeping = False

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        if draws(options):  # a second try would draw again
            self.can_trace_again = False
        if not op.built_in:
            self.reach.add(op, op.name)
        if any(isinstance(x, Handle) for x in inputs):
            inputs = tuple(self._read_afresh(x) if type(x) is np.ndarray else x for x in inputs)
        return super().operation(op, inputs, options)

    def _read_afresh(self, array: Array) -> Value:
        """A mask stays a constant, because it decides a shape."""
        whole = self.reach.memory.get(id(owner_of(array)))
        if whole is None or whole.nbytes <= SMALL_ARRAY or array.dtype.kind not in "fiu":
            return array
        place = array.ctypes.data, array.shape, array.strides, array.dtype
        if place not in self.captured:
            self.captured[place] = array, self.argument(array, "captured")
        return self.captured[place][1]

    def step_of(self, x: Value) -> Any:
        step = super().step_of(x)
        if type(step) is Step and step.is_constant and not self._is_sweeping:
            whole = self.reach.memory.get(id(owner_of(x)))
            is_guarded = whole is not None and whole.nbytes <= SMALL_ARRAY
            if not is_guarded and not any(np.all(step.example == n) for n in (0, 1)):
                self.reach.has_plain_results = True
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
            self.needs_masks = True  # in case f catches the error
            raise
        finally:
            self._is_sweeping = was_sweeping


def reason_to_run_uncompiled(error: CompileError) -> Unrepeatable | None:
    """Two refusals come from code that does not branch, and so needs no change."""
    line = None
    for frame, number in walk_tb(error.__traceback__):
        code = frame.f_code
        if is_users(frame):
            line = FrameSummary(code.co_filename, number, code.co_name)
        elif code is inspect.unwrap(detect_anomaly).__code__:
            return Unrepeatable("uses detect_anomaly", "Take it out to compile again", line)
        elif code in AS_INDEX and frame.f_locals["self"].dtype.kind != "f":
            if package_running(frame.f_back) == "autograd":
                break  # one of our operations needs the number itself
            what = "looks up a plain table with a recorded index"
            return Unrepeatable(what, "Write Tensor(table)[index]", line)
    return None
