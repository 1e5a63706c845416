"""Derivations that are large or long, for the tests of the layout."""

import numpy as np

import nn
from autograd import explain, softmax
from tests.explain.helpers import leaf, normal


def logistic(**options):
    X, y, w, lam = normal(6, 3), np.array([0.0, 1, 1, 0, 1, 0]), leaf(normal(3)), 0.01
    z = X @ w
    p = 1 / (1 + np.exp(-z))
    return explain(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)) + lam * (w @ w), **options)


def batch_norm(**options):
    x, gamma, beta, eps = leaf(normal(4, 2)), leaf(normal(2)), leaf(normal(2)), 1e-5
    mu = x.mean(axis=0)
    var = np.mean((x - mu) ** 2, axis=0)
    xhat = (x - mu) / np.sqrt(var + eps)
    return explain(gamma * xhat + beta, **options)


def attention(**options):
    d = 3
    X, (Wq, Wk, Wv) = normal(5, d), (leaf(normal(d, d, seed=i)) for i in range(3))
    Q, K, V = X @ Wq, X @ Wk, X @ Wv
    A = softmax(Q @ K.T / np.sqrt(d))
    return explain(A @ V, **options)


def mlp(layers=3, **options):
    model = nn.MLP([4, *[8] * (layers - 1), 3], rng=0)
    return explain(nn.cross_entropy(model(normal(10, 4)), np.arange(10) % 3), **options)


def rnn(**options):
    xs, W_h, W_x, h = normal(45, 2), leaf(normal(3, 3)), leaf(normal(3, 2)), np.zeros(3)
    for x in xs:
        h = np.tanh(W_h @ h + W_x @ x)
    return explain(np.sum(h**2), **options)


ALL = [logistic, batch_norm, attention, mlp, rnn]
