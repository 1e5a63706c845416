"""Read a function's bytecode: which names it uses, and how."""

import dis
import functools
from types import CodeType
from typing import NamedTuple

import numpy as np

KINDS = {  # by the end of an instruction's name, as in LOAD_GLOBAL and STORE_GLOBAL
    "GLOBAL": "global",
    "LOAD_NAME": "global",  # in the text that eval is given
    "DEREF": "cell",
    "IMPORT_NAME": "module",
    "IMPORT_FROM": "attribute",
    "ATTR": "attribute",
    "METHOD": "attribute",
    "CONST": "attribute",  # any text may go to hasattr
}


class Use(NamedTuple):
    """How code uses a value that it names. Some uses read only a part of one type of value."""

    of_type: type | None = None
    key: str | None = None  # Use(dict, key) is `value[key]` or `value.get(key)`


WHOLE = Use()
APPEND = Use(list)  # appending to a list does not read it
SIZE = Use(np.ndarray)  # an array's size does not show its numbers


@functools.lru_cache(1024)
def names_in(code: CodeType) -> list[tuple[str, str, Use]]:
    """Each name in the code: its kind, the name itself, and how its value is used."""
    instructions = [i for i in dis.get_instructions(code) if i.opname != "PUSH_NULL"]
    found = []
    for i, this in enumerate(instructions):
        if this.opname == "MATCH_CLASS":  # `case Point(x, y)` reads attributes as getattr does
            found.append(("attribute", "getattr", WHOLE))
        kind = KINDS.get(this.opname) or KINDS.get(this.opname.rpartition("_")[2])
        if kind and isinstance(this.argval, str):
            found.append(
                (kind, this.argval, _use(instructions[i - 1], instructions[i + 1 : i + 5]))
            )
    return list(dict.fromkeys(found))


def _use(before: dis.Instruction, after: list[dis.Instruction]) -> Use:
    """How a value is used, from the instructions around the one that loads it."""
    # Python 3.11 has LOAD_METHOD and PRECALL where later versions have LOAD_ATTR and CALL.
    words = [(i.opname.replace("METHOD", "ATTR").removeprefix("PRE"), i.argval) for i in after]
    match words:
        case [("LOAD_ATTR", "append"), *_]:
            return APPEND
        case [("LOAD_ATTR", "shape" | "ndim" | "size" | "dtype"), *_]:
            return SIZE
        case [("CALL", 1), *_] if (before.opname, before.argval) == ("LOAD_GLOBAL", "len"):
            return SIZE
        case (
            [("LOAD_CONST", str(key)), ("BINARY_SUBSCR", _), *_]
            | [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key)), ("CALL", 1), *_]
            | [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key)), ("LOAD_CONST", _), ("CALL", 2)]
        ):
            return Use(dict, key)
    return WHOLE


def uses_of_cell(name: str, code: CodeType) -> set[Use]:
    """Functions inside this code share its cells, so their uses count too."""
    inner = [c for c in code.co_consts if isinstance(c, CodeType) and name in c.co_freevars]
    own = {use for kind, found, use in names_in(code) if (kind, found) == ("cell", name)}
    return own.union(*(uses_of_cell(name, function) for function in inner))
