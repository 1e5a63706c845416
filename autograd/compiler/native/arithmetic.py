"""C forms of elementwise operations and reductions."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autograd.graph import known
from autograd.ops.reductions import count, reduced_axes
from autograd.program.numbers import PythonOperator
from autograd.program.overwriting import copy_op
from autograd.program.program import Step, example_of
from autograd.program.rewrites import checked_result

from .lowering import Lowering, NoForm, as_view, dtype_of, form, written_as
from .statements import View
from .writer import COMBINE

FORMULAS: dict[Any, dict[str, str]] = {}


def formula_of(*ops: Any, **formulas: str) -> None:
    """Give operations their C, for some kinds of dtype: float, int, unsigned and bool.

    {f} is the suffix that chooses between sqrtf and sqrt.
    """
    FORMULAS.update(dict.fromkeys(ops, formulas))


formula_of(known.identity, known.positive, known.cast, copy_op, fiub="{0}")
formula_of(known.add, fiu="{0} + {1}", b="{0} | {1}")
formula_of(known.subtract, fiu="{0} - {1}")
formula_of(known.multiply, fiub="{0} * {1}")
formula_of(known.divide, f="{0} / {1}")
formula_of(known.negative, fiu="-{0}")
formula_of(known.square, fiu="{0} * {0}")
formula_of(known.reciprocal, f="1 / {0}")
formula_of(known.absolute, f="fabs{f}({0})", iub="{0} < 0 ? -{0} : {0}")
formula_of(known.sign, fiu="{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}")
formula_of(known.maximum, fiub="maximum({0}, {1})")
formula_of(known.minimum, fiub="minimum({0}, {1})")
formula_of(known.clip, fiu="minimum(maximum({0}, {1}), {2})")
formula_of(known.copysign, f="copysign{f}({0}, {1})")
formula_of(known.logaddexp, f="vector_logaddexp{f}({0}, {1})")
formula_of(known.bitwise_and, known.logical_and, iub="{0} & {1}")
formula_of(known.bitwise_or, known.logical_or, iub="{0} | {1}")
formula_of(known.bitwise_xor, known.logical_xor, iub="{0} ^ {1}")
formula_of(known.invert, known.logical_not, iu="~{0}", b="!{0}")
for name in "exp", "log", "log1p", "tanh", "cosh":  # functions.h has these
    formula_of(getattr(known, name), f="vector_" + name + "{f}({0})")
for name in "sqrt", "fabs", "floor", "ceil", "trunc", "rint":
    formula_of(getattr(known, name), f=name + "{f}({0})")
# Functions of C's own library. They take one number at a time.
ONE_AT_A_TIME: dict[Any, str] = {known.power: "pow"}
for name in "cbrt", "exp2", "expm1", "log2", "log10", "hypot", "sin", "cos", "tan", "sinh":
    ONE_AT_A_TIME[getattr(known, name)] = name
for name in "sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh":
    ONE_AT_A_TIME[getattr(known, "arc" + name)] = "a" + name
# These work in the dtype of their arguments, and give a bool.
TESTS: dict[Any, str] = {
    known.equal: "{0} == {1}",
    known.not_equal: "{0} != {1}",
    known.less: "{0} < {1}",
    known.less_equal: "{0} <= {1}",
    known.greater: "{0} > {1}",
    known.greater_equal: "{0} >= {1}",
    known.isnan: "{0} != {0}",
    known.isinf: "fabs{f}({0}) == INFINITY",
    known.isfinite: "fabs{f}({0}) < INFINITY",
}
POWERS: dict[float, str] = {2: "{0} * {0}", 3: "{0} * {0} * {0}", 4: "({0} * {0}) * ({0} * {0})"}
FLOAT_POWERS = {0.5: "sqrt{f}({0})", -1: "1 / {0}", -2: "(1 / {0}) * (1 / {0})", **POWERS}

LONGEST_SUM = 256  # terms in float32. A longer sum would lose digits, so it is made in float64
MOST_ONE_AT_A_TIME = 512  # entries; for more, NumPy's vector code is faster


@form(*FORMULAS)
def _elementwise(code: Lowering, step: Step, *args: Any, dtype: Any = None, **options: Any) -> View:
    dtype = dtype_of(step.example)
    for kinds, formula in FORMULAS[step.op].items():
        if dtype.kind in kinds and not options and all(x is not None for x in args):
            return code.map(formula, args, [dtype] * len(args), dtype)
    raise NoForm


@form(*ONE_AT_A_TIME)
def _one_at_a_time(code: Lowering, step: Step, *args: Any) -> View:
    function, dtype = ONE_AT_A_TIME[step.op], dtype_of(step.example)
    numpy_has_vectors = dtype == np.float32 or function not in ("sin", "cos")
    if dtype.kind != "f" or numpy_has_vectors and step.size > MOST_ONE_AT_A_TIME:
        raise NoForm
    formula = function + ("{f}({0})" if len(args) == 1 else "{f}({0}, {1})")
    return code.map(formula, args, [dtype] * len(args), dtype)


@form(*TESTS)
def _test(code: Lowering, step: Step, *args: Any) -> View:
    examples = [example_of(x) for x in step.args]
    dtype = np.result_type(*examples)
    if dtype.kind == "f" and all(np.asarray(x).dtype.kind != "f" for x in examples):
        raise NoForm  # int64 beside uint64
    return code.map(TESTS[step.op], args, [dtype] * len(args), bool)


@form(known.power)
def _power(code: Lowering, step: Step, x: Any, p: Any) -> Any:
    dtype, exponent = dtype_of(step.example), as_view(p)
    powers = FLOAT_POWERS if dtype.kind == "f" else POWERS
    if exponent.is_number and (formula := powers.get(exponent.buffer.contents)):
        return code.map(formula, [x], [dtype], dtype).broadcast(step.shape)
    return _one_at_a_time(code, step, x, p)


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


@form(*COMBINE)
def _reduction(code: Lowering, step: Step, x: View, *more: Any, **options: Any) -> View:
    if more or options.keys() - {"axis", "keepdims"} or not isinstance(x, View):
        raise NoForm
    axes = reduced_axes(example_of(step.args[0]), options.get("axis"))
    is_long = (step.op, step.dtype) == (known.sum, np.float32) and x.size > LONGEST_SUM * step.size
    result = code.reduce(x, axes, step.op, float if is_long else step.dtype)
    return code.converted(result, step.dtype).reshaped(step.shape)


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


def _first_position(extreme: Any, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    shape = [n if axis is None or i == axis % x.ndim else 1 for i, n in enumerate(x.shape)]
    order = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    is_extreme = known.equals_extreme(x, extreme(x, axis, keepdims=True))
    return np.where(is_extreme, order, x.size).min(axis, keepdims=keepdims)


written_as(known.argmax)(partial(_first_position, np.max))
written_as(known.argmin)(partial(_first_position, np.min))


@written_as(known.outer)
def _outer(a: Any, b: Any) -> Any:
    return a[:, None] * b


@form(known.require)
def _require(code: Lowering, step: Step, *values: Any, valid: Any, complain: Any) -> None:
    is_wrong = code.map("!{0}", [code.traced(step, valid, *values)], [bool], bool)
    code.in_numpy_if(is_wrong, step, values)
