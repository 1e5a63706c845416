"""A graph's forward and backward pass as a NumPy program for people to read."""

import ast
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd.compiler.passes import drop_dead_code, is_all, tidy
from autograd.compiler.program import Program, Step
from autograd.compiler.recorder import Recorder
from autograd.compiler.source import ATOM, INFIX, Writer, function_source
from autograd.explain.snapshot import MOST_KEPT, Snapshot
from autograd.functional import gradients
from autograd.graph import Node, Operation, Value, switched
from autograd.ops.softmax import log_softmax_op, softmax_op

LARGEST_DEFAULT = 200_000  # entries; larger data must be passed in


def numpy_source(snapshot: Snapshot) -> str:
    if snapshot.operations > MOST_KEPT:
        raise ValueError(
            f"this graph has {snapshot.operations:,} operations, and .numpy() writes out at most "
            f"{MOST_KEPT:,}: explain a part of the computation"
        )
    leaves = [node for node in snapshot.nodes if node.op is None]
    program = drop_dead_code(tidy(_record(snapshot, leaves)).rewrite(_plain_number))
    writer = ReadableWriter(program, reserved=["value_and_grad", "others"])
    body = writer.lines({}, may_nest=lambda step: step.name is None)

    required, optional, opening = [], [], []
    for node, variable in zip(leaves, writer.parameters):
        name, data = snapshot.names[node], node._data
        has_default = not node._tracked and data.size <= LARGEST_DEFAULT
        default = writer.refer_to(data, f"recorded_{variable}") if has_default else None
        if variable != name:  # no Python name, so it comes in through **others
            opening.append(
                f"{variable} = others.get({name!r}, {default})"
                if default
                else f"{variable} = others[{name!r}]"
            )
        elif default:
            optional.append(f"{name}={default}")
        else:
            required.append(name)
        if not data.ndim:
            opening.append(f"{variable} = np.asarray({variable}, {writer.literal(data.dtype)})")
    parameters = ["*", *required, *optional] if required or optional else []
    parameters += ["**others"] * any(
        v != snapshot.names[n] for n, v in zip(leaves, writer.parameters)
    )

    value, *found = map(writer.operand, program.outputs)
    tracked = [snapshot.names[node] for node in leaves if node._tracked]
    ending = f"return {value}, {{{', '.join(f'{name!r}: {g}' for name, g in zip(tracked, found))}}}"
    turn = next((i + 1 for i, line in enumerate(body) if line.startswith(f"{value} = ")), 0)
    body = [*opening, "# Forward", *body[:turn], "# Backward", *body[turn:], ending]

    definitions: dict[str, str] = {}
    for name, thing in writer.outside.items():
        _define(name, thing, writer, definitions)
    imports = [
        "import numpy as np",
        *(d for d in definitions.values() if d.startswith(("import ", "from "))),
    ]
    rest = [d for d in definitions.values() if d not in imports]
    data_lines = "\n".join(d for d in rest if not d.startswith("def "))
    functions = [d for d in rest if d.startswith("def ")]
    blocks = [
        "\n".join(dict.fromkeys(imports)),
        data_lines,
        *functions,
        function_source("value_and_grad", parameters, body),
    ]
    return "\n\n\n".join(filter(None, blocks))


def _record(snapshot: Snapshot, leaves: list[Node]) -> Program:
    """Run the graph again, and the real sweep after it, under the compiler's recorder."""
    recorder = Recorder(
        lambda op: op not in (softmax_op, log_softmax_op) and (op.inline or not op.built_in)
    )
    again: dict[Node, Value] = {}
    with recorder.recording(), switched(recording=True, nesting=0):
        for node in leaves:
            again[node] = recorder.argument(node._data, snapshot.names[node])
            again[node].requires_grad = node._tracked
        for node in snapshot.nodes:
            if node.op:
                inputs = (again[x] if isinstance(x, Node) else x for x in node.inputs)
                again[node] = node.op(*inputs, **node.options)
        named = [node for node in snapshot.names if node._tracked]
        found = dict(zip(named, gradients(again[snapshot.loss], [again[node] for node in named])))
        for node in reversed(named):
            for value, prefix in ((again[node], ""), (found[node], "d")):
                if isinstance(value, Node):
                    step = recorder.step_of(value)
                    step.name = step.name or prefix + snapshot.names[node]
        wanted = [
            np.zeros_like(n._data) if found[n] is None else found[n] for n in leaves if n._tracked
        ]
        return recorder.program([again[snapshot.loss], *wanted])


