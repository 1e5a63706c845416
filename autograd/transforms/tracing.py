"""Trace a function that will run many times: on each example of a batch, or at each step of a loop.

Only operations on values that vary from run to run become steps. All others run at once, in the
usual way, and their results become more inputs of the Program.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from autograd.backprop import BackwardPass, Gradients, chain_rule, sweep
from autograd.graph import Handle, Operation, Value, is_tracing, known, mode, switched, tensor_of
from autograd.ops.declare import built_in
from autograd.program.numbers import Number
from autograd.program.program import Program, Step, constant, draws, form_of
from autograd.program.rewrites import drop_dead_code
from autograd.program.tracer import Tracer, traceable_rules, why_it_is_read
from autograd.support import writes
from autograd.support.hooks import Hook
from autograd.support.masks import NeedsMasks
from autograd.support.trees import leaves, nesting_of, rebuild
from autograd.transforms.call import numbers_of, own_handle, requires_grad, uses_older

stop_gradient = built_in("stop_gradient", lambda x: np.array(x), None)


@dataclass
class Trace:
    """The result of tracing a function once."""

    program: Program  # its inputs are the function's arguments, and then the shared values
    shared: list[Value]  # what the steps use that is the same in every run
    nesting: Any  # of the function's result
    is_tracked: bool  # whether a replay should record its operations
    start: int  # the time at which the tracing began

    def replay(self, *arguments: Value) -> Any:
        """The function's result for one run."""
        with switched(recording=self.is_tracked):
            return rebuild(self.nesting, self.program.run([*arguments, *self.shared]))


class WritesOutside(TypeError):
    """The function changes a Tensor that its later runs would see."""


def masks_only_if_needed(attempt: Callable[[bool], Any]) -> Any:
    """`attempt(can_trace_again)`. Masks are slow and only remove NaNs, so first try without."""
    if mode.hook is not None:  # the outermost trace makes the second try
        return attempt(mode.hook.can_trace_again)
    with suppress(NeedsMasks):
        return attempt(True)
    return attempt(False)


def example_in(batch: Value, position: int = 0) -> Any:
    """The example on which to trace. For an empty batch, make one that any operation accepts."""
    if len(batch):
        return numbers_of(batch)[position]
    shape, is_float = batch.shape[1:], batch.dtype.kind == "f"
    entries = np.eye(*shape[-2:]) if is_float and len(shape) > 1 else is_float  # 0 is an index
    return np.full(shape, entries, batch.dtype)


def is_python_float(x: Value) -> bool:
    """Such a number takes the dtype that it meets. Under `compile`, a Tensor stands for it."""
    return type(x) is float or type(x) is Number and x.dtype.kind == "f"


def has_users_rule(op: Operation | None, options: dict[str, Any]) -> bool:
    """Whether the operation, or a step of its body, has a backward rule that a user wrote."""
    if op is None or not any(op.rules):
        return False
    if op.built_in and op.kind == "nested":
        return any(has_users_rule(step.op, step.options) for step in options["body"].steps)
    return not op.built_in


def _with_floats_cast(inputs: tuple[Value, ...]) -> tuple[Value, ...]:
    """A Python number takes the float dtype that it meets, but an input of a Program would not."""
    dtypes = [x.dtype for x in inputs if hasattr(x, "dtype") and type(x) is not Number]
    dtype = np.result_type(0, *dtypes)
    is_cast = [type(x) is Number and x.dtype != bool and dtype.kind == "f" for x in inputs]
    return tuple(x.astype(dtype) if cast else x for x, cast in zip(inputs, is_cast))


def as_output(name: str, value: Any) -> Value:
    """A leaf of f's result, as a Tensor or an array of numbers."""
    if isinstance(value, Handle):
        return value
    if (array := np.asarray(value)).dtype.kind not in "fiub":
        raise TypeError(f"under {name}, f cannot return a {type(value).__name__}: return numbers")
    return array


def _stop_gradients(program: Program, unrecorded: set[Step]) -> None:
    """What ran under no_grad, as `detach` does, must pass on no gradient in a replay either."""
    steps: dict[Step, None] = {}
    stop = cache(lambda x: Step(stop_gradient, (x,), x.example))
    for step in program.steps:
        if step in unrecorded:
            floats = [x for x in step.operands if x.dtype is not None and x.dtype.kind == "f"]
            stopped = {id(x): stop(x) for x in floats if not (x.is_constant or x in unrecorded)}
            steps |= dict.fromkeys(stopped.values())
            step.args = tuple(stopped.get(id(x), x) for x in step.args)
        steps[step] = None
    program.steps = list(steps)


