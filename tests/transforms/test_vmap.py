import random

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp

import autograd as ag
import nn
from autograd import Tensor, grad, jvp, no_grad, primitive, vmap
from autograd.scipy import linalg, special, stats
from autograd.transforms.call import as_tensor
from tests.cases.numpy_calls import NUMPY, SCIPY, function_of
from tests.cases.operations import CASES, assert_all_close, programs, scalar

X = np.random.default_rng(0).normal(size=(4, 3))
W = np.random.default_rng(1).normal(size=(3, 3))


def looped(f, in_axes):
    def run(*args):
        size = next(len(x) for x, axis in zip(args, in_axes) if axis == 0)
        examples = [[x if a is None else x[i] for x, a in zip(args, in_axes)] for i in range(size)]
        return np.stack([f(*example) for example in examples])

    return run


def check_against_a_loop(f, args, mapped):
    """Values, the gradient through the batch, and each example's own gradient."""
    in_axes = tuple(0 if i in mapped else None for i in range(len(args)))
    args = [x if a is None else np.stack([x, x * 0.999]) for x, a in zip(args, in_axes)]
    every = tuple(range(len(args)))
    assert_all_close([vmap(f, in_axes)(*args)], [np.asarray(looped(f, in_axes)(*args))], 1e-9)
    found, expected = (grad(scalar(way(f, in_axes)), every)(*args) for way in (vmap, looped))
    assert_all_close(found, expected, 1e-9)
    each = vmap(grad(scalar(f), every), in_axes)(*args)
    assert_all_close(each, [looped(grad(scalar(f), i), in_axes)(*args) for i in every], 1e-9)


def some_of(args):
    return st.sets(st.sampled_from(range(len(args))), min_size=1)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=max(3, settings().max_examples // 8))
@given(st.data())
def test_every_operation_against_a_loop(name, data):
    f, args = data.draw(CASES[name])
    check_against_a_loop(f, args, data.draw(some_of(args)))


@pytest.mark.slow
@pytest.mark.parametrize("call", NUMPY + SCIPY)
def test_every_call_of_numpy_and_scipy_against_a_loop(call):
    f, args = function_of(call, special=special, stats=stats, linalg=linalg)
    for mapped in {(0,), (len(args) - 1,), tuple(range(len(args)))}:
        check_against_a_loop(lambda *xs: f(*map(as_tensor, xs)), args, mapped)


@given(programs(), st.data())
def test_random_programs_against_a_loop(case, data):
    check_against_a_loop(*case, data.draw(some_of(case[1])))


ALL = slice(None)
KEYS = [
    lambda i, j: (i,),
    lambda i, j: (ALL, i),
    lambda i, j: (..., j),
    lambda i, j: (None, ..., j, None),
    lambda i, j: (i, ALL, j),
    lambda i, j: (ALL, j, i),
    lambda i, j: (1, ALL, j),
    lambda i, j: (ALL, j[:, None], j),
    lambda i, j: (ALL, np.array([True, False, True]), i),
    lambda i, j: (np.array([0, 0]), ALL, np.array([1, 1])),
    lambda i, j: (0, None, np.array([2, 1])),
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("table_axis", [0, None])
def test_reading_and_writing_with_each_examples_own_key(key, table_axis):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4, 3, 3, 3) if table_axis == 0 else (3, 3, 3))
    args = table, X[:, 0], rng.integers(-3, 3, 4), rng.integers(0, 3, (4, 2))

    def f(table, value, i, j):
        table = table * 1
        table[key(i, j)] = table[key(i, j)] ** 2 * value
        table[key(i - i, j)] = value
        return table

    def plain_key(table, value, i, j):
        return f(table + 0 * value, value, np.asarray(i), np.asarray(j))

    in_axes = (table_axis, 0, 0, 0)
    assert_all_close([vmap(f, in_axes)(*args)], [looped(plain_key, in_axes)(*args)])
    assert_all_close(
        grad(scalar(vmap(f, in_axes)), (0, 1))(*args),
        grad(scalar(looped(plain_key, in_axes)), (0, 1))(*args),
    )


