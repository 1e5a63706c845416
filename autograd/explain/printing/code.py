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
from autograd.graph import Node, Operation, Value, no_grad
from autograd.ops import known
from autograd.program.program import Program, Step
from autograd.program.rewrites import drop_dead_code, is_all, tidy
from autograd.program.source import ATOM, INFIX, Writer, function_source
from autograd.program.tracer import Tracer
from autograd.support.arrays import Array
from autograd.tensor import Tensor

LARGEST_DEFAULT = 200_000  # entries; larger data must be passed in

blank = Operation("blank", lambda x, name: ..., (None,))  # a line for a student to write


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
    if recording.left_out:
        kept = recording.operations - recording.left_out
        raise ValueError(f".numpy() writes out at most {kept:,} operations: explain a smaller part")
    given = arguments(recording)
    tracked = [str(x.name) for x in recording.program.inputs if x in recording.gradients]
    program = drop_dead_code(tidy(_traced(recording, hidden)).rewrite(_plain_number))
    writer = ReadableWriter(program, reserved=["value_and_grad", "others"])
    body = writer.lines({}, may_nest=lambda step: step.name is None)

    required, optional, opening = [], [], []
    for (name, data), variable in zip(given.items(), writer.parameters):
        has_default = name not in tracked and data.size <= LARGEST_DEFAULT
        default = writer.refer_to(data, f"recorded_{variable}") if has_default else None
        if variable != name:  # no Python name, so it comes in through **others
            lookup = f".get({name!r}, {default})" if default else f"[{name!r}]"
            opening.append(f"{variable} = others{lookup}")
        elif default:
            optional.append(f"{name}={default}")
        else:
            required.append(name)
        if not data.ndim:
            opening.append(f"{variable} = np.asarray({variable}, {writer.literal(data.dtype)})")
    opening += _refusals(recording, writer)
    parameters = ["*", *required, *optional] if required or optional else []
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
    with tracer.tracing():
        inputs = [tracer.argument(x, name) for name, x in arguments(recording).items()]
        seed = recording.gradients[recording.result] if recording.is_loss else inputs.pop()
        for step, tensor in zip(forward.inputs, inputs):
            tensor.requires_grad = step in recording.gradients
        tensors = dict(zip(names, forward.run(inputs, wanted=list(names))))
        out, nodes = tensors[recording.result], {x: t.node for x, t in tensors.items()}
        found = _gradients(out.node, seed, set(nodes.values()))
        gradients = {x: found.get(nodes[x], np.zeros(x.shape, x.dtype)) for x in names}
        program = tracer.program([out, *gradients.values()])
        steps = dict(zip(names, program.outputs[1:]))
        for x in reversed(names):
            for value, prefix in ((tensors[x], ""), (gradients[x], "d")):
                if isinstance(value, Tensor):
                    step = tracer.step_of(value)
                    step.name = step.name or prefix + names[x]
    program.outputs[1:] = [steps[x] for x in leaves]
    blanks = {x: steps[x] for x in reversed(names) if names[x] in hidden}
    return _with_blanks(program, blanks, names, leaves)


def _gradients(root: Node, seed: Value, targets: set[Node]) -> dict[Node, Value]:
    """The engine's masks against NaNs are hard to read. Use them only if this data needs them."""
    order = history([root])
    with no_grad(), np.errstate(all="ignore"):
        found = sweep(order, {root: seed}, targets, partial(chain_rule, on_tensors=True))
    values = (g.node.value if isinstance(g, Tensor) else g for g in found.values())
    has_nan = any(np.isnan(g).any() for g in values)
    return backpropagate(order, {root: seed}, targets) if has_nan else found


def _with_blanks(
    program: Program, hidden: dict[Step, Step], names: dict[Step, str], leaves: list[Step]
) -> Program:
    """Replace the steps that compute the hidden gradients."""
    blanks = {
        x: Step(blank, (program.inputs[0],), x.example, {"name": names[x]}, f"d{names[x]}")
        for x in hidden
    }
    first_for = {hidden[x]: blanks[x] for x in reversed(hidden) if hidden[x].name == blanks[x].name}
    old_steps = iter(program.steps)
    program = program.rewrite(lambda step: first_for.get(next(old_steps)))
    program.steps += [x for x in blanks.values() if x not in first_for.values()]
    gradients = [blanks.get(x, g) for x, g in zip(leaves, program.outputs[1:])]
    program.outputs[1:] = [*gradients, *blanks.values()]  # an output stays although nothing uses it
    return program


def _plain_number(step: Step) -> Step | None:
    """Write a constant that is one number throughout as that number."""
    if step.op not in INFIX or step.op is known.matmul:
        return None
    for i, arg in enumerate(step.args):
        is_constant = isinstance(arg, Step) and arg.is_constant and arg.size
        if is_constant and step.same_form(step.args[1 - i]):
            first = np.asarray(arg.example).flat[0]
            number = float(str(first)) if first.dtype.kind == "f" else first.item()
            if is_all(arg, number):
                return replace(step, args=(*step.args[:i], number, *step.args[i + 1 :]))
    return None


class ReadableWriter(Writer):
    def constant(self, step: Step) -> tuple[str, int]:
        if is_range(step) and step.dtype == int and step.size > 2:
            return f"np.arange({step.size})", ATOM
        is_small = step.dtype is not None and step.size <= 64
        if is_small and len(text := self.array(step.example)) <= 45:
            return text, ATOM
        return super().constant(step)

    def special_form(self, step: Step) -> str | None:
        return "..." if step.op is blank else super().special_form(step)

    def literal(self, value: Value) -> str:
        if type(value) is dict:
            items = (f"{self.literal(key)}: {self.literal(x)}" for key, x in value.items())
            return f"{{{', '.join(items)}}}"
        return super().literal(value)
