"""How formulas are written, in text and in LaTeX. An operation not listed here is `name(x, y)`."""

import re
import unicodedata
from typing import Any

import numpy as np

from autograd.explain.terms import NAMED_NUMBERS, Term, make

LOGIC, SUM, SIGN, QUOTIENT, ENTRYWISE, MATRIX, PREFIX, POWER, ATOM = range(9)  # loosest first

# head: (text, LaTeX, how tightly it binds, how tightly each argument must)
FORMS: dict[str, tuple[str, str, int, tuple[int, ...]]] = {
    "add": ("#0 + #1", "#0 + #1", SUM, (SUM, QUOTIENT)),
    "subtract": ("#0 − #1", "#0 - #1", SUM, (SUM, QUOTIENT)),
    "negative": ("−#0", "-#0", SIGN, (QUOTIENT,)),
    "matmul": ("#0 #1", r"#0 \, #1", MATRIX, (MATRIX, PREFIX)),
    "outer": ("#0 #1ᵀ", r"#0 \, {#1}^{\top}", MATRIX, (MATRIX, ATOM)),
    "remainder": ("#0 mod #1", r"#0 \bmod #1", SUM, (PREFIX, PREFIX)),
    "floor_divide": (
        "⌊#0 / #1⌋",
        r"\left\lfloor \frac{#0}{#1} \right\rfloor",
        ATOM,
        (MATRIX, POWER),
    ),
    "reciprocal": ("1 / #0", r"\frac{1}{#0}", QUOTIENT, (POWER,)),
    "inv": ("#0⁻¹", "{#0}^{-1}", POWER, (ATOM,)),
    "solve": ("#0⁻¹ #1", r"{#0}^{-1} \, #1", MATRIX, (ATOM, PREFIX)),
    "sqrt": ("√#0", r"\sqrt{#0}", POWER, (ATOM,)),
    "absolute": ("|#0|", r"\left| #0 \right|", ATOM, (LOGIC,)),
    "logabsdet": ("log |det #0|", r"\log \left| \det #0 \right|", PREFIX, (ATOM,)),
    "sigmoid": ("σ(#0)", r"\sigma\left(#0\right)", ATOM, (LOGIC,)),
    "pick": ("#0[#1]", r"#0\left[#1\right]", ATOM, (ATOM, LOGIC)),
    "bitwise_and": ("#0 ⊙ #1", r"#0 \odot #1", ENTRYWISE, (ENTRYWISE, ENTRYWISE)),
    "logical_not": ("1 − #0", "1 - #0", SUM, (QUOTIENT,)),
    "bitwise_or": ("#0 ∨ #1", r"#0 \vee #1", LOGIC, (PREFIX, PREFIX)),
} | {
    head: (f"[#0 {text} #1]", rf"\left[#0 {latex} #1\right]", ATOM, (SUM, SUM))
    for head, text, latex in [
        ("greater", ">", ">"),
        ("less", "<", "<"),
        ("equal", "=", "="),
        ("not_equal", "≠", r"\neq"),
        ("greater_equal", "≥", r"\geq"),
        ("less_equal", "≤", r"\leq"),
    ]
}
FUNCTION_NAMES = {
    "one_hot": "onehot",
    "log_softmax": "log softmax",
    "broadcast_to": "broadcast",
    "scatter_add": "scatter",
    "maximum": "max",
    "minimum": "min",
}
UNSPOKEN_OPTIONS = {
    ("ddof", 0),
    ("k", 0),
    ("offset", 0),
    ("axis1", 0),
    ("axis2", 1),
    ("constant_values", 0),
}
SUPERSCRIPTS = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    " ": r"\ ",
}