@given(hnp.basic_indices((2, 3, 4), allow_newaxis=True))
def test_basic_keys(key):
    x = np.arange(48.0).reshape(2, 2, 3, 4)
    f = grad(lambda x: np.sum(x[key] ** 2))
    assert_all_close([vmap(f)(x)], [looped(f, [0])(x)])


@pytest.mark.parametrize(
    "f",
    [
        *(np.argmax, np.argsort, np.round, np.any, np.count_nonzero, np.sign, np.isposinf),
        lambda x: x.argmin(0),
        lambda x: np.argmax(x, axis=-1, keepdims=True),
        lambda x: np.all(x > 0, 0),
        lambda x: np.searchsorted([0, 1], x),
        lambda x: np.allclose(x, X[0]),
        lambda x: ag.one_hot(x.argmax(), 3),
        lambda x: ag.pick(x, x.argmax()),
    ],
)
def test_results_with_no_gradient(f):
    np.testing.assert_array_equal(vmap(f)(X), looped(f, [0])(X), strict=True)


def test_common_operations_do_not_fall_back_to_a_loop(monkeypatch):
    def f(w, x, label):
        x = np.maximum(np.diag(x, 1)[:3, 1:] @ w, 0.1) + np.sort(x).max() + np.linalg.solve(w, x)
        return nn.cross_entropy(np.concatenate([x[0], x.std(0)])[None], label[None])

    args, in_axes = (W, X, np.arange(4)), (None, 0, 0)
    expected = looped(grad(f), in_axes)(*args)
    monkeypatch.delattr("autograd.transforms.batching.replay._one_by_one")
    assert_all_close([vmap(grad(f), in_axes)(*args)], [expected])


def test_axes_follow_the_nesting():
    def f(p, scale, *, shift):
        return {"y": p["x"] * p["w"] * scale + shift, "both": (p["w"] * 2, 7.0)}

    out_axes = {"y": -1, "both": (None, 0)}
    found = vmap(f, ({"x": 1, "w": None}, None), out_axes)({"x": X.T, "w": W[0]}, 2, shift=X)
    assert_all_close(
        [found["y"], *found["both"]], [(X * W[0] * 2 + X).T, W[0] * 2, np.full(4, 7.0)]
    )


def test_nested():
    distance = vmap(vmap(lambda a, b: np.linalg.norm(a - b), (None, 0)), (0, None))
    assert_all_close([distance(X, W)], [np.linalg.norm(X[:, None] - W, axis=-1)])
    closing_over = vmap(lambda a: vmap(lambda b: a @ b)(W))
    assert_all_close([closing_over(X), jvp(closing_over, X, X)[1]], [X @ W.T] * 2)


def test_a_users_primitive_runs_on_one_example_at_a_time():
    def rule(g, out, x):
        return np.asarray(g).item() * np.ones(len(np.asarray(x)))

    total = primitive("total", np.sum, rule)
    assert_all_close([vmap(total)(X)], [X.sum(axis=1)])
    assert_all_close([vmap(grad(lambda x: total(x) ** 2))(X)], [2 * X @ np.ones((3, 3))])
    shared = vmap(grad(lambda w, x: total(w) * x[0]), (None, 0))
    assert_all_close([shared(W[0], X)], [X[:, :1] * np.ones(3)])

    both = primitive("both", lambda x: (x.min(), x.max()), lambda g, out, x: 0 * x, outputs=2)
    assert_all_close(vmap(both)(X), [X.min(axis=1), X.max(axis=1)])


def test_each_examples_gradient_of_a_model():
    model = nn.Sequential(nn.Linear(3, 5, rng=0), nn.ReLU(), nn.Linear(5, 2, rng=1))
    x, labels = X.astype(np.float32), np.array([0, 1, 1, 0])

    def one(x, label):
        return ag.gradients(nn.cross_entropy(model(x[None]), label[None]), model.parameters())

    assert_all_close(vmap(one)(x, labels), map(np.stack, zip(*map(one, x, labels))), 1e-6)
    with pytest.raises(ValueError, match="7"):
        vmap(one)(x, np.array([0, 1, 7, 0]))


