"""Random calls against NumPy, SciPy and finite differences, and that no operation goes untested."""

import math
import re

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.sparse
import scipy.special
import scipy.stats
from hypothesis import given, note, settings, strategies as st

import autograd as ag
from autograd import Tensor
from autograd.backprop import history
from autograd.graph import REGISTRY, known
from autograd.ops import plain
from autograd.ops.rare.creation import CREATING
from autograd.scipy import linalg, signal, special, stats
from tests.cases.operations import CASES, OPERATIONS
from tests.cases.random_calls import CALLS, Draw
from tests.ops.test_operations import case_with, operations_in

OURS = {"linalg": linalg, "signal": signal, "special": special, "stats": stats}
OURS["sparse"] = scipy.sparse
THEIRS = {name: getattr(scipy, name) for name in OURS}


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def weighted(result):
    """One number that depends unevenly on every entry of the result."""
    entries = np.concatenate([np.ravel(part) for part in parts(result)])
    return np.sum(entries * np.cos(np.arange(entries.size)))


def check(draw, orders):
    expected = parts(draw.run(THEIRS))
    note(f"shapes and options: {[getattr(x, 'shape', x) for x in draw.made]}")
    found = parts(draw.run(OURS, [Tensor(x, requires_grad=True) for x in draw.inputs]))
    for ours, theirs in zip(found, expected, strict=True):
        value = ours.data if isinstance(ours, Tensor) else ours
        assert np.isfinite(theirs).all()
        np.testing.assert_allclose(value, theirs, rtol=1e-10, atol=1e-12, strict=True)

    def f(inputs):
        return weighted(draw.run(OURS, inputs))

    def reference(inputs):
        return weighted(draw.run(THEIRS, inputs))

    for order in range(orders):  # each is the slope of the one before, along a random line
        line = [draw.rng.normal(size=x.shape) for x in draw.inputs]

        def slope(inputs, f=f, line=line):
            return sum(np.sum(d * g) for d, g in zip(line, ag.grad(f)(inputs), strict=True))

        up, down = (
            [np.asarray(x + h * d) for x, d in zip(draw.inputs, line)] for h in (1e-6, -1e-6)
        )
        difference = (reference(up) - reference(down)) / 2e-6
        assert slope(draw.inputs) == pytest.approx(difference, 1e-5, 1e-6), f"order {order + 1}"
        f = reference = slope


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("orders", "times"),
    [(1, 0.5), pytest.param(2, 1.5, marks=pytest.mark.slow)],
    ids=["first", "second"],
)
def test_values_and_derivatives(call, orders, times):
    @settings(max_examples=math.ceil(times * settings().max_examples))
    @given(st.integers(0, 2**32))  # one seed: to draw each choice through Hypothesis is much slower
    def test(seed):
        check(Draw(call, seed), orders)

    test()


def operations_of(call):
    """The operations that the call records, in its value or in its gradient."""
    draw = Draw(call, seed=0)
    draw.run(THEIRS)
    inputs = [Tensor(x, requires_grad=True) for x in draw.inputs]
    total = weighted(draw.run(OURS, inputs)) ** 2
    results = [total, *ag.gradients(total, inputs, create_graph=True)]
    return {node.op for node in history(x.node for x in results if isinstance(x, Tensor))}


def test_every_operation_has_a_property_test():
    tested = set().union(
        *map(operations_of, CALLS), *(operations_in(case_with(op)) for op in OPERATIONS)
    )
    assert [name for name, op in vars(known).items() if any(op.rules) and op not in tested] == []


def test_every_numpy_and_scipy_function_has_a_property_test():
    text = " ".join(CALLS)
    tested = {
        eval(name, {"np": np, **THEIRS}) for name in re.findall(r"\b(?:np|special)\.[\w.]+", text)
    }
    tested |= {
        getattr(module, name, None) for name in CASES for module in (np.linalg, np.ndarray, np)
    }
    tested |= {
        getattr(np.ufunc, name)
        for name in re.findall(r"\.(reduce|accumulate|reduceat|outer|at)\b", text)
    }
    no_gradient = {*plain.PIECEWISE_CONSTANT, *plain.FINDING, *plain.SHAPE_ONLY, *plain.NEW_LIKE}
    no_gradient |= {*CREATING, scipy.special.gammasgn}
    assert [f for f in REGISTRY if f not in tested | no_gradient] == []


def test_every_distribution_has_a_property_test():
    assert stats.OURS.keys() - set(re.findall(r"stats\.(\w+)", " ".join(CALLS))) == set()
