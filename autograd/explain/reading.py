"""Read recorded steps as formulas, leaving out what is there only for the computer's sake."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.program import Step
from autograd.compiler.recorder import Recorder
from autograd.explain.terms import Term, make, number
from autograd.graph import Node, Operation, Value
from autograd.ops import activations, elementwise, reductions, selection, softmax

# The numerically careful operations, as a textbook writes them. These are values, not
# derivatives, and a test holds each to its operation.
TEXTBOOK: dict[Operation, Callable[..., Value]] = {
    activations.one_minus_sigmoid: lambda x: 1 - activations.sigmoid(x),
    activations.exp_share: lambda a, b: activations.sigmoid(a - b),
    elementwise.sech_squared: lambda x: 1 - np.tanh(x) ** 2,
    elementwise.ratio: lambda a, b: a / b,
    elementwise.quotient: lambda a, b: a / b,
    elementwise.weigh: lambda w, x: w * x,
    elementwise.xlogy: lambda x, y: x * np.log(y),
    elementwise.log_or_zero: np.log,
    elementwise.lowered: lambda p, x: p - 1,
    reductions.attains: lambda x, extreme: x == extreme,
    reductions.centered: lambda x, axis: x - x.mean(axis=axis, keepdims=True),
    reductions.unit: lambda x, axis: x / np.sqrt((x**2).sum(axis=axis, keepdims=True)),
    reductions.product_of_others: lambda x, axis: x.prod(axis=axis, keepdims=True) / x,
    reductions.mean_over_ties: lambda x, ordered, axis: x,
    selection.keep: lambda x, share: x * share,
    selection.lead: lambda a, b: (a > b) + (a == b) / 2,
    softmax.softmax_or_zero: lambda x, axis: softmax.softmax(x, axis),
}
WRITTEN_BY_NAME = (activations.relu, softmax.softmax_op, softmax.log_softmax_op)
SILENT = ("cast", "identity", "positive")


class Reader(Recorder):
    """Records textbook forms, and turns steps into terms."""

    def __init__(self) -> None:
        super().__init__(expands=lambda op: op.inline and op not in WRITTEN_BY_NAME)
        self.terms: dict[Step, Term] = {}
        self.known: dict[Term, Term] = {}  # a forward formula -> the name it was given
        self.data: set[Step] = set()  # steps that depend on no tracked value
        self.counts: dict[int, Term] = {}  # while reading a mean's rule: its count -> "n"
        self.in_rule = False

    def operation(self, op: Operation, inputs: tuple[Value, ...], options: dict[str, Any]) -> Value:
        if op in TEXTBOOK and any(isinstance(x, Node) for x in inputs):
            return TEXTBOOK[op](*inputs, **options)
        return super().operation(op, inputs, options)

    def symbol(self, term: Term, example: Any, is_data: bool = False) -> Value:
        """A Tensor that reads as the term."""
        tensor = self.argument(np.asarray(example), None)
        self.terms[self.current[tensor]] = term
        if is_data:
            self.data.add(self.current[tensor])
        return tensor

    def term_of(self, value: Value) -> Term:
        return self._read(self.step_of(value))

    def _read(self, arg: Any) -> Term:
        if not isinstance(arg, Step):
            return number(arg) if isinstance(arg, int | float) else Term("literal", (_frozen(arg),))
        if arg not in self.terms:
            term = _constant(arg.example) if arg.is_constant else self._applied(arg)
            self.terms[arg] = self.known.get(term, term) if self.in_rule else term
            if all(x in self.data for x in arg.operands):
                self.data.add(arg)
        return self.terms[arg]

    def _applied(self, step: Step) -> Term:
        head, args = step.label, [self._read(arg) for arg in step.args]
        options = {key: _frozen(value) for key, value in step.options.items() if key != "keepdims"}
        if head in SILENT or _is_idle_reshape(step) or (self.in_rule and _only_lines_up(step)):
            return args[0]._replace(shape=step.shape) if step.size > 1 else args[0]
        if head == "divide" and self.in_rule and isinstance(step.args[1], int):
            args[1] = self.counts.get(step.args[1], args[1])
        if head == "square":
            head, args = "power", [*args, number(2)]
        if head == "sum" and step.args[0] in self.data and step.size and self.in_rule:
            for total in (1, -1):  # of a distribution, say
                if np.allclose(step.example, total, rtol=0, atol=1e-6):
                    return make("broadcast_to", number(total), shape=step.shape)
        if head == "scatter_add" and _picks_one(step):
            return make("multiply", args[0], Term("one_hot", (args[1],), (), step.shape))
        if "axis" in options and step.operands:
            options["axis"] = _axis(head, options["axis"], len(step.operands[0].shape))
            if (
                step.options.get("keepdims")
                and options["axis"] not in (None, 0)
                and not self.in_rule
            ):
                options["keepdims"] = True  # it decides how the result broadcasts
        if head in ("reshape", "broadcast_to"):
            options = {"shape": step.shape}
        if not _is_elementwise(step):
            return make(head, *args, shape=step.shape, options=options)
        # An elementwise operation spreads its arguments out by itself.
        args = [_unspread(arg) for arg in args]
        term = make(head, *args, options=options)
        return make(
            "broadcast_to", self.known.get(term, term) if self.in_rule else term, shape=step.shape
        )


def _unspread(term: Term) -> Term:
    if term.head == "negative":
        return make("negative", _unspread(term.args[0]))
    return term.args[0] if term.head == "broadcast_to" else term


def _is_elementwise(step: Step) -> bool:
    return isinstance(step.function, np.ufunc) and step.function.signature is None


def _is_idle_reshape(step: Step) -> bool:
    return step.label == "reshape" and step.same_form(step.args[0])


def _only_lines_up(step: Step) -> bool:
    """Whether a step only adds or removes axes of length 1."""
    if step.label in ("index", "scatter_add"):
        return all(
            part is None or part is Ellipsis or (isinstance(part, slice) and part == slice(None))
            for part in step.args[1:]
        )
    lengths = [
        [n for n in shape if n != 1]
        for shape in (step.shape, np.shape(getattr(step.args[0], "example", 0)))
    ]
    return step.label == "reshape" and lengths[0] == lengths[1]


def _picks_one(step: Step) -> bool:
    return (
        len(step.args) == 2
        and len(step.shape) == 1
        and not step.args[0].shape
        and step.args[1] is not Ellipsis
    )


def _axis(head: str, axis: Any, ndim: int) -> Any:
    """The axis in a standard form, or None where it goes without saying."""
    if axis is None or ndim == 0:
        return None
    axes = tuple(sorted(i % ndim for i in np.atleast_1d(axis).tolist()))
    is_usual = (
        axes == (ndim - 1,)
        if "softmax" in head
        else ndim == 1 or (len(axes) == ndim and head != "roll")
    )
    return None if is_usual else axes[0] if len(axes) == 1 else axis


def _constant(array: Any) -> Term:
    array = np.asarray(array)
    if (
        array.size
        and (array == array.flat[0]).all()
        and (array.dtype.kind == "f" or not array.ndim)
    ):
        value = float(str(array.flat[0])) if array.dtype.kind == "f" else float(array.flat[0])
        return make("broadcast_to", number(value), shape=array.shape)
    is_identity = array.ndim == 2 and np.array_equal(array, np.eye(len(array)))
    return (
        Term("symbol", ("I",), (), array.shape)
        if is_identity
        else Term("literal", (_frozen(array),), (), array.shape)
    )


def _frozen(value: Any) -> Any:
    """Numbers and tuples of them as they are; anything else as short text."""
    if isinstance(value, np.ndarray):
        return str(value.tolist()) if value.size <= 8 else f"array of shape {value.shape}"
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, slice):
        bounds = (value.start, value.stop, value.step)[: 2 if value.step is None else 3]
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    if value is None or isinstance(value, int | float | str):
        return value
    return "..." if value is Ellipsis else getattr(value, "__name__", type(value).__name__)
