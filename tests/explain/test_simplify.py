"""Standard derivations, written by hand as a course writes them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import autograd as ag
import nn
from autograd import explain
from tests.explain.helpers import assert_true, formulas, leaf, normal

SIGMOIDS = [
    lambda z: 1 / (1 + np.exp(-z)),
    lambda z: np.exp(z) / (np.exp(z) + 1),
    lambda z: (1.0 + np.exp(-1.0 * z)) ** -1,
    lambda z: 0.5 * (1 + np.tanh(z / 2)),
    lambda z: np.exp(-np.logaddexp(0, -z)),
    lambda z: np.where(z >= 0, 1, np.exp(-abs(z))) / (1 + np.exp(-abs(z))),
    ag.sigmoid,
]


def shifted_softmax(s):
    e = np.exp(s - s.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def shifted_logsumexp(s):
    top = s.max(axis=1, keepdims=True)
    return top + np.log(np.exp(s - top).sum(axis=1, keepdims=True))


SOFTMAXES = [
    shifted_softmax,
    lambda s: np.exp(s) / np.exp(s).sum(axis=-1)[:, None],
    lambda s: np.exp(s - shifted_logsumexp(s)),
    lambda s: (np.exp(s.T) / np.exp(s.T).sum(axis=0)).T,
    lambda s: (e := np.exp(s - s.data.max(1, keepdims=True))) / e.sum(1).reshape(-1, 1),
]


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
def test_logistic_regression(sigmoid):
    X, y, w = normal(6, 3), np.array([0.0, 1, 1, 0, 1, 0]), leaf(normal(3))
    z = X @ w
    p = sigmoid(z)
    d = explain(-np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)))
    assert "∂L/∂z = p − y" in formulas(d) and "p = σ(z)" in formulas(d)
    assert d.closed_form("w") == "∂L/∂w = Xᵀ (p − y)" == formulas(d)[-1]
    assert_true(d)


@pytest.mark.parametrize("softmax", SOFTMAXES)
def test_softmax_regression(softmax):
    n = 5
    X, y, W = normal(n, 4), np.array([2, 0, 1, 1, 0]), leaf(normal(4, 3))
    S = X @ W
    P = softmax(S)
    for loss in (-np.mean(np.log(P[np.arange(n), y])), -np.log(P)[range(n), y].sum() / n):
        d = explain(loss)
        assert "∂L/∂S = (P − onehot(y)) / n" in formulas(d) and "max" not in str(d).replace(
            "softmax", ""
        )
        assert_true(d)


def test_softmax_of_only_the_right_class_and_by_columns():
    S, y, rows = leaf(normal(4, 3)), np.array([2, 0, 1, 1]), np.arange(4)
    for chosen in (
        np.exp(S[rows, y]) / np.exp(S).sum(axis=1),
        (lambda e: e[rows, y] / e.sum(axis=1))(np.exp(S - S.max(axis=1, keepdims=True))),
    ):
        d = explain(-np.sum(np.log(chosen)))
        assert d.closed_form("S") == "∂L/∂S = p − onehot(y)"
        assert_true(d)
    Z = leaf(normal(3, 4))
    P = np.exp(Z) / np.exp(Z).sum(axis=0)
    d = explain(-np.sum(np.log(P[y, rows])))
    assert d.closed_form("Z") == "∂L/∂Z = P − onehot(y)ᵀ"
    assert_true(d)
    A, y = leaf(normal(3, 3)), np.arange(3)  # a softmax of the columns, but only for these classes
    assert "softmax" not in str(explain(np.exp(A[np.arange(3), y]) / np.exp(A).sum(axis=0)))


def test_logistic_regression_with_column_vectors():
    X, y, w = normal(6, 3), np.array([[0.0, 1, 1, 0, 1, 0]]).T, leaf(normal(3, 1))
    h = 1 / (1 + np.exp(-X @ w))
    d = explain(-y.T @ np.log(h) - (1 - y).T @ np.log(1 - h))
    assert d.closed_form("w") == "∂L/∂w = Xᵀ (h − y)"
    assert_true(d)


def test_terms_that_are_exactly_zero_are_dropped():
    S, y = leaf(normal(4, 3)), np.array([2, 0, 1, 1])
    top = S.max(axis=1, keepdims=True)
    Z = S - top
    d = explain(np.mean(np.log(np.exp(Z).sum(axis=1)) - Z[np.arange(4), y]))
    assert formulas(d, "Backward")[1:] == ["∂L/∂top = 0", "∂L/∂S = ∂L/∂Z"]
    assert_true(d)


def test_matrix_calculus():
    A, B, b, x = (
        normal(3, 3) + 3 * np.eye(3),
        normal(3, 3, seed=1),
        normal(3, seed=1),
        leaf(normal(3)),
    )
    column, M = leaf(normal(3, 1)), leaf(A + 1)
    for loss, expected in [
        (x.T @ A @ x, "∂L/∂x = (A + Aᵀ) x"),
        (x @ (A @ x), "∂L/∂x = (A + Aᵀ) x"),
        (column.T @ A @ column, "∂L/∂column = (A + Aᵀ) column"),
        (np.linalg.norm(A @ x - b) ** 2, "∂L/∂x = 2 Aᵀ (A x − b)"),
        (np.sum((b - A @ x) ** 2) / 2, "∂L/∂x = Aᵀ (A x − b)"),
        (np.log(np.linalg.det(M)), "∂L/∂M = M⁻ᵀ"),
        (np.log(abs(np.linalg.det(M))), "∂L/∂M = M⁻ᵀ"),
        (np.linalg.det(M), "∂L/∂M = cofactors(M)"),  # det(M) M⁻ᵀ is not true for a singular M
        (np.trace(B @ M), "∂L/∂M = Bᵀ"),
    ]:
        d = explain(loss)
        assert formulas(d, "Backward") == [expected]
        assert_true(d)


def test_an_l2_penalty():
    X, W1, W2, lam = normal(5, 3), leaf(normal(3, 4)), leaf(normal(4, 2)), 0.01
    h = np.tanh(X @ W1)
    s = h @ W2
    d = explain(np.sum(s**2) + 0.5 * lam * (np.sum(W1 * W1) + np.sum(W2 * W2)))
    assert "∂L/∂W2 = hᵀ ∂L/∂s + λ W2" in formulas(d)
    assert_true(d)


def test_a_note_gives_the_textbook_form_only_where_the_data_allows_it():
    S, Y = leaf(normal(4, 3)), np.eye(3)[[2, 0, 1, 1]]
    P = shifted_softmax(S)
    d = explain(-np.sum(Y * np.log(P)))
    assert "Y add up to 1, so this is P − Y)" in str(d)
    assert_true(d)
    assert "so this is" not in str(explain(-np.sum(np.full((4, 3), 0.3) * np.log(P))))
    for z, has_note in ((leaf([1.0, -2.0]), True), (leaf([1.0, 0.0]), False)):
        d = explain(np.maximum(0, z))
        assert ("no ties, so this is ∂L/∂out ⊙ [z > 0]" in str(d)) == has_note
        assert_true(d)


def test_closed_forms_have_no_made_up_names():
    X, y, theta, m = normal(8, 3), normal(8), leaf(normal(3)), 8
    d = explain((X @ theta - y) @ (X @ theta - y) / (2 * m))
    assert "u = X θ − y" in formulas(d) and d.closed_form("θ") == "∂L/∂θ = Xᵀ (X θ − y) / m"
    U, V, M = leaf(normal(5, 2)), leaf(normal(4, 2)), normal(5, 4)
    assert explain(np.sum((M - U @ V.T) ** 2)).closed_form("U") == "∂L/∂U = 2 (U Vᵀ − M) V"


def test_gaussian_log_likelihoods():
    x, mu, sigma, n = normal(7), leaf(0.3), leaf(1.3), 7
    for ll in [
        np.sum(-0.5 * np.log(2 * np.pi * sigma**2) - (x - mu) ** 2 / (2 * sigma**2)),
        -n / 2 * np.log(2 * np.pi) - n * np.log(sigma) - np.sum((x - mu) ** 2) / (2 * sigma**2),
    ]:
        d = explain(ll)
        assert "log(2 π" in formulas(d, "Forward")[0]
        assert formulas(d, "Backward")[0] == "∂L/∂σ = (Σ((x − μ)²) / σ² − n) / σ"
        assert_true(d)
    r, C = leaf(normal(3)), leaf(normal(3, 3) + 3 * np.eye(3))
    d = explain(r @ np.linalg.solve(C, r) + np.linalg.slogdet(C)[1])
    assert formulas(d)[0] == "L = rᵀ C⁻¹ r + log(|det(C)|)" and "(C⁻¹ + C⁻ᵀ) r" in str(d)
    assert_true(d)
    huge = leaf(1e200 * np.eye(2))  # its determinant overflows
    assert "slogdet(huge)" in str(explain(np.linalg.slogdet(huge)[1]))


def test_the_gates_of_an_lstm_are_joined():
    a = leaf(normal(2, 6))
    i, g = ag.sigmoid(a[:, :3]), np.tanh(a[:, 3:])
    d = explain(i * g)
    assert "∂L/∂a = concatenate(∂L/∂i ⊙ i ⊙ (1 − i), ∂L/∂g ⊙ (1 − g²), axis=1)" in formulas(d)
    assert_true(d)
    assert "concatenate" not in str(explain(a[:, :3] * a[:, 2:5]))


def test_an_rnn_that_keeps_its_steps_in_dicts():
    W, V, hs, ps, loss = leaf(normal(3, 3)), leaf(normal(4, 3)), {-1: normal(3, 1)}, {}, 0
    for t, target in enumerate([2, 3]):
        hs[t] = np.tanh(W @ hs[t - 1])
        ps[t] = np.exp(V @ hs[t]) / np.sum(np.exp(V @ hs[t]))
        loss -= np.log(ps[t][target, 0])
    assert "∂L/∂u2 = ps1 − onehot(3)" in formulas(explain(loss))


def test_embeddings_and_convolutions_in_index_notation():
    E, words, x, w = leaf(normal(7, 3)), np.array([1, 4, 1]), leaf(normal(6)), leaf(normal(3))
    A, K = leaf(normal(5, 4)), leaf(normal(3, 2))
    for out, expected in [
        (E[words], "∂L/∂E[i, j] = Σ_k [i = words[k]] ∂L/∂out[k, j]"),
        (np.correlate(x, w), "out[i] = Σ_j x[i + j] w[j]"),
        (np.correlate(x, w), "∂L/∂x[i] = Σ_j ∂L/∂out[i − j] w[j]"),
        (
            np.einsum("ijkl,kl->ij", sliding_window_view(A, K.shape), K),
            "∂L/∂A[i, j] = Σ_k Σ_l ∂L/∂out[i − k, j − l] K[k, l]",
        ),
    ]:
        d = explain(out, style="index")
        assert expected in formulas(d)
        assert_true(d)


def by_the_paper(x, axis, eps):
    mu = x.mean(axis, keepdims=True)
    return (x - mu) / np.sqrt(((x - mu) ** 2).mean(axis, keepdims=True) + eps)


def by_sums(x, axis, eps):
    n = x.shape[axis]
    centred = x - 1 / n * x.sum(axis, keepdims=True)
    return centred / (np.sum(centred * centred, axis, keepdims=True) / n + eps) ** 0.5


NORMALISATIONS = [
    by_the_paper,
    by_sums,
    lambda x, axis, eps: (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True),
]


@pytest.mark.parametrize("normalise", NORMALISATIONS)
@pytest.mark.parametrize(("axis", "mean"), [(0, "mean_rows"), (1, "mean_columns")])
def test_batch_norm_and_layer_norm(normalise, axis, mean):
    x, gamma, eps = leaf(normal(5, 4)), leaf(normal(4)), 1e-5
    d = explain(gamma * normalise(x, axis, eps))
    assert f"∂L/∂x = (∂L/∂x̂ − {mean}(∂L/∂x̂) − x̂ ⊙ {mean}(∂L/∂x̂ ⊙ x̂)) / σ" in formulas(d)
    assert len(formulas(d, "Backward")) == 3
    assert_true(d)


def test_other_normalisations():
    x, gamma = leaf(normal(5, 4)), leaf(normal(4))
    for out in [
        gamma * (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5),
        (x - x.mean(0)) * (x.var(0, ddof=1) + 1e-5) ** -0.5,
        x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-6),
        x / np.linalg.norm(x, axis=1, keepdims=True),
        nn.LayerNorm(4, dtype=np.float64)(x),
        nn.BatchNorm1d(4, dtype=np.float64)(x),
    ]:
        d = explain(out)
        assert "includes the paths" in str(d)
        assert_true(d)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: (np.exp(x) - np.exp(-x)) / (np.exp(x) + np.exp(-x)), "tanh(x)"),
        (lambda x: 2 / (1 + np.exp(-2 * x)) - 1, "tanh(x)"),
        (lambda x: 1 / (1 + np.exp(x)), "σ(−x)"),
        (lambda x: np.log(1 + np.exp(x)), "softplus(x)"),
        (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), "softplus(x)"),
        (lambda x: shifted_logsumexp(x), "logsumexp(x, axis=1, keepdims=True)"),
        (lambda x: x - shifted_logsumexp(x), "log softmax(x)"),
        (lambda x: np.exp(x) / np.exp(x).sum(axis=0), "softmax(x, axis=0)"),
    ],
)
def test_functions_are_recognised(f, expected):
    x = leaf(normal(3, 3))
    d = explain(f(x))
    assert formulas(d, "Forward") == [f"out = {expected}"]
    assert_true(d)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1 / (1 + 1e-13 + np.exp(-x)),
        lambda x: 1 / (2 + np.exp(-x)),
        lambda x: 1 / (1 + np.minimum(np.exp(-x), 1e30)),
        lambda x: np.where(x > 20, x, np.log(1.001 + np.exp(x))),
        lambda x: np.exp(x) / (np.exp(x).sum(axis=1, keepdims=True) + 1e-15),
        lambda x: np.exp(x) / np.exp(x).sum(axis=1),  # keepdims is missing
        lambda x: np.exp(x) / np.exp(x).mean(axis=1, keepdims=True),
        lambda x: np.exp(x) / np.exp(x.data).sum(axis=1, keepdims=True),  # no gradient below
        lambda x: x / (abs(x).mean(axis=0) + 1e-5),
        lambda x: (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12),
        lambda x: (x - x.mean(axis=0)) / x.std(axis=1, keepdims=True),
    ],
)
def test_a_near_miss_is_not_renamed(f):
    d = explain(f(leaf(normal(3, 3))))
    assert not any(word in str(d) for word in ("σ", "soft", "tanh", "x̂"))
    assert_true(d)


def test_a_function_whose_code_has_another_gradient_here_is_not_renamed():
    x = leaf([0.0, 1.0])  # relu and abs both give 0 at 0, but softplus gives a half
    d = explain(np.sum(ag.relu(x) + np.log1p(np.exp(-abs(x)))))
    assert "softplus(x)" not in str(d)
    assert_true(d)


def test_a_named_part_that_is_used_elsewhere_keeps_its_gradient():
    x = leaf(normal(4, 3))
    e = np.exp(-x)
    mu = x.mean(axis=0)
    xhat = (x - mu) / x.std(axis=0)
    d = explain(np.sum(e / (1 + e) * xhat) + np.sum(e * mu))
    assert {"e", "mu"} <= set(d.check(x=0).missing)
    assert_true(d)


def test_the_parts_of_a_recognised_function_can_still_be_asked_for():
    x = leaf([1.0, 2.0])
    e = np.exp(x)
    d = explain(np.log(1 + e).sum())
    assert "∂L/∂e" not in str(d) and d.check(e=1 / (1 + e.data))
    assert d.closed_form("e") == "∂L/∂e = 1 / (1 + e)"


def test_raw_steps_stay_with_simplify_off():
    z = leaf([1.0, 2.0])
    p = 1 / (1 + np.exp(-z))
    d = explain(np.sum(p * p), simplify=False)
    assert formulas(d, "Backward") == [
        "∂L/∂p = p + p",
        "∂L/∂z = ∂L/∂p ⊙ p ⊙ exp(−z) / (1 + exp(−z))",
    ]
