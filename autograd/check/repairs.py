"""Find the slip in the user's own code: try small edits to it, until the gradient comes right.

An edit is made to the function in memory, for a few calls, and is then undone.
"""

import ast
import gc
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import permutations, product
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from autograd.check.handwritten import places
from autograd.check.subject import frames_of

LIBRARIES = {"autograd", "nn", "numpy", "scipy", "torch", "jax", *sys.stdlib_module_names}
AXES = "0; 1; -1; 2; None; (0, 1); (0, 2, 3); 0, keepdims=True; 1, keepdims=True; -1, keepdims=True"
# The first two, three or four parts, in every order.
ORDERS = "; ".join("{" + "}, {".join(p) + "}" for n in (2, 3, 4) for p in permutations("0123"[:n]))
VALUE = r"Name (?!np$|self$)|BinOp|Call |Subscript|Attribute (?!np\.)|Compare"
TINY = r"[\d.]+e-\d+|[\w.]*(?i:eps|tiny|delta)\w*"  # a constant that may be there only for safety
# A slip, the code that it can be in, the edits that would undo it, and what ? stands for in them.
# The code is matched as the name of its ast class, then its text. `; ` separates choices.
# {x} is that code, {0} to {3} are its largest parts, and {n} is each of the values at hand.
SLIPS = [
    ("overwriting instead of adding", "Assign", "{0} = {0} + {1}", ""),
    ("overwriting instead of adding", r"(Aug)?Assign \S+\[", "np.add.at({2}, {3}, {1})", ""),
    ("a step too many", r"AugAssign|Assign \S+\[", "pass", ""),
    ("an extra term or step", "BinOp|UnaryOp|Call |Attr|Subscript|Tuple", "{0}; {1}; {2}", ""),
    ("a wrong sign or operator", "AugAssign|BinOp", "{0} ?= {1}; {0} ? {1}", "+; -; *; /; @"),
    ("a wrong comparison", "Compare", "{0} ? {1}", ">; <; >=; <=; ==; !="),
    ("the wrong axis", "Call .*(sum|mean|max|axis)", "{0}({1}, axis=?); {0}(axis=?)", AXES),
    ("the wrong function", "Attribute .*(sum|mean|sin|cos)$", "{0}.?", "sum; mean; sin; cos"),
    ("a wrong number", r"Constant \d", "?", "0; 1; 2; 3; 0.5; 1.5"),
    ("a missing transpose", VALUE, "{x}.T", ""),
    ("flipped the wrong way round", "Subscript", "{x}[?]", "::-1; ..., ::-1; ..., ::-1, ::-1"),
    ("the wrong order", "BinOp|Call ", "{1} - {0}; {1} / {0}; {1} @ {0}; {0}({2}, {1})", ""),
    ("a missing sum", VALUE, "{0}.sum(axis=0); {x}.sum(axis=?)", "0; -1, keepdims=True"),
    ("a wrong derivative", r"BinOp .*\)$", "{0} * (?); {2} * (?)", "1 - {n} ** 2; {n} * (1 - {n})"),
    ("the wrong entries", "Slice", "range(len({n}))", ""),
    ("the wrong value", f"Constant|{VALUE}", "{n}", ""),
    ("the wrong order", "List|Tuple", "[?]", ORDERS),
    ("a wrong sign", VALUE, "-{x}", ""),
    ("a wrong formula", VALUE, "{x} ?; 1 - {x}; 1 / {x}", "** 2; ** 0.5; * 2; / 2; - 1; + 1; > 0"),
    ("a missing factor", VALUE, "{x} ?", "* {n}; / {n}; * (1 - {n}); * ({n} > 0); / len({n})"),
    ("a missing term", VALUE, "{x} ?", "+ {n}; - {n}"),
]


