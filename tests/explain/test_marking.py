import re

import numpy as np
import pytest

from autograd import Derivation, explain, sigmoid, softmax
from tests.explain import examples
from tests.explain.courses import SPELLINGS
from tests.explain.helpers import formulas, leaf, network, run


@pytest.fixture(scope="module")
def d():
    return explain(network())


@pytest.fixture(scope="module")
def right(d):
    return {line.name: line.value for line in d._sheet.backward}


def test_right_answers(d, right):
    result = d.check(**right)
    assert result.first_wrong is None and result.score == 1 and result.missing == []
    assert str(result).startswith("All right.") and d.check(right).ok
    assert d.check(**{name: g.round(3) for name, g in right.items()}).ok
    assert d.check(h=right["h"] * 1.01).first_wrong == "h"
    assert d.check(h=np.zeros(3)).first_wrong == "h"


def test_a_mistake_is_counted_once(d, right):
    wrong = {name: -right[name] for name in ("W0", "a", "h")}
    result = d.check(b0=-3 * right["b0"], s=right["s"], W1=right["W1"].T, **wrong)
    assert {name: mark.verdict for name, mark in result.marks.items()} == {
        "s": "right",
        "W1": "wrong",
        "h": "wrong",
        "a": "inherited",
        "W0": "inherited",
        "b0": "wrong",
    }
    assert result.first_wrong == "W1" and "transpose" in result.marks["W1"].text
    assert re.search(r"(?s)sign is flipped.*The rule: ∂L/∂h = W1ᵀ ∂L/∂s", result.marks["h"].text)
    assert "3 times" in result.marks["b0"].text and "even after" in result.marks["b0"].text


def test_missing_answers_are_named_and_scored(d, right):
    result = d.check(h=right["h"])
    assert result.missing == ["s", "W1", "b1", "a", "W0", "b0"] and result.score == 1 / 7
    assert "All right" not in str(result) and "Missing: s, W1" in str(result)
    unfinished = d.check(**right | {"a": None})
    assert unfinished.missing == ["a"] and unfinished.score == 6 / 7 and not unfinished
    assert d.check(a=None).score == 0


def test_bad_answers(d):
    mistyped = d.check(z=1)
    assert re.search("named 'z'.*s, W1, b1", mistyped.marks["z"].text)
    assert not mistyped and mistyped.credit == 0
    with pytest.raises(ValueError, match="by name"):
        d.check()
    with pytest.raises(TypeError, match="by name"):
        d.check([1, 2, 3])
    assert "(3,)" in str(d.check(h=[1, 2]))
    assert not d.check(h=[np.nan, np.inf, 0])


@pytest.mark.parametrize(
    ("gradient", "right", "wrong"),
    [
        (148.413, [148, 148.4, 150, 148.41], [149, 148.5, 100, 147]),
        (0.027, [0.03, 0.027], [0.02, 0, 0.028, 0.1]),
        (2.718, [2.7, 2.72], [3, 2.8, 2.71]),
        ([0.00892, 37.64], [[0.0089, 38], [0.01, 37.64]], [[0.02, 37.64], [0.0089, 37]]),
    ],
)
def test_rounding_to_the_digits_given(gradient, right, wrong):
    z = leaf(np.ones_like(gradient))
    d = explain(np.sum(z * np.array(gradient)), digits=3)
    assert [x for x in right if not d.check(z=x)] == [] == [x for x in wrong if d.check(z=x)]


def test_feedback_shows_enough_digits_to_tell_the_answers_apart():
    z = leaf(5.0)
    assert "Yours is 148.2; the right one is 148.413" in str(
        explain(np.exp(z), digits=3).check(z=148.2)
    )


def test_a_missing_path_is_named():
    x = leaf(3.0)
    h = 2 * x
    d = explain(h * h + h)
    assert "left out the path from h to L" in str(d.check(h=1))
    assert "left out the path" in str(d.check(h=12)) and "constant factor" not in str(d.check(h=1))


