"""Model-written spellings of the derivations in the usual courses. Each returns `explain(...)`."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import nn
from autograd import explain, relu, sigmoid, softmax
from tests.explain.helpers import leaf, normal

SPELLINGS = {}


def spelling(function):
    SPELLINGS[function.__name__] = function
    return function


def weights(*shape, seed=0):
    return leaf(0.5 * normal(*shape, seed=seed))


def logistic(z):
    return 1 / (1 + np.exp(-z))


@spelling
def logistic_with_a_penalty():
    m, lam = 7, 0.1
    X, y, theta = normal(m, 3), np.array([1.0, 0, 0, 1, 1, 0, 1]), weights(3)
    h = logistic(X @ theta)
    J = -(y @ np.log(h) + (1 - y) @ np.log(1 - h)) / m + lam / (2 * m) * np.sum(theta**2)
    return explain(J.named("J"))


@spelling
def logistic_with_signed_labels():
    N = 5
    x, y, w = normal(N, 3), np.array([1.0, -1, -1, 1, -1]), weights(3)
    return explain(sum(np.log(1 + np.exp(-y[n] * (w @ x[n]))) for n in range(N)) / N)


@spelling
def logistic_on_a_minibatch():
    X, t, w, b = normal(30, 4), (normal(30) > 0) * 1.0, weights(4), weights()
    idx = np.array([4, 17, 9, 22, 1, 12])
    y = sigmoid(X[idx] @ w + b)
    return explain(-np.mean(t[idx] * np.log(y) + (1 - t[idx]) * np.log(1 - y)))


@spelling
def softmax_with_one_hot_rows():
    N = 6
    X, Y, W, b = normal(N, 4), np.eye(3)[[0, 2, 1, 1, 0, 2]], weights(4, 3), weights(3)
    Z = X @ W + b
    E = np.exp(Z - Z.max(axis=1, keepdims=True))
    P = E / E.sum(axis=1, keepdims=True)
    return explain(-(Y * np.log(P)).sum() / N)


@spelling
def softmax_one_example_at_a_time():
    X, y, W, reg, loss = normal(5, 4), np.array([2, 0, 1, 1, 2]), weights(4, 3), 0.05, 0.0
    for i in range(len(X)):
        scores = X[i] @ W
        p = np.exp(scores) / np.exp(scores).sum()
        loss += -np.log(p[y[i]])
    return explain(loss / len(X) + reg * np.sum(W * W))


@spelling
def multiclass_hinge():
    N, reg = 5, 0.05
    X, y, W = normal(N, 3), np.array([3, 0, 1, 1, 2]), weights(3, 4)
    S = X @ W
    M = np.maximum(0, S - S[range(N), y].reshape(-1, 1) + 1)
    M[range(N), y] = 0
    return explain(np.sum(M) / N + reg * np.sum(W**2))


@spelling
def mlp_with_lists_of_weights_and_biases():
    sizes = [4, 5, 3, 6, 2]
    ws = [weights(m, n) for n, m in zip(sizes, sizes[1:])]
    biases = [weights(m, 1) for m in sizes[1:]]
    x, y = normal(4, 1), normal(2, 1)
    activation, activations, zs = x, [x], []
    for b, w in zip(biases, ws):
        z = np.dot(w, activation) + b
        zs.append(z)
        activation = logistic(z)
        activations.append(activation)
    return explain((0.5 * np.sum((activations[-1] - y) ** 2)).named("C"))


@spelling
def mlp_with_a_dict_of_parameters():
    dims, m, parameters = [3, 5, 4, 4, 1], 6, {}
    for k in range(1, 5):
        parameters[f"W{k}"] = weights(dims[k], dims[k - 1], seed=k)
        parameters[f"b{k}"] = weights(dims[k], 1, seed=k)
    X, Y = normal(3, m), np.array([[1.0, 0, 0, 1, 1, 0]])
    A = X
    for k in range(1, 4):
        A = np.maximum(0, parameters[f"W{k}"] @ A + parameters[f"b{k}"])
    AL = logistic(parameters["W4"] @ A + parameters["b4"])
    return explain(-np.sum(Y * np.log(AL) + (1 - Y) * np.log(1 - AL)) / m)


@spelling
def mlp_of_modules_with_dropout():
    model = nn.MLP([5, 8, 8, 8, 3], dropout=0.25, rng=0, dtype=float)
    X, y = normal(6, 5), np.array([0, 2, 1, 1, 0, 2])
    return explain(nn.cross_entropy(model(X), y))


@spelling
def mlp_inside_a_function():
    def predict(params, inputs):
        for W, b in params:
            outputs = inputs @ W + b
            inputs = np.tanh(outputs)
        return outputs

    params = [(weights(m, n), weights(n)) for m, n in [(2, 6), (6, 5), (5, 4), (4, 1)]]
    X, y = normal(7, 2), normal(7, 1)
    return explain(np.mean((predict(params, X) - y) ** 2))


@spelling
def mlp_written_out():
    x, y = normal(4), np.eye(3)[1]
    W1, W2, W3 = weights(5, 4), weights(5, 5), weights(3, 5)
    b1, b2, b3 = weights(5), weights(5, seed=1), weights(3)
    z1 = W1 @ x + b1
    a1 = relu(z1)
    z2 = W2 @ a1 + b2
    a2 = relu(z2)
    z3 = W3 @ a2 + b3
    y_hat = softmax(z3)
    return explain(-np.sum(y * np.log(y_hat)))


@spelling
def residual_network():
    blocks = [{"W": weights(4, 4, seed=k), "b": weights(4, seed=k)} for k in range(5)]
    x, y = normal(4), normal(4, seed=9)
    h = x
    for block in blocks:
        h = h + np.tanh(block["W"] @ h + block["b"])
    return explain(np.sum((h - y) ** 2) / 2)


@spelling
def batch_norm_by_the_paper():
    m, eps = 6, 1e-5
    x, gamma, beta = weights(m, 3), weights(3), weights(3, seed=1)
    mu = x.sum(axis=0) / m
    var = ((x - mu) ** 2).sum(axis=0) / m
    x_hat = (x - mu) / np.sqrt(var + eps)
    y = gamma * x_hat + beta
    return explain(y)


@spelling
def batch_norm_in_every_layer():
    W = [weights(4, 4, seed=k) for k in range(3)]
    gamma, beta = [weights(4, seed=k) for k in range(3)], [weights(4, seed=k + 3) for k in range(3)]
    X, Y, eps = normal(6, 4), normal(6, 4, seed=1), 1e-5
    h = X
    for k in range(3):
        z = h @ W[k]
        h = relu(gamma[k] * ((z - z.mean(0)) / np.sqrt(z.var(0) + eps)) + beta[k])
    return explain(np.sum((h - Y) ** 2))


@spelling
def layer_norm():
    x, g, b, eps = weights(5), weights(5, seed=1), weights(5, seed=2), 1e-6
    return explain(g * (x - np.mean(x)) / np.sqrt(np.var(x) + eps) + b)


@spelling
def rnn_language_model():
    U, W, V = weights(4, 6), weights(4, 4), weights(6, 4)
    b, c, words = weights(4), weights(6), [0, 3, 1, 3, 5, 2]
    x, y = np.eye(6)[words[:-1]], words[1:]
    h, L = np.zeros(4), 0
    for t in range(5):
        a = b + W @ h + U @ x[t]
        h = np.tanh(a)
        o = c + V @ h
        y_hat = softmax(o)
        L = L - np.log(y_hat[y[t]])
    return explain(L)


@spelling
def rnn_with_one_output():
    W_xh, W_hh, w_out = weights(3, 4), weights(4, 4), weights(4)
    X, y, h = normal(6, 2, 3), normal(2), np.zeros((2, 4))
    for x in X:
        h = np.tanh(x @ W_xh + h @ W_hh)
    return explain(np.mean((h @ w_out - y) ** 2))


@spelling
def rnn_with_stacked_states():
    x, h0, Wx, Wh, b = weights(2, 5, 3), weights(2, 4), weights(3, 4), weights(4, 4), weights(4)
    prev_h, states = h0, []
    for t in range(5):
        prev_h = np.tanh(x[:, t, :] @ Wx + prev_h @ Wh + b)
        states.append(prev_h)
    return explain(np.stack(states, axis=1))


@spelling
def scalar_rnn():
    w, u, x, y, h, losses = leaf(0.8), leaf(0.3), normal(4), normal(4, seed=1), 0.0, []
    for t in range(4):
        h = np.tanh(w * h + u * x[t])
        losses.append((h - y[t]) ** 2 / 2)
    return explain(sum(losses))


@spelling
def lstm_cell():
    x, h_prev, c_prev = weights(2), weights(3), weights(3, seed=1)
    W_i, W_f, W_o, W_g = (weights(3, 2, seed=k) for k in range(4))
    U_i, U_f, U_o, U_g = (weights(3, 3, seed=k) for k in range(4))
    i, f = sigmoid(W_i @ x + U_i @ h_prev), sigmoid(W_f @ x + U_f @ h_prev)
    o, g = sigmoid(W_o @ x + U_o @ h_prev), np.tanh(W_g @ x + U_g @ h_prev)
    c = f * c_prev + i * g
    h = o * np.tanh(c)
    return explain((h, c))


@spelling
def lstm_with_one_matrix():
    H, xs, ys = 3, normal(4, 2), normal(4, 3)
    Wx, Wh, b = weights(4 * H, 2), weights(4 * H, H), weights(4 * H)
    h, c, loss = np.zeros(H), np.zeros(H), 0
    for x, y in zip(xs, ys):
        a = Wx @ x + Wh @ h + b
        i, f, o = sigmoid(a[:H]), sigmoid(a[H : 2 * H]), sigmoid(a[2 * H : 3 * H])
        g = np.tanh(a[3 * H :])
        c = f * c + i * g
        h = o * np.tanh(c)
        loss += np.sum((h - y) ** 2)
    return explain(loss)


@spelling
def gru():
    Wz, Wr, Wh = (weights(3, 2, seed=k) for k in range(3))
    Uz, Ur, Uh = (weights(3, 3, seed=k) for k in range(3))
    xs, y, h = normal(4, 2), normal(3), weights(3).named("h0")
    for x in xs:
        z, r = sigmoid(Wz @ x + Uz @ h), sigmoid(Wr @ x + Ur @ h)
        h_tilde = np.tanh(Wh @ x + Uh @ (r * h))
        h = (1 - z) * h + z * h_tilde
    return explain(np.sum((h - y) ** 2) / 2)


@spelling
def convolution_layer():
    x = weights(2, 3, 5, 5)
    y = nn.Conv2d(3, 4, 3, padding=1, dtype=float, rng=0)(x)
    return explain(y)


@spelling
def convolution_by_windows():
    X, K, b = weights(5, 5), weights(3, 3), weights()
    Y = (sliding_window_view(X, (3, 3)) * K).sum(axis=(2, 3)) + b
    return explain(Y)


@spelling
def max_pooling_by_reshape():
    x = weights(2, 3, 4, 6)
    out = x.reshape(2, 3, 2, 2, 3, 2).max(axis=(3, 5))
    return explain(out)


@spelling
def self_attention():
    d_k, X = 3, weights(5, 4)
    W_Q, W_K, W_V = (weights(4, d_k, seed=k) for k in range(3))
    Q, K, V = X @ W_Q, X @ W_K, X @ W_V
    S = Q @ K.T / np.sqrt(d_k)
    A = np.exp(S) / np.exp(S).sum(axis=-1, keepdims=True)
    return explain(A @ V)


@spelling
def attention_with_heads():
    B, T, heads, d = 2, 5, 4, 3
    x, Wq, Wk, Wv = normal(B, T, 12), *(weights(12, 12, seed=k) for k in range(3))
    q, k, v = ((x @ W).reshape(B, T, heads, d).swapaxes(1, 2) for W in (Wq, Wk, Wv))
    att = softmax(q @ k.swapaxes(-2, -1) / np.sqrt(d))
    y = (att @ v).swapaxes(1, 2).reshape(B, T, 12)
    return explain(y)


@spelling
def skip_gram_with_softmax():
    U, v_c, o = weights(7, 3), weights(3), 4
    y_hat = softmax(U @ v_c)
    return explain((-np.log(y_hat[o])).named("J"))


@spelling
def skip_gram_with_negative_samples():
    v_c, u_o, u = weights(3), weights(3, seed=1), [weights(3, seed=2 + k) for k in range(4)]
    J = -np.log(sigmoid(u_o @ v_c)) - sum(np.log(sigmoid(-u_k @ v_c)) for u_k in u)
    return explain(J.named("J"))


@spelling
def bag_of_words():
    E, W, context, target = weights(8, 3), weights(8, 3, seed=1), np.array([1, 5, 2, 5]), 6
    h = E[context].mean(axis=0)
    p = softmax(W @ h)
    return explain(-np.log(p[target]))


@spelling
def rnn_that_looks_up_columns():
    U, V, W, s, L = weights(3, 7), weights(7, 3), weights(3, 3), np.zeros(3), 0
    x, y = [0, 3, 5, 3], [3, 5, 3, 1]
    for t in range(4):
        s = np.tanh(U[:, x[t]] + W @ s)
        L -= np.log(softmax(V @ s)[y[t]])
    return explain(L)


@spelling
def gates_that_share_a_plain_first_state():
    W_xi, W_hi, W_xo, W_ho = weights(2, 3), weights(3, 3), weights(2, 3, seed=1), weights(3, 3)
    b, X, Y, H, loss = weights(3), normal(4, 5, 2), normal(4, 5, 3), np.zeros((5, 3)), 0
    for x, y in zip(X, Y):
        H = sigmoid(x @ W_xi + H @ W_hi) * np.tanh(x @ W_xo + H @ W_ho)
        out = H + b
        loss += np.sum((out - y) ** 2)
    return explain(loss)


@spelling
def pooling_after_relu():
    x = weights(1, 2, 4, 4) - 0.3
    return explain(nn.MaxPool2d(2)(relu(x)))
