"""Correct solutions to a course's assignments, written as students write them."""

import numpy as np


def affine_forward(x, w, b):
    out = x.reshape(x.shape[0], -1).dot(w) + b
    return out, (x, w, b)


def affine_backward(dout, cache):
    x, w, b = cache
    dx = dout.dot(w.T).reshape(x.shape)
    dw = x.reshape(x.shape[0], -1).T.dot(dout)
    db = np.sum(dout, axis=0)
    return dx, dw, db


def relu_forward(x):
    return np.maximum(0, x), x


def relu_backward(dout, cache):
    dx = dout * (cache > 0)
    return dx


def svm_loss(W, X, y, reg):
    dW = np.zeros(W.shape)
    num_train, loss = X.shape[0], 0.0
    for i in range(num_train):
        scores = X[i].dot(W)
        for j in range(W.shape[1]):
            if j == y[i]:
                continue
            margin = scores[j] - scores[y[i]] + 1
            if margin > 0:
                loss += margin
                dW[:, j] += X[i]
                dW[:, y[i]] -= X[i]
    loss /= num_train
    dW /= num_train
    loss += reg * np.sum(W * W)
    dW += 2 * reg * W
    return loss, dW


def hinge_loss(x, y):
    N = x.shape[0]
    margins = np.maximum(0, x - x[np.arange(N), y][:, np.newaxis] + 1.0)
    margins[np.arange(N), y] = 0
    loss = np.sum(margins) / N
    dx = np.zeros_like(x)
    dx[margins > 0] = 1
    dx[np.arange(N), y] -= np.sum(margins > 0, axis=1)
    return loss, dx / N


def softmax_loss(x, y):
    probs = np.exp(x - np.max(x, axis=1, keepdims=True))
    probs /= np.sum(probs, axis=1, keepdims=True)
    N = x.shape[0]
    loss = -np.sum(np.log(probs[np.arange(N), y])) / N
    dx = probs.copy()
    dx[np.arange(N), y] -= 1
    dx /= N
    return loss, dx


def classifier_loss(W, X, y, reg):
    loss, dscores = softmax_loss(X.dot(W), y)
    loss += 0.5 * reg * np.sum(W**2)
    dW = X.T.dot(dscores) + reg * W
    return loss, dW


def batchnorm_forward(x, gamma, beta, bn_param):
    eps, momentum = bn_param.get("eps", 1e-5), bn_param.get("momentum", 0.9)
    running_mean = bn_param.get("running_mean", np.zeros(x.shape[1], dtype=x.dtype))
    mu = np.mean(x, axis=0)
    xmu = x - mu
    var = np.mean(xmu**2, axis=0)
    ivar = 1.0 / np.sqrt(var + eps)
    xhat = xmu * ivar
    bn_param["running_mean"] = momentum * running_mean + (1 - momentum) * mu
    return gamma * xhat + beta, (xhat, xmu, ivar, gamma)


def batchnorm_backward(dout, cache):
    xhat, xmu, ivar, gamma = cache
    N = dout.shape[0]
    dbeta = dout.sum(axis=0)
    dgamma = np.sum(dout * xhat, axis=0)
    dxhat = dout * gamma
    dvar = np.sum(dxhat * xmu, axis=0) * -0.5 * ivar**3
    dxmu = dxhat * ivar + dvar * 2 * xmu / N
    dmu = -np.sum(dxmu, axis=0)
    dx = dxmu + dmu / N
    return dx, dgamma, dbeta


def layernorm_forward(x, gamma, beta, ln_param):
    mean = x.mean(axis=1, keepdims=True)
    std = np.sqrt(x.var(axis=1, keepdims=True) + ln_param.get("eps", 1e-5))
    z = (x - mean) / std
    return z * gamma + beta, {"z": z, "std": std, "gamma": gamma}


def layernorm_backward(dout, cache):
    z, std, gamma = cache["z"], cache["std"], cache["gamma"]
    N, D = dout.shape
    dz = dout * gamma
    first = dz.sum(axis=1, keepdims=True) / D
    second = z * (dz * z).sum(axis=1, keepdims=True) / D
    return (dz - first - second) / std, (dout * z).sum(axis=0), dout.sum(axis=0)


def dropout_forward(x, dropout_param):
    p = dropout_param["p"]
    np.random.seed(dropout_param["seed"])
    mask = (np.random.rand(*x.shape) < p) / p
    out = (x * mask).astype(x.dtype, copy=False)
    return out, (dropout_param, mask)


def dropout_backward(dout, cache):
    dropout_param, mask = cache
    return dout * mask