def test_marking_is_fair_to_zeros_kinks_and_uniform_gradients():
    s = leaf([1.0, 2.0, 3.0])
    top = s.max()
    z = s - top
    assert explain(np.log(np.exp(z).sum()) - z[0]).check(top=0)
    assert explain(z.sum()).check(z=1)
    d = explain(np.maximum(s, 1).sum())
    assert d.check(s=[0, 1, 1]) and not d.check(s=[2, 1, 1]) and not d.check(s=[0, 1, 0])


def test_feedback_can_keep_the_answer_out(d, right):
    for result in (d.check(h=3 * right["h"], reveal=False), d.exercise().check(h=3 * right["h"])):
        assert result.first_wrong == "h"
        assert not re.search(r"W1ᵀ|3 times|\d\.\d", str(result))
    assert "W1ᵀ" in str(d.exercise().check(h=3 * right["h"], reveal=True))


def test_an_exercise_has_blanks_in_every_form(d, right, program):
    program("dot")
    key, sheet = str(d), d.exercise()
    assert isinstance(sheet, Derivation) and str(d) == key
    assert formulas(sheet, "Forward") == formulas(d, "Forward")
    assert all(row.endswith("____") for row in formulas(sheet, "Backward"))
    digits = f"{abs(right['h'][0]):.4g}"[:-1]
    for form in (
        str,
        Derivation.latex,
        Derivation.markdown,
        Derivation.html,
        lambda x: x.draw().source,
    ):
        assert digits in form(d) and digits not in form(sheet) and "onehot" not in form(sheet)
    backward = sheet.numpy().partition("# Backward")[2]
    assert sorted(re.findall(r"d(\w+) = \.\.\.", backward)) == sorted(right) and "@" not in backward
    assert sheet.closed_form("W1").endswith("____")
    assert re.search(r"W1 +\(3, 3\) +(= )?\[\[", str(sheet).replace("\n", " "))


def test_an_exercise_with_some_blanks(d, right):
    sheet = d.exercise(["h", "b1"])
    assert [row[:7] for row in formulas(sheet) if "____" in row] == ["∂L/∂b1 ", "∂L/∂h ="]
    assert sheet.check(h=right["h"]).score == 0.5 and not sheet.check(h=right["h"])
    assert sheet.check(h=right["h"], b1=right["b1"]) and sheet.check().missing == ["b1", "h"]
    filled = sheet.numpy().replace("dh = ...", "dh = W1.T @ ds").replace("db1 = ...", "db1 = ds")
    for name, g in run(filled)(**sheet.leaves)[1].items():
        np.testing.assert_allclose(g, right[name])
    with pytest.raises(ValueError, match="no line for 'z'.*s, W1"):
        d.exercise("z")


def test_a_name_may_be_given_as_it_is_printed():
    gamma = leaf(2.0)
    d = explain(gamma**2)
    assert d.check(γ=4) and d.check(gamma=4) and d.closed_form("γ") == "∂L/∂γ = 2 γ"
    assert d.check(dgamma=4) and d.check({"∂L/∂γ": 4})
    with pytest.raises(TypeError, match="give a name"):
        d.closed_form(gamma)


def test_credit_counts_a_step_after_a_slip_and_nothing_for_zeros(d, right):
    sheet = d.exercise()
    assert sheet.check(right).credit == 1
    assert sheet.check({name: -g for name, g in right.items()}).credit == 6 / 7
    assert sheet.check({name: 0 * g for name, g in right.items()}).credit == 0
    assert sheet.check({name: 1e-30 + 0 * g for name, g in right.items()}).credit == 0
    assert sheet.check(dict.fromkeys(right, "0 * h")).credit == 0


def test_only_the_blanks_of_an_exercise_count(d, right):
    assert d.exercise(["h", "a"]).check(right | {"h": -right["h"]}).credit == 0.5


@pytest.mark.parametrize("hide", ["s", "b1", "a", "b0", ["s", "a"]])
def test_no_other_line_shows_the_numbers_of_a_blank(d, right, hide, program):
    program("dot")
    sheet = d.exercise(hide)
    assert len([row for row in formulas(sheet) if "____" in row]) == len(sheet.check().missing)
    for form in (str, Derivation.latex, Derivation.markdown, Derivation.html):
        for name in sheet.check().missing:
            digits = f"{abs(right[name][1]):.6g}"[:-1]
            assert digits in form(d) and digits not in form(sheet)


