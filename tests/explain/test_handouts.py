"""Handouts, and the names and forms that they share with plain derivations."""

import re

import numpy as np
import pytest
from scipy import special

import nn
from autograd import Tensor, explain, primitive, sigmoid, softmax
from autograd.explain.printing.spelling import latex_name, text_name
from tests.explain.courses import SPELLINGS, weights
from tests.explain.helpers import (
    assert_handout_is_true,
    assert_true,
    formulas,
    leaf,
    normal,
    run,
)
from tests.explain.test_forms import compile_latex


def true_handout(derivation):
    handout = derivation.handout()
    assert_handout_is_true(handout)
    return handout


def layers(count, activations=None, without_bias=None):
    W = {k: leaf(normal(3, 3, seed=k)) for k in range(1, count + 1)}
    b = {k: leaf(normal(3, seed=k)) for k in W}
    h, y = {0: normal(3, seed=20)}, normal(3, seed=21)
    for k in W:
        activation = (activations or {}).get(k, sigmoid)
        h[k] = activation(W[k] @ h[k - 1] + b[k] if k != without_bias else W[k] @ h[k - 1])
    return explain(np.sum((h[count] - y) ** 2) / 2)


def character_rnn(inputs=(0, 2, 2), targets=(2, 2, 4), **options):
    W_xh, W_hh, W_hy = leaf(normal(3, 5)), leaf(normal(3, 3)), leaf(normal(5, 3))
    xs, hs, ys, ps, loss = {}, {-1: np.zeros((3, 1))}, {}, {}, 0
    for t, letter in enumerate(inputs):
        xs[t] = np.eye(5)[:, [letter]]
        hs[t] = np.tanh(W_xh @ xs[t] + W_hh @ hs[t - 1])
        ys[t] = W_hy @ hs[t]
        ps[t] = np.exp(ys[t]) / np.sum(np.exp(ys[t]))
        loss += -np.log(ps[t][targets[t], 0])
    return explain(loss, **options)


def regression(n):
    x, y, w = normal(n, 3), normal(n), leaf(normal(3))
    return explain(sum((y[i] - w @ x[i]) ** 2 for i in range(n)) / n)


def test_layers_are_derived_once():
    assert formulas(true_handout(layers(4)), "Backward") == [
        "δ⁽⁴⁾ = (h⁽⁴⁾ − y) ⊙ h⁽⁴⁾ ⊙ (1 − h⁽⁴⁾)",
        "δ⁽ˡ⁾ = (W⁽ˡ⁺¹⁾ᵀ δ⁽ˡ⁺¹⁾) ⊙ h⁽ˡ⁾ ⊙ (1 − h⁽ˡ⁾)  for l = 3, …, 1",
        "∂L/∂W⁽ˡ⁾ = δ⁽ˡ⁾ h⁽ˡ⁻¹⁾ᵀ  for l = 4, …, 1",
        "∂L/∂b⁽ˡ⁾ = δ⁽ˡ⁾  for l = 4, …, 1",
    ]
    assert "W2 h1 + b2" in str(layers(4))


@pytest.mark.parametrize("style", ["matrix", "index"])
def test_more_layers_take_no_more_lines(style):
    def lines(count):
        model, X = nn.MLP([*range(4, 4 + count), 3], rng=0, dtype=float), normal(2, 4)
        loss = nn.cross_entropy(model(X), np.array([2, 0]))
        return str(true_handout(explain(loss, style=style))).count("\n")

    assert lines(11) <= lines(4)


def test_a_layer_that_differs_is_shown_by_itself():
    shown = formulas(true_handout(layers(6, {3: np.tanh}, without_bias=5)))
    assert "h⁽ˡ⁾ = σ(z⁽ˡ⁾)  for l = 1, 2, 4, 5, 6" in shown
    assert {"h⁽³⁾ = tanh(z⁽³⁾)", "z⁽⁵⁾ = W⁽⁵⁾ h⁽⁴⁾"} <= set(shown)
    assert "δ⁽³⁾ = (W⁽⁴⁾ᵀ δ⁽⁴⁾) ⊙ (1 − h⁽³⁾²)" in shown


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 24))]
)
def test_random_loops_are_true(seed):
    rng = np.random.default_rng(seed)
    kinds = [
        np.tanh,
        sigmoid,
        lambda z: np.maximum(z, 0.1 * z),
        lambda z: z,
        lambda z: 2 * np.sin(z),
    ]
    usual, count = rng.integers(len(kinds)), rng.integers(3, 7)
    Ws = [leaf(normal(3, 3, seed=k) / 2) for k in range(count)]
    b, xs, hs, loss = leaf(normal(3)), normal(count, 3), [normal(3, seed=1)], 0
    for k in range(count):
        is_odd = rng.random(4) < 0.15
        z = Ws[k if seed % 2 != is_odd[0] else 0] @ hs[-1 - (k > 0 and is_odd[1])] + b + xs[k]
        hs.append(kinds[(usual + is_odd[2]) % len(kinds)](z))
        if seed % 3 and not is_odd[3] or k == count - 1:
            loss = loss + np.sum(hs[-1] ** 2)
    true_handout(explain(loss, style="index" if seed % 4 == 3 else "matrix"))


