"""A graph's forward and backward pass as a NumPy program for people to read."""

import itertools
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from autograd.backprop import backpropagate, chain_rule, history, sweep
from autograd.explain.printing.definitions import definitions
from autograd.explain.recording.names import choose_lines, choose_names
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import is_range
from autograd.graph import Array, Node, Operation, Value, known, no_grad
from autograd.program.program import Program, Step, apply_step
from autograd.program.rewrites import drop_dead_code, is_all, tidy
from autograd.program.source import ATOM, INFIX, Writer, function_source
from autograd.program.tracer import Tracer
from autograd.tensor import Tensor

LARGEST_DEFAULT = 200_000  # entries; larger data must be passed in

# A blank is a line for a student to write. `hide` keeps a value, and makes its gradient a blank.
blank = Operation("blank", np.ones_like, (None,), built_in=True)
hide = Operation("hide", lambda x: x, (lambda g, out, x: blank(x),), inline=True)


def arguments(recording: Recording) -> dict[str, Array]:
    """The inputs by name, and last the upstream gradient if the result is not a loss."""
    found = {str(x.name): recording.values[x] for x in recording.program.inputs}
    if not recording.is_loss:
        name = f"d{recording.result.name}"
        while name in found:
            name += "_"
        found[name] = recording.gradients[recording.result]
    return found


def numpy_source(recording: Recording, hidden: Collection[str]) -> str:
    """Source that defines `value_and_grad`, with blanks for the hidden gradients."""
    if recording.left_out:
        kept = recording.operations - recording.left_out
        raise ValueError(f".numpy() writes out at most {kept:,} operations: explain a smaller part")
    given = arguments(recording)
    tracked = [str(x.name) for x in recording.program.inputs if x in recording.gradients]
    program = drop_dead_code(tidy(_traced(recording, hidden)).rewrite(_plain_number))
    writer = ReadableWriter(program, reserved=["value_and_grad", "others"])
    body = writer.lines({}, may_nest=lambda step: step.name is None)

    parameters, opening = [], []
    for (name, data), variable in zip(given.items(), writer.parameters):
        has_default = name not in tracked and data.size <= LARGEST_DEFAULT
        default = writer.refer_to(data, f"recorded_{variable}") if has_default else None
        if variable != name:  # no Python name, so it comes in through **others
            lookup = f".get({name!r}, {default})" if default else f"[{name!r}]"
            opening.append(f"{variable} = others{lookup}")
        else:
            parameters.append(f"{name}={default}" if default else name)
        if not data.ndim:
            opening.append(f"{variable} = np.asarray({variable}, {writer.literal(data.dtype)})")
    opening += _refusals(recording, writer)
    parameters = ["*", *sorted(parameters, key=lambda x: "=" in x)] if parameters else []
    parameters += ["**others"] if list(given) != writer.parameters else []

    value, *found = map(writer.operand, program.outputs)
    ending = f"return {value}, {{{', '.join(f'{name!r}: {g}' for name, g in zip(tracked, found))}}}"
    turn = next((i + 1 for i, line in enumerate(body) if line.startswith(f"{value} = ")), 0)
    body = [*opening, "# Forward", *body[:turn], "# Backward", *body[turn:], ending]
    function = function_source("value_and_grad", parameters, body)
    return "\n\n\n".join([*definitions(writer), function])


def _refusals(recording: Recording, writer: Writer) -> list[str]:
    """Lines that refuse the arguments for which the code would give wrong numbers."""
    given = dict(zip(writer.parameters, arguments(recording).values()))
    variables = dict(zip(recording.program.inputs, given))

    def is_old(name: str) -> str:
        return f"np.array_equal({name}, {writer.refer_to(given[name], f'recorded_{name}')})"

    test = f"[np.shape(a) for a in [{', '.join(given)}]] != {[x.shape for x in given.values()]}"
    refusals = {test: "this code holds only for the recorded shapes"}
    leaves = [name for x, name in variables.items() if x in recording.gradients]
    for x, name in variables.items():
        if name not in leaves and _may_follow_the_leaves(x, recording):
            test = f"{is_old(name)} and not ({' and '.join(map(is_old, leaves))})"
            refusals[test] = f"{name} was computed outside the graph: pass its new value too"
    return [y for x in refusals for y in (f"if {x}:", f"    raise ValueError({refusals[x]!r})")]


