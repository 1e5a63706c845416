"""Right backprop for networks whose slopes are hard to measure. Model-written."""

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def sigmoid_loss(params, X, Y):
    h = sigmoid(X @ params["W1"] + params["b1"])
    p = sigmoid(h @ params["W2"] + params["b2"])
    loss = -np.sum(Y * np.log(p) + (1 - Y) * np.log(1 - p)) / len(X)
    dz = (p - Y) / len(X)
    dh = dz @ params["W2"].T * h * (1 - h)
    return loss, {"W1": X.T @ dh, "b1": dh.sum(0), "W2": h.T @ dz, "b2": dz.sum(0)}


def saturated_sigmoid_net(seed, batch=4):
    rng = np.random.default_rng(seed)
    shapes = {"W1": (784, 30), "b1": 30, "W2": (30, 10), "b2": 10}
    params = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    return sigmoid_loss, params, rng.random((batch, 784)), np.eye(10)[rng.integers(10, size=batch)]


def relu_loss(weights, biases, X, y):
    hs = [X]
    for W, b in zip(weights[:-1], biases[:-1]):
        hs.append(np.maximum(hs[-1] @ W + b, 0))
    scores = hs[-1] @ weights[-1] + biases[-1]
    p = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    loss = -np.mean(np.log(p[np.arange(len(y)), y]))
    g, dweights, dbiases = (p - np.eye(p.shape[1])[y]) / len(y), [], []
    for W, h in zip(weights[::-1], hs[::-1]):
        dweights.insert(0, h.T @ g)
        dbiases.insert(0, g.sum(0))
        g = g @ W.T * (h > 0)
    return loss, (dweights, dbiases)


def deep_relu_net(seed, width=6, layers=8):
    rng = np.random.default_rng(seed)
    sizes = [5, *[width] * (layers - 1), 3]
    weights = [0.05 * rng.normal(size=shape) for shape in zip(sizes, sizes[1:])]
    biases = [np.zeros(n) for n in sizes[1:]]
    return relu_loss, weights, biases, rng.normal(size=(4, 5)), rng.integers(3, size=4)
