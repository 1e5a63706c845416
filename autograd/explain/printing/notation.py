"""How formulas are written, in text and in LaTeX.

The method `_write_NAME` writes the built-in operation NAME. If there is none, or it returns None,
the operation is written as `name(x, y)`.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from autograd.explain.printing import spelling
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.formulas import Shape, entry, is_elementwise, is_scalar, over
from autograd.graph import Operation, known
from autograd.program.program import Step

LOGIC, SUM, SIGN, QUOTIENT, ENTRYWISE, MATRIX, PREFIX, POWER, ATOM = range(9)  # loosest first
Written: TypeAlias = tuple[str, int]  # the text, and how tightly it binds

# operation: (text, LaTeX, how tightly it binds, how tightly each argument must)
FORMS: dict[Operation, tuple[str, str, int, tuple[int, ...]]] = {
    known.add: ("#0 + #1", "#0 + #1", SUM, (SUM, QUOTIENT)),
    known.subtract: ("#0 − #1", "#0 - #1", SUM, (SUM, QUOTIENT)),
    known.negative: ("−#0", "-#0", SIGN, (QUOTIENT,)),
    known.inv: ("#0⁻¹", "{#0}^{-1}", POWER, (ATOM,)),
    known.absolute: ("|#0|", r"\lvert #0 \rvert", ATOM, (LOGIC,)),
}
COMPARISONS = {known.greater: ">", known.less: "<", known.equal: "=", known.not_equal: "≠"}
for op, sign in (COMPARISONS | {known.greater_equal: "≥", known.less_equal: "≤"}).items():
    latex = {"≠": r"\neq ", "≥": r"\geq ", "≤": r"\leq "}.get(sign, sign)
    FORMS[op] = f"[#0 {sign} #1]", f"[#0 {latex} #1]", ATOM, (SUM, SUM)
FUNCTION_NAMES = {known.sigmoid: "σ", known.one_hot: "onehot", known.log_softmax: "log softmax"}
FUNCTION_NAMES |= {known.broadcast_to: "broadcast", known.scatter_add: "scatter"}
FUNCTION_NAMES |= {known.maximum: "max", known.minimum: "min"}
GAPS = {formulas.BLANK: ("_" * 20, r"\underline{\hspace{4cm}}"), formulas.REST: ("...", r"\cdots")}
SIGNS = {known.sum: ("Σ", r"\sum"), known.prod: ("Π", r"\prod")}
REDUCTIONS = (known.sum, known.mean, known.max, known.min, known.prod, known.logsumexp)
# Options of built-in operations that say nothing to a reader, and values that go without saying.
UNSPOKEN = ("edges", "lengths", "optimize", "classes", "dtype", "spec")
USUAL = {"ddof": 0, "k": 0, "offset": 0, "axis1": 0, "axis2": 1, "keepdims": False}
LONGEST_IN_FRACTION = 70  # characters of LaTeX; a fraction cannot be split between lines


class Notation:
    """Writes a formula, which is a Step, as text or as LaTeX."""

    def __init__(
        self, loss: str, names: Iterable[str], counts: dict[int, Step], digits: int, latex: bool
    ) -> None:
        self.loss, self.counts, self.digits, self.latex = loss, counts, digits, latex
        self._spell = spelling.latex_name if latex else spelling.text_name
        self._spellings = Counter(map(self._spell, set(names)))
        self._is_flat = False  # inside a fraction or an exponent, a fraction would be tiny
        self._around: list[Step] = []  # the step that is being written, after those it is in
        self._as_coded, self.shows_keepdims = False, True  # a handout does not show it

    def either(self, text: str, latex: str) -> str:
        """The one of the two that this notation uses."""
        return latex if self.latex else text

    def words(self, text: str) -> str:
        """Any text, safe to put in a formula."""
        return self.either(spelling.printable(text), spelling.latex_word(text))

    def name(self, name: str) -> str:
        """Two names that would look alike, such as W1 and W_1, are written as they are."""
        return self._spell(name) if self._spellings[self._spell(name)] < 2 else self.words(name)

    def numbers(self, array: Any, digits: int | None = None) -> str:
        """A number or an array of numbers."""
        array = np.asarray(array)
        if array.ndim == 0:
            return spelling.numeral(float(array), digits or self.digits, self.latex)
        if self.latex and array.ndim <= 2:
            rows = r" \\ ".join(" & ".join(map(self.numbers, row)) for row in np.atleast_2d(array))
            return rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}"
        return f"[{', '.join(self.numbers(part, digits) for part in array)}]"

    def formula(self, step: Step, as_coded: bool = False) -> str:
        """A whole side of an equation. as_coded keeps `keepdims=True` in sight."""
        lines_up = formulas.lines_up(step)
        only_drops_axes = lines_up and 1 not in step.shape and is_elementwise(step.args[0])
        self._as_coded = as_coded and self.shows_keepdims and not only_drops_axes
        return self(step.args[0] if lines_up and not self._as_coded else step)

    def __call__(self, step: Any, at_least: int = LOGIC) -> str:
        if not isinstance(step, Step):
            return self.words(_literal(step))
        if step.op is known.cast and (step.dtype.kind == "f" or step.args[0].op in (None, entry)):
            return self(step.args[0], at_least)
        self._around.append(step)
        text, binding = self._written(step)
        self._around.pop()
        return text if binding >= at_least else self._bracketed(text)

    def _flat(self, step: Step, at_least: int = LOGIC) -> str:
        before, self._is_flat = self._is_flat, True
        text = self(step, at_least)
        self._is_flat = before
        return text

    def _bracketed(self, text: str) -> str:
        # Unlike \left and \right, these may stand on different lines.
        is_tall = self.latex and not self._is_flat and re.search(r"\\frac|\\sum|\\prod", text)
        return rf"\biggl({text}\biggr)" if is_tall else f"({text})"

    def _written(self, step: Step) -> Written:
        if step.op in FORMS:
            text, latex, binding, needs = FORMS[step.op]
            parts = [self(arg, need) for arg, need in zip(step.args, needs)]
            return re.sub(r"#(\d)", lambda x: parts[int(x[1])], self.either(text, latex)), binding
        if step.op in REDUCTIONS:
            return self._reduction(step, step.shape)
        special = getattr(self, f"_write_{formulas.kind_of(step)}", None)
        return (special and special(step)) or self._function(step, step.options)

    def _function(self, step: Step, options: dict[str, Any]) -> Written:
        op: Any = step.op
        said = [x for x in options.items() if not (op.built_in and _goes_without_saying(step, *x))]
        parts = [*map(self, step.args), *(self.words(f"{key}={_literal(x)}") for key, x in said)]
        if op is known.einsum:
            parts.insert(0, self.words(options["spec"].replace("->", "→")))
        return self.words(FUNCTION_NAMES.get(op, op.name)) + self._bracketed(", ".join(parts)), ATOM

    def _symbol(self, step: Step, place: str = "") -> Written:
        if step in GAPS:
            return self.either(*GAPS[step]), ATOM
        name = self.name(str(step.name)) + place
        if not formulas.is_gradient(step):
            return name, ATOM
        result = self.name(step.options.get("of", self.loss))
        top, bottom = (self.either("∂", r"\partial ") + x for x in (result, name))
        is_fraction = self.latex and not self._is_flat
        return rf"\frac{{{top}}}{{{bottom}}}" if is_fraction else f"{top}/{bottom}", PREFIX

    def _write_leaf(self, step: Step) -> Written:
        if not step.is_constant:
            return self._symbol(step)
        if (value := formulas.number_in(step)) is None:
            if formulas.is_range(step):
                return self._range(step.size), ATOM
            return "I" if formulas.is_identity(step) else self.words(_literal(step.example)), ATOM
        if value in formulas.NAMED_NUMBERS:
            return self.either(*formulas.NAMED_NUMBERS[value]), ATOM
        text = self.numbers(value, spelling.digits_in_formula(value))
        return text, SIGN if value < 0 else MATRIX if "10^" in text else ATOM

    def _range(self, n: int) -> str:
        return f"{self.words('arange')}({self(self.counts[n]) if n in self.counts else n})"

    def _reads_rightly(self, shape: Shape, rank: int) -> bool:
        """A reader takes Σ_columns(A) as a column if it meets a matrix, and else as a vector."""
        keeps = len(shape) == rank
        for step in self._around[-2::-1]:
            if not is_elementwise(step):
                return not keeps
            if step.shape != shape:
                others = [len(x.shape) for x in step.operands if x.shape != shape]
                return keeps == (max(others) >= rank)
        return True

    def _reduction(self, step: Step, shape: Shape) -> Written:
        (x,), axes = step.args, formulas.reduced_axes(step)
        keeps = len(shape) == len(x.shape)
        is_clear = self._reads_rightly(shape, len(x.shape)) and not (keeps and self._as_coded)
        is_broadcast = len(self._around) < 2 or is_elementwise(self._around[-2])
        is_leading = axes == tuple(range(len(axes))) and is_broadcast
        if not (is_clear or is_leading or math.prod(shape) == 1):
            return self._function(step, {"axis": _axis_of(step), "keepdims": keeps})
        which = f"axis{_axis_of(step)}".replace(" ", "")
        if len(x.shape) == 2 and len(axes) == 1:
            which = ("rows", "columns")[axes[0]]
        # A last layer with one unit keeps the form of the other layers.
        is_all = math.prod(shape) == 1 and not ("is_delta" in x.options and "axis" not in which)
        sign = self._sign(step.op, "" if is_all else self.words(which))
        return sign + self._bracketed(self(x)), POWER

    def _sign(self, op: Any, below: str) -> str:
        sign = self.either(*SIGNS[op]) if op in SIGNS else self.words(op.name)
        return sign + self.either(f"_{below}", f"_{{{below}}}") if below else sign

    def _write_reshape(self, step: Step) -> Written | None:
        """There are forms only for adding or removing axes of length 1."""
        (x,) = step.args
        if not formulas.lines_up(step):
            return None
        if is_scalar(x):
            return self._written(x.args[0] if x.op is known.cast and x.dtype.kind == "f" else x)
        if x.op in REDUCTIONS:
            whole, axes = x.args[0].shape, formulas.reduced_axes(x)
            rest = tuple(n for i, n in enumerate(whole) if i not in axes)
            if step.shape in (rest, formulas.kept_shape(whole, axes)):
                return self._reduction(x, step.shape)
        key = ", ".join(self.words("None" if n == 1 else ":") for n in step.shape)
        return None if 1 in x.shape else (f"{self(x, ATOM)}[{key}]", ATOM)

    def _side_by_side(self, left: str, right: str) -> str:
        gap = self.either(" · ", r" \cdot ") if right[0].isdigit() else self.either(" ", r" \, ")
        return left + gap + right

    def _write_multiply(self, step: Step) -> Written:
        a, b = step.args
        if is_scalar(a) or is_scalar(b):
            return self._side_by_side(self(a, MATRIX), self(b, MATRIX)), MATRIX
        is_entrywise = a.op is known.multiply and a.args[1].op not in (known.matmul, known.outer)
        left = self(a, ENTRYWISE if is_entrywise else PREFIX)
        return left + self.either(" ⊙ ", r" \odot ") + self(b, PREFIX), ENTRYWISE

    def _write_divide(self, step: Step) -> Written:
        a, b = step.args
        *factor, total = a.args if a.op is known.multiply and is_scalar(a.args[0]) else [a]
        if total.op is over and "rounds" in total.args[0].options and is_scalar(b):  # (2/n) Σ_i
            top, bottom = self._flat(factor[0], MATRIX) if factor else "1", self._flat(b, POWER)
            front = self.either(f"({top}/{bottom})", rf"\frac{{{top}}}{{{self._flat(b)}}}")
            return f"{front} {self(total)}", QUOTIENT
        if not self.latex or self._is_flat or len(below := self._flat(b)) > LONGEST_IN_FRACTION:
            return f"{self(a, ENTRYWISE)} / {self(b, POWER)}", QUOTIENT
        above = self(a)
        if len(above) <= LONGEST_IN_FRACTION and not re.search(r"\\frac|\\sum", above):
            return rf"\frac{{{above}}}{{{below}}}", PREFIX
        is_entrywise = not (is_scalar(a) or is_scalar(b))
        above = self(a, PREFIX if is_entrywise and a.op is not known.multiply else ENTRYWISE)
        gap = r" \cdot " if above[0].isdigit() else r" \odot " if is_entrywise else r" \, "
        return rf"\frac{{1}}{{{below}}}{gap}{above}", ENTRYWISE

    def _raised(self, base: Step, text: str = "ᵀ", latex: str = r"\top") -> Written:
        written = self(base, ATOM)
        # A browser needs the braces to raise a tall bracket, but a long part must be free to wrap.
        is_long = written.endswith(")") and len(written) > LONGEST_IN_FRACTION
        is_name = base.op is None and not base.is_constant and not formulas.is_gradient(base)
        if self.latex and not is_long and not (is_name and re.fullmatch(r"[^^]*\}", written)):
            written = f"{{{written}}}"
        return written + self.either(text, f"^{{{latex}}}"), POWER

    def _write_power(self, step: Step) -> Written:
        base, exponent = step.args
        if re.fullmatch("−?[0-9]+", text := self._flat(exponent)):
            return self._raised(base, text.translate(spelling.SUPERSCRIPTS), text)
        return self._raised(base, f"^{self(exponent, ATOM)}", text)

    def _write_sqrt(self, step: Step) -> Written:
        (x,) = step.args
        if self.latex:
            return rf"\sqrt{{{self._flat(x)}}}", POWER
        return f"√({self(x)})" if x.op else f"√{self(x)}", POWER

    def _write_transpose(self, step: Step) -> Written | None:
        if not formulas.swaps_last_axes(step):
            return None
        (x,) = step.args
        return self._raised(x.args[0], "⁻ᵀ", r"-\top") if x.op is known.inv else self._raised(x)

    def _write_matmul(self, step: Step) -> Written:
        a, b = step.args
        if step.op is known.outer:
            return self._side_by_side(self(a, MATRIX), self._raised(b)[0]), MATRIX
        if len(a.shape) == 1 and a.op is known.matmul and formulas.swaps_last_axes(a.args[0]):
            # (Aᵀ x)ᵀ y is xᵀ A y
            left = self._side_by_side(self._raised(a.args[1])[0], self(a.args[0].args[0], PREFIX))
        else:
            left = self._raised(a)[0] if len(a.shape) == 1 else self(a, MATRIX)
        # (A B) x is A (B x), so a product of matrices on the right needs no brackets either.
        is_chain = b.op is known.matmul and len(b.args[0].shape) == 2 and len(a.shape) <= 2
        return self._side_by_side(left, self(b, MATRIX if is_chain else PREFIX)), MATRIX

    def _write_broadcast_to(self, step: Step) -> Written | None:
        value = formulas.number_in(step.args[0])
        text = self.either("ones", r"\mathbf{1}") if value else "0"
        return (text, ATOM) if value in (0, 1) else None

    def _write_index(self, step: Step) -> Written:
        x, *key = step.args
        if step.op is known.pick and len(x.shape) > 2:
            return self._function(step, {})
        rows = [self._range(x.shape[0])] if step.op is known.pick and len(x.shape) == 2 else []
        place = f"[{', '.join([*rows, *map(self, [*key, *step.options.values()])])}]"
        if step.op is entry and x.op is None and not x.is_constant:
            return self._symbol(x, place)
        return self(x, ATOM) + place, ATOM

    def _write_scatter_add(self, step: Step) -> Written | None:
        if not formulas.is_one_entry(step) or step.shape[1:] not in ((), (1,)):
            return None
        return self.words("onehot") + self._bracketed(self(step.args[1])), ATOM

    def _write_over(self, step: Step) -> Written:
        letter, body = step.args
        if (op := step.options["reduction"]) is not known.sum:
            return self._sign(op, self(letter)) + self._bracketed(self(body)), POWER
        term = body
        while term.op is over:
            term = term.args[1]
        # In a / b c, the c would look divided.
        is_entrywise = term.op is known.multiply and not any(map(is_scalar, term.args))
        binding = QUOTIENT if term.op is known.divide or is_entrywise else MATRIX
        below = self(letter) if self.latex or "≤" not in str(letter.name) else f"{{{letter.name}}}"
        return f"{self._sign(op, below)} {self(body, QUOTIENT)}", binding

    def _write_norm(self, step: Step) -> Written | None:
        if step.options.get("ord") is not None or not is_scalar(step):
            return None
        inside = self(step.args[0])
        return self.either(f"‖{inside}‖", rf"\lVert {inside} \rVert"), ATOM

    def _write_softmax(self, step: Step) -> Written:
        last = 0 if step.shape[1:] == (1,) else len(step.shape) - 1  # a column is a vector
        return self._function(step, {} if _axis_of(step) == last else {"axis": _axis_of(step)})

    _write_outer, _write_log_softmax = _write_matmul, _write_softmax
    _write_pick = _write_output = _write_entry = _write_index


def _axis_of(step: Step) -> int | Shape:
    axes = formulas.reduced_axes(step)
    return axes[0] if len(axes) == 1 else axes


def _goes_without_saying(step: Step, key: str, value: Any) -> bool:
    is_usual = key in USUAL and isinstance(value, int) and value == USUAL[key]
    is_plain = key == "axis" and len(step.operands[0].shape) == 1 and step.op is not known.roll
    is_plain = is_plain or (step.op, key) == (known.scatter_add, "shape")
    return value is None or is_usual or is_plain or key in UNSPOKEN


def _literal(value: Any) -> str:
    """An index or an option, as short text."""
    if isinstance(value, np.ndarray | np.generic):
        return str(value.tolist()) if value.size <= 12 else f"array{value.shape}"
    if isinstance(value, slice):
        bounds = value.start, value.stop, value.step
        return ":".join(map(str, bounds)).removesuffix(":None").replace("None", "")
    if value is None or isinstance(value, int | float | str | np.dtype | list | tuple):
        return str(value)
    return "..." if value is Ellipsis else getattr(value, "__name__", type(value).__name__)
