"""The generated code for one kind of call, behind the guards that say when it is true."""

import inspect
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from traceback import walk_stack
from typing import Any, TypeAlias

import numpy as np

from autograd.compiler.arguments import Arguments
from autograd.compiler.guards import GONE, Guards
from autograd.compiler.names import run_watched
from autograd.compiler.reach import SMALL_ARRAY, Reach
from autograd.compiler.recorder import Recorder, reason_to_run_uncompiled
from autograd.compiler.state import Place, State, Unrepeatable
from autograd.graph import clock, mode
from autograd.program.program import Program
from autograd.program.tracer import CompileError
from autograd.support import writes
from autograd.support.hooks import user_frames
from autograd.support.masks import NeedsMasks
from autograd.support.trees import leaves, map_leaves, rebuild
from autograd.support.views import View
from autograd.support.writes import owner_of
from autograd.tensor import Tensor

# A back end. From a program and a name, it makes a function and that function's source.
Builder: TypeAlias = Callable[[Program, str], tuple[Callable[..., list[Any]], str]]

MISS: Any = object()  # what a call gives if the recording does not fit it
OVERLAP: Any = object()  # what it gives if an argument shares memory with something that f updates

CALL = """
def call(args, kwargs):
    try:
        if not ({guards}):
            return MISS
    except GONE:
        return MISS
    if {overlap}:
        return OVERLAP
    outputs = code({inputs})
    {afterwards}
    return {result}
"""


def warn(message: str) -> None:
    """A warning that points to the user's own line."""
    stack = [frame for frame, _ in walk_stack(sys._getframe())]
    warnings.warn(message, stacklevel=1 + stack.index((user_frames() or stack)[0]))


class Held:
    """The array of a Tensor that f closes over. `tensor.data = ` may swap it for another."""

    def __init__(self, tensor: Tensor, is_written: bool) -> None:
        self.tensor, self.is_written = tensor, is_written
        self.form = tensor.shape, tensor.dtype
        self.take()

    def take(self) -> bool:
        """Take hold of the present array, if the code can work with it."""
        node = self.tensor.node
        if (node.value.shape, node.value.dtype) != self.form:
            return False
        if self.is_written and node.value.base is not None:
            node.value = np.array(node.value)  # an update must not reach what it was a view of
        self.array = node.value = np.asarray(node.value)
        if self.is_written:
            writes.note(self.array)
            self.last_write = writes.times[id(self.array)]
        return True


