"""Write a program as NumPy source. Both `compile` and `explain(...).numpy()` print through it."""

import builtins
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np

from autograd.graph import known
from autograd.program.program import Program, Step

COMPARE, OR, AND, SUM, PRODUCT, UNARY, POWER, ATOM = range(8)  # Python's precedence
INFIX: dict[Any, tuple[str, int]] = {
    known.equal: ("==", COMPARE),
    known.not_equal: ("!=", COMPARE),
    known.less: ("<", COMPARE),
    known.less_equal: ("<=", COMPARE),
    known.greater: (">", COMPARE),
    known.greater_equal: (">=", COMPARE),
    known.bitwise_or: ("|", OR),
    known.bitwise_and: ("&", AND),
    known.add: ("+", SUM),
    known.subtract: ("-", SUM),
    known.multiply: ("*", PRODUCT),
    known.divide: ("/", PRODUCT),
    known.matmul: ("@", PRODUCT),
    known.power: ("**", POWER),
}
USUAL_OPTIONS = {"axis": None, "keepdims": False}  # of a reduction; they are not written
LONGEST_NESTED = 50  # characters; a longer expression gets a line of its own


def identifier(text: str) -> str:
    """Any text as a Python name, so that a user's name can never become code."""
    text = unicodedata.normalize("NFKC", text)
    letters = "".join(c if f"_{c}".isidentifier() else "_" for c in text)
    name = re.sub("__+", "_", letters)
    name = name if name.isidentifier() else f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name == "np" else name


def function_of(step: Step) -> Any:
    """The function to call for a step, with its arguments and options."""
    if step.op and (step.op in INFIX or step.op is known.negative):
        return getattr(np, step.op.name)  # Python's operators cannot take out=
    return step.op and step.op.forward


def numpy_name(function: Any) -> str | None:
    name = getattr(function, "__name__", "")
    for module, prefix in ((np, "np"), (np.linalg, "np.linalg")):
        if vars(module).get(name) is function:
            return f"{prefix}.{name}"
    return None