def test_no_other_line_shows_the_formula_of_a_blank():
    X, y, w = np.array([[1.0, 2], [3, 5], [-1, 2]]), np.array([1.0, 0, 0]), leaf([0.5, -1])
    z = X @ w
    p = sigmoid(z)
    d = explain(-np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)))
    assert "p − y" in str(d) and "p − y" not in str(d.exercise("z"))
    assert "∂L/∂w = Xᵀ ∂L/∂z" in formulas(d.exercise("z"))
    assert "∂L/∂z = ∂L/∂p ⊙ p ⊙ (1 − p)" in formulas(d.exercise("p"))


def test_a_handout_is_marked():
    sheet = examples.logistic().handout().exercise()
    assert sheet.check(z="(p - y) / n", w="Xᵀ ∂L/∂z + 2 λ w").credit == 1


@pytest.mark.parametrize(
    "name", ["mlp_written_out", "rnn_language_model", "gru", "logistic_with_signed_labels"]
)
def test_the_general_lines_of_a_handout_are_right_as_they_are_printed(name):
    handout = SPELLINGS[name]().handout()
    printed = {line.name: line.equation(handout._text) for line in handout._sheet.backward}
    assert handout.exercise().check(printed).score == 1


def test_a_general_line_is_marked_in_every_layer():
    sheet = SPELLINGS["mlp_written_out"]().handout().exercise()
    assert all("____" in row for row in formulas(sheet, "Backward"))
    for W in ("δ⁽ˡ⁾ a⁽ˡ⁻¹⁾ᵀ", "outer(delta[l], a[l - 1])", "dW^(l) = dz^(l) a^(l-1)^T"):
        assert sheet.check(W=W).marks["W^(3)"] == ("right", "  ∂L/∂W⁽ˡ⁾ is right.")
    for W in ("δ⁽³⁾ a⁽²⁾ᵀ", "δ⁽ˡ⁾ a⁽ˡ⁾ᵀ", "δ⁽ˡ⁺¹⁾ a⁽ˡ⁻¹⁾ᵀ", "0"):  # the first fits one layer
        assert sheet.check(W=W).credit == 0
    back = "W[l+1].T @ delta[l+1] * (z[l] > 0)"
    result = sheet.check({"δ⁽³⁾": "y - y_hat", "δ⁽ˡ⁾": back, "b": "delta[l]"})
    assert result.credit == 0.5 and "δ⁽³⁾ is wrong.\n    Likely slip: the sign" in str(result)
    assert not sheet.check(delta=back.replace("(z[l] > 0)", "1")).credit
    with pytest.raises(ValueError, match="leave out .handout"):
        sheet.html(self_check=True)


def test_a_sum_over_time_is_marked():
    sheet = SPELLINGS["rnn_language_model"]().handout().exercise("W")
    assert sheet.check(W="Σ_t outer(delta_t, h_{t-1})")
    assert sheet.check(W="δ_1 h_0ᵀ + Σ_{2≤t≤5} δ_t h_{t−1}ᵀ")
    for wrong in ("Σ_t δ_t h_tᵀ", "Σ_{2≤t≤4} δ_t h_{t−1}ᵀ", "δ_t h_{t−1}ᵀ"):
        assert not sheet.check(W=wrong)
    assert "too large" in str(sheet.check(W="Σ_t " * 99 + "W"))


def test_local_steps_and_tuples_of_results_are_marked():
    x, y = leaf(-2.0), leaf(5.0)
    q = x * y
    sheet = explain(q**2, local=True).exercise()
    assert "∂q/∂x" not in str(sheet) and sheet.check(q=-20, x="∂L/∂q y", y="2 q x")
    for x, verdict in {"∂L/∂q ∂q/∂x": "right", "dq * dq/dx": "right", "∂q/∂x": "wrong"}.items():
        assert sheet.check(x=x).marks["x"].verdict == verdict
    c = leaf([1.0, 2.0]) * 2
    h = np.tanh(c)
    sheet = explain((h, c)).exercise("c")
    assert sheet.check(c="dh * (1 - h**2) + dc") and not sheet.check(c="dh * (1 - h**2)")