def test_a_shared_weight_gets_a_sum_over_time():
    handout = true_handout(character_rnn())
    assert "∂L/∂y_t = p_t − onehot(target_t)  for t = 3, …, 1" in formulas(handout)
    assert "∂L/∂W_hh = Σ_t δ_t h_{t−1}ᵀ" in formulas(handout)
    assert not re.search("the code|is used|before simp", str(handout))
    true_handout(character_rnn(style="index"))


def test_a_loop_over_examples_gets_a_sum():
    assert formulas(true_handout(regression(5)), "Backward") == [
        "∂L/∂w = (2/n) Σ_i (wᵀ x_i − y_i) x_i"
    ]
    assert "y[4]" in str(regression(5))


@pytest.mark.slow
def test_the_longest_loop():
    assert "Σ_i (wᵀ x_i − y_i) x_i" in str(true_handout(regression(128)))
    assert "Σ_t δ_t" in str(character_rnn([0, 1, 3, 3] * 25, [1, 3, 3, 0] * 25).handout())
    with pytest.raises(ValueError, match="up to 128 rounds"):
        regression(129).handout()


def test_the_truth_test_notices_a_false_round():
    handout = layers(4, {1: np.tanh}).handout()
    (line,) = (x for x in handout._sheet.forward if x.rounds == "l = 2, …, 4")
    line.rounds = "l = 1, …, 3"
    with pytest.raises((AssertionError, KeyError)):
        assert_handout_is_true(handout)


def test_an_assumption_is_stated_once():
    text = str(layers(4, dict.fromkeys(range(5), lambda z: np.maximum(0, z + 1))).handout())
    assert text.count("no ties") == 1 and "= 0]" not in text
    S, Y = leaf(normal(4, 3)), np.eye(3)[[2, 0, 1, 1]]
    P = softmax(S)
    assert formulas(true_handout(explain(-np.sum(Y * np.log(P)))))[-1] == "∂L/∂S = P − Y"


@pytest.mark.slow
@pytest.mark.parametrize("name", SPELLINGS)
def test_the_usual_courses(name):
    true_handout(SPELLINGS[name]())


@pytest.mark.slow
def test_the_usual_courses_in_every_form(program, tmp_path):
    program("dot")
    handouts = [spelling().handout() for spelling in SPELLINGS.values()]
    assert all("<svg" in x.html() and "$" in x.markdown() for x in handouts)
    assert "U{+}" not in "".join(x.latex() for x in handouts)
    compile_latex(handouts, program("pdflatex"), tmp_path)


def slid(x, K, b=0, stride=1):
    size = (len(x) - len(K)) // stride + 1
    out = Tensor(np.zeros((size, size)))
    for i, j in np.ndindex(size, size):
        out[i, j] = np.sum(x[stride * i :, stride * j :][: len(K), : len(K)] * K) + b
    return out


def test_a_convolution_is_recognised_however_it_is_written():
    image, x, K, b = normal(4, 4, seed=1), weights(4, 4), weights(2, 2), weights()
    shifted = sum(K[i, j] * x[i : i + 3, j : j + 3] for i, j in np.ndindex(2, 2))
    for out, wanted in [
        (slid(x, K), "∂L/∂x[i, j] = Σ_k Σ_l ∂L/∂out[i − k, j − l] K[k, l]"),
        (shifted, "out[i, j] = Σ_k Σ_l x[i + k, j + l] K[k, l]"),
        (slid(image, K, b), "out[i, j] = Σ_k Σ_l image[i + k, j + l] K[k, l] + b"),
        (slid(x, K, stride=2), "out[i, j] = Σ_k Σ_l x[2 i + k, 2 j + l] K[k, l]"),
    ]:
        assert wanted in formulas(true_handout(explain(out.named("out"))))


def test_a_near_miss_is_no_convolution():
    x, K = weights(4, 4), weights(2, 2)
    for out in (slid(x, K[::-1]), slid(x, K * 1.000001), slid(x.T, K)):
        assert "x[i + k, j + l] K[k, l]" not in str(true_handout(explain(out)))


