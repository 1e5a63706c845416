"""Each call gives the value that NumPy or SciPy gives, and the derivatives of that value."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import autograd as ag
from autograd import Tensor
from autograd.scipy import linalg, special, stats
from tests.cases.numpy_calls import NUMPY, SCIPY, function_of

pytestmark = pytest.mark.filterwarnings("error")
every_call = pytest.mark.parametrize("call", NUMPY + SCIPY)


def ours(call):
    return function_of(call, special=special, stats=stats, linalg=linalg)


def theirs(call):
    return function_of(call, special=scipy.special, stats=scipy.stats, linalg=scipy.linalg)[0]


def weighted(f):
    def total(args):
        out = f(*args)
        weights = np.cos(np.arange(out.size)).reshape(out.shape)
        return np.sum(np.where(np.isfinite(out), out, 0) * weights)

    return total


def random_like(args, seed):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=x.shape) for x in args]


def along(direction, gradients):
    return sum(np.sum(d * g) for d, g in zip(direction, gradients))


def difference(f, args, direction, h=1e-6):
    up, down = (f([np.asarray(x + t * d) for x, d in zip(args, direction)]) for t in (h, -h))
    return (up - down) / (2 * h)


@every_call
def test_the_value_is_theirs(call):
    f, args = ours(call)
    tensors = [Tensor(x, requires_grad=True) for x in args]
    found, expected = f(*tensors).data, theirs(call)(*args)
    assert found.flags.c_contiguous >= expected.flags.c_contiguous  # so that ravel is a view
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14, strict=True)
    for tensor, x in zip(tensors, args):
        np.testing.assert_array_equal(tensor.data, x)


@pytest.mark.parametrize("call", NUMPY)
def test_float32_gives_numpys_dtype(call):
    f, args = ours(call)
    args = [x.astype(np.float32) for x in args]
    assert f(*(Tensor(x, requires_grad=True) for x in args)).dtype == f(*args).dtype


@every_call
@pytest.mark.parametrize("orders", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_derivatives_agree_with_differences(call, orders):
    f, args = ours(call)
    f, reference = weighted(f), weighted(theirs(call))
    for order in range(orders):
        direction = random_like(args, order)

        def slope(args, f=f, direction=direction):
            return along(direction, ag.grad(f)(args))

        expected = difference(reference, args, direction)
        assert slope(args) == pytest.approx(expected, rel=2e-6, abs=1e-7), f"order {order + 1}"
        f = reference = slope


@pytest.mark.slow
@every_call
def test_forward_mode_agrees_with_reverse_mode(call):
    f, args = ours(call)
    direction = random_like(args, 0)
    forward = ag.jvp(weighted(f), (args,), (direction,))[1]
    assert forward == pytest.approx(along(direction, ag.grad(weighted(f))(args)), rel=1e-9)
