"""C forms of matrix products, einsum and small linear algebra."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.graph import known
from autograd.program.program import Step

from .lowering import Lowering, NoForm, as_view, form
from .statements import Assignment, Loop, Product, Routine, View, new_array
from .toolchain import core_count, defined

SMALLEST_KERNEL_PRODUCT = 256  # multiplications; a smaller product is a plain loop
# NumPy's BLAS wins on very large products, and sooner if it has more cores than our two.
LARGEST_KERNEL_PRODUCT = 2**32 if core_count() <= 2 else 2**25
DEEPEST = defined("DEEPEST")
LARGEST_SOLVE = 32  # rows; LAPACK is faster on larger matrices


@form(known.matmul)
def _matmul(code: Lowering, step: Step, a: View, b: View) -> View:
    a, b = as_view(a), as_view(b)
    a = a.reshaped((1, a.size)) if len(a.shape) == 1 else a
    b = b.reshaped((b.size, 1)) if len(b.shape) == 1 else b
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    matrices = math.prod(stack) if math.prod(b.shape[:-2]) > 1 else 1  # else a is one tall matrix
    a = a.broadcast(stack + a.shape[-2:])
    b = b.broadcast(stack + b.shape[-2:]) if matrices > 1 else b
    return _multiply(code, step, a, b, matrices, a.shape[-1]).reshaped(step.shape)


@form(known.einsum)
def _einsum(code: Lowering, step: Step, *operands: Any, spec: str, optimize: Any) -> View:
    """Lay all the operands along one set of axes. Then it is a product, or one loop and a sum."""
    left, output = spec.split("->")
    terms, views = left.split(","), [code.converted(x, step.dtype) for x in operands]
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
        result = _multiply(code, step, a, b, *sizes).reshaped([length[x] for x in order])
        return along(result, order, output)
    if optimize and math.prod(length.values()) > 16 * max(step.size, *(x.size for x in views)):
        raise NoForm  # NumPy finds an order of products that does far less work
    return _sum_of_products(code, [along(*pair, letters) for pair in zip(views, terms)], step.shape)


def _sum_of_products(code: Lowering, factors: Sequence[View], shape: Sequence[int]) -> View:
    """Multiply arrays of one shape, and sum over the axes that come after those of `shape`."""
    dtype = factors[0].dtype
    if dtype == np.bool_:
        raise NoForm
    formula = " * ".join(f"{{{i}}}" for i in range(len(factors)))
    if math.prod(shape) == factors[0].size:
        return code.assign(new_array(factors[0].shape, dtype), formula, *factors).reshaped(shape)
    is_long = dtype == np.float32 and factors[0].size > DEEPEST * math.prod(shape)
    result = code.filled(shape, float if is_long else dtype, 0)  # float32 would lose digits
    target = result.along(factors[0].shape, range(len(shape)))
    code.assign(target, formula, *factors, combine=known.sum)
    return code.converted(result, dtype)


def _multiply(code: Lowering, step: Step, a: View, b: View, matrices: int, depth: int) -> View:
    """a, as (matrices, rows, depth), times b, as (matrices, depth, columns)."""
    rows, columns = a.size // (matrices * depth), b.size // (matrices * depth)
    shape, work = (matrices, rows, columns), rows * depth * columns
    if step.op is known.matmul and work > LARGEST_KERNEL_PRODUCT:
        raise NoForm
    a = code.reshaped(code.converted(a, step.dtype), (matrices, rows, depth))
    b = code.reshaped(code.converted(b, step.dtype), (matrices, depth, columns))
    if columns == 1:  # as one row, the result fills the vectors of the loop that uses it
        a, b, shape = b.transposed((0, 2, 1)), a.transposed((0, 2, 1)), (matrices, 1, rows)
    is_dots = a.strides[2] == b.strides[1] == 1 and depth >= 32 and rows * columns > 1
    is_thin = depth == 1 or min(rows, columns) == 1 and not is_dots
    if step.dtype.kind != "f" or work < SMALLEST_KERNEL_PRODUCT or is_thin:
        both = [a.along((*shape, depth), (0, 1, 3)), b.along((*shape, depth), (0, 3, 2))]
        return _sum_of_products(code, both, shape)
    tile, is_whole = new_array(shape, step.dtype), depth <= DEEPEST
    result = new_array(shape, step.dtype) if is_whole else code.filled(shape, float, 0)
    store = Assignment(result, "{0}", [tile], None if is_whole else known.sum)
    code.statements.append(Loop(shape, [store], Product(a, b, tile)))
    return code.converted(result, step.dtype)


def _eliminate(code: Lowering, a: View, b: View | None = None) -> tuple[View, View, View]:
    """Gaussian elimination. Returns det a, a⁻¹ b, and a flag that says whether it failed."""
    n, m = a.shape[-1], b.shape[-1] if b else 0
    if n > LARGEST_SOLVE:
        raise NoForm
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2] if b else ())
    rows = new_array((*stack, n, n + m), float)
    det, failed = new_array(stack, float), new_array((), bool)
    code.copy(rows.part([..., slice(n)]), a)
    solution = code.copy(rows.part([..., slice(n, None)]), b) if b else rows
    code.statements.append(Routine("eliminate", [rows, det, failed], [det.size, n, m]))
    return det, solution, failed


def _or_numpy(code: Lowering, step: Step, args: Sequence[View], found: View, failed: View) -> View:
    result = code.filled(found.shape, step.dtype, found).reshaped(step.shape)
    code.in_numpy_if(failed, step, args, result)
    return result


@form(known.solve, known.inv)
def _solve(code: Lowering, step: Step, a: View, *given: View) -> View:
    b = given[0] if given else as_view(np.eye(a.shape[-1]))
    _, solution, failed = _eliminate(code, a, b.reshaped((b.size, 1)) if len(b.shape) == 1 else b)
    return _or_numpy(code, step, [a, *given], solution, failed)


@form(known.det)
def _det(code: Lowering, step: Step, a: View) -> View:
    det, _, failed = _eliminate(code, a)
    return _or_numpy(code, step, [a], det, failed)


@form(known.cofactors)
def _cofactors(code: Lowering, step: Step, a: View) -> View:
    det, inverse, failed = _eliminate(code, a, as_view(np.eye(a.shape[-1])))
    factors = [det.reshaped((*det.shape, 1, 1)), inverse.moved(np.matrix_transpose)]
    return _or_numpy(code, step, [a], code.map("{0} * {1}", factors, [float] * 2, float), failed)


@form(known.slogdet)
def _slogdet(code: Lowering, step: Step, a: View) -> tuple[View, ...]:
    det, _, failed = _eliminate(code, a)
    formulas, dtype = ("copysign(1, {0})", "log(fabs({0}))"), step.example[0].dtype
    results = tuple(code.map(formula, [det], [float], dtype) for formula in formulas)
    code.in_numpy_if(failed, step, [a], *results)
    return results


@form(known.cholesky)
def _cholesky(code: Lowering, step: Step, a: View) -> View:
    if (n := a.shape[-1]) > LARGEST_SOLVE:
        raise NoForm
    lower, failed = code.filled(a.shape, float, a), new_array((), bool)
    code.statements.append(Routine("cholesky", [lower, failed], [a.size // n**2, n]))
    return _or_numpy(code, step, [a], lower, failed)
