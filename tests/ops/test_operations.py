"""Every operation against NumPy or its definition, finite differences and PyTorch."""

import itertools

import numpy as np
import pytest
from hypothesis import find, given, settings

import autograd as ag
import autograd.ops.rare.special
from autograd import Tensor
from autograd.backprop import history
from autograd.graph import known
from autograd.strategies import property_test
from tests.cases.operations import (
    CASE_NAMES,
    CASES,
    assert_all_close,
    backward_gradients,
    programs,
    scalar,
)
from tests.cases.references import ALONG_ROWS, ENTRYWISE, OTHERS


def check_value_and_inputs(f, args, dtype):
    args = [x.astype(dtype) for x in args]
    tensors = [Tensor(x, requires_grad=True) for x in args]
    out, expected = f(*tensors), np.asarray(f(*args))
    assert_all_close([out.data], [expected], 20 * np.finfo(dtype).eps)

    upstream = np.ones(out.shape)
    out.backward(upstream)
    assert (upstream == 1).all()
    for tensor, x in zip(tensors, args):
        np.testing.assert_array_equal(tensor.data, x, strict=True)
        assert (tensor.grad.shape, tensor.grad.dtype) == (x.shape, dtype)
        assert tensor.grad.flags.writeable and tensor.grad.flags.owndata


def check_with_central_differences(f, args):
    """The first and second derivatives along a line. This shares no code with the checker."""
    f, rng = scalar(f), np.random.default_rng(0)
    direction = [rng.normal(size=x.shape) for x in args]

    def moved(h):
        return [np.asarray(x + h * d) for x, d in zip(args, direction)]

    def slope(h):
        return sum(np.sum(g * d) for g, d in zip(backward_gradients(f, moved(h)), direction))

    bend = ag.grad(ag.grad(lambda h: f(*(x + h * d for x, d in zip(args, direction)))))(0.0)
    assert slope(0) == pytest.approx((f(*moved(1e-6)) - f(*moved(-1e-6))) / 2e-6, 1e-5, 1e-6)
    assert bend == pytest.approx((slope(1e-6) - slope(-1e-6)) / 2e-6, 1e-5, 1e-6)


@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives(name):
    @given(CASES[name])  # drawing costs more than checking, so each example gets every check
    def check(case):
        check_value_and_inputs(*case, np.float64)
        check_value_and_inputs(*case, np.float32)
        check_with_central_differences(*case)

    check()


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_checker_passes_every_entry_of_two_derivatives(name):
    cases = CASES[name].map(lambda case: (case[0], *case[1]))
    property_test(lambda f, *args: f(*args), cases, order=2, examples=settings().max_examples)()


@pytest.mark.parametrize("name", ENTRYWISE)
def test_our_entrywise_operations_equal_their_definitions(name):
    definition = ENTRYWISE[name]
    for numbers in itertools.product([-2.5, 0.0, 0.3, 1.0], repeat=definition.__code__.co_argcount):
        try:
            expected = definition(*numbers)
        except (ValueError, ZeroDivisionError):  # outside the domain
            continue
        found = getattr(known, name)(*map(np.array, numbers))
        assert float(found) == pytest.approx(float(expected), rel=1e-13), numbers


@pytest.mark.parametrize("name", ALONG_ROWS)
@pytest.mark.parametrize("axis", [0, 1])
def test_our_operations_along_an_axis_equal_their_definitions(name, axis):
    x = np.array([[0.5, -2, 3], [0, 1.5, 0], [4, 4, -1], [1, 2, 0.25]])
    options = {"keepdims": True} if name == "logsumexp" else {}
    found = getattr(known, name)(x, axis=(axis,), **options)
    expected = np.apply_along_axis(lambda row: ALONG_ROWS[name](row.tolist()), axis, x)
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15, strict=True)


@pytest.mark.parametrize("name", OTHERS)
def test_our_other_operations_equal_results_worked_out_by_hand(name):
    inputs, options, expected = OTHERS[name]
    found = getattr(known, name)(*map(np.array, inputs), **options)
    np.testing.assert_allclose(found, expected, atol=1e-14)


def operations_in(case):
    f, args = case
    return {node.op for node in history([f(*(Tensor(x, True) for x in args)).node])}


def case_with(op):
    """An example in which the operation has a gradient worth spoiling."""

    def is_lively(case):
        f, args = case
        return op in operations_in(case) and all(
            g.any() for g in backward_gradients(scalar(f), args)
        )

    name = CASE_NAMES.get(op.name, op.name)
    strategy = CASES[name] | CASES["pad by copying"] if name == "pad" else CASES[name]
    return find(strategy, is_lively, settings=settings(max_examples=500, phases=["generate"]))


@pytest.mark.slow
@settings(max_examples=100)
@given(programs())
def test_programs_agree_with_pytorch(torch, program):
    f, args = program
    theirs = [torch.tensor(x, requires_grad=True) for x in args]
    loss = f(*theirs, words=torch)
    expected = torch.autograd.grad(loss, theirs, materialize_grads=True)
    with np.errstate(all="ignore"):
        assert f(*args) == pytest.approx(loss.item())
    assert_all_close(backward_gradients(f, args), [g.numpy() for g in expected], 1e-9)


@pytest.mark.parametrize(
    "f",
    [np.sum, np.prod, np.cumsum, np.sort, np.tanh, ag.softmax, ag.logsumexp, np.linalg.norm]
    + [
        lambda x: x.mean(axis=1),
        lambda x: x.max(axis=1),
        lambda x: x.std(axis=1),
        lambda x: x.T @ x,
    ]
    + [lambda x: x + np.ones(3), lambda x: x.prod(axis=0), lambda x: np.tile(x, 2)],
)
def test_empty_arrays(f):
    x = Tensor(np.zeros((0, 3)), requires_grad=True)
    out = f(x)
    np.testing.assert_array_equal(out.data, f(x.data))
    out.backward(np.ones(out.shape))
    assert x.grad.shape == (0, 3)


@pytest.mark.parametrize(
    "f",
    [lambda x: x > 0, lambda x: x == 0, lambda x: 0 != x, np.argmax, np.sign, np.floor, np.isnan]  # noqa: SIM300
    + [
        np.shape,
        np.zeros_like,
        np.nanargmax,
        np.fix,
        np.result_type,
        np.isrealobj,
        lambda x: np.allclose(x, x),
        lambda x: x // 2,
        np.nonzero,
    ]
    + [lambda x: np.any(x, (0,)), lambda x: x.round(1), lambda x: np.where(x)],
)
def test_functions_with_no_gradient_give_plain_results(f):
    x = np.array([1.5, 0.0, -2.0])
    result = f(Tensor(x, requires_grad=True))
    assert type(result) is type(f(x))
    np.testing.assert_array_equal(result, f(x))