@pytest.mark.parametrize("data", [[[1.0, 1.0]], [[1.0, 0.0]], [[0.3, 0.7], [0.7, 0.3]]])
def test_data_that_adds_up_to_1_by_chance_is_varied(data):
    x, W = np.array(data), leaf([[0.3, -1], [2, 0.5]])
    z = x @ W
    sheet = explain(np.sum(z**2)).exercise("W")
    assert sheet.check(W="x.T @ dz")
    for W in ("(x**2).T @ dz", "dz", "abs(x).T @ dz", "x.T @ (dz * x.sum(1, keepdims=True))"):
        assert not sheet.check(W=W)


@pytest.mark.parametrize("simplify", [True, False])
@pytest.mark.parametrize("dtype", [float, int, bool])
def test_targets_add_up_to_1_only_along_the_stated_axis(simplify, dtype):
    Y, S = np.eye(3, dtype=dtype)[[1, 2, 0]], leaf(np.arange(9.0).reshape(3, 3) ** 0.5)
    P = softmax(S, axis=1)
    sheet = explain(-np.sum(Y * np.log(P)), simplify=simplify).exercise("S")
    assert sheet.check(S="P - Y")
    assert dtype is bool or not sheet.check(S="P * Y.sum(axis=0) - Y")


@pytest.fixture(scope="module")
def logistic():
    X, y = np.array([[1.0, 2.0], [3.0, -1.0], [0.0, 1.0]]), np.array([1.0, 0.0, 0.0])
    w, b = leaf([0.5, -1.0]), leaf(0.0)
    z = X @ w + b
    p = sigmoid(z)
    return explain(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)), digits=3)


def test_right_arithmetic_on_the_printed_numbers_is_right(logistic):
    p, dp = np.array([0.182, 0.924, 0.269]), np.array([-1.83, 4.39, 0.456])
    X = np.array([[1.0, 2.0], [3.0, -1.0], [0.0, 1.0]])
    sheet = logistic.exercise(["z", "w", "b"])
    for exact in ((p - [1, 0, 0]) / 3, dp * p * (1 - p)):
        for dz in (exact, exact.round(4), exact.round(3)):
            assert sheet.check(z=dz, w=X.T @ dz, b=dz.sum())
        assert sheet.check(z=-exact, w=-X.T @ exact, b=-exact.sum()).credit == 2 / 3
    assert logistic.exercise("z").check(z=[-0.273, 0.308, 0.0897])
    assert not logistic.exercise("z").check(z=[-0.273, 0.308, 0.0899])


def test_ways_to_write_an_answer(logistic):
    sheet = logistic.exercise("z")
    assert sheet.check({"dL/dz": "(p - y) / n"})


def test_max_and_min_of_two_values_take_no_axis():
    y, s = np.array([1.0, -1, 1]), leaf([0.2, 0.4, 2])
    hinge = explain(np.sum(np.maximum(1 - y * s, 0) ** 2)).handout().exercise()
    assert hinge.check(s="−2 max(1 − y ⊙ s, 0) ⊙ y ⊙ [1 − y ⊙ s > 0]")
    x = leaf([1.0, 7, 3])
    sheet = explain(np.sum(np.minimum(x, 5) ** 2)).exercise("x")
    assert sheet.check(x="2 min(x, 5) ⊙ [x < 5]")
    assert not sheet.check(x="2 x") and "to ." not in str(sheet.check(x="2 x"))
    sheet = explain(np.max(s) ** 2).exercise("s")
    assert sheet.check(s="2 np.max(s, 0) * (s == s.max(0))")


def test_a_notebooks_earlier_results_give_no_names():
    results = {7: (z := leaf([1.0, 2.0]) * 3), 6: leaf(1.0)}
    names = {"Out": results, "_oh": results, "z": z, "explain": explain}
    assert eval("explain((z**2).sum())", names).check(z="2 z")
