"""Every printed formula is true. The text is read back and compared with the engine's numbers."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from autograd import explain
from autograd.explain.recording.rules import TEXTBOOK
from autograd.graph import known
from tests.cases.operations import CASES, STATEMENTS, NumPyWords, programs, scalar
from tests.explain.helpers import assert_code_equals_backward, assert_true, loss_of

MODES = [{}, {"simplify": False}, {"style": "index"}]
# Only rules use these. They give 0 for 1 / 0, where the printed quotient is infinite.
ZERO_FOR_ONE_OVER_ZERO = ("divide_or_zero", "unit_vector")


def with_ties_and_zeros(args):
    return [np.round(x) for x in args]


def assert_true_of_operation(name, f, args, modes):
    for values in [args] + [with_ties_and_zeros(args)] * (name not in ZERO_FOR_ONE_OVER_ZERO):
        with np.errstate(all="ignore"):
            loss = loss_of(scalar(f), values)
        for mode in modes if np.isfinite(loss.data) else ():
            assert_true(explain(loss, **mode))


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=1)
@given(st.data())
def test_every_operation(name, data):
    assert_true_of_operation(name, *data.draw(CASES[name]), MODES[:1])


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=1 + settings().max_examples // 8)
@given(st.data())
def test_every_operation_in_every_form(name, data):
    from latex2mathml.converter import convert

    f, args = data.draw(CASES[name])
    assert_true_of_operation(name, f, args, MODES)
    d = assert_code_equals_backward(scalar(f), args)
    assert "∂L/∂x0" in str(d) and "_rule" not in str(d)
    for formula in re.findall(r"\$(.+?)\$", d.markdown()):
        assert "\\" not in "".join(ElementTree.fromstring(convert(formula)).itertext())


def assert_true_on_fresh_inputs(f, args, modes):
    """The formulas are derived at one point, and must hold at another that has ties and zeros."""
    here, there = loss_of(f, args), loss_of(f, with_ties_and_zeros(args))
    for mode in modes:
        d = explain(here, **mode)
        assert_true(d)
        assert_true(d, explain(there, **mode))


@pytest.mark.parametrize("number", range(len(STATEMENTS)))
def test_every_kind_of_statement(number):
    def f(a, b):
        first = STATEMENTS[number](NumPyWords, a, b)
        return np.sum(np.cos(STATEMENTS[-1 - number](NumPyWords, first, a)) * first)

    rng = np.random.default_rng(number)
    args = rng.uniform(-2, 2, (3, 3)), rng.uniform(-2, 2, 3)
    assert_true_on_fresh_inputs(f, args, [MODES[0], MODES[1 + number % 2]])


@given(programs())
def test_generated_programs(program):
    assert_true_on_fresh_inputs(*program, MODES[:1])
    assert_code_equals_backward(*program)


@pytest.mark.slow
@settings(max_examples=3 * settings().max_examples)
@given(programs())
def test_many_generated_programs_in_every_form(program):
    assert_true_on_fresh_inputs(*program, MODES)
    assert_code_equals_backward(*program)


ROWS, LABELS = np.arange(3), np.array([2, 0, 2])


def square(a):
    return np.broadcast_to(a, (3, 3))


# What the simplifier works on: quotients, powers, sums along axes, and axes of length 1.
ALGEBRA = [
    lambda a, b: (a + b) * (a - b),
    lambda a, b: (1 - a) * b + a * b,
    lambda a, b: a / (2 + np.sin(b)) * (2 + np.sin(b)),
    lambda a, b: -a / 3 - 2.5 * b,
    lambda a, b: (1 + a**2) ** -1.5 * b,
    lambda a, b: np.log(1 + np.exp(a)),
    lambda a, b: 1 / (1 + np.exp(-a)),
    lambda a, b: np.exp(square(a)) / np.exp(square(a)).sum(1, keepdims=True),
    lambda a, b: np.log(np.exp(square(a)).sum(0)),
    lambda a, b: (a - square(a).mean(0)) / np.sqrt(square(a).var(0) + 0.25),
    lambda a, b: square(a).sum(1) * b,
    lambda a, b: square(a).mean(1, keepdims=True) - b,
    lambda a, b: square(a).max(1)[:, None] * b,
    lambda a, b: square(a).min(0, keepdims=True),
    lambda a, b: (a * b).sum() / 9,
    lambda a, b: a.T * b,
    lambda a, b: square(a) @ square(b)[0] / 3,
    lambda a, b: square(b)[:, 1] @ square(a).T / 3,
    lambda a, b: square(a)[:, :1].T @ square(b) @ square(a)[:, :1] / 9,
    lambda a, b: np.outer(square(a)[2], square(b).sum(1)) / 3,
    lambda a, b: square(a)[ROWS, LABELS],
    lambda a, b: np.trace(square(a) @ square(b)) / 9,
    lambda a, b: np.linalg.norm(square(a) + 0.25) ** 2 / 9,
    lambda a, b: np.maximum(a, b) * (a - b) * -b,
    lambda a, b: np.linalg.solve(np.tanh(square(a)) + 4 * np.eye(3), square(b)[0]),
    lambda a, b: np.linalg.slogdet(np.tanh(square(a)) - 4 * np.eye(3))[1],
    lambda a, b: np.einsum("ij,kj->ik", -2 * square(a), square(b) / 9),
    lambda a, b: square(a)[LABELS] * square(b)[::-1] + square(a)[LABELS - 1],
    lambda a, b: square(a)[:, :1] * square(a)[:, 1:].sum(1, keepdims=True),
    lambda a, b: np.convolve(square(a)[1], square(b)[1:, 0])[1:] / 2,
    lambda a, b: np.correlate(square(a).ravel()[2:7], square(b)[2]) / 3,
    lambda a, b: sliding_window_view(square(a) + b, (2, 2)).mean((2, 3)).sum(0)[[0, 1, 1]],
    lambda a, b: np.log(known.softmax(square(a), axis=0)[LABELS, ROWS]) / np.sqrt(3),
    lambda a, b: np.exp(square(a)[ROWS, LABELS]) / np.exp(square(a)).sum(1),
    lambda a, b: np.log(known.softmax(square(a)[:, :1], axis=0)[2, 0]),
]


def assert_true_of_random_algebra(seed, modes):
    rng = np.random.default_rng(seed)
    shapes = [(), (1,), (3,), (3, 1), (1, 3), (3, 3), (3, 3)]
    args = [rng.uniform(-1.5, 1.5, shapes[i]) for i in rng.integers(len(shapes), size=2)]
    choices = [seed % len(ALGEBRA), *rng.integers(len(ALGEBRA), size=3)]
    others, is_named = rng.integers(2 + np.arange(4)), rng.random(4) < 0.4

    def f(*values):
        for i, choice in enumerate(choices):
            new = ALGEBRA[choice](values[-1], values[others[i]])
            values += (new.named(f"v{i}") if is_named[i] else new,)
        return np.sum(np.sin(values[-1])) + np.mean(values[-2] * values[0])

    assert_true_on_fresh_inputs(f, args, modes)


@pytest.mark.parametrize("seed", range(len(ALGEBRA)))
def test_random_algebra(seed):
    assert_true_of_random_algebra(seed, MODES[:1])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 100 + len(ALGEBRA) * settings().max_examples // 8))
def test_random_algebra_in_the_other_forms(seed):
    assert_true_of_random_algebra(seed, MODES[1:])


def test_the_reader_notices_a_false_formula():
    d = explain(loss_of(lambda x: np.sum(np.sin(x) * x), [np.array([1.0, 2.0])]))
    line = d._sheet.backward[-1]
    line.right = line.right.args[0]
    with pytest.raises(AssertionError, match="Not equal"):
        assert_true(d)


@pytest.mark.parametrize("op", TEXTBOOK, ids=lambda op: op.name)
def test_textbook_forms_equal_their_operations(op):
    code = getattr(TEXTBOOK[op], "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ["x"]
    rng = np.random.default_rng(0)
    options = {name: x for name, x in {"axis": (1,), "order": "F"}.items() if name in names}
    args = [rng.integers(1, 4, (2, 3)) / 2 for name in names if name not in options]
    np.testing.assert_allclose(TEXTBOOK[op](*args, **options), op(*args, **options), atol=1e-15)
