"""C forms of elementwise operations and reductions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.ops import known
from autograd.ops.reductions import count, reduced_axes
from autograd.program.numbers import PythonOperator
from autograd.program.overwriting import copy_op
from autograd.program.program import Step, example_of
from autograd.program.rewrites import checked_result

from .lowering import FORMS, Lowering, NoForm, as_view, dtype_of, form, written_as
from .statements import View

# For each operation, its formula for some kinds of dtype: float, int, unsigned and bool.
# {f} is the suffix that chooses between sqrtf and sqrt.
FORMULAS: dict[str, dict[str, str]] = {
    "add": {"fiu": "{0} + {1}", "b": "{0} | {1}"},
    "subtract": {"fiu": "{0} - {1}"},
    "multiply": {"fiub": "{0} * {1}"},
    "divide": {"f": "{0} / {1}"},
    "negative": {"fiu": "-{0}"},
    "square": {"fiu": "{0} * {0}"},
    "reciprocal": {"f": "1 / {0}"},
    "absolute": {"f": "fabs{f}({0})", "iub": "{0} < 0 ? -{0} : {0}"},
    "sign": {"fiu": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}"},
    "maximum": {"fiub": "maximum({0}, {1})"},
    "minimum": {"fiub": "minimum({0}, {1})"},
    "clip": {"fiu": "minimum(maximum({0}, {1}), {2})"},
    "copysign": {"f": "copysign{f}({0}, {1})"},
    "logaddexp": {"f": "vector_logaddexp{f}({0}, {1})"},
    "bitwise_and": {"iub": "{0} & {1}"},
    "bitwise_or": {"iub": "{0} | {1}"},
    "bitwise_xor": {"iub": "{0} ^ {1}"},
    "invert": {"iu": "~{0}", "b": "!{0}"},
    "logical_and": {"b": "{0} & {1}"},
    "logical_or": {"b": "{0} | {1}"},
    "logical_xor": {"b": "{0} ^ {1}"},
    "logical_not": {"b": "!{0}"},
    **{name: {"fiub": "{0}"} for name in ("identity", "positive", "cast")},
    **{
        name: {"f": f"vector_{name}{{f}}({{0}})"}
        for name in ("exp", "log", "log1p", "tanh", "cosh")
    },
    **{
        name: {"f": f"{name}{{f}}({{0}})"}
        for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint")
    },
}
# Functions of C's own library. They take one number at a time.
ONE_AT_A_TIME = {
    **{name: name for name in ("cbrt", "exp2", "expm1", "log2", "log10", "hypot")},
    **{name: name for name in ("sin", "cos", "tan", "sinh")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "power": "pow",
}
# These work in the dtype of their arguments, and give a bool.
TESTS = {
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "isnan": "{0} != {0}",
    "isinf": "fabs{f}({0}) == INFINITY",
    "isfinite": "fabs{f}({0}) < INFINITY",
}
POWERS: dict[float, str] = {2: "{0} * {0}", 3: "{0} * {0} * {0}", 4: "({0} * {0}) * ({0} * {0})"}
FLOAT_POWERS = {0.5: "sqrt{f}({0})", -1: "1 / {0}", -2: "(1 / {0}) * (1 / {0})", **POWERS}

LONGEST_SUM = 256  # terms in float32. A longer sum would lose digits, so it is made in float64
MOST_ONE_AT_A_TIME = 512  # entries; for more, NumPy's vector code is faster


def _elementwise(formulas: dict[str, str]) -> Callable[..., View]:
    def lower(code: Lowering, step: Step, *args: Any, dtype: Any = None, **options: Any) -> View:
        dtype = dtype_of(step.example)
        for kinds, formula in formulas.items():
            if dtype.kind in kinds and not options and all(x is not None for x in args):
                return code.map(formula, args, [dtype] * len(args), dtype)
        raise NoForm

    return lower


def _one_at_a_time(function: str) -> Callable[..., View]:
    def lower(code: Lowering, step: Step, *args: Any) -> View:
        numpy_has_vectors = step.dtype == np.float32 or function not in ("sin", "cos")
        if numpy_has_vectors and step.size > MOST_ONE_AT_A_TIME:
            raise NoForm
        formula = function + ("{f}({0})" if len(args) == 1 else "{f}({0}, {1})")
        return _elementwise({"f": formula})(code, step, *args)

    return lower


def _test(formula: str) -> Callable[..., View]:
    def lower(code: Lowering, step: Step, *args: Any) -> View:
        examples = [example_of(x) for x in step.args]
        dtype = np.result_type(*examples)
        if dtype.kind == "f" and all(np.asarray(x).dtype.kind != "f" for x in examples):
            raise NoForm  # int64 beside uint64
        return code.map(formula, args, [dtype] * len(args), bool)

    return lower


FORMS.update({getattr(known, name): _elementwise(table) for name, table in FORMULAS.items()})
FORMS.update({getattr(known, name): _one_at_a_time(f) for name, f in ONE_AT_A_TIME.items()})
FORMS.update({getattr(known, name): _test(formula) for name, formula in TESTS.items()})
FORMS[copy_op] = FORMS[known.cast]


@form(known.power)
def _power(code: Lowering, step: Step, x: Any, p: Any) -> View:
    dtype, exponent = dtype_of(step.example), as_view(p)
    powers = FLOAT_POWERS if dtype.kind == "f" else POWERS
    if exponent.is_number and (formula := powers.get(exponent.buffer.contents)):
        return code.map(formula, [x], [dtype], dtype).broadcast(step.shape)
    return _one_at_a_time("pow")(code, step, x, p)


@form(PythonOperator)
def _python_operator(code: Lowering, step: Step, *args: Any) -> View:
    """On arrays with no axes, the same operator gives the NumPy operation that does this job."""
    if step.op is None or step.op.forward is round:  # NumPy rounds in another way
        raise NoForm
    on_arrays = replace(step, args=tuple(np.asarray(example_of(x)) for x in step.args))
    result = code.traced(on_arrays, step.op.forward, *args)
    if step.op.name in ("truediv", "floordiv", "mod", "pow"):  # Python may raise an error here
        is_odd = code.map("!(fabs({0}) < INFINITY)", [result], [float], bool)
        code.in_numpy_if(is_odd, checked_result(step) or step, args, result)
    return result


@form(known.where)
def _where(code: Lowering, step: Step, *args: Any) -> View:
    return code.map("{0} ? {1} : {2}", args, [bool, step.dtype, step.dtype], step.dtype)


@form(known.keep)
def _keep(code: Lowering, step: Step, x: Any, share: Any) -> View:
    formula = "{1} ? {0} : 0" if as_view(share).dtype == bool else "{1} == 0 ? 0 : {0} * {1}"
    return code.map(formula, [x, share], [step.dtype] * 2, step.dtype)


def _reduction(combine: str) -> Callable[..., View]:
    def lower(code: Lowering, step: Step, x: View, *more: Any, **options: Any) -> View:
        if more or options.keys() - {"axis", "keepdims"} or not isinstance(x, View):
            raise NoForm
        axes = reduced_axes(example_of(step.args[0]), options.get("axis"))
        is_long = (combine, step.dtype) == ("add", np.float32) and x.size > LONGEST_SUM * step.size
        result = code.reduce(x, axes, combine, float if is_long else step.dtype)
        return code.converted(result, step.dtype).reshaped(step.shape)

    return lower


FORMS[known.sum], FORMS[known.prod] = _reduction("add"), _reduction("multiply")
FORMS[known.max], FORMS[known.min] = _reduction("maximum"), _reduction("minimum")
FORMS[known.any] = _reduction("or")


@written_as(known.mean)
def _mean(x: Any, axis: Any, keepdims: bool) -> Any:
    return (x * 1.0).sum(axis, keepdims=keepdims) / count(x, axis)


@written_as(known.var)
def _var(x: Any, axis: Any, keepdims: bool, ddof: float) -> Any:
    squares = (x - x.mean(axis, keepdims=True)) ** 2
    return squares.sum(axis, keepdims=keepdims) / max(count(x, axis) - ddof, 0)


@written_as(known.std)
def _std(x: Any, **options: Any) -> Any:
    return np.sqrt(np.var(x, **options))


@written_as(known.norm)
def _norm(x: Any, axis: Any, keepdims: bool, ord: float | None) -> Any:
    p = 2 if ord is None else ord
    return (abs(x * 1.0) ** p).sum(axis, keepdims=keepdims) ** (1 / p)


@written_as(known.equals_extreme)
def _equals_extreme(x: Any, extreme: Any) -> Any:
    return (x == extreme) | np.isnan(x)


@written_as(known.all)
def _all(x: Any, **options: Any) -> Any:
    return ~np.any(x == 0, **options)


def _position_of(extreme: Callable[..., Any]) -> Callable[..., Any]:
    def first_position(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
        if axis is None:
            order = np.arange(x.size).reshape(x.shape)
        else:
            order = np.indices(x.shape, sparse=True)[axis]
        is_extreme = known.equals_extreme(x, extreme(x, axis, keepdims=True))
        return np.where(is_extreme, order, x.size).min(axis, keepdims=keepdims)

    return first_position


written_as(known.argmax)(_position_of(np.max))
written_as(known.argmin)(_position_of(np.min))


@written_as(known.outer)
def _outer(a: Any, b: Any) -> Any:
    return a[:, None] * b


@form(known.require)
def _require(code: Lowering, step: Step, *values: Any, valid: Any, complain: Any) -> None:
    is_wrong = code.map("!{0}", [code.traced(step, valid, *values)], [bool], bool)
    code.in_numpy_if(code.any(is_wrong), step, values)