def conv_forward(x, w, b, conv_param):
    stride, pad = conv_param["stride"], conv_param["pad"]
    (N, _, H, W), (F, _, HH, WW) = x.shape, w.shape
    xp = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)), mode="constant")
    out = np.zeros((N, F, 1 + (H + 2 * pad - HH) // stride, 1 + (W + 2 * pad - WW) // stride))
    for n, f, i, j in np.ndindex(out.shape):
        window = xp[n, :, i * stride : i * stride + HH, j * stride : j * stride + WW]
        out[n, f, i, j] = np.sum(window * w[f]) + b[f]
    return out, (xp, w, stride, pad)


def conv_backward(dout, cache):
    xp, w, stride, pad = cache
    HH, WW = w.shape[2:]
    dxp, dw = np.zeros_like(xp), np.zeros_like(w)
    for n, f, i, j in np.ndindex(dout.shape):
        rows, cols = slice(i * stride, i * stride + HH), slice(j * stride, j * stride + WW)
        dxp[n, :, rows, cols] += w[f] * dout[n, f, i, j]
        dw[f] += xp[n, :, rows, cols] * dout[n, f, i, j]
    return dxp[:, :, pad:-pad, pad:-pad], dw, dout.sum(axis=(0, 2, 3))


def pool_forward(x, pool_param):
    size, (N, C, H, W) = pool_param["size"], x.shape
    out = np.zeros((N, C, H // size, W // size))
    for n, c, i, j in np.ndindex(out.shape):
        out[n, c, i, j] = np.max(x[n, c, i * size : (i + 1) * size, j * size : (j + 1) * size])
    return out, (x, size)


def pool_backward(dout, cache):
    x, size = cache
    dx = np.zeros_like(x)
    for n, c, i, j in np.ndindex(dout.shape):
        place = n, c, slice(i * size, (i + 1) * size), slice(j * size, (j + 1) * size)
        mask = x[place] == np.max(x[place])
        dx[place] += mask * dout[n, c, i, j]
    return dx


def rnn_step_forward(x, prev_h, Wx, Wh, b):
    next_h = np.tanh(x.dot(Wx) + prev_h.dot(Wh) + b)
    return next_h, (x, prev_h, Wx, Wh, next_h)


def rnn_step_backward(dnext_h, cache):
    x, prev_h, Wx, Wh, next_h = cache
    da = dnext_h * (1 - next_h**2)
    return da.dot(Wx.T), da.dot(Wh.T), x.T.dot(da), prev_h.T.dot(da), da.sum(axis=0)


def rnn_forward(x, h0, Wx, Wh, b):
    h, caches, state = np.zeros((*x.shape[:2], len(b))), [], h0
    for t in range(x.shape[1]):
        state, cache = rnn_step_forward(x[:, t, :], state, Wx, Wh, b)
        h[:, t, :] = state
        caches.append(cache)
    return h, caches


def rnn_backward(dh, caches):
    dx, dstate, dWx, dWh, db = [], 0, 0, 0, 0
    for t in reversed(range(len(caches))):
        dxt, dstate, dWxt, dWht, dbt = rnn_step_backward(dh[:, t] + dstate, caches[t])
        dx.insert(0, dxt)
        dWx += dWxt
        dWh += dWht
        db += dbt
    return np.stack(dx, axis=1), dstate, dWx, dWh, db


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_step_forward(x, prev_h, prev_c, Wx, Wh, b):
    ai, af, ao, ag = np.split(x @ Wx + prev_h @ Wh + b, 4, axis=1)
    i, f, o, g = sigmoid(ai), sigmoid(af), sigmoid(ao), np.tanh(ag)
    next_c = f * prev_c + i * g
    next_h = o * np.tanh(next_c)
    return next_h, next_c, (x, prev_h, prev_c, Wx, Wh, i, f, o, g, next_c)


def lstm_step_backward(dnext_h, dnext_c, cache):
    x, prev_h, prev_c, Wx, Wh, i, f, o, g, next_c = cache
    dc = dnext_c + dnext_h * o * (1 - np.tanh(next_c) ** 2)
    dai = dc * g * i * (1 - i)
    daf = dc * prev_c * f * (1 - f)
    dao = dnext_h * np.tanh(next_c) * o * (1 - o)
    dag = dc * i * (1 - g**2)
    da = np.hstack([dai, daf, dao, dag])
    return da @ Wx.T, da @ Wh.T, dc * f, x.T @ da, prev_h.T @ da, da.sum(axis=0)


def embedding_forward(words, W):
    return W[words], (words, W)


def embedding_backward(dout, cache):
    words, W = cache
    dW = np.zeros_like(W)
    np.add.at(dW, words, dout)
    return dW


def temporal_loss(x, y, mask):
    N, T, V = x.shape
    flat, y, mask = x.reshape(N * T, V), y.ravel(), mask.ravel()
    p = np.exp(flat) / np.exp(flat).sum(axis=1, keepdims=True)
    loss = -np.sum(mask * np.log(p[np.arange(N * T), y])) / N
    dflat = (p - np.eye(V)[y]) / N
    dflat *= mask[:, None]
    return loss, dflat.reshape(N, T, V)


def network_loss(params, X, y, reg):
    W1, b1, W2, b2 = params["W1"], params["b1"], params["W2"], params["b2"]
    hidden = np.maximum(0, X.dot(W1) + b1)
    loss, dscores = softmax_loss(hidden.dot(W2) + b2, y)
    loss += reg * (np.sum(W1 * W1) + np.sum(W2 * W2))
    grads = {}
    grads["W2"] = hidden.T.dot(dscores) + 2 * reg * W2
    grads["b2"] = dscores.sum(axis=0)
    dhidden = dscores.dot(W2.T)
    dhidden[hidden <= 0] = 0
    grads["W1"] = X.T.dot(dhidden) + 2 * reg * W1
    grads["b1"] = dhidden.sum(axis=0)
    return loss, grads


def logistic_loss(w, b, X, Y):
    m = X.shape[1]
    A = sigmoid(np.dot(w.T, X) + b)
    cost = float(np.squeeze(-np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A)) / m))
    return cost, {"dw": np.dot(X, (A - Y).T) / m, "db": np.sum(A - Y) / m}


def attention_forward(q, k, v):
    scores = q @ k.T / np.sqrt(q.shape[1])
    weights = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return weights @ v, (q, k, v, weights)


def attention_backward(dout, cache):
    q, k, v, weights = cache
    dweights = dout @ v.T
    dscores = weights * (dweights - (dweights * weights).sum(axis=1, keepdims=True))
    dscores = dscores / np.sqrt(q.shape[1])
    return dscores @ k, dscores.T @ q, weights.T @ dout


def residual_forward(x, w):
    z = x @ w
    return x + np.where(z > 0, z, 0.1 * z), (x, w, z)


def residual_backward(dout, cache):
    x, w, z = cache
    dz = dout * np.where(z > 0, 1, 0.1)
    return dout + dz @ w.T, x.T @ dz


def inputs(layer, seed=0):
    rng = np.random.default_rng(seed)

    def normal(*shapes, scale=1):
        return [scale * rng.normal(size=shape) for shape in shapes]

    def labels(classes, *shape):
        return rng.integers(classes, size=shape)

    params = dict(zip(["W1", "b1", "W2", "b2"], normal((4, 10), 10, (10, 3), 3, scale=0.3)))
    return {
        "affine": normal((5, 2, 3), (6, 4), 4),
        "relu": normal((6, 7)),
        "svm": [*normal((6, 4), (9, 6), scale=0.7), labels(4, 9), 0.3],
        "hinge": [*normal((8, 5)), labels(5, 8)],
        "softmax": [*normal((8, 5)), labels(5, 8)],
        "classifier": [*normal((10, 4), (12, 10), scale=0.3), labels(4, 12), 0.05],
        "batchnorm": [*normal((4, 5), 5, 5, scale=5), {"mode": "train"}],
        "layernorm": [*normal((4, 6), 6, 6, scale=3), {}],
        "dropout": [*normal((10, 10)), {"p": 0.8, "seed": 123}],
        "conv": [*normal((2, 3, 5, 5), (2, 3, 3, 3), 2), {"stride": 1, "pad": 1}],
        "pool": [*normal((3, 2, 4, 4)), {"size": 2}],
        "rnn_step": normal((4, 5), (4, 6), (5, 6), (6, 6), 6, scale=0.7),
        "rnn": normal((2, 4, 3), (2, 5), (3, 5), (5, 5), 5, scale=0.7),
        "lstm_step": normal((4, 5), (4, 3), (4, 3), (5, 12), (3, 12), 12),
        "embedding": [labels(5, 6, 3), *normal((5, 4))],
        "temporal": [*normal((3, 4, 5)), labels(5, 3, 4), np.arange(4) < [[2], [4], [3]]],
        "network": [params, *normal((5, 4)), labels(3, 5), 0.05],
        "logistic": [*normal((4, 1), (), (4, 7)), labels(2, 1, 7)],
        "attention": normal((5, 4), (5, 4), (5, 3)),
        "residual": normal((5, 4), (4, 4)),
    }[layer]
