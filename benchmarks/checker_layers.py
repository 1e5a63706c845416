"""Layers as a course has them written: plain NumPy, with right gradients."""

import numpy as np


def affine_forward(x, w, b):
    out = x.reshape(len(x), -1) @ w + b
    return out, (x, w, b)


def affine_backward(dout, cache):
    x, w, b = cache
    dx = (dout @ w.T).reshape(x.shape)
    dw = x.reshape(len(x), -1).T @ dout
    db = dout.sum(axis=0)
    return dx, dw, db


def relu_forward(x):
    return np.maximum(0, x), x


def relu_backward(dout, x):
    return dout * (x > 0)


def svm_loss(W, X, y, reg):
    rows = np.arange(len(X))
    scores = X @ W
    correct = scores[rows, y][:, None]
    margins = np.maximum(0, scores - correct + 1) * (np.arange(W.shape[1]) != y[:, None])
    loss = margins.sum() / len(X) + reg * np.sum(W * W)
    dscores = (margins > 0) * 1.0
    dscores[rows, y] -= dscores.sum(axis=1)
    dW = X.T @ dscores / len(X) + 2 * reg * W
    return loss, dW


def softmax_loss(W, X, y, reg):
    loss, dW = 0.0, np.zeros(W.shape)
    for i in range(len(X)):
        scores = X[i] @ W
        total = np.sum(np.exp(scores))
        loss += np.log(total) - scores[y[i]]
        dscores = np.exp(scores) / total - (np.arange(len(scores)) == y[i])
        dW += np.outer(X[i], dscores)
    loss = loss / len(X) + 0.5 * reg * np.sum(W**2)
    return loss, dW / len(X) + reg * W


def batchnorm_forward(x, gamma, beta, bn_param):
    mean = x.mean(axis=0)
    var = x.var(axis=0)
    std = np.sqrt(var + bn_param["eps"])
    xhat = (x - mean) / std
    bn_param["running_mean"] = 0.9 * bn_param.get("running_mean", 0) + 0.1 * mean
    return gamma * xhat + beta, (xhat, gamma, std)


def batchnorm_backward(dout, cache):
    xhat, gamma, std = cache
    dxhat = dout * gamma
    dx = (dxhat - dxhat.mean(axis=0) - xhat * (dxhat * xhat).mean(axis=0)) / std
    dgamma, dbeta = (dout * xhat).sum(axis=0), dout.sum(axis=0)
    return dx, dgamma, dbeta


def conv_forward(x, w, b, conv_param):
    stride, pad, size = conv_param["stride"], conv_param["pad"], w.shape[-1]
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    height, width = ((n - size) // stride + 1 for n in padded.shape[2:])
    out = np.zeros((len(x), len(w), height, width))
    for n in range(len(x)):
        for f in range(len(w)):
            for i in range(height):
                for j in range(width):
                    window = padded[n, :, i * stride :, j * stride :][:, :size, :size]
                    out[n, f, i, j] = np.sum(window * w[f]) + b[f]
    return out, (padded, w, stride, pad)


def conv_backward(dout, cache):
    padded, w, stride, pad = cache
    dpadded, dw, size = np.zeros_like(padded), np.zeros_like(w), w.shape[-1]
    for n, f, i, j in np.ndindex(dout.shape):
        window = np.s_[n, :, i * stride : i * stride + size, j * stride : j * stride + size]
        dpadded[window] += dout[n, f, i, j] * w[f]
        dw[f] += dout[n, f, i, j] * padded[window]
    return dpadded[:, :, pad:-pad, pad:-pad], dw, dout.sum(axis=(0, 2, 3))


def rnn_forward(x, h0, Wx, Wh, b):
    hs = [h0]
    for t in range(len(x)):
        a = x[t] @ Wx + hs[-1] @ Wh + b
        hs.append(np.tanh(a))
    return np.stack(hs[1:]), (x, hs, Wx, Wh)


def rnn_backward(dout, cache):
    x, hs, Wx, Wh = cache
    dx, dh, dWx, dWh, db = np.zeros_like(x), 0, 0, 0, 0
    for t in reversed(range(len(x))):
        da = (dout[t] + dh) * (1 - hs[t + 1] ** 2)
        dx[t], dh = da @ Wx.T, da @ Wh.T
        dWx += x[t].T @ da
        dWh += hs[t].T @ da
        db += da.sum(axis=0)
    return dx, dh, dWx, dWh, db


def embedding_forward(words, W):
    return W[words], (words, W)


def embedding_backward(dout, cache):
    words, W = cache
    dW = np.zeros_like(W)
    np.add.at(dW, words, dout)
    return dW


def inputs(layer, seed=0):
    """Random arguments for a layer's forward function."""
    rng = np.random.default_rng(seed)

    def normal(*shapes):
        return [rng.normal(size=shape) for shape in shapes]

    return {
        "affine": normal((5, 2, 2), (4, 4), 4),
        "relu": normal((4, 5)),
        "svm": [*normal((4, 3), (7, 4)), np.arange(7) % 3, 0.1],
        "softmax": [*normal((4, 3), (7, 4)), np.arange(7) % 3, 0.1],
        "batchnorm": [*normal((5, 3), 3, 3), {"mode": "train", "eps": 1e-5}],
        "conv": [*normal((4, 3, 5, 5), (2, 3, 3, 3), 2), {"stride": 1, "pad": 1}],
        "rnn": normal((3, 2, 2), (2, 3), (2, 3), (3, 3), 3),
        "embedding": [np.array([[0, 2, 2], [1, 2, 0]]), *normal((4, 3))],
    }[layer]