@pytest.mark.parametrize(
    ("layer", "wanted"),
    [
        (nn.Conv2d(2, 2, 2, rng=0), "Σ_l Σ_m Σ_p x[l, j + m, k + p] K[i, l, m, p] + b[i]"),
        (nn.Conv2d(2, 2, 3, 2, 1, rng=0), "x[l, 2 j + m − 1, 2 k + p − 1] K[i, l, m, p]"),
        (nn.MaxPool2d(2), "∂L/∂x[i, 2 j + j′, 2 k + k′] = ∂L/∂out[i, j, k] [x[i, 2 j + j′"),
    ],
)
def test_layers_that_slide_a_window(layer, wanted):
    x = weights(1, 2, 4, 4)
    text = " ".join(str(true_handout(explain(layer(x)))).split())
    assert wanted in text and not re.search("reshape|scatter|transpose", text)


def test_heads_get_an_index():
    X, W = normal(4, 5), weights(5, 6)
    Q = (X @ W).reshape(4, 2, 3).transpose(1, 0, 2)
    shown = formulas(true_handout(explain((Q @ Q.mT @ Q).transpose(1, 0, 2).reshape(4, 6))))
    assert "Q[i, j, k] = Σ_l X[j, l] W[l, 3 i + k]" in shown
    assert "∂L/∂W[i, 3 j + j′] = Σ_k X[k, i] ∂L/∂Q[j, k, j′]" in shown


@pytest.mark.parametrize("seed", range(12))
def test_random_reshapes_are_true(seed):
    rng = np.random.default_rng(seed)
    shapes = [(12,), (3, 4), (4, 3), (2, 6), (2, 3, 2), (6, 1, 2), (2, 2, 3)]
    x = y = weights(*shapes[seed % len(shapes)])
    for k in rng.integers(len(shapes), size=3):
        y = y.reshape(shapes[k]).transpose(rng.permutation(len(shapes[k])))
        y = [y, y[::-1], y * y.mean(axis=0), np.sin(y)][rng.integers(4)]
    true_handout(explain(y[1:] * x.sum(), style=("matrix", "index")[seed % 2]))


def test_the_data_of_a_loop_is_named_by_its_rounds():
    E, W, words, xs = weights(6, 3), weights(3, 5), [1, 4, 4, 2, 0], normal(2, 1, 4)
    h, loss = np.zeros((3, 1)), 0
    for t in range(4):
        h = np.tanh(W @ np.vstack([h, xs[:, :, t]]) + E[words[t]][:, None])
        loss -= np.log(softmax(E @ h[:, 0])[words[t + 1]])
    text = str(true_handout(explain(loss)))
    assert all(x in text for x in ("concatenate(h_{t−1}, x_t", "E[word_t", "word_{t+1}"))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("rnn_that_looks_up_columns", "∂L/∂U[j, k] = Σ_t [k = x_t] δ_t[j]"),
        ("gates_that_share_a_plain_first_state", "∂L/∂b = Σ_t Σ_rows(∂L/∂out_t)"),
        ("gates_that_share_a_plain_first_state", "∂L/∂W_ho = Σ_t H_{t−1}ᵀ δ_{2,t}"),
        ("pooling_after_relu", "no ties"),
    ],
)
def test_some_courses(name, wanted):
    assert wanted in " ".join(str(true_handout(SPELLINGS[name]())).split())


def test_a_row_and_a_column_stay_two_values():
    A, w = normal(3, 3), weights(3)
    true_handout(explain(sum(np.sin(w @ A[k]) * (w @ A[:, k]) for k in range(3))))


def test_a_last_layer_with_one_unit_is_folded_with_the_others():
    X, y = normal(5, 2), normal(5, 1)
    shown = formulas(true_handout(explain(nn.mse_loss(nn.MLP([2, 3, 4, 1], rng=0)(X), y))))
    assert "∂L/∂b⁽ˡ⁾ = Σ_rows(δ⁽ˡ⁾)  for l = 3, …, 1" in shown and "h⁽⁰⁾ = X" in shown


def test_a_handout_keeps_the_names_of_the_code():
    plain = layers(3)
    handout = plain.handout()
    _, gradients = run(handout.numpy())(**handout.leaves)
    assert handout.leaves.keys() == plain.leaves.keys() and "W2" in gradients
    assert handout.check(W2=gradients["W2"]) and handout.check({"W⁽²⁾": gradients["W2"]})
    assert "h⁽ˡ⁾ = σ(z⁽ˡ⁾)" in handout.draw().source and handout.handout() is handout


