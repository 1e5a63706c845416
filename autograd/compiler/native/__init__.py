"""The native back end: a Program becomes C, which the machine's compiler builds.

lowering.py turns each step into statements (statements.py), with the forms in arithmetic.py,
matrices.py and movement.py. fusion.py merges their loops, writer.py prints them as C, toolchain.py
compiles that, and library.py calls it. The .c and .h files are the code that all programs share.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from autograd.compiler.build import build as build_in_numpy
from autograd.graph import Operation, known
from autograd.program.program import Program, Step, form_of
from autograd.program.rewrites import tidy
from autograd.support.arrays import blank
from autograd.support.hooks import warn
from autograd.transforms.loops import Scan

from . import arithmetic, matrices, movement  # noqa: F401  (they fill FORMS)
from .library import NativeFunction
from .lowering import NotForC
from .toolchain import CompilerError, require_compiler

__all__ = ["CompilerError", "build", "require_compiler"]

MANY_TURNS = 4000  # running a step so often in Python takes longer than compiling it


def build(program: Program, name: str) -> tuple[Callable[..., list[Any]], str]:
    """A function from the program's inputs to a list of its outputs, and its C source.

    The caller makes sure of the inputs' dtypes, and that a written input overlaps no other.
    It makes one call at a time.
    """
    try:
        function = NativeFunction(tidy(program))
    except NotForC as reason:
        warn(f"{name} runs in NumPy and not as C: {reason}.")
        return build_in_numpy(program, name)
    return function.call, function.source


def run_step(op: Operation, /, *args: Any, **options: Any) -> Any:
    """`op.forward`, for the recording. A long scan is quicker to build than to run in Python."""
    if isinstance(op, Scan) and _turns(options) >= MANY_TURNS:
        outputs, carries = options["body"].outputs, options["carries"]
        stacks = [blank((options["length"], *y.shape), y.dtype) for y in outputs[carries:]]
        examples = *(blank(x.shape, x.dtype) for x in outputs[:carries]), *stacks
        inputs = [Step(None, (), form_of(x)) for x in args]
        loop = Step(op, tuple(inputs), examples, options)
        results = [Step(known.output, (loop,), x, {"index": i}) for i, x in enumerate(examples)]
        with contextlib.suppress(NotForC):
            return NativeFunction(Program(inputs, [loop, *results], results)).call(*args)
    return op.forward(*args, **options)


def _turns(options: dict[str, Any]) -> int:
    inner = [_turns(step.options) for step in options["body"].steps if isinstance(step.op, Scan)]
    return int(options["length"] * max(inner, default=1))
