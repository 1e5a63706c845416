"""The gradient of a large Cholesky factor, which is found in blocks."""

import numpy as np
import pytest

import autograd as ag
from autograd.ops.linalg import solving


@pytest.mark.parametrize("shape", [(7, 7), (2, 5, 5)])
def test_blocks_give_the_right_gradient_at_two_orders(shape, monkeypatch):
    monkeypatch.setattr(solving, "LARGEST_WHOLE_FACTOR", 2)
    root = np.random.default_rng(0).normal(size=shape)
    ag.assert_gradients(np.linalg.cholesky, root @ root.mT + 3 * np.eye(shape[-1]), order=2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gradient_of_a_log_determinant_is_the_inverse(dtype):
    root = np.random.default_rng(0).normal(size=(301, 301))
    a = (root @ root.T / 301 + np.eye(301)).astype(dtype)
    found = ag.grad(lambda a: np.sum(np.log(np.diagonal(np.linalg.cholesky(a)))))(a)
    right = solving.lower_half(np.linalg.inv(a))
    np.testing.assert_allclose(found, right, atol=50 * np.finfo(dtype).eps, strict=True)
