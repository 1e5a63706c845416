"""Read a function's bytecode: which names it uses, and how."""

import dis
import functools
from collections.abc import Sized
from types import CodeType
from typing import NamedTuple

import numpy as np

from autograd.compiler.watching import package_of_class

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
    """How code uses a value that it names. Some uses read only a part of some types of value."""

    part: str
    key: str | None = None

    def fits(self, value: object) -> bool:
        if self.part == "size":
            is_table = package_of_class(type(value)) == "pandas" and isinstance(value, Sized)
            return is_table or type(value) in (list, dict, np.ndarray)
        return type(value) is (list if self.part == "append" else dict)


WHOLE = Use("whole")
APPEND = Use("append")  # appending to a list does not read it
SIZE = Use("size")  # len(value), value.shape and their like
# The last is Use("entry", key), for value["key"] and value.get("key").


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
            found.append((kind, this.argval, _use(instructions, i)))
    return list(dict.fromkeys(found))


def _use(instructions: list[dis.Instruction], i: int) -> Use:
    """How a value is used, from the instructions around the one that loads it."""
    after = instructions[i + 1 : i + 5]
    while instructions[i].opname == "LOAD_ATTR":  # back to the start of `self.data`
        i -= 1
    follows_len = (instructions[i - 1].opname, instructions[i - 1].argval) == ("LOAD_GLOBAL", "len")
    match [(_spelling(x), x.argval) for x in after]:
        case [("LOAD_ATTR", "append"), *_]:
            return APPEND
        case [("LOAD_ATTR", "shape" | "ndim" | "size" | "dtype"), *_]:
            return SIZE
        case [("CALL", 1), *_] if follows_len:
            return SIZE
        case (
            [("LOAD_CONST", str(key)), ("BINARY_SUBSCR", _), *_]
            | [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key)), ("CALL", 1), *_]
            | [("LOAD_ATTR", "get"), ("LOAD_CONST", str(key)), ("LOAD_CONST", _), ("CALL", 2)]
        ):
            return Use("entry", key)
    return WHOLE


def _spelling(instruction: dis.Instruction) -> str:
    """One name for what versions of Python call differently."""
    if (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]"):
        return "BINARY_SUBSCR"
    others = {"LOAD_METHOD": "LOAD_ATTR", "PRECALL": "CALL", "LOAD_SMALL_INT": "LOAD_CONST"}
    return others.get(instruction.opname, instruction.opname)


def uses_of_cell(name: str, code: CodeType) -> set[Use]:
    """Functions inside this code share its cells, so their uses count too."""
    inner = [c for c in code.co_consts if isinstance(c, CodeType) and name in c.co_freevars]
    own = {use for kind, found, use in names_in(code) if (kind, found) == ("cell", name)}
    return own.union(*(uses_of_cell(name, function) for function in inner))
