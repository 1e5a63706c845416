"""C forms of the operations that compute: elementwise functions, reductions, products, solving."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.compiler.native.lowering import (
    FORMS,
    Lowering,
    NoForm,
    as_view,
    dtype_of,
    form,
    same_result,
)
from autograd.compiler.native.statements import Assignment, Loop, Product, Routine, View, new_array
from autograd.compiler.native.toolchain import core_count
from autograd.ops import known
from autograd.ops.reductions import count, reduced_axes
from autograd.program.program import Step, example_of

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

MOST_ONE_AT_A_TIME = 4096  # entries; for more in float32, NumPy's vector code is faster
SMALLEST_KERNEL_PRODUCT = 256  # multiplications; a smaller product is a plain loop
# NumPy's BLAS wins on very large products, and sooner if it has more cores than our two.
LARGEST_KERNEL_PRODUCT = 2**32 if core_count() <= 2 else 2**25
DEEPEST = 2048  # as in runtime.h
LARGEST_SOLVE = 32  # rows; LAPACK is faster on larger matrices


def _elementwise(formulas: dict[str, str]) -> Callable[..., View]:
    def lower(c: Lowering, step: Step, *args: Any, dtype: Any = None, **options: Any) -> View:
        dtype = dtype_of(step.example)
        for kinds, formula in formulas.items():
            if dtype.kind in kinds and not options and all(x is not None for x in args):
                return c.map(formula, args, [dtype] * len(args), dtype)
        raise NoForm

    return lower


def _one_at_a_time(function: str) -> Callable[..., View]:
    def lower(c: Lowering, step: Step, *args: Any) -> View:
        if step.dtype == np.float32 and step.size > MOST_ONE_AT_A_TIME:
            raise NoForm
        formula = function + ("{f}({0})" if len(args) == 1 else "{f}({0}, {1})")
        return _elementwise({"f": formula})(c, step, *args)

    return lower


def _test(formula: str) -> Callable[..., View]:
    def lower(c: Lowering, step: Step, *args: Any) -> View:
        examples = [example_of(x) for x in step.args]
        dtype = np.result_type(*examples)
        if dtype.kind == "f" and all(np.asarray(x).dtype.kind != "f" for x in examples):
            raise NoForm  # int64 beside uint64
        return c.map(formula, args, [dtype] * len(args), bool)

    return lower


FORMS.update({getattr(known, name): _elementwise(table) for name, table in FORMULAS.items()})
FORMS.update({getattr(known, name): _one_at_a_time(f) for name, f in ONE_AT_A_TIME.items()})
FORMS.update({getattr(known, name): _test(formula) for name, formula in TESTS.items()})


@form(known.power)
def _power(c: Lowering, step: Step, x: Any, p: Any) -> View:
    dtype, exponent = dtype_of(step.example), as_view(p)
    powers = FLOAT_POWERS if dtype.kind == "f" else POWERS
    if exponent.is_number and (formula := powers.get(exponent.buffer.contents)):
        return c.map(formula, [x], [dtype], dtype).broadcast(step.shape)
    return _one_at_a_time("pow")(c, step, x, p)


@form(known.where)
def _where(c: Lowering, step: Step, *args: Any) -> View:
    return c.map("{0} ? {1} : {2}", args, [bool, step.dtype, step.dtype], step.dtype)


@form(known.keep)
def _keep(c: Lowering, step: Step, x: Any, share: Any) -> View:
    formula = "{1} ? {0} : 0" if as_view(share).dtype == bool else "{1} == 0 ? 0 : {0} * {1}"
    return c.map(formula, [x, share], [step.dtype] * 2, step.dtype)


def _reduction(combine: str) -> Callable[..., View]:
    def lower(c: Lowering, step: Step, x: View, *more: Any, **options: Any) -> View:
        if more or options.keys() - {"axis", "keepdims"} or not isinstance(x, View):
            raise NoForm
        axes = reduced_axes(example_of(step.args[0]), options.get("axis"))
        return c.reduce(x, axes, combine, step.dtype).reshaped(step.shape)

    return lower


FORMS[known.sum], FORMS[known.prod] = _reduction("add"), _reduction("multiply")
FORMS[known.max], FORMS[known.min] = _reduction("maximum"), _reduction("minimum")
FORMS[known.any] = _reduction("or")


def written_as(op: Any) -> Callable[[Callable[..., Any]], None]:
    """Give an operation a C form by writing it with other operations."""

    def register(function: Callable[..., Any]) -> None:
        FORMS[op] = lambda c, step, *args, **options: same_result(
            step, c.traced(step, function, *args, **options)
        )

    return register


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


@written_as(known.outer)
def _outer(a: Any, b: Any) -> Any:
    return a[:, None] * b


@form(known.require)
def _require(c: Lowering, step: Step, *values: Any, valid: Any, complain: Any) -> None:
    is_wrong = c.map("!{0}", [c.traced(step, valid, *values)], [bool], bool)
    c.in_numpy_if(c.any(is_wrong), step, values)


@form(known.matmul)
def _matmul(c: Lowering, step: Step, a: View, b: View) -> View:
    a, b = as_view(a), as_view(b)
    a = a.reshaped((1, a.size)) if len(a.shape) == 1 else a
    b = b.reshaped((b.size, 1)) if len(b.shape) == 1 else b
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    matrices = math.prod(stack) if math.prod(b.shape[:-2]) > 1 else 1  # else a is one tall matrix
    a = a.broadcast(stack + a.shape[-2:])
    b = b.broadcast(stack + b.shape[-2:]) if matrices > 1 else b
    return _multiply(c, step, a, b, matrices, a.shape[-1]).reshaped(step.shape)


@form(known.einsum)
def _einsum(c: Lowering, step: Step, *operands: Any, spec: str, optimize: Any) -> View:
    """Lay all the operands along one set of axes. Then it is a product, or one loop and a sum."""
    left, output = spec.split("->")
    terms, views = left.split(","), [c.converted(x, step.dtype) for x in operands]
    letters = "".join(dict.fromkeys(output + "".join(terms)))
    length = dict.fromkeys(letters, 1)
    for term, view in zip(terms, views):
        length.update((letter, n) for letter, n in zip(term, view.shape) if n > 1)

    def along(view: View, term: str, order: str) -> View:
        return view.along([length[x] for x in order], [order.index(x) for x in term])

    summed = letters[len(output) :]
    if len(terms) == 2 and all(x in terms[0] and x in terms[1] for x in summed):
        stack, rows, columns = (
            "".join(x for x in output if (x in terms[0], x in terms[1]) == is_in)
            for is_in in ((True, True), (True, False), (False, True))
        )
        a = along(views[0], terms[0], stack + rows + summed)
        b = along(views[1], terms[1], stack + summed + columns)
        sizes = [math.prod(length[x] for x in group) for group in (stack, summed)]
        order = stack + rows + columns
        result = _multiply(c, step, a, b, *sizes).reshaped([length[x] for x in order])
        return along(result, order, output)
    if optimize and math.prod(length.values()) > 16 * max(step.size, *(x.size for x in views)):
        raise NoForm  # NumPy finds an order of products that does far less work
    return _sum_of_products(c, [along(*pair, letters) for pair in zip(views, terms)], step.shape)


def _sum_of_products(c: Lowering, factors: Sequence[View], shape: Sequence[int]) -> View:
    """Multiply arrays of one shape, and sum over the axes that come after those of `shape`."""
    dtype = factors[0].dtype
    if dtype == np.bool_:
        raise NoForm
    formula = " * ".join(f"{{{i}}}" for i in range(len(factors)))
    if math.prod(shape) == factors[0].size:
        return c.assign(new_array(factors[0].shape, dtype), formula, *factors).reshaped(shape)
    result = c.filled(shape, dtype, 0)
    c.assign(result.along(factors[0].shape, range(len(shape))), formula, *factors, combine="add")
    return result


def _multiply(c: Lowering, step: Step, a: View, b: View, matrices: int, depth: int) -> View:
    """a, as (matrices, rows, depth), times b, as (matrices, depth, columns)."""
    rows, columns = a.size // (matrices * depth), b.size // (matrices * depth)
    shape, work = (matrices, rows, columns), rows * depth * columns
    if step.op is known.matmul and work > LARGEST_KERNEL_PRODUCT:
        raise NoForm
    a = c.reshaped(c.converted(a, step.dtype), (matrices, rows, depth))
    b = c.reshaped(c.converted(b, step.dtype), (matrices, depth, columns))
    if columns == 1:  # as one row, the result fills the vectors of the loop that uses it
        a, b, shape = b.transposed((0, 2, 1)), a.transposed((0, 2, 1)), (matrices, 1, rows)
    is_dots = a.strides[2] == b.strides[1] == 1 and depth >= 32
    is_thin = depth == 1 or min(rows, columns) == 1 and not is_dots
    if step.dtype.kind != "f" or work < SMALLEST_KERNEL_PRODUCT or is_thin:
        both = [a.along((*shape, depth), (0, 1, 3)), b.along((*shape, depth), (0, 3, 2))]
        return _sum_of_products(c, both, shape)
    tile, is_whole = new_array(shape, step.dtype), depth <= DEEPEST
    result = new_array(shape, step.dtype) if is_whole else c.filled(shape, step.dtype, 0)
    store = Assignment(result, "{0}", [tile], None if is_whole else "add")
    c.statements.append(Loop(shape, [store], Product(a, b, tile)))
    return result


def _eliminate(c: Lowering, a: View, b: View | None = None) -> tuple[View, View, View]:
    """Gaussian elimination. Returns det a, a⁻¹ b, and a flag that says whether it failed."""
    n, m = a.shape[-1], b.shape[-1] if b else 0
    if n > LARGEST_SOLVE:
        raise NoForm
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2] if b else ())
    rows = new_array((*stack, n, n + m), float)
    det, failed = new_array(stack, float), new_array((), bool)
    c.copy(rows.moved(lambda x: x[..., :n]), a)
    solution = c.copy(rows.moved(lambda x: x[..., n:]), b) if b else rows
    c.statements.append(Routine("eliminate", [rows, det, failed], [det.size, n, m]))
    return det, solution, failed


def _or_numpy(c: Lowering, step: Step, args: Sequence[View], found: View, failed: View) -> View:
    result = c.filled(found.shape, step.dtype, found).reshaped(step.shape)
    c.in_numpy_if(failed, step, args, result)
    return result


@form(known.solve)
def _solve(c: Lowering, step: Step, a: View, b: View) -> View:
    _, solution, failed = _eliminate(c, a, b.reshaped((b.size, 1)) if len(b.shape) == 1 else b)
    return _or_numpy(c, step, [a, b], solution, failed)


@form(known.inv)
def _inv(c: Lowering, step: Step, a: View) -> View:
    _, inverse, failed = _eliminate(c, a, as_view(np.eye(a.shape[-1])))
    return _or_numpy(c, step, [a], inverse, failed)


@form(known.det)
def _det(c: Lowering, step: Step, a: View) -> View:
    det, _, failed = _eliminate(c, a)
    return _or_numpy(c, step, [a], det, failed)


@form(known.cofactors)
def _cofactors(c: Lowering, step: Step, a: View) -> View:
    det, inverse, failed = _eliminate(c, a, as_view(np.eye(a.shape[-1])))
    factors = [det.reshaped((*det.shape, 1, 1)), inverse.moved(np.matrix_transpose)]
    return _or_numpy(c, step, [a], c.map("{0} * {1}", factors, [float] * 2, float), failed)


@form(known.slogdet)
def _slogdet(c: Lowering, step: Step, a: View) -> tuple[View, ...]:
    det, _, failed = _eliminate(c, a)
    formulas, dtype = ("copysign(1, {0})", "log(fabs({0}))"), step.example[0].dtype
    results = tuple(c.map(formula, [det], [float], dtype) for formula in formulas)
    c.in_numpy_if(failed, step, [a], *results)
    return results


@form(known.cholesky)
def _cholesky(c: Lowering, step: Step, a: View) -> View:
    if (n := a.shape[-1]) > LARGEST_SOLVE:
        raise NoForm
    lower, failed = c.filled(a.shape, float, a), new_array((), bool)
    c.statements.append(Routine("cholesky", [lower, failed], [a.size // n**2, n]))
    return _or_numpy(c, step, [a], lower, failed)