def printable(name: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def latex_words(text: str) -> str:
    """Any text as LaTeX maths that shows it and does nothing else."""

    def escaped(c: str) -> str:
        greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(c, ""))
        if greek and (c in "ΓΔΘΛΞΠΣΦΨΩ" or "α" <= c <= "ω" and c != "ο"):
            letter = greek[2].lower().replace("lamda", "lambda")
            return f"\\{letter if c.islower() else letter.title()} "
        if c in "<>=+-*/|,.:;!?()[]@'":
            return f"{{{c}}}"  # in braces, it is neither spaced as an operator nor read as markup
        return ESCAPES.get(c) or (c if c.isalnum() else code_point(c))

    return "".join(map(escaped, printable(text)))


def code_point(c: str) -> str:
    return rf"\mathrm{{U{{+}}{ord(c):04X}}}"


class Notation:
    """Writes terms as text or as LaTeX."""

    def __init__(self, loss: str, digits: int, latex: bool) -> None:
        self.loss, self.digits, self.latex = loss, digits, latex

    def either(self, text: str, latex: str) -> str:
        return latex if self.latex else text

    def words(self, text: str) -> str:
        return self.either(printable(text), rf"\mathrm{{{latex_words(text)}}}")

    def name(self, name: str) -> str:
        if not self.latex:
            return printable(name)
        parts = re.fullmatch(r"([^\W\d_]+)_?([0-9]+)", name)
        stem, index = (parts[1], f"_{{{parts[2]}}}") if parts else (name, "")
        return (
            latex_words(stem)
            if len(stem) == 1 and stem.isalpha()
            else rf"\mathit{{{latex_words(stem)}}}"
        ) + index

    def number(self, value: float, digits: int | None = None) -> str:
        text = f"{value + 0.0:.{digits or self.digits}g}"
        if not self.latex:
            return text
        text = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text)
        return text.replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}")

    def numbers(self, array: Any) -> str:
        array = np.asarray(array)
        if array.ndim == 0:
            return self.number(float(array))
        if self.latex and array.ndim <= 2:
            rows = r" \\ ".join(" & ".join(map(self.numbers, row)) for row in np.atleast_2d(array))
            return rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}"
        return f"[{', '.join(map(self.numbers, array))}]"

    def __call__(self, term: Term, at_least: int = LOGIC) -> str:
        text, binding = self._written(term)
        return text if binding >= at_least else self._bracketed(text)

    def _bracketed(self, text: str) -> str:
        return self.either(f"({text})", rf"\left({text}\right)")

    def _written(self, term: Term) -> tuple[str, int]:
        head, args, options = term.head, term.args, dict(term.options)
        if head == "matmul" and len(args[0].shape) == len(args[1].shape) == 1:
            args = (Term("transpose", args[:1], (("axes", (1, 0)),)), args[1])
        elif head == "matmul" and (len(args[0].shape), len(args[1].shape)) == (1, 2):  # a column
            args = (
                make("transpose", args[1], shape=args[1].shape[::-1], options={"axes": (1, 0)}),
                args[0],
            )
        if head in FORMS and len(args) == len(FORMS[head][3]):
            text, latex, binding, needs = FORMS[head]
            if self.latex and head in ("sqrt", "reciprocal", "floor_divide"):
                needs = (LOGIC, LOGIC)  # the bar already groups them
            parts = [self(arg, need) for arg, need in zip(args, needs)]
            return re.sub(
                r"#(\d)", lambda slot: parts[int(slot[1])], self.either(text, latex)
            ), binding
        special = getattr(self, f"_write_{head}", None)
        return (special and special(term, options)) or (self._function(term, options), ATOM)

    def _function(self, term: Term, options: dict[str, Any]) -> str:
        hidden = ("edges", "optimize", "classes", "dtype")
        parts = [self(arg) for arg in term.args] + [
            self.words(f"{key}={value!r}")
            for key, value in options.items()
            if value is not None and key not in hidden and (key, value) not in UNSPOKEN_OPTIONS
            if not (key == "shape" and term.head == "scatter_add")
        ]
        return self.words(FUNCTION_NAMES.get(term.head, term.head)) + self._bracketed(
            ", ".join(parts)
        )

    def _write_symbol(self, term: Term, options: Any) -> tuple[str, int]:
        return self.name(term.args[0]), ATOM

    def _write_gradient(self, term: Term, options: Any) -> tuple[str, int]:
        top, bottom = self.name(self.loss), self.name(term.args[0])
        return self.either(
            f"∂{top}/∂{bottom}", rf"\frac{{\partial {top}}}{{\partial {bottom}}}"
        ), PREFIX

    def _write_number(self, term: Term, options: Any) -> tuple[str, int]:
        if term.args[0] in NAMED_NUMBERS:
            return self.words("log") + self._bracketed(str(NAMED_NUMBERS[term.args[0]])), ATOM
        text = self.number(term.args[0], digits=7)  # rounding more would make the formula false
        return text, MATRIX if " " in text else ATOM

    def _write_literal(self, term: Term, options: Any) -> tuple[str, int]:
        return self.words(str(term.args[0])), ATOM

    def _write_ones(self, term: Term, options: Any) -> tuple[str, int]:
        return self.either("ones", r"\mathbf{1}"), ATOM

    def _write_multiply(self, term: Term, options: Any) -> tuple[str, int]:
        a, b = term.args
        if a.is_scalar or b.is_scalar:
            gap = (
                self.either(" · ", r" \cdot ") if b.head == "number" else self.either(" ", r" \, ")
            )
            return self(a, MATRIX) + gap + self(b, MATRIX), MATRIX
        is_entrywise = a.head == "multiply" and a.args[1].head not in ("matmul", "outer", "solve")
        left = self(a, ENTRYWISE if is_entrywise else PREFIX)
        return left + self.either(" ⊙ ", r" \odot ") + self(b, PREFIX), ENTRYWISE

    def _write_divide(self, term: Term, options: Any) -> tuple[str, int]:
        a, b = term.args
        if self.latex:
            return rf"\frac{{{self(a)}}}{{{self(b)}}}", PREFIX
        return f"{self(a, ENTRYWISE)} / {self(b, POWER)}", QUOTIENT

    def _write_power(self, term: Term, options: Any) -> tuple[str, int]:
        base, exponent = self(term.args[0], ATOM), self(term.args[1])
        if self.latex:
            return f"{{{base}}}^{{{exponent}}}", POWER
        is_whole = re.fullmatch("−?[0-9]+", exponent)
        return base + (
            exponent.translate(SUPERSCRIPTS) if is_whole else f"^{self(term.args[1], ATOM)}"
        ), POWER

    def _write_transpose(self, term: Term, options: Any) -> tuple[str, int] | None:
        n = len(axes := options.get("axes", ()))
        if axes != (*range(n - 2), n - 1, n - 2):
            return None
        base = self(term.args[0], ATOM)
        return self.either(f"{base}ᵀ", rf"{{{base}}}^{{\top}}"), POWER

    def _write_sum(self, term: Term, options: Any) -> tuple[str, int] | None:
        if options.get("keepdims"):
            return None
        x, axis = term.args[0], options.get("axis")
        over = {0: "rows", 1: "columns"}.get(axis) if len(x.shape) == 2 else None
        over = over or ("" if axis is None else f"axis{str(axis).replace(' ', '')}")
        sign = self.either(
            "Σ" + f"_{over}" * bool(over), r"\sum" + f"_{{{self.words(over)}}}" * bool(over)
        )
        return sign + self._bracketed(self(x)), POWER

    def _write_index(self, term: Term, options: Any) -> tuple[str, int]:
        key = ", ".join(map(self, term.args[1:]))
        return self(term.args[0], ATOM) + self.either(f"[{key}]", rf"\left[{key}\right]"), ATOM

    def _write_norm(self, term: Term, options: Any) -> tuple[str, int] | None:
        if any(value is not None for value in options.values()):
            return None
        return self.either(
            f"‖{self(term.args[0])}‖", rf"\left\| {self(term.args[0])} \right\|"
        ), ATOM
