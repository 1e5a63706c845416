"""`scan`: a loop whose body is traced once."""

import operator
from typing import Any

import numpy as np

from autograd.graph import Value
from autograd.support.arrays import real_array
from autograd.support.trees import leaves, leaves_like, rebuild
from autograd.tensor import Tensor
from autograd.transforms.draws import draw_ahead
from autograd.transforms.loops import run_loop, trace_step
from autograd.transforms.randomness import no_plain_draws
from autograd.transforms.tracing import is_python_float
from autograd.transforms.transformed import Function
from autograd.transforms.vmap import common_length, handed_back, visible


def scan(
    f: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each x along axis 0 of xs. Return the last carry and all y.

    The carry starts as init, and keeps its nesting and its shapes. With no xs, give the length.
    With reverse, the loop starts at the last x; each y still stands at the place of its x.
    """
    given = leaves((init, xs))
    sliced = [_as_array(x, "xs") for x in leaves(xs)]
    length, reverse = _length(sliced, length), bool(reverse)

    def step(carry: list[Tensor], x: list[Tensor]) -> Any:
        result = f(rebuild(init, carry), rebuild(xs, x))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("under scan, f must return a pair (carry, y), in which y may be None")
        carried = leaves_like(init, result[0], "the carry that f returns, like init,")
        return list(map(_like, carried, carry)), result[1]

    # As in NumPy, a Python number takes the float dtype of the arrays that it meets.
    typed = [x.dtype for x in given if hasattr(x, "dtype") and not is_python_float(x)]
    usual = np.result_type(1.0, *(dtype for dtype in typed if dtype.kind == "f"))
    dtypes = [usual if is_python_float(c) else _as_array(c, "init").dtype for c in leaves(init)]
    while True:  # if the first step widens a carry, as from int to float, start with that dtype
        carry = [_in_dtype(_as_array(c, "init"), dtype) for c, dtype in zip(leaves(init), dtypes)]
        with no_plain_draws("scan", f):
            traced = trace_step(step, carry, sliced, reverse)
        before, dtypes = dtypes, [c.dtype for c in traced.program.outputs[: len(carry)]]
        if dtypes == before:
            break
        for i, c in enumerate(leaves(init)):
            if type(c) is int and before[i].kind != "f" and dtypes[i].kind == "f":
                dtypes[i] = usual

    sliced += draw_ahead(traced.program, len(carry) + len(sliced), length, reverse)
    results = run_loop(
        traced, list(map(visible, carry)), list(map(visible, sliced)), length, reverse
    )
    return rebuild((init, traced.nesting[1]), handed_back(results, [], given))  # type: ignore[no-any-return]


def _as_array(x: Any, what: str) -> Value:
    return x if isinstance(x, Tensor) else real_array(x, f"{what} of scan", copy=None)


def _in_dtype(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else x.astype(dtype)


def _length(sliced: list[Value], length: int | None) -> int:
    if any(not x.ndim for x in sliced):
        raise ValueError(
            "scan goes along axis 0 of each array in xs, but xs holds a single number. Turn a list "
            "of steps into an array first; to give only the number of steps, write length=."
        )
    if length is None and not sliced:
        raise ValueError("scan needs xs, or the number of steps as length=")
    if length is not None and operator.index(length) < 0:
        raise ValueError(f"the length of a scan cannot be {length}: it must be 0 or more")
    return common_length(sliced + ([] if length is None else [range(length)]), "scan")


def _like(new: Value, old: Tensor) -> Value:
    """The new carry, in the old one's dtype or a wider one."""
    dtype = np.result_type(
        old.dtype, new if type(new) in (int, float) else _as_array(new, "a carry").dtype
    )
    new = _as_array(new, "a carry")
    if new.shape != old.shape:
        raise ValueError(
            f"under scan, f changed a carry's shape from {old.shape} to {new.shape}: give init "
            "the shape that f returns"
        )
    return _in_dtype(new, dtype)
