"""Read the names that a function's code mentions. Nothing else here looks at bytecode."""

import dis
import functools
from dataclasses import dataclass
from traceback import FrameSummary
from types import CodeType

CHANGING = {"STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR", "append", "appendleft", "extend", "add"}
CHANGING |= {"insert", "pop", "popleft", "remove", "clear", "update", "setdefault", "sort", "fill"}


@dataclass
class Mention:
    """A name with the attributes that follow it, such as `np.linalg.inv` or `self.weight`."""

    kind: str  # "global", "cell", "import", "text", "try", "match", "is", or else "local"
    names: list[str]  # the first is "" for a value that has no name, as in `f(x).shape`
    line: FrameSummary
    is_assigned: bool  # as in `name = ...`
    is_changed: bool  # as in `name[i] = ...` and `name.append(...)`
    follows_a_branch: bool
    arguments: int | None = None  # if it is called, how many of the next mentions are in the call


@functools.lru_cache(1024)
def mentions_in(code: CodeType, filename: str) -> list[Mention]:
    """Those of this code and of the functions inside it. Equal code can be in two files."""
    steps = [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    # A call, or a write to an item, starts at the same line and column as its first name.
    starts = [(x.positions or dis.Positions())[::2] for x in steps]
    changes = {at for x, at in zip(steps, starts) if {x.opname, _name_in(x)} & CHANGING}
    found: list[Mention] = []
    first_at: dict[object, int] = {}  # for each start, the place in `found` of its first name
    can_go_on = has_branched = False
    for step, after, then, start in zip(steps, steps[1:], [*steps[2:], steps[0]], starts):
        kind = _kind(step, after)
        if can_go_on and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            found[-1].names.append(step.argval)
        elif kind:
            name = step.argval if isinstance(step.argval, str) else ""
            names = ["", name] if kind == "local" and _name_in(step) else [name]
            number = start[0] or (after.positions or dis.Positions()).lineno  # `try` has none
            line = FrameSummary(filename, number, code.co_name, lookup_line=False)
            is_assigned = step.opname.startswith(("STORE", "DELETE"))
            first_at.setdefault(start, len(found))
            found.append(Mention(kind, names, line, is_assigned, start in changes, has_branched))
        elif step.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") and start in first_at:
            callee, *arguments = found[first_at.pop(start) :]
            callee.arguments = len(arguments)
        can_go_on = bool(kind) and step.opname.startswith("LOAD")
        has_branched |= "_IF_" in step.opname
        if can_go_on and "CALL" in after.opname and [x.names for x in found[-2:-1]] == [["len"]]:
            found[-1].names.append("__len__")
        ends_soon = "CALL" in (then if after.opname.startswith("LOAD") else after).opname
        if kind == "text" and ends_soon and not _name_in(after) and len(found) > 2:
            call, owner, text = found[-3:]  # `getattr(x, "name", 0)` becomes `getattr.name`
            if call.names == ["getattr"] and owner.names[0] and owner.arguments is None:
                call.names.append(text.names[0])
    inner = [x for x in code.co_consts if isinstance(x, CodeType) and x.co_name != "__annotate__"]
    return found + [mention for x in inner for mention in mentions_in(x, filename)]


def _name_in(step: dis.Instruction) -> str:
    return str(step.argval) if step.opcode in dis.hasname else ""


def _kind(step: dis.Instruction, after: dis.Instruction) -> str | None:
    if "LOAD_FAST" in step.opname or step.opname.endswith(("ATTR", "METHOD", "IMPORT_FROM")):
        return "local"
    if _name_in(step) and step.opname != "IMPORT_NAME":
        return "global"
    if step.opname.endswith("DEREF"):
        return "cell"
    if step.opname == "LOAD_CONST" and isinstance(step.argval, str):
        return "text"
    if step.opname == "PUSH_EXC_INFO" and after.opname != "WITH_EXCEPT_START":
        return "try"
    return {"IMPORT_NAME": "import", "MATCH_CLASS": "match", "IS_OP": "is"}.get(step.opname)
