"""Each transform, compiled, gives what it gives uncompiled, also for new numbers."""

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import checkpoint, grad, hessian, jacobian, scan, vmap
from tests.cases.operations import assert_all_close
from tests.transforms.test_custom import root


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


LOOPS = {
    "vmap": vmap,
    "scan": lambda f: lambda x: scan(lambda c, x: (c, f(x)), 0, x)[1],
    "checkpoint": lambda f: vmap(checkpoint(f)),
}


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", LOOPS)
def test_weights_that_only_the_body_uses_are_trained(name, backend):
    class Model(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(3, 2, rng=0)

        def forward(self, x):
            return LOOPS[name](self.layer)(x)

    def trained(compile):
        model, x = Model(), np.eye(3, dtype=np.float32)
        optimizer = nn.SGD(model.parameters(), 0.5)
        nn.fit(model, x, np.array([0, 1, 1]), epochs=3, optimizer=optimizer, compile=compile, rng=0)
        return [p.data for p in model.parameters()]

    assert_all_close(trained(backend), trained(False), 1e-5)


def test_a_python_float_does_not_widen_float32():
    def f(x, rate):
        carry, ys = scan(lambda c, x: (c + rate * x, x * (1 - rate)), rate, x)
        return carry, ys, vmap(np.multiply, (0, None))(x, rate)

    compiled, x = ag.compile(f), np.ones(3, np.float32)
    for rate in (0.1, 0.2):
        assert [y.dtype for y in compiled(x, rate)] == [np.float32] * 3
        assert_all_close(compiled(x, rate), f(x, rate), 1e-6)
