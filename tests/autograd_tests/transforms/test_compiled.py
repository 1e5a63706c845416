"""Each transform, compiled, gives what it gives uncompiled, also for new numbers."""

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import checkpoint, grad, hessian, jacobian, scan, vmap
from tests.autograd_tests.transforms.test_custom import root
from tests.cases import assert_all_close


def recurrent(w, xs):
    def step(h, x):
        return np.tanh(w @ h + x[::-1]), h[0] * h.detach()[1]

    h, ys = scan(step, np.ones(3), xs)
    return h.sum() + ys @ ys


FUNCTIONS = {
    "each example": vmap(grad(lambda w, x: np.sum(ag.relu(w @ x) ** 2)), (None, 0)),
    "through vmap": grad(lambda w, xs: vmap(lambda x: x.max() * (w @ x.detach()))(xs @ w).sum()),
    "jacobian": jacobian(lambda w, xs: np.sin(xs @ w)),
    "tall jacobian": lambda w, xs: jacobian(lambda v: np.sin(xs * v))(w[0]),
    "hessian": hessian(lambda w, xs: ag.logsumexp(xs[1:] @ w)),
    "scan": grad(recurrent),
    "mapped scan": lambda w, xs: vmap(grad(recurrent), (0, None))(np.stack([w, w.T]), xs),
    "checkpoint": grad(lambda w, xs: checkpoint(lambda x: np.sin(x @ w))(xs).sum()),
    "custom_vjp": grad(lambda w, xs: vmap(root)(xs[0] @ w).sum() * root(w[0, 0])),
}


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_equals_eager(name, backend):
    f, rng = FUNCTIONS[name], np.random.default_rng(0)
    compiled = ag.compile(f, backend=backend)
    for _ in range(2):
        args = rng.random((3, 3)), rng.random((5, 3))
        assert_all_close([compiled(*args)], [f(*args)])
    assert compiled.source


@pytest.mark.parametrize("loop", [vmap, lambda f: lambda x: scan(lambda c, x: (c, f(x)), 0, x)[1]])
def test_draws_are_new_at_each_call(loop):
    eager, compiled = loop(nn.Dropout(rng=0)), ag.compile(loop(nn.Dropout(rng=0)))
    for _ in range(2):
        assert_all_close([compiled(np.ones((3, 20)))], [eager(np.ones((3, 20)))])


def test_a_captured_array_that_changes_is_seen():
    table, xs = np.ones(1000), np.ones((2, 1000))
    f = ag.compile(lambda xs: vmap(np.dot, (0, None))(xs, table) + vmap(lambda x: x @ table)(xs))
    assert f(xs).tolist() == [2000, 2000]
    table[0] = 2
    assert f(xs).tolist() == [2002, 2002]
