"""Choose the fastest NumPy call for each step, from its shapes and dtypes."""

from dataclasses import replace
from typing import Any

import numpy as np

from autograd.graph import Array, Operation, known
from autograd.ops.reductions import reduced_axes
from autograd.program.program import Program, Step, call, constant
from autograd.program.rewrites import checked_result
from autograd.program.source import function_of

SMALL_PRODUCT = 2**20  # multiplications; above it, dot loses by clearing its output first
SHORT_SUM = 1024  # terms; above it, keep the accuracy of NumPy's pairwise sum
FITS_IN_CACHE = 2**18  # entries
LARGEST_WHOLE_SOLVE = 64  # rows


def _plain_call(function: Any) -> Operation:
    return Operation(function.__name__, function, (None,), built_in=True)


def solve_in_halves(a: Array, b: Array) -> Any:
    """np.linalg.solve. If a quarter of a is 0, half of the unknowns can be found first."""
    top, bottom = slice(len(a) // 2), slice(len(a) // 2, None)
    for first, rest in (top, bottom), (bottom, top):
        if len(a) > LARGEST_WHOLE_SOLVE and not a[first, rest].any():
            x = np.empty(b.shape)
            x[first] = solve_in_halves(a[first, first], b[first])
            x[rest] = solve_in_halves(a[rest, rest], b[rest] - a[rest, first] @ x[first])
            return x
    return np.linalg.solve(a, b)


dot, take = _plain_call(np.ndarray.dot), _plain_call(np.ndarray.take)
argmax, view = _plain_call(np.ndarray.argmax), _plain_call(np.ndarray.view)


def choose_calls(program: Program) -> Program:
    choices = [product_as_dot, sum_as_dot, row_maximum, keep_by_bits, typed_number]
    choices += [one_hot_from_table, triangular_solve, checked_result]
    return program.rewrite(lambda step: next(filter(None, (c(step) for c in choices)), None))


def _suits_blas(step: Step) -> bool:
    return step.dtype in (np.float32, np.float64) and all(
        x.dtype == step.dtype and 1 <= len(x.shape) <= 2 and x.size for x in step.operands
    )


def product_as_dot(step: Step) -> Step | None:
    """dot starts sooner than matmul, and is seven times as fast on an outer product."""
    if step.op not in (known.matmul, known.outer) or not _suits_blas(step):
        return None
    a, b = step.args
    if step.op is known.outer:
        a, b = call(known.reshape, a, shape=(-1, 1)), call(known.reshape, b, shape=(1, -1))
    if 1 in (a.size, b.size):  # dot would skip a factor of 0, and lose a NaN
        return None
    if a.shape[-1] > 1 and step.size * a.shape[-1] > SMALL_PRODUCT:
        return None
    return replace(step, op=dot, args=(a, b), order=())


def sum_as_dot(step: Step) -> Step | None:
    """A short sum is quicker as a product with ones, and a mean as one with 1/n."""
    if step.op not in (known.sum, known.mean) or not _suits_blas(step):
        return None
    (x,) = step.args
    axes = reduced_axes(x.example, step.options["axis"])
    if len(axes) != 1 or x.shape[axes[0]] > SHORT_SUM:
        return None
    n = x.shape[axes[0]]
    weights = np.full(n, 1 / n if step.op is known.mean else 1, x.dtype)
    keepdims = step.options["keepdims"]
    if axes[0] == len(x.shape) - 1:
        return call(dot, x, constant(weights[:, None] if keepdims else weights))
    return call(dot, constant(weights[None] if keepdims else weights), x)


def keep_by_bits(step: Step) -> Step | None:
    """The integer trick in `keep`, in a form whose result can have a buffer."""
    if step.op is not known.keep or len(step.operands) != 2:
        return None
    x, mask = step.args
    if mask.dtype != np.bool_ or not x.shape or x.dtype.kind != "f" or x.dtype.itemsize > 8:
        return None
    bits = call(view, x, np.dtype(f"i{x.dtype.itemsize}"))
    kept = replace(call(known.multiply, bits, mask), order=step.order)
    return call(view, kept, x.dtype)


def triangular_solve(step: Step) -> Step | None:
    """NumPy takes n³ operations for a triangular matrix, such as a Cholesky factor. n² suffice."""
    if step.op is known.solve and step.dtype == np.float64 and _suits_blas(step):
        return replace(step, op=_plain_call(solve_in_halves), order=())
    return None


def one_hot_from_table(step: Step) -> Step | None:
    if step.op is not known.one_hot or step.shape[-1] ** 2 > FITS_IN_CACHE:
        return None
    return call(take, constant(np.eye(step.shape[-1], dtype=step.dtype)), step.args[0], 0)


def row_maximum(step: Step) -> Step | None:
    """A reduction pays for each row that it starts. argmax does not, and it finds NaN too."""
    if step.op is not known.max or len((x := step.args[0]).shape) != 2:
        return None
    if reduced_axes(x.example, step.options["axis"]) != (1,) or not 0 < x.shape[1] <= 32:
        return None
    starts = constant(np.arange(0, x.size, x.shape[1]).reshape(step.shape))
    columns = call(argmax, x, 1, keepdims=len(step.shape) == 2)
    return call(take, x, call(known.add, columns, starts))


def typed_number(step: Step) -> Step | None:
    """Convert a Python number once, not at each call. Only whole arrays get maximum's fast loop."""
    if not (step.op and step.op.built_in and isinstance(function_of(step), np.ufunc)):
        return None
    arrays = [x for x in step.operands if x.dtype is not None]
    if len(step.args) != 2 or len(arrays) != 1 or step.op in (known.power, known.ldexp):
        return None
    (x,) = arrays
    if not x.shape or x.dtype.kind != "f":
        return None
    is_small = x.size <= FITS_IN_CACHE and len(x.shape) <= 2  # an image may lie in another order
    shape = x.shape if is_small and step.op in (known.maximum, known.minimum) else ()

    def typed(number: Any) -> Step:
        if isinstance(number, Step):  # such as a learning rate, which many steps share
            return call(known.cast, number, dtype=x.dtype)
        return constant(np.full(shape, number, x.dtype))

    with np.errstate(over="ignore"):
        return replace(step, args=tuple(arg if arg is x else typed(arg) for arg in step.args))
