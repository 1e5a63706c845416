import tracemalloc

import numpy as np
import pytest

import nn
from autograd import Tensor, checkpoint, compile, grad, hessian, jacobian, primitive, vmap
from tests.cases.operations import assert_all_close

X = np.linspace(0.5, 2, 6)


def test_a_model_with_dropout_gets_the_same_gradients():
    def gradients(wrap):
        model = nn.Sequential(nn.Linear(6, 9, rng=0), nn.Dropout(rng=1), nn.Linear(9, 6, rng=2))
        wrap(model)(wrap(model)(X)).sum().backward()
        return [p.grad for p in model.parameters()]

    assert_all_close(gradients(checkpoint), gradients(lambda f: f), 1e-6)


def test_it_computes_again_once_and_draws_only_once():
    calls, rng = [], np.random.default_rng(0)
    double = primitive("double", lambda x: calls.append(1) or 2 * x, lambda g, out, x: 2 * g)
    scaled = primitive("scaled", lambda x, rng: x * rng.random(), lambda g, y, x, rng: g * y / x)
    x, w = Tensor(X, requires_grad=True), Tensor(1.0, requires_grad=True)
    a, b = checkpoint(lambda x: (scaled(double(x) * w, rng=rng), x * rng.normal(size=6)))(x)
    assert len(calls) == 1
    (a + b).sum().backward()
    assert len(calls) == 2
    assert_all_close([x.grad, w.grad], [(a + b).data / X, a.data.sum()])


@pytest.mark.parametrize(
    "transform",
    [
        grad,
        hessian,
        lambda f: jacobian(f, mode="forward"),
        lambda f: grad(lambda x: np.sum(hessian(f)(x) ** 2)),
        lambda f: lambda x: vmap(grad(f))(np.stack([x, x + 1])),
    ],
)
def test_nesting_assignment_and_closed_over_values(transform):
    def make(wrap):
        def f(x):
            shared = np.exp(x)

            def block(p, name):
                y = wrap(np.sin)(p["x"]) * shared
                y[1:] = y[:-1] * p["x"][0]
                return {"y": y, "again": y, "x": p["x"], "name": name, "unused": np.sqrt(0 * y)}

            out = wrap(block)({"x": x}, name="text")
            return np.sum(out["y"] * out["again"] * out["x"]) * len(out["name"])

        return f

    assert_all_close([transform(make(checkpoint))(X)], [transform(make(lambda f: f))(X)])


def test_it_may_branch_and_assign_as_f_does():
    @checkpoint
    def f(x):
        x[0] = 0
        return x * x if x[1] > 0 else x

    x = Tensor(X, requires_grad=True)
    h = x.copy()
    (f(h) + h).sum().backward()
    assert_all_close([h.data, x.grad], [np.array([0, *X[1:]]), np.array([0, *2 * X[1:] + 1])])


def test_an_update_before_backward_is_noticed():
    w = Tensor(X, requires_grad=True)
    y = checkpoint(lambda: np.sum(w * w))()
    w.data -= 1
    with pytest.raises(RuntimeError, match="was changed"):
        y.backward()


def test_a_change_of_data_inside_f_is_not_lost():
    def gradients(wrap):
        w, scale, kept = Tensor(X, requires_grad=True), Tensor(X), []

        def averaged(x):
            y = x * scale
            scale.data = scale.data / 2
            return y

        def watched(x):
            kept.append(np.sin(x))
            kept[0].retain_grad()
            return kept[0] ** 2

        wrap(watched)(wrap(averaged)(w)).sum().backward()
        return w.grad, kept[0].grad

    assert_all_close(gradients(checkpoint), gradients(lambda f: f))


def test_a_write_that_cannot_be_seen_is_noticed():
    def f(x):
        h = x * 3
        h.data[0] = 0
        return np.sum(h * h)

    with pytest.raises(RuntimeError, match="other numbers|was changed after"):
        grad(checkpoint(f))(X)


def test_a_primitive_that_does_not_repeat_itself_is_noticed():
    rng = np.random.default_rng(0)
    noisy = primitive("noisy", lambda x: x + rng.normal(), lambda g, out, x: g)
    with pytest.raises(RuntimeError, match="other numbers|was changed after"):
        grad(checkpoint(lambda x: noisy(x) ** 2))(1.0)


@pytest.mark.parametrize(
    "transform",
    [
        grad,
        lambda f: vmap(grad(f)),
        lambda f: grad(lambda x: vmap(f)(x).sum()),
        pytest.param(lambda f: compile(grad(f)), marks=pytest.mark.slow),
    ],
)
def test_it_saves_memory(transform):
    def block(x):
        for _ in range(20):
            x = np.sin(x)
        return x

    def peak(block):
        def f(x):
            for _ in range(15):
                x = block(x)
            return x.sum()

        tracemalloc.start()
        transform(f)(np.ones((50, 1000)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(checkpoint(block)) < peak(block) / (5 if transform is grad else 3)