def test_forms():
    X, y, w, B = normal(9, 3), normal(9), leaf(normal(3)), np.array([7, 2, 4])
    S, labels, x, eps = leaf(normal(4, 3)), np.array([2, 0, 1, 1]), leaf(normal(5)), 1e-3
    Sigma, D, t = leaf(np.eye(3) + 0.1), leaf(normal(4, 3)), Tensor([1.0, 0, 0, 1, 1], name="t")
    margins, p = np.maximum(0, S + 1), sigmoid(x)
    margins[np.arange(4), labels] = 0
    for result, wanted, unwanted in [
        (np.sum((X[B] @ w - y[B]) ** 2), "X[B] w − y[B]", "c0"),
        (margins.sum(), "(1 − onehot(labels))", "assign"),
        (x / (x.std() + eps), "std(x) n", "‖"),
        (np.sum(D.T * np.linalg.solve(Sigma, D.T)), "Σ⁻¹", "ᵀ)⁻"),
        (x * (1 + special.erf(x / np.sqrt(2))) / 2, "exp(−x² / 2)", "clip"),
        (x / (1 + np.exp(-x)), "x ⊙ σ(x)", "exp"),
        (-(t @ np.log(p)) - (1 - t) @ np.log(1 - p), "= p − t", "c ⊙"),
    ]:
        d = explain(result)
        assert wanted in str(d) and unwanted not in str(d)
        assert_true(d)


def test_a_clip_in_a_users_rule_is_no_guard():
    clipped = primitive("clipped", np.positive, lambda g, out, x: np.clip(g, -1, 1))
    assert_true(explain(np.sum(5 * clipped(leaf(normal(3))) ** 2)))


def test_a_number_in_doubt_gets_no_name():
    def penalty(w):
        return 0.01 * np.sum(w**2)

    tolerance, alpha, w = 0.01, 0.01, leaf(normal(3))
    assert explain(penalty(w)).closed_form("w") == "∂L/∂w = 0.02 w" and tolerance == alpha
    X = normal(10, 3)  # 0.1 is 1 / n only by chance
    assert "0.1 X w" in str(explain(np.sum(np.sin(0.1 * (X @ w)))))


@pytest.mark.parametrize(
    ("name", "text", "latex"),
    [
        ("W^{(1)}", "W⁽¹⁾", "W^{{(}1{)}}"),
        ("W^[1]", "W^[1]", "W^{{[}1{]}}"),
        ("net_h1", "net_h1", r"\mathrm{net}_{h1}"),
        ("W_xi", "W_xi", "W_{xi}"),
        ("Wq_{t}", "Wq_t", "W_{q,t}"),
        ("W^{\\input}", "W^{\\input}", r"\mathrm{W\wedge \{\backslash input\}}"),
    ],
)
def test_superscripts_and_subscripts(name, text, latex):
    assert (text_name(name), latex_name(name)) == (text, latex)


def test_each_result_of_a_tuple_gets_an_upstream_gradient():
    a, o, dh = leaf(normal(3)), leaf(normal(3, seed=1)), normal(3, seed=2)
    c = a**2
    h = o * np.tanh(c)
    d = explain((h, c), upstream=(None, np.ones(3)))
    assert "h = o ⊙ tanh(c)" in formulas(d)
    assert "∂L/∂c = ∂L/∂h ⊙ o ⊙ (1 − tanh(c)²) + dc" in formulas(d)
    assert d.check(dh=dh, a=2 * a.data * (dh * o.data / np.cosh(c.data) ** 2 + 1))
    assert_true(d)
    with pytest.raises(ValueError, match="tuple of 2"):
        explain((h, c), upstream=dh)
    with pytest.raises(TypeError, match="not a float"):
        explain((h, 1.0))


def test_local_derivatives():
    x, y, z = leaf(-2.0), leaf(5.0), leaf(-4.0)
    q = x + y
    d = explain((q * z) ** 2 + q * q, local=True)
    assert "∂L/∂q = ∂L/∂u0 ∂u0/∂q + ∂L/∂u2 ∂u2/∂q" in formulas(d)
    assert all(x in str(d) for x in ["(∂u0/∂q = z = -4)", "(∂u2/∂q = 2 q = 6)", "(∂q/∂x = 1)"])
    W, v = leaf(normal(2, 3)), leaf(normal(3))
    assert_true(d)
    assert_true(explain(np.sum(np.tanh(W @ v) * x), local=True))


def test_exported_code_refuses_what_it_would_get_wrong():
    x, keep = leaf([1.0, -2.0, 3.0]), np.array([True, True, False])
    with pytest.raises(ValueError, match="recorded shapes"):
        run(explain(np.mean(x**2)).numpy())(x=np.ones(4))
    f = run(explain(np.where(x > 0, x * x, 0).sum()).numpy())
    assert f(x=x.data)[0] == 10 and f(x=-x.data, mask=x.data < 0)[0] == 4
    with pytest.raises(ValueError, match="mask was computed outside the graph"):
        f(x=-x.data)
    assert run(explain(np.where(keep, x * x, 0).sum()).numpy())(x=2 * x.data)[0] == 20
