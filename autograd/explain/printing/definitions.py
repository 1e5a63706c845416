"""Source for the arrays, functions and modules that generated code refers to."""

import ast
import inspect
import pickle
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd.graph import Operation
from autograd.program.source import Writer


def definitions(writer: Writer) -> list[str]:
    """Blocks of source that give each outside name its meaning: imports, data, then functions."""
    sources: dict[str, str] = {}
    while waiting := [name for name in writer.outside if name not in sources]:
        sources |= {name: _definition(name, writer.outside[name], writer) for name in waiting}
    imports = [x for x in sources.values() if x.startswith(("import ", "from "))]
    functions = [x for x in sources.values() if x.startswith("def ")]
    arrays = [x for name, x in sources.items() if hasattr(writer.outside[name], "dtype")]
    # A list or a tuple may hold functions, or other lists that were found after it.
    others = [x for x in reversed(sources.values()) if x not in (*imports, *functions, *arrays)]
    blocks = [["import numpy as np", *imports], arrays, *([x] for x in functions), others]
    return ["\n".join(block) for block in blocks if block]


def _definition(name: str, thing: Any, writer: Writer) -> str:
    thing = thing.forward if isinstance(thing, Operation) else thing
    if isinstance(thing, np.ndarray | np.generic):
        return f"{name} = {writer.array(thing)}"
    if type(thing) is object:  # a marker
        return f"{name} = object()"
    if isinstance(thing, ModuleType):
        return f"import {thing.__name__} as {name}"
    if type(thing) is dict:
        return f"{name} = dict({writer.literal(list(thing.items()))})"
    if thing is None or type(thing) in (bool, int, float, str, tuple, list):
        return f"{name} = {writer.literal(thing)}"
    if getattr(thing, "__globals__", {}).get("__name__", "").startswith("numpy._core"):
        thing = getattr(thing, "__wrapped__", thing)  # @np.errstate changes no value
    if isinstance(thing, FunctionType):
        return _function_source(name, thing, writer)
    own = getattr(thing, "__name__", name)
    home = pickle.whichmodule(thing, own)  # type: ignore[attr-defined]
    if home == "__main__" or getattr(sys.modules.get(home), own, None) is not thing:
        raise TypeError(f".numpy() cannot write out {name}: leave out scan and custom_vjp")
    return f"from {home} import {own} as {name}"


def _function_source(name: str, function: FunctionType, writer: Writer) -> str:
    """A function or a lambda as a plain def, with no decorators or annotations."""
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except OSError:
        raise TypeError(f".numpy() cannot find the source of {name}: put it in a file") from None
    found: Any = [node for node in ast.walk(tree) if _is_source_of(node, function.__code__)][-1]
    body: list[ast.stmt] = found.body if isinstance(found.body, list) else [ast.Return(found.body)]

    # Two functions from one factory have the same source, but their names mean different things.
    outside = _outside_names(function)
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and node.id in outside:
            node.id = "np" if outside[node.id] is np else writer.refer_to(outside[node.id], node.id)

    # The def takes the function's own default values, which its source may only name.
    arguments, keywords = found.args, function.__kwdefaults__ or {}
    arguments.defaults = [ast.Name(writer.literal(x)) for x in function.__defaults__ or ()]
    defaults = {key: ast.Name(writer.literal(x)) for key, x in keywords.items()}
    arguments.kw_defaults = [defaults.get(x.arg) for x in arguments.kwonlyargs]
    for argument in (x for x in ast.walk(arguments) if isinstance(x, ast.arg)):
        argument.annotation = None
    return ast.unparse(ast.FunctionDef(name, arguments, body, [], lineno=0))


def _outside_names(function: FunctionType) -> dict[str, Any]:
    codes = [function.__code__]
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, CodeType)]
    own = {name for code in codes for name in (*code.co_varnames, *code.co_cellvars)}
    used = {name for code in codes for name in code.co_names} - own
    found = {name: x for name, x in function.__globals__.items() if name in used}
    return found | dict(inspect.getclosurevars(function).nonlocals)


def _is_source_of(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda):  # several may share a line, so compare columns too
        x = node.body
        return (x.lineno, x.end_lineno, x.col_offset, x.end_col_offset) in set(code.co_positions())
    heads: Any = [*node.decorator_list, node] if isinstance(node, ast.FunctionDef) else []
    return bool(heads) and heads[0].lineno == code.co_firstlineno
