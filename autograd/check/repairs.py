"""Find the slip in the user's own code: try small edits to it, until the gradient comes right.

An edit is made to the function in memory, for a few calls, and is then undone.
"""

import ast
import gc
import linecache
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from types import CodeType, FrameType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

from autograd.check.layers import places

LIBRARIES = {"autograd", "nn", "numpy", "scipy", "torch", "jax", *sys.stdlib_module_names}
AXES = "0; 1; -1; 2; None; (0, 1); (0, 2, 3); 0, keepdims=True; 1, keepdims=True; -1, keepdims=True"
VALUE = "Name (?!np$|self$)|BinOp|Call |Subscript|Attribute|Compare"
# A slip, the code that it can be in, the edits that would undo it, and what ? stands for in them.
# {x} is that code, {0} to {3} are its largest parts, and {n} is each of the values at hand.
SLIPS = [
    ("overwriting instead of adding", "Assign", "{0} = {0} + {1}", ""),
    ("overwriting instead of adding", r"(Aug)?Assign \S+\[", "np.add.at({2}, {3}, {1})", ""),
    ("a step too many", r"AugAssign|Assign \S+\[", "pass", ""),
    ("an extra term or step", "BinOp|UnaryOp|Call |Attribute|Subscript", "{0}; {1}; {2}", ""),
    ("a wrong sign or operator", "AugAssign", "{0} ?= {1}", "+; -; *; /"),
    ("a wrong sign or operator", "BinOp", "{0} ? {1}", "+; -; *; /; @"),
    ("a wrong comparison", "Compare", "{0} ? {1}", ">; <; >=; <=; ==; !="),
    ("the wrong axis", "Call .*(sum|mean|max|axis)", "{0}({1}, axis=?); {0}(axis=?)", AXES),
    ("the wrong function", "Callee .*(sum|mean|sin|cos)$", "{0}.?", "sum; mean; sin; cos"),
    ("a wrong number", r"Constant \d", "?", "0; 1; 2; 3; 0.5; 1.5"),
    ("a missing transpose", "Name|Subscript|Attribute", "{x}.T", ""),
    ("flipped the wrong way round", "Subscript", "{x}[?]", "::-1; ..., ::-1; ..., ::-1, ::-1"),
    ("the wrong order", "BinOp|Call ", "{1} - {0}; {1} / {0}; {1} @ {0}; {0}({2}, {1})", ""),
    ("a missing sum", VALUE, "{0}.sum(axis=0); {x}.sum(axis=?)", "0; -1, keepdims=True"),
    ("the wrong entries", "Slice", "range(len({n}))", ""),
    ("the wrong value", f"Constant|{VALUE}", "{n}", ""),
    ("a wrong sign", VALUE, "-{x}", ""),
    ("a wrong derivative", r"BinOp .*\)$", "{0} * (?); {2} * (?)", "1 - {n} ** 2; {n} * (1 - {n})"),
    ("a wrong formula", VALUE, "{x} ?; 1 - {x}; 1 / {x}", "** 2; ** 0.5; * 2; / 2; - 1; + 1; > 0"),
    ("a missing factor", VALUE, "{x} ?", "* {n}; / {n}"),
    ("a missing term", VALUE, "{x} ?", "+ {n}; - {n}"),
    ("a missing factor", VALUE, "{x} ?", "* (1 - {n}); * ({n} > 0); / len({n})"),
]


class Piece(NamedTuple):
    """A statement or a value in one of the user's functions."""

    function: Any
    node: Any
    kind: str
    around: tuple[bytes, bytes]  # the source before it and after it
    names: list[str]  # of the function's numbers and arrays

    @contextmanager
    def replaced(self, new: str) -> Iterator[None]:
        # A value is copied, as later lines may write to it, and it may be the user's data.
        new = f"__import__('copy').copy({new})" if isinstance(self.node, ast.expr) else new
        code = self.function.__code__
        outer = compile(new.encode().join(self.around), code.co_filename, "exec").co_consts[0]
        try:
            self.function.__code__ = [c for c in outer.co_consts if type(c) is CodeType][-1]
            yield
        finally:
            self.function.__code__ = code


def frames_of(call: Callable[[], object]) -> dict[str, list[FrameType]]:
    """The Python functions that run in a call, by package. A frame keeps its last values."""
    found, tracer = defaultdict(list), sys.gettrace()
    sys.settrace(lambda f, *_: found[f.f_globals.get("__name__", "").split(".")[0]].append(f))
    try:
        call()
    finally:
        sys.settrace(tracer)
    return found


def pieces(call: Callable[[], object]) -> Iterator[Piece]:
    """The pieces of the user's functions that run in a call."""
    users = [f for name, frames in frames_of(call).items() if name not in LIBRARIES for f in frames]
    ended = {frame.f_code: frame for frame in users[::-1]}  # the backward pass first
    functions = [f for f in gc.get_referrers(*ended) if isinstance(f, FunctionType)]
    for f in sorted(functions, key=lambda f: list(ended).index(f.__code__)):
        if (tree := _syntax_tree(f.__code__)) is None:
            continue
        values = places(SimpleNamespace(**ended[f.__code__].f_locals), depth=1)
        names = sorted((name for name, *_ in values), key=len)[:30]
        # The outer function supplies the closure.
        source = f"def _({', '.join(f.__code__.co_freevars)}):\n{ast.unparse(tree)}"
        lines = source.replace("\n", "\n ").encode().splitlines(keepends=True)
        outer: Any = ast.parse(b"".join(lines)).body[0]
        twins: Any = ast.walk(getattr(outer.body[0], "value", outer.body[0]))
        callees = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for node, at in zip(ast.walk(tree), twins):
            if hasattr(at, "lineno") and not isinstance(getattr(node, "ctx", None), ast.Store):
                before = [*lines[: at.lineno - 1], lines[at.lineno - 1][: at.col_offset]]
                after = [lines[at.lineno - 1][at.end_col_offset :], *lines[at.lineno :]]
                kind = "Callee" if node in callees else type(node).__name__
                yield Piece(f, node, kind, (b"".join(before), b"".join(after)), names)


def edits(suspects: list[Piece]) -> Iterator[tuple[str, Piece, str]]:
    """Each slip, a piece that may have it, and the code that would undo it. Simple ones first."""
    for (slip, where, forms, fillers), piece in product(SLIPS, suspects):
        node, old = piece.node, ast.unparse(piece.node)
        if re.match(where, f"{piece.kind} {old}"):
            inner = [x for x in ast.walk(node) if isinstance(x, ast.expr) and x is not node]
            parts = [*(f"({ast.unparse(x)})" for x in inner), *"????"]
            ways = product(forms.split("; "), fillers.split("; "), piece.names or ["?"])
            texts = (a.replace("?", b).format(*parts, x=f"({old})", n=n) for a, b, n in ways)
            yield from ((slip, piece, new) for new in dict.fromkeys(texts) if "?" not in new)


def _syntax_tree(code: CodeType) -> Any:
    """The function's tree. There is none with no source, or if an edited loop might never end."""
    with suppress(SyntaxError, ValueError):
        *_, place = ((line, column) for line, _, column, end in code.co_positions() if end)
        nodes: Any = ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
        functions = (f for f in nodes if isinstance(f, ast.FunctionDef | ast.Lambda))
        begun = (f for f in functions if (f.lineno, f.col_offset) < place)
        *_, f = (f for f in begun if place < (f.end_lineno, f.end_col_offset))
        return None if any(isinstance(node, ast.While) for node in ast.walk(f)) else f
