"""Entries that are left out put no NaN into the gradient."""

import numpy as np
import pytest

import autograd as ag

X = np.array([[1.0, 2.0], [np.nan, 1.0], [3.0, 4.0]])
VALID = np.array([True, False, True])
TARGET = np.array([1.0, np.nan, 5.0])


def overwritten(x):
    root = np.sqrt(x)
    root[x <= 0] = 0
    return root.sum()


def rows(f):
    """The function of the rows of X that are valid, chosen afterwards and chosen before."""
    return lambda w: (f(X, w)[VALID] ** 2).sum(), lambda w: (f(X[VALID], w) ** 2).sum(), [0.5, -1.5]


CASES = {
    "index": (lambda x: np.sqrt(x)[2:].sum(), lambda x: np.sqrt(x[2]), [-4.0, 0, 4]),
    "assignment": (overwritten, lambda x: np.sqrt(x[2]), [-4.0, 0, 4]),
    "missing target": (
        lambda w: ((w * [1, 2, 3] - TARGET) ** 2)[VALID].sum(),
        lambda w: ((w * [1, 3] - TARGET[VALID]) ** 2).sum(),
        2.0,
    ),
    "where after a product": (
        lambda w: np.where(VALID, X @ w, 0).sum(),
        lambda w: (X[VALID] @ w).sum(),
        [1.0, 1.0],
    ),
    "triangle": (
        lambda x: np.triu(np.sqrt((x[:, None] - x) ** 2), 1).sum(),
        lambda x: x[1] - x[0],
        [1.0, 3.0],
    ),
    "two layers": rows(lambda X, w: np.tanh(X @ np.outer(w, w)) @ w),
    "linear": rows(lambda X, w: ag.linear(X, np.outer(w, [1.0, 2.0]), w)),
    "einsum": rows(lambda X, w: np.einsum("ni,i,j->nj", X, w, w)),
    "outer": rows(lambda X, w: np.outer(X[:, 0], w)),
    "softmax": rows(lambda X, w: ag.softmax(X * w)),
    "logsumexp": rows(lambda X, w: ag.logsumexp(X * w, axis=1)),
    "norm": rows(lambda X, w: np.linalg.norm(X - w, axis=1)),
    "std": rows(lambda X, w: np.std(X * w, axis=1, keepdims=True)),
    "max": rows(lambda X, w: (X * w).max(axis=1)),
    "joined": rows(lambda X, w: np.concatenate([X * w, X + w], axis=1).T.T),
}
WAYS = {"grad": ag.grad, "compiled": lambda f: ag.compile(ag.grad(f)), "hessian": ag.hessian}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_left_out_entries_change_nothing(name, way):
    f, without_them, x = CASES[name]
    with np.errstate(all="ignore"):
        found = WAYS[way](f)(np.array(x))
    expected = WAYS[way](without_them)(np.array(x))
    np.testing.assert_allclose(found, expected, atol=1e-12, equal_nan=False)


def test_a_mask_that_depends_on_values():
    f = ag.grad(lambda x: np.sqrt(x)[x > 0].sum())
    with np.errstate(all="ignore"):
        assert f(np.array([-4.0, 0, 4])).tolist() == [0, 0, 0.25]


def test_a_compiled_function_that_first_meets_a_nan_later():
    f = ag.compile(ag.grad(lambda w, X: np.where(np.isnan(X).any(axis=1), 0, X @ w).sum()))
    assert f(np.ones(2), np.ones((3, 2))).tolist() == [3, 3]
    assert f(np.ones(2), X).tolist() == [4, 6]
    assert f(np.ones(2), np.ones((3, 2))).tolist() == [3, 3]


def test_a_nan_that_is_selected_stays():
    assert np.isnan(ag.grad(lambda w: (X @ w)[1:].sum())(np.ones(2))).tolist() == [True, False]
    with np.errstate(all="ignore"):
        gradient = ag.grad(lambda x: (np.sqrt(x) ** 2)[:2].sum())(np.array([0.0, 1, -1]))
    np.testing.assert_array_equal(gradient, [np.nan, 1, 0])