class Piece:
    """A statement or a value in one of the user's functions. It is `holder[key]` in the tree."""

    def __init__(self, function: Any, tree: Any, holder: Any, key: Any, names: list[str]) -> None:
        self.function, self.tree, self.holder, self.key = function, tree, holder, key
        self.node, self.names = holder[key], names  # of the function's numbers and arrays
        self.text, self.kind = ast.unparse(self.node), type(self.node).__name__

    @contextmanager
    def replaced(self, new: str) -> Iterator[None]:
        """Within this block, the function has the new code in the place of this piece."""
        # A value is copied, as later lines may write to it, and it may be the user's data.
        copied = f"__import__('copy').copy({new})"
        edit: Any = ast.parse(new if isinstance(self.node, ast.stmt) else copied).body[0]
        code = self.function.__code__
        try:
            self.holder[self.key] = edit if isinstance(self.node, ast.stmt) else edit.value
            outer = compile(self.tree, code.co_filename, "exec").co_consts[0]
            self.function.__code__ = [c for c in outer.co_consts if type(c) is CodeType][-1]
            yield
        finally:
            self.holder[self.key], self.function.__code__ = self.node, code


def pieces(call: Callable[[], object]) -> Iterator[Piece]:
    """The pieces of the user's functions that run in a call."""
    users = [f for name, frames in frames_of(call).items() if name not in LIBRARIES for f in frames]
    ended = {frame.f_code: frame for frame in users[::-1]}  # the backward pass first
    functions = [f for f in gc.get_referrers(*ended) if isinstance(f, FunctionType)]
    for f in sorted(functions, key=lambda f: list(ended).index(f.__code__)):
        values = places(SimpleNamespace(**ended[f.__code__].f_locals), depth=1)
        names = sorted((name for name, *_ in values), key=len)[:30]
        tree = _syntax_tree(f.__code__)
        yield from (Piece(f, tree, *slot, names) for slot in _slots(tree.body[0].body[0]))


def logs_without_epsilons(call: Callable[[], object]) -> Iterator[AbstractContextManager[None]]:
    """An edit for each log(p + c) that runs in a call. It drops c, if that is at most 1e-5."""
    added = rf"(?<=\+ )({TINY})(?=\)$)|(?<=log\()({TINY})(?= \+)"
    for piece in list(pieces(call)):
        if piece.kind == "Call" and re.match(rf"[\w.]*log\d*\(.*({added})", piece.text):
            yield piece.replaced(re.sub(added, r"\g<0> * (\g<0> > 1e-5)", piece.text))


def _slots(root: ast.AST) -> Iterator[tuple[Any, Any]]:
    """Where each statement and value below the root is held: a list or a dict, and a key."""
    for node in ast.walk(root):
        for field, x in (item for item in ast.iter_fields(node) if "target" not in item[0]):
            held: Any = product([x], range(len(x))) if type(x) is list else [(vars(node), field)]
            yield from ((at, key) for at, key in held if isinstance(at[key], ast.expr | ast.stmt))


def edits(code: list[Piece], is_suspect: Callable[..., bool]) -> Iterator[tuple[str, Piece, str]]:
    """Each slip, a piece that may have it, and the code that would undo it. Simple ones first."""
    for (slip, where, forms, fillers), piece in product(SLIPS, code):
        if re.match(where, f"{piece.kind} {piece.text}") and is_suspect(piece):
            inner = [x for x in [*ast.walk(piece.node)][1:] if isinstance(x, ast.expr)]
            parts = [*(f"({ast.unparse(x)})" for x in inner[:4]), *"????"]
            ways = product(forms.split("; "), fillers.split("; "), piece.names or ["?"])
            texts = (a.replace("?", b).format(*parts, x=f"({piece.text})", n=n) for a, b, n in ways)
            yield from ((slip, piece, new) for new in dict.fromkeys(texts) if "?" not in new)


def _syntax_tree(code: CodeType) -> Any:
    """The function's tree, inside an outer function that supplies the closure.

    The outer one is empty if there is no source, or if an edited loop might never end.
    """
    tree: Any = ast.parse(f"def _({', '.join(code.co_freevars)}): pass")
    with suppress(SyntaxError, ValueError):
        *_, place = ((line, column) for line, _, column, end in code.co_positions() if end)
        nodes: Any = ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
        functions = (f for f in nodes if isinstance(f, ast.FunctionDef | ast.Lambda))
        begun = (f for f in functions if (f.lineno, f.col_offset) < place)
        *_, f = (f for f in begun if place < (f.end_lineno, f.end_col_offset))
        if not any(isinstance(node, ast.While) for node in ast.walk(f)):
            tree.body[0].body = [ast.Expr(f) if isinstance(f, ast.Lambda) else f]
    return ast.fix_missing_locations(tree)
