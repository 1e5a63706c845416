"""Read from bytecode which names a function uses, and tell users' code from libraries' code."""

import dis
import functools
import sys
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, Literal, TypeAlias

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
        found[kind, name, use] = None
    return list(found)


def uses_of_cell(name: str, code: CodeType) -> set[Use]:
    """Functions inside this code share its cells, so their uses count too."""
    inner = [c for c in code.co_consts if isinstance(c, CodeType) and name in c.co_freevars]
    own = {use for kind, found, use in names_in(code) if (kind, found) == ("DEREF", name)}
    return own.union(*(uses_of_cell(name, function) for function in inner))