class Recording:
    """`call(args, kwargs)` checks the guards and then runs the generated code."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Any,
        kwargs: Any,
        build: Builder,
        with_masks: bool,
        suspects: Sequence[Place] = (),
    ) -> None:
        self.guards = guards = Guards()
        guards.namespace |= USED_BY_CALL
        recorder = Recorder(Reach(guards, State(suspects)), with_masks)
        arguments = Arguments(recorder, f, args, kwargs)
        program, result = _trace(f, arguments, recorder)
        name = getattr(f, "__name__", type(f).__name__).strip("<>")

        written = {recorder.inputs[step] for step in program.writes}
        _refuse_shared_memory(recorder, written)
        held = _guard_closed_over(recorder, written)
        sources = {tensor: guards.name(array) for array, tensor in recorder.captured.values()}
        sources |= {tensor: f"{guards.name(held[tensor])}.array" for tensor in held}
        sources |= arguments.sources
        inputs = [sources[tensor] for tensor in recorder.inputs.values()]

        updated = [guards.name(held[tensor]) for tensor in held if tensor in written]
        changed = [source for tensor, source in arguments.sources.items() if tensor in written]
        times = "".join(f"{name}.last_write.time = " for name in updated)
        notes = [f"writes.latest = {times}next(clock)"] * bool(updated)  # a quick `writes.note`
        notes += [f"writes.note({source})" for source in changed]

        overlaps = [f"shares_memory({source}, {', '.join(inputs)})" for source in changed]
        for source in arguments.arrays if updated else ():
            owner = f"(owner := {source} if {source}.base is None else owner_of({source}))"
            overlaps += [f"{'owner' if i else owner} is {x}.array" for i, x in enumerate(updated)]

        guards.namespace["code"], self.source = build(program, name)
        numbers = [  # as in NumPy, a single number is a scalar and not an array with no axes
            f"outputs[{i}] = outputs[{i}][()]"
            for i, step in enumerate(program.outputs)
            if isinstance(step.example, np.ndarray) and not step.shape
        ]
        source = CALL.format(
            guards=guards.source(),
            overlap=" or ".join(overlaps) or False,
            inputs=", ".join(inputs),
            afterwards="; ".join(notes + numbers),
            result=_result_source(result, guards),
        )
        exec(source, guards.namespace)
        self.call: Callable[[Any, Any], Any] = guards.namespace.pop("call")


def _trace(f: Callable[..., Any], arguments: Arguments, recorder: Recorder) -> tuple[Program, Any]:
    """Run f on stand-ins. If that fails, or f changes any state, put everything back."""
    reach, state = recorder.reach, recorder.reach.state
    reach.add(f, "self" if inspect.ismethod(f) else getattr(f, "__name__", "self"))
    try:
        with recorder.tracing():
            result = run_watched(lambda: f(*arguments.args, **arguments.kwargs), reach.on_call)
            program = recorder.program(outputs := leaves(result))
        if recorder.needs_masks:
            raise NeedsMasks
        state.check()
    except BaseException as error:
        state.undo()
        if isinstance(error, CompileError) and (reason := reason_to_run_uncompiled(error)):
            raise reason from None
        raise
    for output in outputs:
        if not hasattr(output, "__array__") and not isinstance(output, int | float | str):
            raise TypeError(
                f"a compiled function cannot return a {type(output).__name__}: return arrays "
                "and numbers, or lists, tuples and dicts of them"
            )
    if any(isinstance(output, Tensor) and output.requires_grad for output in outputs):
        warn(
            "f uses Tensors that require a gradient, but compiled code returns plain results, "
            "which backward() cannot go through. Take gradients inside f, or make this call "
            "under no_grad()."
        )
    return program, result


def _guard_closed_over(recorder: Recorder, written: set[Tensor]) -> dict[Tensor, Held]:
    guards, reach = recorder.reach.guards, recorder.reach
    guards.require(f"mode.recording is {mode.recording}", "no_grad")
    for owner, name, value in recorder.settings.values():
        guards.require_value(guards.attribute(owner, name), value, name)

    afresh = {id(owner_of(array)) for array, _ in recorder.captured.values()}
    for array, label in reach.arrays.values():
        is_afresh = id(owner_of(array)) in afresh and not reach.has_plain_results
        if array.nbytes > SMALL_ARRAY and not is_afresh:
            guards.require_numbers(array, label)

    held = {}
    for tensor in dict.fromkeys([*recorder.closed_over, *reach.tensors]):
        held[tensor] = Held(tensor, tensor in written)
        name, label = guards.name(held[tensor]), reach.tensors.get(tensor, "a Tensor")
        # `.node` is slower, but it brings a view up to date.
        node = f"{guards.name(tensor)}.{'node' if type(tensor._link) is View else '_node'}"
        guards.require(f"({node}.value is {name}.array or {name}.take())", f"the shape of {label}")
        guards.require(f"{node}.tracked is {tensor.requires_grad}", f"{label}.requires_grad")
    return held


def _refuse_shared_memory(recorder: Recorder, written: set[Tensor]) -> None:
    """The code updates in place, so it must not read that memory under another name."""
    arrays = [array for array, _ in recorder.reach.arrays.values()]
    arrays += [tensor.node.value for tensor in recorder.closed_over]
    users = Counter(id(owner_of(array)) for array in arrays)
    updated = [tensor for tensor in recorder.closed_over if tensor in written]
    if any(users[id(owner_of(tensor.node.value))] > 1 for tensor in updated) or any(
        tensor in written for _, tensor in recorder.captured.values()
    ):
        raise Unrepeatable(
            "updates a Tensor, and also uses another array that shares its memory",
            "Use the Tensor itself, or a copy of the array",
        )


def shares_memory(changed: Any, *inputs: Any) -> bool:
    """Whether the changed argument overlaps any input but itself."""
    return sum(np.may_share_memory(changed, other) for other in inputs) > 1


def _result_source(result: Any, guards: Guards) -> str:
    nesting = map_leaves(lambda _: 0, result)
    if nesting == 0:
        return "outputs[0]"
    if type(nesting) is tuple and all(item == 0 for item in nesting):
        return "tuple(outputs)"
    return f"rebuild({guards.name(nesting)}, outputs)"


USED_BY_CALL = {"MISS": MISS, "OVERLAP": OVERLAP, "GONE": GONE, "mode": mode}
USED_BY_CALL |= {"writes": writes, "clock": clock}
USED_BY_CALL |= {"owner_of": owner_of, "shares_memory": shares_memory, "rebuild": rebuild}
