"""A second set of layers and mistakes, written after the hints were, to look for false hints."""

import numpy as np

from tests.check.cases.mistakes import Mistake


def dense_forward(x, W, b):
    z = x @ W + b
    a = 1 / (1 + np.exp(-z))
    return a, (x, W, z, a)


def dense_backward(g, cache):
    x, W, z, a = cache
    dz = g * a * (1 - a)
    return dz @ W.T, x.T @ dz, dz.sum(0)


def leaky_forward(x, slope):
    return np.where(x > 0, x, slope * x), (x, slope)


def leaky_backward(g, cache):
    x, slope = cache
    return g * np.where(x > 0, 1, slope)


def dropout_forward(x, keep):
    mask = np.random.default_rng(1).random(x.shape) < keep
    return x * mask / keep, (mask, keep)


def dropout_backward(g, cache):
    mask, keep = cache
    return g * mask / keep


def layernorm_forward(x, gain):
    centered = x - x.mean(1, keepdims=True)
    spread = np.sqrt((centered**2).mean(1, keepdims=True))
    return gain * (centered / spread), (centered / spread, spread, gain)


def layernorm_backward(g, cache):
    y, spread, gain = cache
    dy = g * gain
    dc = (dy - y * (dy * y).mean(1, keepdims=True)) / spread
    return dc - dc.mean(1, keepdims=True), (g * y).sum(0)


