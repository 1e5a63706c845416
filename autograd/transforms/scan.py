"""`scan`: a loop whose body is traced once."""

import operator
from functools import partial
from typing import Any

import numpy as np

from autograd.graph import Function, Value
from autograd.ops.plain import require
from autograd.support.arrays import real_array
from autograd.support.refusals import on_given_arguments
from autograd.support.trees import leaves, leaves_like, map_leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.draws import draw_ahead
from autograd.transforms.loops import run_loop, trace_step
from autograd.transforms.repeating import NeedsLoop, by_leaf, private_copy, trace_once
from autograd.transforms.tracing import Trace, is_python_float
from autograd.transforms.vmap import common_length, handed_back, visible


def scan(
    f: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each x along axis 0 of xs. Return the last carry and all y.

    f is traced once. If it has effects, or uses something that cannot be checked, it runs once for
    each step instead.

    Args:
        f: one step of the loop.
        init: the first carry. A carry keeps its nesting and its shapes.
        xs: arrays to go through, perhaps in lists, tuples and dicts.
        length: the number of steps, if there is no xs.
        reverse: start at the last x. Each y still stands at the place of its x.

    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    sliced = [_as_array(x, "xs") for x in leaves(xs)]
    length, reverse = _length(sliced, length), bool(reverse)
    try:
        carry, ys, results = _traced(f, init, rebuild(xs, sliced), length, reverse)
    except NeedsLoop as reason:
        steps = range(length)[:: -1 if reverse else 1]
        with on_given_arguments():
            carry, ys, results = _looped(f, init, rebuild(xs, sliced), steps, reason.traced)
    return rebuild((carry, ys), handed_back(results, leaves(init), leaves((init, xs))))  # type: ignore[no-any-return]


def _looped(f: Function, init: Any, xs: Any, steps: range, first: Trace | None) -> Any:
    """The nesting of the carry and of y, and then all their leaves."""
    # On Python's own bool, ~ gives a negative number.
    carry = map_leaves(lambda c: np.bool_(c) if type(c) is bool else private_copy(c), init)
    ys: list[Any] = []
    for t in steps:
        x = rebuild(xs, [private_copy(array[t]) for array in leaves(xs)])
        if first and not ys:
            pairs = zip(leaves((carry, x)), first.program.inputs)
            carry, y = first.replay(*(_in_dtype(_as_array(v, "init"), s.dtype) for v, s in pairs))
            carry = rebuild(init, carry)
        else:
            carry, y = _pair(f(carry, x))
        ys.append(map_leaves(private_copy, y))  # the next step may assign to it, as its carry
    stacks = map(np.stack, by_leaf("scan", ys[:: steps.step]))
    return carry, ys[0], [*(_as_array(c, "a carry") for c in leaves(carry)), *stacks]


def _traced(f: Function, init: Any, xs: Any, length: int, reverse: bool) -> Any:
    """The same as `_looped`, by one operation."""
    given, sliced = leaves((init, xs)), leaves(xs)

    def step(carry: list[Tensor], x: list[Tensor]) -> Any:
        new, y = _pair(f(rebuild(init, carry), rebuild(xs, x)))
        carried = leaves_like(init, new, "the carry that f returns, like init,")
        if len(leaves(new)) != len(carry):  # a None has become an array, or the other way
            raise NeedsLoop
        carried = list(map(_like, carried, carry))
        for first, c in zip(leaves(init), carried):
            if type(first) is int and c.dtype.kind == "i":
                require(c, valid=_is_far_from_overflow, complain=_ask_for_the_loop)
        return carried, y

    # As in NumPy, a Python number takes the float dtype of the arrays that it meets.
    typed = [x.dtype for x in given if hasattr(x, "dtype") and not is_python_float(x)]
    usual = np.result_type(1.0, *(dtype for dtype in typed if dtype.kind == "f"))
    dtypes = [usual if is_python_float(c) else _as_array(c, "init").dtype for c in leaves(init)]
    while True:  # if the first step widens a carry, as from int to float, start with that dtype
        carry = [_in_dtype(_as_array(c, "init"), dtype) for c, dtype in zip(leaves(init), dtypes)]
        traced = trace_once([f], length, partial(trace_step, step, carry, sliced, reverse))
        before, dtypes = dtypes, [c.dtype for c in traced.program.outputs[: len(carry)]]
        if dtypes == before:
            break
        for i, c in enumerate(leaves(init)):
            if type(c) is int and before[i].kind != "f" and dtypes[i].kind == "f":
                dtypes[i] = usual

    sliced += draw_ahead(traced.program, len(carry) + len(sliced), length, reverse)
    carry, sliced = map_leaves(visible, (carry, sliced))
    return init, traced.nesting[1], run_loop(traced, carry, sliced, length, reverse)


def _is_far_from_overflow(n: Value) -> Value:
    """Python's int has no limit. Here it has 64 bits, enough for the product of two of these."""
    return (n > -(2**31)) & (n < 2**31)


def _ask_for_the_loop(n: Value) -> None:
    raise NeedsLoop


def _pair(result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("under scan, f must return a pair (carry, y), in which y may be None")
    return result


def _as_array(x: Any, what: str) -> Value:
    if type(x) is int and not -(2**63) <= x < 2**63:
        raise OverflowError(f"{what} of scan is too large for an array of int: start from a float")
    return x if isinstance(x, Tensor) else real_array(x, f"{what} of scan", copy=None)


def _in_dtype(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else x.astype(dtype)


def _length(sliced: list[Value], length: int | None) -> int:
    if any(not x.ndim for x in sliced):
        raise ValueError("xs holds a single number: turn a list into an array, or write length=")
    if length is None and not sliced:
        raise ValueError("scan needs xs, or the number of steps as length=")
    if length is not None and operator.index(length) < 0:
        raise ValueError(f"the length of a scan cannot be {length}: it must be 0 or more")
    return common_length(sliced + ([] if length is None else [range(length)]), "scan")


def _like(new: Value, old: Tensor) -> Value:
    """The new carry, in the old one's dtype or a wider one."""
    array = _as_array(new, "a carry")
    if array.shape != old.shape:
        change = f"a carry's shape from {old.shape} to {array.shape}"
        raise ValueError(f"under scan, f changed {change}: give init the shape that f returns")
    is_number = type(new) in (int, float)
    return _in_dtype(array, np.result_type(old.dtype, new if is_number else array.dtype))
