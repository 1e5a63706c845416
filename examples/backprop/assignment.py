"""The questions that mark starter.py. Students do not get this file."""

import numpy as np

from autograd import gradcheck

# All lengths differ, so that a wrong axis or a missing transpose cannot pass.
rng = np.random.default_rng(0)
x, w, b = rng.normal(size=(5, 4)), rng.normal(size=(4, 3)), rng.normal(size=3)
gamma, beta = rng.normal(size=4), rng.normal(size=4)
labels = np.array([0, 3, 1, 1, 2])


def affine(x, w, b):
    return x @ w + b


def relu(x):
    return np.maximum(x, 0)


def cross_entropy(scores, labels):
    return np.mean(np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(labels)), labels])


def batch_norm(x, gamma, beta):
    return gamma * (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5) + beta


def question_affine(code):
    return gradcheck(code.affine_forward, x, w, b, backward=code.affine_backward, reference=affine)


def question_relu(code):
    return gradcheck(code.relu_forward, x, backward=code.relu_backward, reference=relu)


def question_cross_entropy(code):
    forward, backward = code.cross_entropy_forward, code.cross_entropy_backward
    return gradcheck(forward, x, labels, backward=backward, reference=cross_entropy)


def question_large_scores(code):
    loss, _ = code.cross_entropy_forward(x + 1000, labels)
    assert np.isclose(loss, cross_entropy(x, labels)), "adding 1000 to all scores changes the loss"
    return True


def question_batch_norm(code):
    forward, backward = code.batch_norm_forward, code.batch_norm_backward
    return gradcheck(forward, x, gamma, beta, backward=backward, reference=batch_norm)
