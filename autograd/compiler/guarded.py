"""The generated code for one kind of call, behind the guards that say when it is true."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from autograd.compiler.arguments import Arguments
from autograd.graph import Function, clock, mode
from autograd.program.guards.effects import change_in
from autograd.program.guards.pins import GONE, Guards, Place, Unrepeatable
from autograd.program.guards.reach import TOO_LARGE, Reach
from autograd.program.program import Program
from autograd.program.tracer import CompileError
from autograd.support import writes
from autograd.support.masks import NeedsMasks
from autograd.support.trees import leaves, nesting_of, rebuild
from autograd.tensor import Tensor

# A back end. From a program and a name, it makes a function and that function's source.
Builder: TypeAlias = Callable[[Program, str], tuple[Callable[..., list[Any]], str]]

FREE_BYTES = 2**23  # so much of captured arrays is compared, however little of them f uses

MISS: Any = object()  # what a call gives if the recording does not fit it
RUN_F: Any = object()  # what it gives if it fits, but only f itself can make this call

CALL = """
def call(args, kwargs):
    try:
        if not ({guards}):
            return MISS
    except GONE:
        return MISS
    if {needs_f}:
        return RUN_F
    outputs = code({inputs})
    {afterwards}
    return {result}
"""


class GuardedCode:
    """It records f. Then `call(args, kwargs)` checks the guards and runs the generated code.

    If f has changed its own state, `change` says how. Then the code is only for the present call.
    """

    def __init__(self, f: Function, name: str, arguments: Arguments, build: Builder) -> None:
        recorder, guards = arguments.recorder, arguments.guards
        self.guards, reach = guards, recorder.reach
        try:
            program, result = recorder.record(f, arguments.args, arguments.kwargs)
            written = {recorder.inputs[step] for step in program.writes}
            arguments.refuse_changes()
            _check_arrays(reach, program, recorder.closed_over, written)
        except (Unrepeatable, NeedsMasks) as reason:
            if change := change_in(reach):  # a second run would make that change twice
                raise CompileError(f"cannot compile f, or run it again: {change}") from reason
            raise
        self.change = change_in(reach)
        for pin in () if self.change else reach.pins:
            guards.require(pin.place.label, pin.condition, *pin.things)
        guards.require("no_grad", f"mode.recording is {mode.recording}")
        tensors = dict.fromkeys([*recorder.closed_over, *reach.tensors])
        held = {tensor: _hold(guards, tensor, tensor in written, reach) for tensor in tensors}
        sources = {tensor: f"{name}.array" for tensor, name in held.items()} | arguments.sources
        inputs = ", ".join(sources[tensor] for tensor in recorder.inputs.values())
        updated = [name for tensor, name in held.items() if tensor in written]
        changed = [name for tensor, name in arguments.sources.items() if tensor in written]
        dtypes = {tensor.dtype for tensor in written}
        may_overlap = [name for name, dtype in arguments.arrays.items() if dtype in dtypes]
        tests = _overlap(may_overlap, updated, changed, inputs)
        if any(x.kind == "is" for x in reach.mentions):  # a stand-in is never the same as another
            outside = [guards.name(array) for array, _ in reach.arrays]
            names = {*arguments.arrays, *outside, *(f"{x}.array" for x in held.values())}
            tests.append(f"len(set(map(id, [{', '.join(names)}]))) < {len(names)}")

        # After an update of the weights, backward could not go through the result in any case.
        is_tracked = any(getattr(x, "requires_grad", False) for x in leaves(result))
        needs_graph = is_tracked and mode.recording and not any(x.requires_grad for x in written)
        if needs_graph and self.change:
            raise CompileError(f"cannot compile f, or run it again: {self.change}")
        code, self.source = (None, "") if needs_graph else build(program, name.strip("<>"))
        source = CALL.format(
            guards=" and ".join(guards.conditions),
            needs_f=needs_graph or " or ".join(tests) or False,
            inputs=inputs,
            afterwards="; ".join(_notes_of_writes(updated, changed)),
            result=_source_of_result(result, program, guards),
        )
        guards.namespace |= USED_BY_CALL | {"code": code}
        exec(source, guards.namespace)
        self.call: Callable[[Any, Any], Any] = guards.namespace.pop("call")


class Held:
    """The array of a Tensor that f closes over. `tensor.data = ` may swap it for another."""

    def __init__(self, tensor: Tensor, is_written: bool) -> None:
        self.tensor, self.is_written = tensor, is_written
        self.form = tensor.shape, tensor.dtype, np.asarray(tensor.node.value).flags.fnc
        self.take()

    def take(self) -> bool:
        """Take hold of the present array, if the code can work with it."""
        node = self.tensor.node
        array = np.asarray(node.value)
        if (array.shape, array.dtype, array.flags.fnc) != self.form:
            return False
        if self.is_written:  # an update must not reach what the array was a view of
            array = array if array.base is None else np.array(array)
            writes.note(array)
            self.last_write = writes.times[id(array)]
        self.array = node.value = array
        return True


def _hold(guards: Guards, tensor: Tensor, is_written: bool, reach: Reach) -> str:
    """Guard a Tensor's form, and return the name of its Held."""
    held, label = Held(tensor, is_written), reach.tensors.get(tensor, Place("a Tensor")).label
    node = "_node" if tensor._link is None else "node"  # the slower one brings a view up to date
    has_array = f"((node := {{0}}.{node}).value is {{1}}.array or {{1}}.take())"
    condition = f"{has_array} and node.tracked is {tensor.requires_grad}"
    guards.require(f"the shape or requires_grad of {label}", condition, tensor, held)
    return guards.name(held)


