"""Model-written. It imports a helper, and has no batch_norm_backward."""

import numpy as np
from helpers import softmax


def affine_forward(x, w, b):
    return x @ w + b, (x, w)


def affine_backward(dout, cache):
    x, w = cache
    return dout @ w.T, x.T @ dout, dout.sum(axis=0)


def relu_forward(x):
    return np.maximum(0, x), x


def relu_backward(dout, x):
    return dout * (x > 0)


def cross_entropy_forward(scores, labels):
    p = softmax(scores)
    return -np.log(p[np.arange(len(p)), labels]).mean(), (p, labels)


def cross_entropy_backward(dout, cache):
    p, labels = cache
    return dout * (p - np.eye(p.shape[1])[labels]) / len(p)


def batch_norm_forward(x, gamma, beta):
    std = np.sqrt(x.var(axis=0) + 1e-5)
    xhat = (x - x.mean(axis=0)) / std
    return gamma * xhat + beta, (xhat, gamma, std)
