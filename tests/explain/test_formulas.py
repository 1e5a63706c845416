"""Formulas as answers."""

import numpy as np
import pytest

import nn
from autograd import Tensor, explain, relu, softmax
from tests.explain import examples
from tests.explain.helpers import AWKWARD, leaf, network, normal


@pytest.fixture(scope="module")
def sheet():
    return examples.logistic().exercise(["z", "w"])


def verdicts(result):
    return [mark.verdict for mark in result.marks.values()]


def small_mlp(**options):
    model, x, y = nn.MLP([2, 3, 2], rng=0), normal(4, 2), np.array([0, 1, 1, 0])
    return explain(nn.cross_entropy(model(x), y), **options)


def one_input(**options):
    model, x, y = nn.MLP([1, 3, 1], "tanh", rng=0), np.array([0.5]), np.array([1.0])
    return explain(nn.mse_loss(model(x), y), **options)


def gaussian(**options):
    Sigma, mu, x = leaf(np.eye(2) + 0.1), leaf(normal(2)), normal(2, seed=1)
    r = x - mu
    return explain(r @ np.linalg.inv(Sigma) @ r + np.linalg.norm(mu), **options)


def scaled_rows(**options):
    A, B, s = leaf(normal(3, 2)), leaf(normal(2, 4)), leaf(normal(3))
    return explain(np.sum((A / s[:, None]) @ B), **options)


def convolution(**options):
    x, k = leaf(normal(5)), leaf(normal(2))
    return explain(np.correlate(x, k), **options)


@pytest.mark.parametrize(
    ("make", "style"),
    [
        (make, style)
        for make in (examples.logistic, examples.batch_norm, small_mlp, one_input, gaussian)
        for style in ("matrix", "index")
    ]
    + [(examples.attention, "matrix"), (scaled_rows, "matrix"), (convolution, "index")],
)
def test_the_printed_formulas_are_right_and_others_are_not(make, style):
    d = make(style=style)
    for lines in filter(None, (d._sheet.backward, d._sheet.closed)):
        result = d.check({line.name: line.equation(d._text) for line in lines})
        assert result, result
    for line in d._sheet.backward[-2:]:
        doubled = f"2 ({line.right_side(d._text)[3:]})"
        assert "is wrong" in d.check({line.name: doubled}).marks[line.name].text


@pytest.mark.parametrize(
    "formula",
    [
        "X.T @ dz + 2 * lam * w",
        "dz @ X + lam*(w + w)",
        "dw = np.dot(X.T, (p - y)) / len(y) + 2*lambda*w",
        "Xᵀ ∂L/∂z + 2 λ w",
        "Xᵀ(σ(X w) − y)/n+2λw",
        "X^T dL/dz + 2·λ·w",
        "(X * dz[:, None]).sum(axis=0) + 2 lam w",
        "np.mean(X * (p - y).reshape(-1, 1), axis = 0) + 2e0 * lam * w",
        "X.T @ (1 / (1 + np.exp(-z)) - y) / X.shape[0] + 2 * lam * w",
        "X.T @ np.diag(p (1 - p)) @ dp + 2 lam w\n",
        "∂L/∂w[i] = Σ_k X[k, i] dz[k] + 2 λ w[i]",
        "(X.T @ np.expand_dims(dL_dz, 1)).flatten() + 2 lam w",
        "X.T @ (1 / (1 + e^(–z)) - (y).astype(np.float64)) / n + 2 lam w",
        "(onesᵀ (X ⊙ reshape(∂L/∂z, shape=(6, 1))))ᵀ.ravel() + 2 λ w",
    ],
)
def test_any_equal_form_is_right(sheet, formula):
    assert sheet.check(z="(p - y) / n", w=formula).credit == 1


def test_a_lucky_formula_is_wrong():
    for x in (np.array([1.0, 1.0]), np.array([1, 1]), np.array([0, 1], np.uint8)):
        W, v = leaf([[1.0, 2.0], [3.0, 1.0]]), leaf([2.0, -1.0])
        a = W @ x
        h = relu(a)
        sheet = explain(v @ h).exercise(["a", "W"])
        assert sheet.check(a="v * (a > 0)", W="outer(da, x)")
        lucky = sheet.check(a="v", W="outer(da, x**2)")
        assert verdicts(lucky) == ["wrong", "wrong"] and "by chance" in str(lucky)