class VaryingTracer(Tracer):
    """`step_at` holds the values that vary, and `shared` those that do not.

    With masks=False, sweeps leave out the NaN masks. With can_trace_again, they leave them out but
    raise NeedsMasks at a NaN. Inside another trace, that trace's owner must be able to catch it.
    """

    way_out = "use a Python loop"

    def __init__(self, name: str, masks: bool = True, can_trace_again: bool = False) -> None:
        super().__init__(expands=lambda op: False, fixed_shapes=True)
        self.name, self.masks = name, masks
        self.can_trace_again = mode.hook.can_trace_again if is_tracing() else can_trace_again
        self.assume_constant = mode.hook is not None and mode.hook.assume_constant
        self.shared: dict[int, tuple[Step, Value]] = {}  # by a node's time
        self.unrecorded: set[Step] = set()
        self.held: dict[int, Any] = {}  # by id: a graph's own copies, which need no second copy

    def trace(self, f: Callable[..., Any], examples: list[Any], tracked: list[bool]) -> Trace:
        """Run f on Tensors that hold the examples. `tracked` says which may need a gradient."""
        arguments = [self.argument(example) for example in examples]
        for x, is_tracked in zip(arguments, tracked):
            x.node.tracked, x._is_variable = is_tracked, False  # f may assign to it
        with self.tracing():
            result = f(*arguments)
            outputs = [as_output(self.name, x) for x in leaves(result)]
            program = drop_dead_code(self.program(outputs))
        used = program.uses()
        shared = {step: x for step, x in self.shared.values() if step in used}
        program.inputs += shared

        ends = [x for x in outputs if mode.recording and requires_grad(x)]
        if is_tracked := bool(ends) and (any(tracked) or uses_older(ends, self.start)):
            _stop_gradients(program, self.unrecorded)
        as_tensors = is_tracked or is_tracing() or (self.name == "vmap" and mode.hook is not None)
        values = [x if as_tensors else numbers_of(x) for x in shared.values()]
        return Trace(program, values, nesting_of(result), is_tracked, self.start)

    def varies(self, x: Value) -> bool:
        """Whether x may be different in the next run."""
        return isinstance(x, Handle) and x.node.time in self.step_at

    def step_of(self, x: Value) -> Any:
        """The step that holds x. A Tensor that does not vary becomes a shared input."""
        if type(x) is np.ndarray and id(writes.owner_of(x)) in self.held:
            return self._add(constant(x))
        if not isinstance(x, Handle) or (node := x.node).time in self.step_at:
            return super().step_of(x)
        if node.time not in self.shared:
            # f may move a Tensor of its own. An older one stays, and compile must see that one.
            handle = tensor_of(node) if node.time < self.start else own_handle(x)
            self.shared[node.time] = Step(None, (), form_of(node.value)), handle
        return self.shared[node.time][0]

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        """Make a step of the operation if it varies, and else run it in the usual way."""
        if draws(options):
            self.can_trace_again = False  # a second try would draw again
        elif not any(map(self.varies, inputs)) and not self._is_for_each_run(op, inputs, options):
            return Hook.operation(self, op, inputs, options)
        if op is known.index:
            inputs = (inputs[0], *map(self._fixed_mask, inputs[1:]))
        if op.kind in ("elementwise", "selection") and self.outer is not None:
            inputs = _with_floats_cast(inputs)
        result = super().operation(op, inputs, options)
        if not mode.recording and any(op.rules) and op is not known.output:
            self.unrecorded.add(self.steps[-1])
        return result

    def _is_for_each_run(self, op: Operation, inputs: tuple[Value, ...], options: Any) -> bool:
        """A user's rule may clip its gradient, so it must get each run's own, and not their sum."""
        is_needed = mode.recording and self.name != "jacobian" and has_users_rule(op, options)
        return is_needed and uses_older(filter(requires_grad, inputs), self.start)

    def _fixed_mask(self, part: Any) -> Any:
        """A mask that is the same in every run gives the same shape in every run."""
        is_mask = getattr(part, "dtype", None) == np.bool_ and isinstance(part, Handle)
        return part.data if is_mask and not self.varies(part) else part

    def sweep(self, backward: BackwardPass) -> Gradients:
        """Trace a backward pass, with or without masks."""
        order = backward.order
        self.held |= {id(x): x for node in order for x in node.inputs if type(x) is np.ndarray}
        # A node that does not vary was made without us, but its gradient may vary.
        users = {node: node.op for node in order if node.op and not node.op.built_in}
        try:
            for node, op in users.items():
                node.op = replace(op, rules=traceable_rules(op))
            if self.masks:
                return super().sweep(backward)
            step = writes.guarded(partial(chain_rule, on_tensors=True), order, mode.recording)
            return sweep(order, backward.seeds, backward.targets, step)
        finally:
            for node, op in users.items():
                node.op = op

    def read(self, tensor: Handle) -> None:
        """Python code may see only the numbers that are the same in every run."""
        if self.varies(tensor):
            raise self.refuse(*why_it_is_read())
        Hook.read(self, tensor)

    def move(self, tensor: Any) -> None:
        """Only f's own Tensors may be assigned to."""
        if tensor.node.time < self.start:
            raise WritesOutside("a backward rule cannot change a Tensor from outside it")
        if not self.varies(tensor):
            Hook.move(self, tensor)

    def write(self, tensor: Any, value: Value) -> bool:
        """Only a Tensor of f's own that no step uses may get new data."""
        time = tensor.node.time
        if time < self.start or time in self.shared or time in self.step_at:
            raise WritesOutside("a backward rule cannot change a Tensor from outside it")
        return Hook.write(self, tensor, value)
