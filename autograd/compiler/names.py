"""Look at running Python code: which functions start, whose they are, and the names they use."""

import dis
import functools
import gc
import sys
from collections.abc import Callable
from itertools import pairwise
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any, Literal, TypeAlias

from autograd.compiler.state import Unrepeatable

# We trust these packages to keep no changing state that a result depends on.
LIBRARIES = {"autograd", "numpy", "scipy", "pandas", *sys.stdlib_module_names}
LIBRARIES_AND_NN = {*LIBRARIES, "nn"}  # nn's globals and classes are fixed, but its objects are not

Use: TypeAlias = Literal["append", "size", "any"]  # how code uses a value that it names


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def package_running(frame: Any) -> str:
    return package_of(frame.f_globals.get("__name__"))


def is_users(frame: FrameType) -> bool:
    return package_running(frame) not in LIBRARIES_AND_NN


def run_watched(f: Callable[[], Any], on_call: Callable[[FrameType], Any]) -> Any:
    """Run f, and report each Python function that starts. A debugger still hears of them too."""
    debugger, was_collecting = sys.gettrace(), gc.isenabled()

    def trace(frame: FrameType, event: Any, arg: Any) -> Any:
        on_line = on_call(frame)
        if debugger is not None:
            on_line = on_line or debugger(frame, event, arg)
            sys.settrace(trace)  # a coverage tool puts itself back in our place
        return on_line

    gc.disable()  # the collector may run any code, and that code is not f's
    sys.settrace(trace)
    try:
        result = f()
        if sys.gettrace() is not trace:
            raise Unrepeatable("starts or stops a debugger", "Take the breakpoint out")
        return result
    finally:
        sys.settrace(debugger)
        if was_collecting:
            gc.enable()


def is_importing(frame: FrameType) -> bool:
    """Whether the frame is part of an import that began inside `run_watched`."""
    for caller, _ in walk_stack(frame):
        if caller.f_code is run_watched.__code__:
            break
        if package_running(caller) == "importlib":
            return True
    return False


@functools.lru_cache(1024)
def names_in(code: CodeType) -> list[tuple[str, str, Use]]:
    """Each name in the code: its kind, the name itself, and how its value is used."""
    instructions = [i for i in dis.get_instructions(code) if i.opname != "PUSH_NULL"]
    found: dict[tuple[str, str, Use], None] = {}
    for (before, this), after in zip(pairwise(instructions[:1] + instructions), instructions[1:]):
        if not isinstance(name := this.argval, str):
            continue
        next_attribute = after.argval if after.opname in ("LOAD_ATTR", "LOAD_METHOD") else None
        use: Use = "append" if next_attribute == "append" else "any"
        is_len = before.argval == "len" and after.opname in ("PRECALL", "CALL")
        if is_len or next_attribute in ("shape", "ndim", "size", "dtype"):
            use = "size"
        kind = this.opname.partition("_")[2] if this.opname != "IMPORT_NAME" else "MODULE"
        if kind in ("ATTR", "METHOD", "SUPER_ATTR", "FROM", "CONST"):  # a text may go to getattr
            kind = "ATTRIBUTE"
        kind = "GLOBAL" if this.opname == "LOAD_NAME" else kind  # as in the text that eval is given
        found[kind, name, use] = None
    return list(found)


def uses_of_cell(name: str, code: CodeType) -> set[Use]:
    """Functions inside this code share its cells, so their uses count too."""
    inner = [c for c in code.co_consts if isinstance(c, CodeType) and name in c.co_freevars]
    own = {use for kind, found, use in names_in(code) if (kind, found) == ("DEREF", name)}
    return own.union(*(uses_of_cell(name, function) for function in inner))
