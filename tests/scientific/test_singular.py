"""Products at zeros, and matrices that lack full rank. Higher derivatives stay right and cheap."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest

from autograd import compile, grad, hessian, hvp, jacobian

rng = np.random.default_rng(0)


def leibniz(a):
    """The determinant from + and * alone."""
    orders = itertools.permutations(range(len(a)))
    return sum(
        round(np.linalg.det(np.eye(len(a))[[*order]])) * math.prod(a[range(len(a)), order])
        for order in orders
    )


@pytest.mark.parametrize("rank", range(5))
def test_three_derivatives_of_det_at_any_rank(rank):
    a, v, w = rng.normal(size=(4, rank)) @ rng.normal(size=(rank, 4)), *rng.normal(size=(2, 4, 4))
    for derivative in (grad, hessian, lambda f: grad(lambda a: np.sum(w * hvp(f, a, v)))):
        found, expected = (derivative(f)(a) for f in (np.linalg.det, leibniz))
        np.testing.assert_allclose(found, expected, atol=1e-11)


def test_hvp_of_det_with_rows_and_columns_of_very_different_sizes():
    sizes = np.outer(*[[1e-9, 1, 1e9]] * 2)
    a, v = rng.normal(size=(2, 3, 3)) * sizes
    np.testing.assert_allclose(hvp(np.linalg.det, a, v), hvp(leibniz, a, v), rtol=1e-10)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_in_one_matrix_of_a_stack_stays_there():
    found = grad(lambda a: np.linalg.det(a).sum())(np.array([np.eye(2), [[np.nan, 1], [1, 1]]]))
    assert np.isnan(found[1]).all() and np.allclose(found[0], np.eye(2))


@pytest.mark.parametrize("x", [[2.0], [0.0, 3], [2.0, 0, 3, 5, 7], [0.0, 2, 0, 3], [0.0, 0, 0, 2]])
def test_three_derivatives_of_products_at_zeros(x):
    for f, plain in [
        (np.prod, math.prod),
        (lambda x: np.cumprod(x).sum(), lambda x: sum(itertools.accumulate(x, np.multiply))),
    ]:
        for derivative in (hessian, lambda f: jacobian(hessian(f))):
            np.testing.assert_allclose(derivative(f)(np.array(x)), derivative(plain)(np.array(x)))


def peak_bytes(f, x):
    hvp(f, x, x)
    tracemalloc.start()
    hvp(f, x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    "f",
    [np.prod, np.nanprod, lambda x: np.cumprod(x).sum(), lambda x: x.reshape(2, -1).prod(1).sum()]
    + [lambda x: np.maximum.accumulate(x) @ x, lambda x: np.linalg.det(x.reshape(100, 100))],
)
def test_the_memory_of_hvp_is_a_multiple_of_the_input(f):
    x = rng.uniform(0.99, 1.01, 10_000)
    x[:100] = 0
    assert peak_bytes(f, x) < 100 * x.nbytes


def rebuilt(a, **options):
    u, s, vt = np.linalg.svd(a, full_matrices=False, **options)
    return (u * s) @ vt


@pytest.mark.parametrize(
    "a", [np.diag([1.0, 0]), np.array([[1.0, 2], [2, 4]]), np.diag([0.0, 2, 3])]
)
def test_a_square_matrix_is_rebuilt_from_its_svd_with_one_value_of_0(a):
    w = rng.normal(size=a.shape)
    np.testing.assert_allclose(grad(lambda a: np.sum(w * rebuilt(a)))(a), w)
    found = grad(lambda a: np.sum(w * rebuilt(a + a.T, hermitian=True)))(a)
    np.testing.assert_allclose(found, w + w.T)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.sum(np.linalg.qr(a).R ** 2), [[1, 2, 0], [2, 4, 1]]),
        (lambda a: np.linalg.qr(a).Q.sum(), [[0.1, 0.3], [0.2, 0.6], [0.7, 2.1]]),
        (lambda a: np.linalg.qr(a, "r").sum(), [[0, 1], [0, 2]]),
        (lambda a: rebuilt(a).sum(), [[1, 0], [0, 0], [0, 0]]),
        (lambda a: rebuilt(a).sum(), [[1, 0, 0], [0, 0, 0]]),
    ],
)
def test_a_vector_that_the_matrix_leaves_open_is_refused(f, a):
    compiled = compile(grad(f))
    compiled(rng.normal(size=np.shape(a)))
    for slope in (grad(f), compiled):
        with pytest.raises(np.linalg.LinAlgError, match="lacks full rank"):
            slope(np.array(a, float))


def test_qr_with_a_tiny_column_and_the_first_vector_of_a_matrix_of_low_rank():
    a = rng.normal(size=(3, 2)) * [1, 1e-20]
    np.testing.assert_allclose(grad(lambda a: np.linalg.qr(a).R[0, 0] ** 2)(a)[:, 0], 2 * a[:, 0])
    found = grad(lambda a: np.linalg.svd(a, False).U[:, 0] @ a[:, 0])(np.diag([2.0, 0, 0])[:, :2])
    np.testing.assert_allclose(abs(found), np.diag([1.0, 0, 0])[:, :2], atol=1e-15)