def _check_arrays(reach: Reach, program: Program, held: list[Tensor], written: set[Tensor]) -> None:
    """Refuse captured arrays that the code could not keep up to date, or only too slowly."""
    # The code updates in place, so it must not read that memory under another name.
    arrays = [array for array, _ in reach.arrays] + [tensor.node.value for tensor in held]
    users = Counter(id(writes.owner_of(array)) for array in arrays)
    if any(users[id(writes.owner_of(t.node.value))] > 1 for t in held if t in written):
        what = "updates a Tensor, and also uses another array that shares its memory"
        raise Unrepeatable(what, "Use the Tensor itself, or a copy of the array")
    # To compare a large array takes far longer than to use a few of its rows.
    used = sum(step.size * 8 for step in program.steps if step.is_constant)
    for array, place in reach.arrays:
        if array.nbytes > max(FREE_BYTES, 4 * used):
            raise place.refusal(*TOO_LARGE)


# The parts of CALL. `updated` names the Helds that the code writes to, and `changed` the arguments.


def _overlap(arrays: list[str], updated: list[str], changed: list[str], inputs: str) -> list[str]:
    tests = [f"shares_memory({argument}, {inputs})" for argument in changed]
    for array in arrays if updated else ():
        owner = f"(owner := {array} if {array}.base is None else writes.owner_of({array}))"
        tests += [f"{'owner' if i else owner} is {held}.array" for i, held in enumerate(updated)]
    return tests


def shares_memory(changed: Any, *inputs: Any) -> bool:
    """Whether the changed argument overlaps any input but itself."""
    return sum(np.may_share_memory(changed, other) for other in inputs) > 1


def _notes_of_writes(updated: list[str], changed: list[str]) -> list[str]:
    """Tell the write guard. For the Helds, this is `writes.note` written out, which is quicker."""
    notes = [f"writes.note({argument})" for argument in changed]
    times = "".join(f"{held}.last_write.time = " for held in updated)
    return [*notes, f"writes.latest = {times}next(clock)"] if updated else notes


def _source_of_result(result: Any, program: Program, guards: Guards) -> str:
    """As in NumPy, a single number is a scalar and not an array with no axes."""
    is_scalar = [isinstance(x.example, np.ndarray) and not x.shape for x in program.outputs]
    items = [f"outputs[{i}][()]" if x else f"outputs[{i}]" for i, x in enumerate(is_scalar)]
    if (nesting := nesting_of(result)) == 0:
        return items[0]
    flat = f"({', '.join(items)},)" if items else "()"
    is_flat = type(nesting) is tuple and nesting == (0,) * len(items)
    return flat if is_flat else f"rebuild({guards.name(nesting)}, {flat})"


USED_BY_CALL = {"MISS": MISS, "RUN_F": RUN_F, "GONE": GONE, "mode": mode, "clock": clock}
USED_BY_CALL |= {"writes": writes, "shares_memory": shares_memory, "rebuild": rebuild}