def test_the_points_keep_what_the_derivation_assumes():
    S, Y = leaf(normal(3, 3)), np.eye(3)[[0, 2, 2]]
    P = softmax(S)
    sheet = explain(-np.sum(Y * np.log(P))).exercise("S")
    assert sheet.check(S="P - Y") and sheet.check(S="P ⊙ Σ_columns(Y) − Y")
    assert not sheet.check(S="P - Y**2")
    p = leaf(np.linspace(0.01, 0.99, 50))
    assert explain(np.sum(np.log(p) + np.log(1 - p))).check(p="1 / p - 1 / (1 - p)")
    x = leaf([0.3, -2.0])
    masked = explain(np.where(x > 0, x * x, 0).sum())
    assert masked.check(x="2 x [x > 0]") and masked.check(x="2 * mask * x")
    assert not masked.check(x="2 x") and not masked.check(x="0.6 * (x > 0)")
    s, y = leaf(normal(3)), np.array(2)
    labelled = explain(nn.cross_entropy(s, y))
    assert labelled.check(s="softmax(s) - np.eye(3)[y]")
    assert not labelled.check(s="softmax(s) - onehot(2)")


def test_a_slip_in_a_formula_is_counted_once(sheet):
    def marked(w):
        result = sheet.check(z="(y - p) / n", w=f"{w} + 2 lam w")
        assert "sign is flipped" in result.marks["z"].text and "p − y" not in str(result)
        return result.marks["w"].verdict, result.credit

    assert marked("X.T @ dz") == ("right", 0.5)
    assert marked("X.T @ (y - p) / n") == ("inherited", 0.5)
    assert marked("-X.T @ dz") == marked("X.T @ (y - p)") == ("wrong", 0)
    assert sheet.check(z="0", w="3 X.T @ dz + 2 lam w").credit == 0


def test_numbers_follow_from_formulas_and_a_missing_path_is_named():
    x = leaf(3.0)
    h = 2 * x
    u = 5 * h
    sheet = explain(u * u + h).exercise()
    assert verdicts(sheet.check(u="u", h="5 du + 1", x=302)) == ["wrong", "right", "inherited"]
    assert "left out the path from h to L" in str(sheet.check(h="5 du"))


def test_an_answer_cannot_use_itself_or_a_later_gradient():
    result = explain(network()).exercise().check(s="db1", b1="∂L/∂s", h="dh")
    assert verdicts(result) == ["wrong", "right", "wrong"]
    assert "'dh' is not a name or a function that is known at this step" in result.marks["h"].text


def test_numbers_from_a_form():
    x = leaf([1.0, 2.0])
    z = x @ [1.0, -2.0]
    d = explain(0.036 * z)
    assert d.check(z="0.036", x="[0.036, -0.072]") and d.check(z=" 36/1000", x="0.04 −0.07")
    assert d.check(x="[ 0.036 -0.072]") and d.check(x=["0.036", "-0.072"])
    assert d.check(x=Tensor([0.036, -0.072])) and not d.check(z="0.037")


ENDLESS = []
ENDLESS.append(ENDLESS)
BAD = {
    "is empty": ["", " \n", "w + " * 10**6 + "w"],
    "is not a name": ["X.T @ dzz", "print(w)", "__import__(w)", "Wx", "w.tofile(1)"],
    "not a whole formula": ["X.T @", "(w", "import os", "-" * 4000 + "w", "(" * 300, "w\0$", "~w"],
    "not a number": ["'w'", "w.__class__", "w.data", "1j", "..."],
    "do not fit": ["X @ X", "w[9]", "exp()", [[1, 2], [3]], {"w": 1}, object(), 1j, 10**400],
    "too large": [
        "eye(99999)",
        "ones((99999, 99999))",
        "outer(ones(99999), ones(99999))",
        "ones(99999)[:, None] * ones(99999)",
        "Σ_i w",
        "inv(eye(900)) @ " * 100 + "w",
        [[0.0] * 10**5] * 10**5,
        range(10**12),
        np.broadcast_to(0.0, (10**6, 10**6)),
        ENDLESS,
    ],
    "is wrong": ["9**9**9**9", "w / 0", "power(99999999999999999999, 99999999999)", "exp(w, w)"],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reason", BAD)
def test_a_bad_answer_gets_a_mark_and_a_reason(sheet, reason):
    for i, answer in enumerate(BAD[reason]):
        result = sheet.check(z="(p - y) / n", w=answer)
        assert reason in result.marks["w"].text and len(str(result)) < 300, (i, result)
        assert result.credit == 0.5
    assert sheet.check(z="(p - y) / n", w="X.T @ dz + 2 lam w")


def test_an_answer_is_never_run(sheet, tmp_path):
    path = tmp_path / "made"
    for answer in (f"open('{path}', 'w')", f"w.tofile('{path}')", f"np.save('{path}', w)"):
        assert sheet.check(w=answer).credit == 0 and not path.exists()


@pytest.mark.parametrize("name", [x for x in AWKWARD if x.isidentifier()] + ["mean", "sigma", "T"])
def test_any_name_can_be_used(name):
    assert explain(np.sum(leaf([1.0, 2.0], name) ** 3)).check({name: f"3 {name}²"})