def _plain_number(step: Step) -> Step | None:
    """Write a constant that is one number throughout as that number."""
    if step.function not in INFIX or step.function is np.matmul:
        return None
    for i, arg in enumerate(step.args):
        if (
            isinstance(arg, Step)
            and arg.is_constant
            and arg.size
            and step.same_form(step.args[1 - i])
        ):
            first = np.asarray(arg.example).flat[0]
            number = float(str(first)) if first.dtype.kind == "f" else first.item()
            if is_all(arg, number):
                return replace(step, args=(*step.args[:i], number, *step.args[i + 1 :]))
    return None


class ReadableWriter(Writer):
    def constant(self, step: Step) -> tuple[str, int]:
        if (
            step.dtype is not None
            and step.size <= 64
            and len(text := self.array(step.example)) <= 45
        ):
            return text, ATOM
        return super().constant(step)


def _define(name: str, thing: Any, writer: Writer, definitions: dict[str, str]) -> None:
    """Add the source that gives this name its meaning, and that of whatever it needs."""
    thing = thing.forward if isinstance(thing, Operation) else thing
    if name in definitions:
        return
    if isinstance(thing, np.ndarray | np.generic):
        definitions[name] = f"{name} = {writer.array(thing)}"
    elif isinstance(thing, ModuleType):
        definitions[name] = f"import {thing.__name__}" + f" as {name}" * (name != thing.__name__)
    elif thing is None or isinstance(thing, int | float | str | tuple):
        definitions[name] = f"{name} = {writer.literal(thing)}"
    elif isinstance(thing, FunctionType):
        definitions[name] = _function_source(name, thing)
        used = inspect.getclosurevars(thing)
        for other, value in {**used.globals, **used.nonlocals}.items():
            if other in {
                n.id for n in ast.walk(ast.parse(definitions[name])) if isinstance(n, ast.Name)
            }:
                _define(other, value, writer, definitions)
    else:
        own = getattr(thing, "__name__", "")
        homes = [
            m
            for m, module in list(sys.modules.items())
            if getattr(module, "__dict__", {}).get(own) is thing
        ]
        if not (homes := [m for m in homes if m != "__main__"]):
            raise TypeError(
                f"{name} is a {type(thing).__name__}, which .numpy() cannot write as source"
            )
        is_at_home = [m for m in homes if any(other.startswith(f"{m}.") for other in homes)]
        definitions[name] = (
            f"from {min(is_at_home or homes, key=len)} import {own}" + f" as {name}" * (name != own)
        )


def _function_source(name: str, function: Callable[..., Any]) -> str:
    """A function or a lambda as a plain def, with no decorators or annotations."""
    code = function.__code__
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except OSError:
        raise TypeError(
            f"{name} does not run on Tensors and its source cannot be found, so .numpy() cannot "
            "write it out: define it in a file"
        ) from None
    found = [
        n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.Lambda) and _made(n, code)
    ][-1]
    for argument in ast.walk(found.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    body: list[ast.stmt] = found.body if isinstance(found.body, list) else [ast.Return(found.body)]
    definition = ast.FunctionDef(name, found.args, body, [], lineno=0)
    return ast.unparse(definition)


def _made(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return (
            min([node.lineno, *(d.lineno for d in node.decorator_list)]) == code.co_firstlineno
            and node.name == code.co_name
        )
    body = node.body  # several lambdas may share a line, so compare columns too
    return (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in set(
        code.co_positions()
    )