def pool_forward(x):
    out = np.zeros((len(x), x.shape[1] // 2))
    for i in range(out.shape[1]):
        out[:, i] = x[:, 2 * i : 2 * i + 2].max(1)
    return out, (x, out)


def pool_backward(g, cache):
    x, out = cache
    dx = np.zeros_like(x)
    for i in range(g.shape[1]):
        is_largest = x[:, 2 * i : 2 * i + 2] == out[:, [i]]
        dx[:, 2 * i : 2 * i + 2] = g[:, [i]] * is_largest
    return dx


def attention_forward(q, k, v):
    scores = q @ k.T / np.sqrt(3)
    e = np.exp(scores)
    p = e / e.sum(1, keepdims=True)
    return p @ v, (q, k, v, p)


def attention_backward(g, cache):
    q, k, v, p = cache
    dp = g @ v.T
    ds = p * (dp - (dp * p).sum(1, keepdims=True)) / np.sqrt(3)
    return ds @ k, ds.T @ q, p.T @ g


def gate_forward(c, f, u):
    new_c = f * c + (1 - f) * u
    h = np.tanh(new_c)
    return h, new_c, (c, f, u, h)


def gate_backward(dh, dc, cache):
    c, f, u, h = cache
    total = dc + dh * (1 - h**2)
    return total * f, total * (c - u), total * (1 - f)


def residual_forward(x, W):
    h = np.tanh(x @ W)
    return x + h, (x, W, h)


def residual_backward(g, cache):
    x, W, h = cache
    dz = g * (1 - h * h)
    return g + dz @ W.T, x.T @ dz


def lasso_loss(w, b, X, t):
    error = X @ w + b - t
    loss = np.mean(error**2) + 0.3 * np.abs(w).sum()
    derror = 2 * error / len(t)
    return loss, (X.T @ derror + 0.3 * np.sign(w), derror.sum())


def network_loss(p, X, y):
    hidden = np.maximum(X @ p["W1"], 0)
    s = hidden @ p["W2"]
    loss = np.mean(np.log(1 + np.exp(s)) - y * s) + 0.05 * np.sum(p["W1"] ** 2)
    ds = (1 / (1 + np.exp(-s)) - y) / len(y)
    dhidden = np.outer(ds, p["W2"]) * (hidden > 0)
    return loss, {"W1": X.T @ dhidden + 0.1 * p["W1"], "W2": hidden.T @ ds}


def scalar_loss(x):
    h = 2 * x
    y = h * h + np.sin(h)
    return y, 2 * (2 * h + np.cos(h))


def inputs(layer, seed=0):
    rng = np.random.default_rng(seed)

    def normal(*shapes):
        return [rng.normal(size=shape) for shape in shapes]

    weights = dict(zip(["W1", "W2"], normal((3, 4), 4)))
    return {
        "dense": normal((4, 4), (4, 4), 4),
        "leaky": [np.linspace(-1, 1, 12).reshape(3, 4), 0.1],
        "dropout": [*normal((6, 8)), 0.8],
        "layernorm": normal((4, 4), 4),
        "pool": normal((3, 8)),
        "attention": normal((3, 3), (3, 3), (3, 3)),
        "gate": normal(5, 5, 5),
        "residual": normal((2, 3), (3, 3)),
        "lasso": normal(4, (), (9, 4), 9),
        "network": [weights, *normal((10, 3)), np.arange(10) % 2],
        "scalar": [1.0],
    }[layer]


MISTAKES = [
    Mistake(*row)
    for row in [
        ("dense", "g * a * (1 - a)", "g", "the step on line 3"),
        ("dense", "a * (1 - a)", "z * (1 - z)", r"a wrong derivative.*be `g \* \(a "),
        ("dense", "a * (1 - a)", "a * (a - 1)", "the sign is flipped"),
        ("dense", "a * (1 - a)", "a", r"a missing factor.*be `g \* a \* \(1 - a\)"),
        ("dense", "x.T @ dz", "dz.T @ x", "transpose"),
        ("dense", "x.T @ dz", "x @ dz", "transpose"),
        ("dense", "dz.sum(0)", "dz.sum(1)", r"the wrong axis.*be `dz\.sum\(axis=0\)"),
        ("dense", "dz.sum(0)", "g.sum(0)", "the step on line 3"),
        ("leaky", "1, slope)", "1, 0)", r"`slope \* x`"),
        ("leaky", "1, slope)", "1, -slope)", r"`slope \* x`.*wrong sign"),
        (
            "leaky",
            "1, slope)",
            "x, slope * x)",
            r"a missing factor.*be `g \* np\.where\(x > 0, x, s",
        ),
        ("leaky", "1, slope)", "slope, 1)", "a wrong comparison.*be `x < 0"),
        ("dropout", "g * mask / keep", "g * mask", "0.8 times"),
        ("dropout", "g * mask / keep", "g / keep", "a missing mask"),
        ("dropout", "g * mask / keep", "g * ~mask / keep", "a mask the wrong way round"),
        ("layernorm", "dc - dc.mean(1, keepdims=True)", "dc", r"path through `x.mean"),
        (
            "layernorm",
            "dc.mean(1,",
            "dc.mean(0,",
            r"the wrong axis.*be `dc\.mean\(axis=1, keepdims",
        ),
        ("layernorm", "dy - y *", "dy - 2 * y *", r"`centered\*\*2`.*counts 2 times"),
        ("layernorm", "(g * y).sum(0)", "g.sum(0)", r"the step `gain \*"),
        ("pool", " * is_largest", "", "a missing mask"),
        ("pool", " * is_largest", " / 2", None),
        ("pool", "range(g.shape[1])", "range(g.shape[1] - 1)", r"should be `g.shape\[1\]`"),
        ("attention", "True)) / np.sqrt(3)", "True))", "1.73205 times"),
        ("attention", " - (dp * p).sum(1, keepdims=True)", "", r"path through `e.sum"),
        ("attention", "(dp - (dp * p).sum(1, keepdims=True))", "dp * (1 - p)", None),
        ("attention", "ds.T @ q", "ds @ q", r"a missing transpose.*be `ds\.T"),
        ("attention", "ds @ k, ds.T @ q", "ds.T @ q, ds @ k", "the wrong order"),
        ("gate", "dc + dh", "dh", r"result\[1\] is left out"),
        ("gate", "(c - u)", "c", r"path through `1 - f`.*left out"),
        ("gate", "(c - u)", "(c + u)", r"`1 - f`.*wrong sign"),
        ("gate", "h**2", "h", r"a wrong derivative.*be `dh \* \(1 - h \*\* 2\)"),
        ("residual", "g + dz", "dz", r"path through `x \+ h`"),
        ("residual", "W.T", "W", "transpose"),
        ("lasso", " + 0.3 * np.sign(w)", "", r"`np.abs\(w\)`.*left out"),
        ("lasso", "0.3 * np.sign(w)", "0.3 * w", None),
        ("lasso", "2 * error", "error", "0.5 times"),
        ("lasso", "derror.sum()", "derror.mean()", "a mean where a sum"),
        ("lasso", "derror.sum()", "derror[0]", r"a missing sum.*be `derror\.sum\(axis=0"),
        ("network", " * (hidden > 0)", "", r"the step `np.maximum"),
        ("network", "hidden > 0", "hidden >= 0", r"the step `np.maximum"),
        ("network", '0.1 * p["W1"]', '0.05 * p["W1"]', r"\*\* 2`.*0.5 times"),
        (
            "network",
            "hidden.T @ ds",
            'hidden.T @ ds + 0.1 * p["W2"]',
            "extra term.*be `hidden.T @ ds`",
        ),
        ("scalar", " + np.cos(h)", "", r"path through `np.sin\(h\)`.*left out"),
        ("scalar", "(2 * h +", "(h +", r"`h \* h`.*counts 0.5 times"),
        ("scalar", "np.cos(h)", "np.cos(x)", "the wrong value.*be `h"),
    ]
]
