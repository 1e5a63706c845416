"""Hypothesis strategies, and a one-line property test for an operation. Needs the check extra."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import HealthCheck, given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

from autograd.check.gradcheck import assert_gradients
from autograd.graph import Array, Operation

__all__ = ["arrays", "axes", "broadcastable", "property_test", "shapes"]

Shape = tuple[int, ...]
Arrays = tuple[Array, ...]
GENERATORS = st.integers(0, 2**32).map(np.random.default_rng)
SEEDED = settings(derandomize=True, deadline=None, report_multiple_bugs=False)


def shapes(min_dims: int = 0, max_dims: int = 3) -> st.SearchStrategy[Shape]:
    """Small shapes, with sides of 1 to 3."""
    return array_shapes(min_dims=min_dims, max_dims=max_dims, max_side=3)


def arrays(
    shape: Shape | st.SearchStrategy[Shape] | None = None, low: float = -2.0, high: float = 2.0
) -> st.SearchStrategy[Array]:
    """Arrays of evenly random entries, which stay clear of kinks and ties."""
    chosen = shapes() if shape is None else st.just(shape) if isinstance(shape, tuple) else shape
    return st.builds(lambda shape, rng: rng.uniform(low, high, shape), chosen, GENERATORS)


def broadcastable(count: int, low: float = -2.0, high: float = 2.0) -> st.SearchStrategy[Arrays]:
    """Tuples of arrays whose shapes broadcast together."""
    return st.builds(
        lambda drawn, rng: tuple(rng.uniform(low, high, shape) for shape in drawn.input_shapes),
        mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=3),
        GENERATORS,
    )


def axes(ndim: int) -> st.SearchStrategy[Any]:
    """Values for a reduction's axis: None, one axis, or a tuple, with negative numbers too."""
    if ndim == 0:
        return st.sampled_from([None, ()])
    axis = st.integers(-ndim, ndim - 1)
    return st.none() | axis | st.lists(axis, unique_by=lambda i: i % ndim, max_size=ndim).map(tuple)


def property_test(
    f: Callable[..., Any],
    inputs: int | st.SearchStrategy[Any] | None = None,
    *,
    low: float = -2.0,
    high: float = 2.0,
    examples: int = 25,
    **options: Any,
) -> Callable[[], None]:
    """A seeded test of f's gradients. In a test file, write `test_cube = property_test(cube)`.

    inputs: how many broadcastable arrays f takes (by default, as many as it requires), or a
    strategy for its arguments. Other options, such as `order=2`, go to `gradcheck`.
    """
    if not isinstance(inputs, st.SearchStrategy):
        inputs = broadcastable(inputs or _required_inputs(f), low, high)

    @settings(SEEDED, max_examples=examples, suppress_health_check=[HealthCheck.too_slow])
    @given(inputs)
    def test(arguments: Any) -> None:
        __tracebackhide__ = True
        arguments = arguments if isinstance(arguments, tuple) else [arguments]
        assert_gradients(f, *arguments, **options)

    return test


def _required_inputs(f: Callable[..., Any]) -> int:
    if isinstance(f, Operation):
        return _required_inputs(f.forward) if f.joint or f.variadic else len(f.rules)
    if isinstance(f, np.ufunc):
        return f.nin
    parameters = inspect.signature(f).parameters.values()
    return sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
