"""The native back end: a Program becomes C, which the machine's compiler builds.

lowering.py turns each step into statements (statements.py), with the forms in arithmetic.py,
matrices.py and movement.py. fusion.py merges their loops, writer.py prints them as C, toolchain.py
compiles that, and library.py calls it. The .c and .h files are the code that all programs share.
"""

from collections.abc import Callable
from typing import Any

from autograd.compiler.build import build as build_in_numpy
from autograd.compiler.native import arithmetic, matrices, movement  # noqa: F401  (they fill FORMS)
from autograd.compiler.native.library import as_function
from autograd.compiler.native.lowering import NotForC
from autograd.compiler.native.toolchain import CompilerError, require_compiler
from autograd.program.program import Program
from autograd.program.rewrites import tidy
from autograd.support.hooks import warn

__all__ = ["CompilerError", "build", "require_compiler"]


def build(program: Program, name: str) -> tuple[Callable[..., list[Any]], str]:
    """A function from the program's inputs to a list of its outputs, and its C source.

    The caller makes sure of the inputs' dtypes, and that a written input overlaps no other.
    """
    require_compiler()
    try:
        return as_function(tidy(program), name)
    except NotForC as reason:
        warn(f"{name} runs in NumPy and not as C: {reason}.")
        return build_in_numpy(program, name)