def _may_follow_the_leaves(data: Step, recording: Recording) -> bool:
    """Whether an input looks like the mask x > 0, whose origin the graph does not record."""
    program, values = recording.program, recording.values
    before = itertools.takewhile(lambda x: data not in x.operands, program.inputs + program.steps)
    alike = [values[x] for x in before if x in recording.gradients and x.shape == data.shape]
    tests = (y for x in alike for y in (x > 0, x >= 0, x < 0, x <= 0, np.sign(x)))
    is_unknown_mask = data.dtype == bool and data.options.get("is_made_up")
    return is_unknown_mask or any(np.array_equal(values[data], y) for y in tests)


def _traced(recording: Recording, hidden: Collection[str]) -> Program:
    """Replay the program under the tracer, and then the engine's sweep."""
    forward, kept_whole = recording.program, (known.softmax, known.log_softmax)
    leaves = [x for x in forward.inputs if x in recording.gradients]
    names = {x: str(x.name) for x in leaves}
    names |= choose_names(recording, choose_lines(recording, False), arguments(recording))
    tracer = Tracer(lambda op: op not in kept_whole and (op.inline or not op.built_in))
    tensors: dict[Step, Tensor] = {}

    def keep(step: Step, tensor: Tensor) -> Value:
        tensors[step] = tensor
        return hide(tensor) if names.get(step) in hidden else tensor

    with tracer.tracing():
        inputs = [tracer.argument(x, name) for name, x in arguments(recording).items()]
        seed = recording.gradients[recording.result] if recording.is_loss else inputs.pop()
        for step, tensor in zip(forward.inputs, inputs):
            tensor.requires_grad = step in recording.gradients
        forward.run(map(keep, forward.inputs, inputs), lambda x, args: keep(x, apply_step(x, args)))
        out = tensors[recording.result]
        found = _gradients(out.node, seed, {tensors[x].node for x in names})
        gradients = {x: found.get(tensors[x].node, np.zeros(x.shape, x.dtype)) for x in names}
        for x in reversed(names):
            for value, prefix in ((tensors[x], ""), (gradients[x], "d")):
                if isinstance(value, Tensor):
                    step = tracer.step_of(value)
                    step.name = step.name or prefix + names[x]
        wanted = leaves + [x for x in names if names[x] in hidden]  # a blank stays even if unused
        return tracer.program([out, *(gradients[x] for x in wanted)])


def _gradients(root: Node, seed: Value, targets: set[Node]) -> dict[Node, Value]:
    """The engine's masks against NaNs are hard to read. Use them only if this data needs them."""
    order = history([root])
    with no_grad(), np.errstate(all="ignore"):
        found = sweep(order, {root: seed}, targets, partial(chain_rule, on_tensors=True))
    values = (g.node.value if isinstance(g, Tensor) else g for g in found.values())
    has_nan = any(np.isnan(g).any() for g in values)
    return backpropagate(order, {root: seed}, targets) if has_nan else found


def _plain_number(step: Step) -> Step | None:
    """Write a constant that is one number throughout as that number."""
    for i, arg in enumerate(step.args if step.op in INFIX.keys() - {known.matmul} else ()):
        if getattr(arg, "is_constant", False) and arg.size and step.same_form(step.args[1 - i]):
            first = np.asarray(arg.example).flat[0]
            number = float(str(first)) if first.dtype.kind == "f" else first.item()
            if is_all(arg, number):
                return replace(step, args=(*step.args[:i], number, *step.args[i + 1 :]))
    return None


class ReadableWriter(Writer):
    """A Writer for code that people read."""

    def constant(self, step: Step) -> tuple[str, int]:
        """A short constant is written where it is used."""
        if is_range(step) and step.dtype == int and step.size > 2:
            return f"np.arange({step.size})", ATOM
        is_small = step.dtype is not None and step.size <= 64
        if is_small and len(text := self.array(step.example)) <= 45:
            return text, ATOM
        return super().constant(step)

    def special_form(self, step: Step) -> str | None:
        """A blank is written as three dots."""
        return "..." if step.op is blank else super().special_form(step)
