"""Rewrites of a program that keep its results. Most of them remove work."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.graph import known
from autograd.program.program import Program, Step, example_of, results_in
from autograd.program.tracer import CompileError


def drop_dead_code(program: Program) -> Program:
    """Keep the steps that a result needs, and those that check or draw."""
    needed = set(program.results)
    for step in reversed(program.steps):
        if step in needed or step.has_effect:
            needed.update([step, *step.operands])
    return replace(program, steps=[step for step in program.steps if step in needed])


def share_repeats(program: Program) -> Program:
    """Compute each distinct expression once."""
    seen: dict[Hashable, Step] = {}

    def share(step: Step) -> Step | None:
        if step.has_effect:
            return None
        parts = step.example if step.is_constant else (step.args, step.options)
        return seen.setdefault((step.op, fingerprint(parts)), step)

    return program.rewrite(share)


def fingerprint(value: Any) -> Hashable:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return fingerprint(sorted(value.items(), key=lambda item: item[0]))
    if isinstance(value, list | tuple):
        return type(value), *map(fingerprint, value)
    if isinstance(value, int | float | str | slice | np.dtype):
        return repr(value)  # tells 1 from 1.0 and 0.0 from -0.0
    return id(value)


def is_all(arg: Any, number: float) -> bool:
    """Whether an argument is fixed, with every entry equal to the number."""
    is_fixed = arg.is_constant if isinstance(arg, Step) else isinstance(arg, int | float)
    return is_fixed and bool(np.all(example_of(arg) == number))


def drop_identities(program: Program) -> Program:
    """Remove steps that hand their argument on unchanged, like x * 1 or x.T.T."""

    def unchanged(step: Step) -> Any:
        op, args = step.op, step.args
        if op in (known.identity, known.positive, known.cast, known.reshape, known.broadcast_to):
            return args[0]
        if op is known.index and all(part is Ellipsis for part in args[1:]):
            return args[0]
        if op in (known.multiply, known.divide, known.power) and is_all(args[1], 1):
            return args[0]
        if op is known.multiply and is_all(args[0], 1):
            return args[1]
        if op is known.negative and args[0].op is known.negative:
            return args[0].args[0]
        if op is known.transpose:
            source, axes = args[0], list(step.options["axes"])
            if source.op is known.transpose and axes != sorted(axes):
                source, axes = source.args[0], [source.options["axes"][i] for i in axes]
            return source if axes == sorted(axes) else None
        return None

    return program.rewrite(lambda step: x if step.same_form(x := unchanged(step)) else None)


def tidy(program: Program) -> Program:
    """The passes that make a program both faster and easier to read."""
    return drop_dead_code(share_repeats(drop_identities(drop_dead_code(program))))


def checked_result(step: Step) -> Step | None:
    """Later steps rely on the recorded shapes, so make sure that a user's primitive keeps them."""
    op = step.op
    if op is None or isinstance(op.forward, np.ufunc) or step.example is None:
        return None
    if op.built_in and op.name != "pow":  # Python's ** gives an int, a float or a complex number
        return None
    recorded = _form(step.example)

    def forward(*args: Any, **options: Any) -> Any:
        result = op.forward(*args, **options)
        if (found := _form(tuple(result) if op.outputs else result)) != recorded:
            raise CompileError(
                f"{op.name} returned the dtype and shape {found}, but {recorded} when it was "
                "recorded. Keep them fixed (np.where(mask, x, 0) in place of x[mask]), or run the "
                "function without compiling it and without scan."
            )
        return result

    return replace(step, op=replace(op, forward=forward))


def _form(value: Any) -> str:
    return ", ".join(f"{x.dtype} {x.shape}" for x in map(np.asarray, results_in(value)))
