"""The lines of a derivation: names, numbers, limits and bad input."""

import re

import numpy as np
import pytest
from scipy import special

import autograd as ag
import nn
from autograd import Tensor, draw, explain, primitive
from tests.explain.helpers import assert_true, formulas, leaf, network, normal, run


def test_the_lecturers_board():
    assert formulas(explain(network(), simplify=False)) == [
        "a = W0 x + b0",
        "h = σ(a)",
        "s = W1 h + b1",
        "L = −log softmax(s)[y]",
        "∂L/∂s = softmax(s) − onehot(y)",
        "∂L/∂W1 = ∂L/∂s hᵀ",
        "∂L/∂b1 = ∂L/∂s",
        "∂L/∂h = W1ᵀ ∂L/∂s",
        "∂L/∂a = ∂L/∂h ⊙ h ⊙ (1 − h)",
        "∂L/∂W0 = ∂L/∂a xᵀ",
        "∂L/∂b0 = ∂L/∂a",
    ]
    assert formulas(explain(network()))[:11] == formulas(explain(network(), simplify=False))


def test_an_mlp_on_a_batch():
    d = explain(nn.cross_entropy(nn.MLP([4, 5, 3])(np.ones((8, 4))), np.arange(8) % 3))
    assert formulas(d)[4:9] == [
        "∂L/∂s = (softmax(s) − onehot(y)) / n",
        "∂L/∂W1 = (∂L/∂s)ᵀ h",
        "∂L/∂b1 = Σ_rows(∂L/∂s)",
        "∂L/∂h = ∂L/∂s W1",
        "∂L/∂a = ∂L/∂h ⊙ [a > 0]",
    ]
    assert "n is 8" in str(d) and "b1 is broadcast to all 8 rows" in str(d)


def test_the_callers_variables_give_names_and_fan_out_is_added():
    weight, data = leaf([1.0, 2.0]), np.array([3.0, 4.0])
    hidden = weight * data
    d = explain((np.sin(hidden) + hidden**2).sum())
    assert formulas(d, "Backward") == [
        "∂L/∂hidden = cos(hidden) + 2 hidden",
        "∂L/∂weight = ∂L/∂hidden ⊙ data",
    ]
    assert "hidden is used twice" in str(d)


def test_the_graph_is_left_alone_and_outlived():
    x = leaf([1.0, 2.0], "x")
    loss = (x * x).sum()
    with ag.no_grad():
        d = explain(loss)
    assert x.grad is None and loss.name is None
    before = str(d)
    loss.backward()
    x.data -= x.grad
    assert str(d) == before and d.check(x=[2, 4]) and d.leaves["x"].tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="before it.*retain_graph=True"):
        explain(loss)


def test_a_long_graph_is_cut():
    y = w = leaf(1.0, "w")
    for _ in range(2600):
        y = np.sin(y) * w
    d = explain(y)
    assert str(d).startswith("Cut: ") and len(str(d).splitlines()) < 200
    assert all("Cut: " in form for form in (d.latex(), d.markdown(), d.draw().source))
    y.backward()
    assert re.search(rf"\+ \.\.\. +scalar +{w.grad:.6g}", str(d))
    assert d.check(w=w.grad) and not d.check(w=2 * w.grad)
    with pytest.raises(ValueError, match="at most 5,000"):
        d.numpy()
    with pytest.raises(ValueError, match="too long"):
        d.closed_form("w")


def printed(text, label):
    row = re.search(rf"^ +(\d+\. )?{label} +=.*(\n +=.*)?", text, re.MULTILINE)[0]
    value = re.split(r"scalar|,\)|\d\)  |\d\)\n", row)[-1]
    return [float(n) for n in re.findall(r"-?\d[\d.e-]*", value)]


def test_baydin():
    x1, x2 = leaf(2.0), leaf(5.0)
    text = str(explain(np.log(x1) + x1 * x2 - np.sin(x2)))
    found = [printed(text, k)[0] for k in ("L", "∂L/∂x1", "∂L/∂x2")]
    assert np.round(found, 3).tolist() == [11.652, 5.5, 1.716]


def test_cs231n():
    w, x = leaf([2.0, -3.0, -3.0]), leaf([-1.0, -2.0])
    text = str(explain(ag.sigmoid(w[0] * x[0] + w[1] * x[1] + w[2])))
    found = [np.round(printed(text, k), 2).tolist() for k in ("L", "∂L/∂w", "∂L/∂x")]
    assert found == [[0.73], [-0.2, -0.39, 0.2], [0.39, -0.59]]


