"""From a recording to a function that runs: the passes in order, then the source."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.buffers import has_own_memory, inputs_to_overwrite, places_of_results
from autograd.compiler.calls import choose_calls
from autograd.compiler.float_errors import with_warnings
from autograd.graph import known
from autograd.program.overwriting import owner_of, write_in_place
from autograd.program.program import Program, Step
from autograd.program.rewrites import drop_dead_code, share_repeats, tidy
from autograd.program.source import Writer, function_source, identifier

LONGEST_LITERAL = 16  # entries; a larger constant is handed to the code by name
LARGE = 2**14  # entries; a temporary array of this size is freed as soon as it is dead


def build(program: Program, name: str) -> tuple[Callable[..., list[Any]], str]:
    """A function from the program's inputs to a list of its outputs, and its source."""
    program = drop_dead_code(share_repeats(choose_calls(tidy(program))))
    program = write_in_place(program, inputs_to_overwrite(program))
    places = places_of_results(program)

    name = identifier(name)
    writer = Writer(program, reserved=[name])
    large = {step for step in program.steps if step.op and step.size >= LARGE}
    freed = large - {*places, *program.results}
    body = writer.lines(places, lambda x: x.op is known.transpose and x.size < LARGE, freed)
    body += _ending(program, places, writer)

    namespace: dict[str, Any] = {}
    header = ["import numpy as np", ""]
    for key, thing in writer.outside.items():
        if isinstance(thing, Step):
            header.append(f"{key} = {_empty(thing, writer)}")
        elif _has_a_short_literal(thing):
            header.append(f"{key} = {writer.array(thing)}")
        else:
            namespace[key] = thing
    if namespace:
        header.append(f"# Given by name: {', '.join(namespace)}")
    source = "\n".join([*header, "", "", function_source(name, writer.parameters, body)])
    namespace["__name__"] = __name__  # so that guards and messages do not take it for user code
    exec(compile(source, f"<compiled {name}>", "exec"), namespace)
    return with_warnings(namespace[name]), source


def _has_a_short_literal(thing: Any) -> bool:
    """Python's numbers can spell any real number but a long double."""
    if not isinstance(thing, np.ndarray | np.generic) or thing.dtype.char in "gFDG":
        return False
    return bool(thing.size <= LONGEST_LITERAL or thing.min() == thing.max())


def _empty(buffer: Step, writer: Writer) -> str:
    shape = tuple(buffer.shape[axis] for axis in buffer.order) or buffer.shape
    back = tuple(np.argsort(buffer.order).tolist())
    text = f"np.empty({shape}, {writer.literal(buffer.dtype)})"
    return f"{text}.transpose({back})" if back else text


def _ending(program: Program, places: dict[Step, Step], writer: Writer) -> list[str]:
    """Copy out what a later call could overwrite, finish the writes, and return."""
    lines = []

    def copied(step: Step) -> str:
        copy = writer.fresh("result", numbered=True)
        lines.append(f"{copy} = np.array({writer.operand(step)})")
        return copy

    returned: list[str] = []
    for step in program.outputs:
        text = writer.operand(step)
        is_own = has_own_memory(owner_of(step)) and text not in returned
        is_number = not isinstance(step.example, np.ndarray)
        returned.append(text if (is_own or is_number) and step not in places else copied(step))
    late = {
        target: value
        for target, value in program.writes.items()
        if places.get(value, owner_of(value)) is not target
    }
    # A new value may be a view of another input, as when two are swapped.
    values = [writer.operand(x) if has_own_memory(x) else copied(x) for x in late.values()]
    lines += [f"{writer.operand(target)}[...] = {value}" for target, value in zip(late, values)]
    return [*lines, f"return [{', '.join(returned)}]"]