def test_gradients_reach_closed_over_tensors_but_not_through_detach():
    w, x = Tensor(W, requires_grad=True), Tensor(X, requires_grad=True)
    vmap(lambda x: (w @ x) * x.detach())(x).sum().backward()
    assert_all_close([w.grad, x.grad], [X.T @ X, X @ W])
    assert vmap(lambda x: w @ x)(X).requires_grad
    with no_grad():
        assert not vmap(lambda x: w @ x)(x).requires_grad
    assert type(vmap(grad(lambda w, x: x @ w @ x), (None, 0))(W, X)) is np.ndarray


def test_arguments_are_private_and_results_are_new():
    def f(x, shared):
        x[0], shared[1] = 5, x[1]
        x += shared
        return x, x

    for make in (np.array, Tensor):
        x, shared = make(X), make(np.zeros(3))
        first, second = map(np.asarray, vmap(f, (0, None))(x, shared))
        assert_all_close([first], [np.column_stack([np.full(4, 5), 2 * X[:, 1], X[:, 2]])])
        assert (x == X).all() and not shared.any() and not np.shares_memory(first, second)
    for f in (lambda x: x, lambda x: x[1:], lambda x: W):
        result = vmap(f)(X)
        assert result.flags.writeable and result.flags.owndata and result is not X


def test_an_empty_batch():
    assert vmap(lambda x: np.diag(W @ x).sum(0))(X[:0]).shape == (0, 3)


def test_a_branch_may_depend_on_shared_values_only():
    def f(x, flags):
        return x[flags > 0] if flags.sum() > 0 else x

    assert_all_close([vmap(f, (0, None))(X, np.array([1, 0, 1]))], [X[:, ::2]])
    with pytest.raises(TypeError, match=r"(?s)branches.*flags.sum\(\) > 0.*np.where"):
        vmap(f)(X, X)
    with pytest.raises(TypeError, match="shape depends on values"):
        vmap(lambda x: x[x > 0])(X)
    with pytest.raises(TypeError, match=r"Tensor\(table\)"):
        vmap(lambda i: W[i])(np.arange(3))


class Noisy:
    def __init__(self):
        self.sources = {"noise": np.random.default_rng(0)}

    def __call__(self, x):
        return x + self.sources["noise"].normal()


RNG = np.random.RandomState(0)


def noise():
    return RNG.normal()


@pytest.mark.parametrize(
    "f",
    [
        Noisy(),
        Noisy().__call__,
        grad(lambda x: x[0] * noise()),
        lambda x, rng=np.random.default_rng(0): x * rng.normal(),  # noqa: B008
        lambda x: x + np.random.normal(),
        lambda x: x + random.random(),
        lambda x: x + np.random.default_rng().normal(),
    ],
)
def test_one_draw_never_serves_all_examples(f):
    assert len(np.unique(vmap(f)(np.ones((4, 3))), axis=0)) == 4


def test_dropout_draws_for_each_example_as_a_loop_does():
    ones = np.ones((4, 50))
    assert_all_close([vmap(nn.Dropout(rng=0))(ones)], [looped(nn.Dropout(rng=0), [0])(ones)])
    assert vmap(lambda x: x * np.random.default_rng(0).normal())(X).shape == X.shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vmap(np.add)(X, W), r"lengths are \[4, 3\]"),
        (lambda: vmap(np.add)(X, 1.0), "axis 0 of 1.0.*None in in_axes"),
        (lambda: vmap(np.sin, 2)(X), r"axis 2 of an array of shape \(4, 3\)"),
        (lambda: vmap(np.add, (0,))(X, X), "in_axes, .* of 2 items"),
        (lambda: vmap(np.sin, None)(X), "at least one array"),
        (lambda: vmap(np.sin, 0, None)(X), "varies with the example"),
        (lambda: vmap(np.sin, 0, 2)(X), "out_axes is 2"),
        (lambda: vmap(lambda x: "text")(X), "cannot return a str"),
        (lambda: vmap(X), "pass a function"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
def test_a_branch_that_one_example_leaves_out_brings_no_nan(wrap):
    f = wrap(vmap(grad(lambda x: np.where(x > 0, np.sqrt(x), x))))
    assert f(np.array([4.0, 1])).tolist() == [0.25, 0.5]
    assert f(np.array([4.0, -1])).tolist() == [0.25, 1]
