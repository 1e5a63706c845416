import warnings

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor
from autograd.support import masks
from tests.cases.edge_values import EDGES


def by_backward(f, x):
    tensor = Tensor(x, requires_grad=True)
    f(tensor).backward()
    return tensor.grad


def by_compiled(f, x):
    compiled = ag.compile(ag.grad(f))
    compiled(np.arange(1, x.size + 1, dtype=x.dtype).reshape(x.shape) / 8)  # recorded elsewhere
    return compiled(x)


def by_printed_code(f, x):
    namespace = {}
    exec(ag.explain(f(Tensor(x, requires_grad=True, name="x"))).numpy(), namespace)
    return namespace["value_and_grad"](x=x)[1]["x"]


def on_tensors(f, x):
    return ag.grad(f)(Tensor(x, requires_grad=True)).data


@pytest.mark.parametrize("way", [by_backward, on_tensors, by_compiled, by_printed_code])
@pytest.mark.parametrize("name", EDGES)
def test_gradient(name, way):
    f, x, expected = EDGES[name]
    x = np.array(x)
    with np.errstate(all="ignore"):
        found = way(lambda x: np.sum(f(x)), x)
    np.testing.assert_allclose(
        found, np.array(expected, x.dtype), rtol=10 * np.finfo(x.dtype).eps, strict=True
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("f", "values"), [(ag.sigmoid, [0, 1]), (np.tanh, [-1, 1]), (ag.softplus, [0, 1000])]
)
def test_far_out_with_no_warning(f, values, dtype):
    with warnings.catch_warnings(action="error"):
        out = f(Tensor([-1000, 1000], True, dtype))
        out.sum().backward()
    assert out.tolist() == values


def test_values():
    assert np.isnan(ag.relu(Tensor(np.nan)).item())
    assert ag.logsumexp(Tensor([-np.inf, -np.inf])).item() == -np.inf
    assert ag.softmax(Tensor([[0, 0], [1000, 1000]])).tolist() == [[0.5, 0.5]] * 2


def test_where_holds_to_any_order_and_in_forward_mode():
    def f(x):
        return np.where(x > 0, np.sqrt(x), x**3)

    with np.errstate(all="ignore"):
        assert [ag.grad(ag.grad(f))(-1.0), ag.grad(ag.grad(ag.grad(f)))(-1.0)] == [-6, 6]
        assert ag.jvp(f, -1.0, 2.0)[1] == 6


def test_where_reaches_through_a_users_elementwise_operation():
    log = ag.primitive("log", lambda x: np.log(x), lambda g, out, x: g / x, kind="elementwise")
    with np.errstate(all="ignore"):
        assert ag.grad(lambda x: np.where(x > 0, log(x), 0))(0.0) == 0


def test_a_graph_with_no_nan_makes_no_masks(monkeypatch):
    monkeypatch.setattr(masks, "Masks", None)
    x = Tensor([1.0, 2.0], requires_grad=True)
    ag.relu(np.log(x)[::-1] + x).max().backward()
    assert x.grad.tolist() == [1, 1]


def test_second_derivatives_at_zeros():
    assert ag.hessian(np.prod)(np.array([0.0, 0, 5])).tolist() == [[0, 5, 0], [5, 0, 0], [0, 0, 0]]
    assert ag.hessian(np.linalg.det)(np.zeros((2, 2)))[0, 0].tolist() == [[0, 0], [0, 1]]
    assert ag.grad(ag.grad(lambda x: x**2))(0.0) == 2
    assert ag.grad(lambda p: ag.grad(lambda x: x**p)(2.0))(0.0) == 0.5