def test_mazur():
    W1, W2 = leaf([[0.15, 0.20], [0.25, 0.30]]), leaf([[0.40, 0.45], [0.50, 0.55]])
    out = ag.sigmoid(W2 @ ag.sigmoid(W1 @ np.array([0.05, 0.10]) + 0.35) + 0.60)
    text = str(explain((0.5 * (np.array([0.01, 0.99]) - out) ** 2).sum().named("E"), digits=9))
    found = [round(printed(text, k)[0], 9) for k in ("E", "∂E/∂W2", "∂E/∂W1")]
    assert found == [0.298371109, 0.082167041, 0.000438568]


def test_formulas_are_not_rounded_and_show_how_they_broadcast():
    m = leaf([[1.0, 2.0], [3.0, 5.0]])
    centred = m - m.mean(axis=1, keepdims=True)
    text = str(explain(np.sum(1.04 * abs(centred) ** 2.5), digits=1))
    assert "mean(m, axis=1, keepdims=True)" in text and "|centred|^2.5" in text and "1.04" in text
    assert formulas(explain(np.sum(m * 1.00000001)))[0] == "L = 1.00000001 Σ(m)"
    misplaced = explain(np.sum(np.sin(m - m.sum(axis=1))))  # as a row, not as a column
    assert "m − sum(m, axis=1)" in str(misplaced)
    assert_true(misplaced)


@pytest.mark.parametrize("name", ["positive", "sum", "add", "softmax", "reshape"])
def test_an_operation_is_not_guessed_from_its_name(name):
    own = primitive(name, lambda x: np.logaddexp(0, x), lambda g, out, x: g / (1 + np.exp(-x)))
    x = leaf([1.0, 2.0])
    assert formulas(explain(own(x).prod()))[0] == f"u = {name}(x)"


def test_no_formula_depends_on_the_data():
    w, c = leaf(2.0), np.array([0.25, 0.75])
    assert formulas(explain(np.sum(w * c)), "Backward") == ["∂L/∂w = Σ(c)"]
    x, c = leaf([5.0, 5.0, 1.0]), np.array([1.0, 2.0, 4.0])
    d = explain(np.sum(np.sort(x) * c))
    assert d.check(x=[3, 3, 1])
    assert_true(d)


def test_equal_arrays_stay_two_arrays():
    W, x, y = leaf(normal(2, 2)), np.array([1.0, 0.0]), np.array([1.0, 0.0])
    d = explain(nn.cross_entropy(W @ x, y))
    assert "W x" in str(d) and "y ⊙ log softmax(" in str(d)
    assert len(explain(np.sum((W @ x - y) ** 2)).leaves) == 3
    del y
    assert len(explain(nn.cross_entropy(W @ x, np.array([1.0, 0.0]))).leaves) == 3


def test_symbols_are_found_among_the_callers_variables():
    d_k, lam, eps, xs = 16, 0.03, 1e-8, normal(3, 2)
    W_h, params = leaf(normal(2, 2)), {"b": leaf(normal(2))}
    total = 0
    for x in xs:
        total = total + W_h @ x
    d = explain(np.sum(total / np.sqrt(d_k) + params["b"] + eps) + lam / 2 * np.sum(W_h**2))
    text = str(d)
    assert "W_h xs[0] + W_h xs[1] + W_h xs[2]" in text and "total / √d_k + b" in text
    assert "+ ε" in text and "λ W_h" in text and r"\lambda" in d.latex()
    assert set(d.leaves) == {"W_h", "xs", "b"}
    assert_true(d)


def test_a_number_that_only_equals_a_variable_stays_a_numeral():
    lr, rate, half, w = 0.1, 0.3, 0.5, leaf([1.0, 2.0])
    d = explain(0.3 * np.sum(w) + np.sum(w**2) * half + np.prod(w) * float("0.1"))
    assert not re.search("rate|half|lr", str(d)) and lr < rate


def test_a_named_tensor_names_any_constant():
    w, decay = leaf([1.0, 2.0]), Tensor(0.5, name="lam")
    assert formulas(explain(decay * np.sum(w**2)), "Backward") == ["∂L/∂w = 2 λ w"]


