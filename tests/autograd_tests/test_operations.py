"""Every operation against NumPy, finite differences and PyTorch."""

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import autograd as ag
from autograd import Tensor
from autograd.backprop import history
from autograd.ops import plain
from autograd.strategies import property_test
from autograd.tensor import REGISTRY
from tests.cases import CASES, OPERATIONS, assert_all_close, backward_gradients, programs, scalar

every_case = pytest.mark.parametrize("name", CASES)


@every_case
def test_first_and_second_derivatives(name):
    cases = CASES[name].map(lambda case: (case[0], *case[1]))
    examples = settings().max_examples
    property_test(lambda f, *args: f(*args), cases, order=2, examples=examples)()


@every_case
@given(st.data(), st.sampled_from([np.float64, np.float32]))
def test_equals_numpy_and_changes_no_input(name, data, dtype):
    f, args = data.draw(CASES[name])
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


@every_case
@given(st.data())
def test_plain_central_differences_agree(name, data):
    """A witness that shares no code with the checker."""
    f, args = data.draw(CASES[name])
    f, rng = scalar(f), np.random.default_rng(0)
    direction = [rng.normal(size=x.shape) for x in args]
    up, down = (f(*(np.asarray(x + h * d) for x, d in zip(args, direction))) for h in (1e-6, -1e-6))
    slope = sum(np.sum(g * d) for g, d in zip(backward_gradients(f, args), direction))
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-6)


def operations_in(case):
    f, args = case
    return {node.op for node in history([f(*(Tensor(x, True) for x in args)).node])}


def test_no_operation_is_without_a_case():
    seen = set()
    for strategy in CASES.values():
        given(strategy)(lambda case: seen.update(operations_in(case)))()
    assert [op.name for op in OPERATIONS if op not in seen] == []
    without_gradient = {
        *plain.PIECEWISE_CONSTANT,
        *plain.FINDING,
        *plain.SHAPE_ONLY,
        *plain.NEW_LIKE,
    }
    assert [f for f in REGISTRY.keys() - without_gradient if f.__name__ not in CASES] == []


def case_with(op):
    """An example in which the operation has a gradient worth spoiling."""

    def is_lively(case):
        f, args = case
        return op in operations_in(case) and all(
            g.any() for g in backward_gradients(scalar(f), args)
        )

    name = {
        "index": "__getitem__",
        "cast": "copy",
        "assign": "__setitem__",
        "output": "slogdet",
    }.get(op.name, op.name)
    strategy = CASES[name] | CASES["pad by copying"] if name == "pad" else CASES[name]
    return find(strategy, is_lively, settings=settings(max_examples=500, phases=["generate"]))


@settings(max_examples=150)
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
    + [np.shape, np.zeros_like, lambda x: np.allclose(x, x), lambda x: x // 2, np.nonzero]
    + [lambda x: np.any(x, (0,)), lambda x: x.round(1), lambda x: np.where(x)],
)
def test_functions_with_no_gradient_give_plain_results(f):
    x = np.array([1.5, 0.0, -2.0])
    result = f(Tensor(x, requires_grad=True))
    assert type(result) is type(f(x))
    np.testing.assert_array_equal(result, f(x))


@pytest.mark.parametrize(
    ("f", "named"),
    [
        (np.sinc, "sinc"),
        (np.fft.fft, "fft"),
        (np.linalg.eigh, "eigh"),
        (np.add.reduce, "add.reduce"),
        (lambda x: np.nextafter(x, 1), "nextafter"),
        (lambda x: np.sum(x, where=True), "where"),
        (lambda x: x.mean(dtype=np.float32), "dtype"),
        (lambda x: np.exp(x, out=np.zeros((2, 2))), "out"),
        (lambda x: np.dot(x, x, out=np.zeros((2, 2))), "out"),
        (lambda x: np.pad(x, 1, "mean"), "mean"),
        (lambda x: np.linalg.norm(x, 2), "ord=2"),
        (lambda x: np.concatenate([x, x], casting="no"), "casting"),
    ],
)
def test_the_unsupported_is_named_and_points_to_primitive(f, named):
    with pytest.raises(TypeError, match=f"{named}.*primitive"):
        f(Tensor(np.eye(2), requires_grad=True))


def test_the_unsupported_runs_where_no_gradient_is_lost():
    assert np.median(Tensor([1.0, 2.0, 7.0])) == 2
