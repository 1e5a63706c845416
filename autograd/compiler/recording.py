"""The generated code for one kind of call, behind the guards that say when it is true."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np

from autograd.compiler.arguments import Arguments
from autograd.compiler.build import build as build_in_numpy
from autograd.compiler.float_errors import end_of_warnings
from autograd.compiler.guards import GONE, Guards
from autograd.compiler.recorder import Recorder
from autograd.compiler.state import State, too_large
from autograd.compiler.watching import warn
from autograd.graph import clock, mode
from autograd.program.program import Program, Step
from autograd.support import writes
from autograd.support.trees import leaves, map_leaves, rebuild
from autograd.tensor import Tensor

# A back end. From a program and a name, it makes a function and that function's source.
Builder: TypeAlias = Callable[[Program, str], tuple[Callable[..., list[Any]], str]]

FREE_CONDITIONS, CONDITIONS_PER_STEP = 2000, 50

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


class Recording:
    """`call(args, kwargs)` checks the guards and then runs the generated code."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Any,
        kwargs: Any,
        build: Builder,
        with_masks: bool,
        suspects: Collection[str] = (),
    ) -> None:
        self.guards = guards = Guards()
        recorder = Recorder(State(guards, suspects), with_masks)
        arguments = Arguments(recorder, f, args, kwargs)
        program, result = recorder.record(f, arguments.args, arguments.kwargs)
        _warn_if_tracked(result)

        written = {recorder.inputs[step] for step in program.writes}
        held = _guard_the_rest(recorder, written)
        _refuse_slow_guards(guards, program)
        sources = {
            tensor: guards.name(array) for array, tensor in recorder.captured.inputs.values()
        }
        sources |= {tensor: f"{name}.array" for tensor, name in held.items()} | arguments.sources
        inputs = ", ".join(sources[tensor] for tensor in recorder.inputs.values())
        updated = [name for tensor, name in held.items() if tensor in written]
        changed = [name for tensor, name in arguments.sources.items() if tensor in written]
        dtypes = {tensor.dtype for tensor in written}
        may_overlap = [name for name, dtype in arguments.arrays.items() if dtype in dtypes]

        if build is build_in_numpy and recorder.steps_that_warn is not None:
            program.steps.insert(recorder.steps_that_warn, Step(end_of_warnings, (), None))
        code, self.source = build(program, getattr(f, "__name__", type(f).__name__).strip("<>"))
        source = CALL.format(
            guards=" and ".join(guards.conditions),
            overlap=_overlap(may_overlap, updated, changed, inputs),
            inputs=inputs,
            afterwards="; ".join(_notes_of_writes(updated, changed) + _scalars(program)),
            result=_nested_like(result, guards),
        )
        guards.namespace |= USED_BY_CALL | {"code": code}
        exec(source, guards.namespace)
        self.call: Callable[[Any, Any], Any] = guards.namespace.pop("call")
        guards.forget_all_but(self.call.__code__.co_names)  # such as the copies for undoing


def _warn_if_tracked(result: Any) -> None:
    if any(isinstance(output, Tensor) and output.requires_grad for output in leaves(result)):
        warn(
            "f uses Tensors that require a gradient, but compiled code returns plain results, "
            "which backward() cannot go through. Take gradients inside f, or make this call "
            "under no_grad()."
        )


def _guard_the_rest(recorder: Recorder, written: set[Tensor]) -> dict[Tensor, str]:
    """Add the guards that depend on what f did. Return the name of each Tensor's Held."""
    guards, captured = recorder.state.guards, recorder.captured
    guards.require(f"mode.recording is {mode.recording}", "no_grad")
    for owner, name in recorder.settings.values():
        guards.require(guards.is_value(guards.attribute(owner, name), getattr(owner, name)), name)
    captured.refuse_shared_memory(recorder.closed_over, written)
    captured.guard_large_arrays()
    tensors = dict.fromkeys([*recorder.closed_over, *recorder.reach.tensors])
    return {tensor: captured.hold(tensor, tensor in written) for tensor in tensors}


def _refuse_slow_guards(guards: Guards, program: Program) -> None:
    """Thousands of conditions can take longer than the operations that they stand in front of."""
    if len(guards.conditions) > FREE_CONDITIONS + CONDITIONS_PER_STEP * len(program.steps):
        wholes = Counter(label.partition("[")[0] for label in guards.conditions.values())
        raise too_large(wholes.most_common(1)[0][0])


# The parts of CALL. `updated` names the Helds that the code writes to, and `changed` the arguments.


def _overlap(arrays: list[str], updated: list[str], changed: list[str], inputs: str) -> str:
    tests = [f"shares_memory({argument}, {inputs})" for argument in changed]
    for array in arrays if updated else ():
        owner = f"(owner := {array} if {array}.base is None else owner_of({array}))"
        tests += [f"{'owner' if i else owner} is {held}.array" for i, held in enumerate(updated)]
    return " or ".join(tests) or "False"


def shares_memory(changed: Any, *inputs: Any) -> bool:
    """Whether the changed argument overlaps any input but itself."""
    return sum(np.may_share_memory(changed, other) for other in inputs) > 1


def _notes_of_writes(updated: list[str], changed: list[str]) -> list[str]:
    """Tell the write guard. For the Helds, this is `writes.note` written out, which is quicker."""
    notes = [f"writes.note({argument})" for argument in changed]
    times = "".join(f"{held}.last_write.time = " for held in updated)
    return [*notes, f"writes.latest = {times}next(clock)"] if updated else notes


def _scalars(program: Program) -> list[str]:
    """As in NumPy, a single number is a scalar and not an array with no axes."""
    return [
        f"outputs[{i}] = outputs[{i}][()]"
        for i, step in enumerate(program.outputs)
        if isinstance(step.example, np.ndarray) and not step.shape
    ]


def _nested_like(result: Any, guards: Guards) -> str:
    nesting = map_leaves(lambda _: 0, result)
    if nesting == 0:
        return "outputs[0]"
    if type(nesting) is tuple and all(item == 0 for item in nesting):
        return "tuple(outputs)"
    return f"rebuild({guards.name(nesting)}, outputs)"


USED_BY_CALL = {"MISS": MISS, "OVERLAP": OVERLAP, "GONE": GONE, "mode": mode}
USED_BY_CALL |= {"writes": writes, "clock": clock, "owner_of": writes.owner_of}
USED_BY_CALL |= {"shares_memory": shares_memory, "rebuild": rebuild}