class Writer:
    """Turns steps into lines. `outside` collects the named things that the lines refer to."""

    def __init__(self, program: Program, reserved: Iterable[str] = ()) -> None:
        self.program = program
        self.taken = dict.fromkeys(reserved, 1)
        self.code: dict[Step, tuple[str, int]] = {}
        self.outside: dict[str, Any] = {}
        self._outside_names: dict[int, str] = {}
        for step in program.inputs:
            self.code[step] = self.fresh(step.name or "input"), ATOM
        self.parameters = [self.code[step][0] for step in program.inputs]

    def fresh(self, wish: str, numbered: bool = False) -> str:
        name = stem = identifier(wish)
        if numbered:
            self.taken.setdefault(stem, 1)
        while name in self.taken:
            name = f"{stem}{'_' * stem[-1].isdigit()}{self.taken[stem]}"
            self.taken[stem] += 1
        self.taken[name] = 1
        return name

    def refer_to(self, thing: Any, wish: str, numbered: bool = False) -> str:
        if id(thing) not in self._outside_names:
            wish += "_" * hasattr(builtins, wish)
            name = self._outside_names[id(thing)] = self.fresh(wish, numbered)
            self.outside[name] = thing
        return self._outside_names[id(thing)]

    def lines(
        self,
        places: dict[Step, Step],
        may_nest: Callable[[Step], bool],
        freed: Container[Step] = (),
    ) -> list[str]:
        """One statement for each step, except those used once that may go inside another.

        Each of the `freed` steps is deleted after its last use.
        """
        uses, lines = self.program.uses(), []
        last_users = {x: step for step in self.program.steps for x in step.operands if x in freed}
        for step in self.program.steps:
            if step.is_constant:
                self.code[step] = self.constant(step)
                continue
            text, precedence = self.expression(step, places.get(step))
            if uses[step] == 1 and may_nest(step) and len(text) <= LONGEST_NESTED:
                self.code[step] = text, precedence
            elif not uses[step]:
                lines.append(text)
            elif places.get(step) in self.program.writes:
                self.code[step] = self.code[places[step]]
                lines.append(text)
            else:
                self.code[step] = self.fresh(step.name or "t", not step.name), ATOM
                lines.append(f"{self.code[step][0]} = {text}")
            dead = [x for x in dict.fromkeys(step.operands) if last_users.get(x) is step]
            lines += [f"del {self.operand(x)}" for x in dead]
        return lines

    def constant(self, step: Step) -> tuple[str, int]:
        if isinstance(step.example, np.ndarray | np.generic | tuple):
            return self.refer_to(step.example, step.name or "constant", not step.name), ATOM
        return self.operand(step.example, UNARY + 1), ATOM

    def operand(self, arg: Any, at_least: int = COMPARE) -> str:
        if isinstance(arg, Step):
            text, precedence = self.code[arg]
        else:
            text = self.literal(arg)
            precedence = UNARY if text.startswith("-") else ATOM
        return text if precedence >= at_least else f"({text})"

    def literal(self, value: Any) -> str:
        if type(value) is float and not math.isfinite(value):
            return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if value is Ellipsis:
            return "..."
        if isinstance(value, slice):
            return f"np.s_[{self.subscript(value)}]"
        if isinstance(value, np.integer):
            return repr(int(value))
        if isinstance(value, np.dtype) or value is bool or value is float:
            return f"np.{np.dtype(value).type.__name__}"
        if type(value) in (list, tuple):
            items = ", ".join(map(self.literal, value))
            return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
        name = str(getattr(value, "__name__", type(value).__name__)).strip("_<>").lower()
        return numpy_name(value) or self.refer_to(value, name)

    def subscript(self, part: Any) -> str:
        if not isinstance(part, slice):
            return self.operand(part)
        bounds = (part.start, part.stop, part.step)[: 2 if part.step is None else 3]
        return ":".join("" if bound is None else repr(int(bound)) for bound in bounds)

    def expression(self, step: Step, place: Step | None = None) -> tuple[str, int]:
        op: Any = step.op
        function, args = function_of(step), step.args
        if place is None and op in INFIX:
            symbol, precedence = INFIX[op]
            left = self.operand(args[0], precedence + (precedence in (COMPARE, POWER)))
            return f"{left} {symbol} {self.operand(args[1], precedence + 1)}", precedence
        if place is None and op is known.negative:
            return f"-{self.operand(args[0], POWER)}", UNARY
        if place is not None and place not in self.code:
            self.code[place] = self.refer_to(place, "buffer", numbered=True), ATOM
        out = [] if place is None else [f"out={self.code[place][0]}"]
        if op is known.concatenate:
            parts = f"[{', '.join(map(self.operand, args))}], axis={step.options['axis']}"
            return f"np.concatenate({', '.join([parts, *out])})", ATOM
        if special := self.special_form(step):
            return special, ATOM

        defaults = USUAL_OPTIONS if op in (known.sum, known.mean, known.max) else {}
        arguments = [self.operand(arg) for arg in args]
        for key, value in step.options.items():
            if key not in defaults or value is not defaults[key]:
                is_name = identifier(key) == key
                text = self.literal(value)
                arguments.append(f"{key}={text}" if is_name else f"**{{{key!r}: {text}}}")
        # A keyword costs a tenth of a small call. NumPy asks for one in maximum and minimum.
        is_last = function is np.ndarray.dot or isinstance(function, np.ufunc) and not step.options
        by_position = is_last and function not in (np.maximum, np.minimum)
        arguments += [text.removeprefix("out=") for text in out] if by_position else out
        if getattr(function, "__objclass__", None) is np.ndarray and op.built_in:
            name, arguments = f"{self.operand(args[0], ATOM)}.{function.__name__}", arguments[1:]
        else:
            name = numpy_name(function) or self.refer_to(function, op.name)
        return f"{name}({', '.join(arguments)})", ATOM

    def special_form(self, step: Step) -> str | None:
        """The usual spelling of operations whose forward function is only a thin wrapper."""
        op, options = step.op, step.options
        first, *rest = step.args or (None,)
        if op is known.output:
            return f"{self.operand(first, ATOM)}[{options['index']}]"
        if op is known.reshape:
            return f"{self.operand(first, ATOM)}.reshape({self.literal(options['shape'])})"
        if op is known.transpose:
            axes = options["axes"]
            is_reversal = list(axes) == sorted(axes, reverse=True)
            return self.operand(first, ATOM) + (".T" if is_reversal else f".transpose({axes})")
        if op is known.index:
            return f"{self.operand(first, ATOM)}[{', '.join(map(self.subscript, rest)) or '()'}]"
        if op is known.cast:
            return f"np.array({self.operand(first)}, {self.literal(options['dtype'])})"
        if op is known.keep and getattr(rest[0], "dtype", None) == np.bool_:
            return f"np.where({self.operand(rest[0])}, {self.operand(first)}, 0)"
        if op is not known.einsum:
            return None
        operands = ", ".join(map(self.operand, step.args))
        optimize = ", optimize=True" if options["optimize"] else ""
        return f"np.einsum({options['spec']!r}, {operands}{optimize})"

    def array(self, value: Any) -> str:
        """Source that makes this very array again."""
        dtype = self.literal(value.dtype)
        if value.size != 1 and value.tobytes() == value.ravel()[:1].tobytes() * value.size:
            fill = self.literal(value.flat[0].item()) if value.size else 0
            return f"np.full({value.shape}, {fill}, {dtype})"
        # str gives the shortest digits that read back to the same number in this dtype.
        numbers = value.astype(str).astype(float) if value.dtype.kind == "f" else value
        if not np.array_equal(numbers.astype(value.dtype), value, equal_nan=True):
            numbers = value
        text = self.literal(numbers.tolist())
        return f"{dtype}({text})" if isinstance(value, np.generic) else f"np.array({text}, {dtype})"


def function_source(name: str, parameters: Iterable[str], body: Iterable[str]) -> str:
    return "\n    ".join([f"def {name}({', '.join(parameters)}):", *body]) + "\n"