def test_a_dropout_mask():
    d = explain(nn.MLP([4, 8, 1], dropout=0.5, rng=0)(normal(3, 4)).sum())
    assert "h ⊙ mask" in str(d)
    assert_true(d)


def test_a_result_that_is_not_one_number():
    x, W, dout = leaf(normal(4, 3)), leaf(normal(3, 2)), normal(4, 2)
    out = x @ W
    d = explain(out)
    assert formulas(d) == ["out = x W", "∂L/∂x = ∂L/∂out Wᵀ", "∂L/∂W = xᵀ ∂L/∂out"]
    assert d.check(x=dout @ W.data.T, W=x.data.T @ dout).score == 1
    assert explain(out, upstream=2 * dout).check(x=2 * dout @ W.data.T)
    found = run(d.numpy())(**d.leaves | {"dout": -dout})[1]
    np.testing.assert_allclose(found["W"], -x.data.T @ dout)
    assert not explain(ag.softmax(x)).check(x=np.zeros((4, 3)))  # the made-up upstream is not flat
    with pytest.raises(ValueError, match=r"\(4, 2\)"):
        explain(out, upstream=np.ones(3))


def test_index_notation():
    x, W, b = normal(5, 3), leaf(normal(2, 3)), leaf(normal(2))
    a = x @ W.T + b
    d = explain(np.sum(np.tanh(a)), style="index")
    assert "a[n, i] = Σ_j x[n, j] W[i, j] + b[i]" in formulas(d)
    assert "∂L/∂W[i, j] = Σ_n ∂L/∂a[n, i] x[n, j]" in formulas(d)
    assert d.closed_form("b") == "∂L/∂b[i] = Σ_n (1 − h[n, i]²)"
    T, v = leaf(normal(2, 3, 4)), leaf(normal(4))
    out = np.einsum("abc,c->ab", T, v)
    assert "∂L/∂v[i] = Σ_j Σ_k T[j, k, i] ∂L/∂out[j, k]" in formulas(explain(out, style="index"))


def test_index_notation_with_negative_indices():
    S, y = leaf(normal(4, 3)), np.array([-1, 0, -2, 1])
    assert_true(explain(np.log(ag.softmax(S)[np.arange(4), y]).sum(), style="index"))
    assert_true(explain(S[y], style="index"))


def test_a_copy_is_not_written():
    w = leaf([1.0, 2.0])
    assert explain(ag.checkpoint(np.sin)(w).sum()).closed_form("w") == "∂L/∂w = cos(w)"


def test_an_array_that_is_filled_step_by_step():
    w = leaf([1.0, 2.0])
    table = w.sum() * np.zeros((3, 2))
    for i in range(3):
        table[i] = np.sin(w * (i + 1))
    assert_true(explain(np.sum(table**2)))


def test_a_rule_that_checks_its_upstream_gradient_gets_the_real_one():
    X = leaf(normal(5, 3))
    assert_true(explain(np.linalg.svd(X).U[:, :3].sum()))


def sine_with_its_own_gradient(x):
    return ag.custom_vjp(lambda x: (np.sin(x), x), lambda g, x: (g * np.cos(x),))(x)


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("scan", lambda A: ag.scan(lambda h, x: (np.tanh(A @ h + x), None), A[0], normal(4, 3))[0]),
        ("_backward", sine_with_its_own_gradient),
        ("eigh", lambda A: np.linalg.eigh(A + A.T)[1] ** 3),
        ("erf", lambda A: special.erf(A)),
    ],
)
def test_an_operation_with_no_notation_is_written_by_name(name, f):
    d = explain(np.sum(f(leaf(normal(3, 3))) ** 2))
    assert f"{name}(" in str(d)
    assert_true(d)


def test_bad_input():
    x = leaf([1.0, 2.0])
    with pytest.raises(TypeError, match="a Tensor, not a float"):
        explain(1.0)
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        draw(Tensor(1.0))
    with pytest.raises(ValueError, match="digits"):
        explain(x, 0)
    with pytest.raises(ValueError, match='"matrix" or "index"'):
        explain(x, style="einstein")
    with pytest.raises(ValueError, match="named 'z'.*: x"):
        explain(x.sum()).closed_form("z")
    scale = Tensor([1.0, 1.0], name="scale")
    first = x * scale
    scale.data = [2.0, 2.0]
    with pytest.raises(RuntimeError, match="scale .*changed"):
        explain((first * scale).sum())
