"""LaTeX, Markdown, code and pictures."""

import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import special

from autograd import draw, explain, primitive
from autograd.explain.printing.spelling import latex_name, text_name
from tests.cases.operations import CASES, assert_all_close, backward_gradients, scalar
from tests.explain import examples
from tests.explain.helpers import (
    AWKWARD,
    assert_code_equals_backward,
    awkward_loss,
    formulas,
    leaf,
    loss_of,
    network,
    run,
)


@pytest.mark.parametrize(
    ("name", "text", "latex"),
    [
        ("gamma", "γ", r"\gamma "),
        ("mu_2", "μ_2", r"\mu _{2}"),
        ("xhat", "x̂", r"\hat{x}"),
        ("y_hat", "ŷ", r"\hat{y}"),
        ("W_h", "W_h", "W_{h}"),
        ("Wq", "Wq", "W_{q}"),
        ("b1", "b1", "b_{1}"),
        ("hidden2", "hidden2", r"\mathrm{hidden}_{2}"),
        ("mutual", "mutual", r"\mathrm{mutual}"),
    ],
)
def test_names_are_set_as_mathematics(name, text, latex):
    assert (text_name(name), latex_name(name)) == (text.replace("ŷ", "y\u0302"), latex)


def test_two_names_never_look_alike():
    W1, W_1, lam, lambda_ = (leaf(x) for x in (1.0, 2.0, 3.0, 4.0))
    d = explain(W1 + W_1 + lam + lambda_)
    assert "lam + lambda_" in str(d) and r"\mathrm{W1} + \mathrm{W\_1}" in d.latex()


def test_fractions_do_not_nest():
    for make in examples.ALL:
        for simplify in (True, False):
            depths = []  # for each open brace, whether it is part of a fraction or an exponent
            source = make(simplify=simplify).markdown().replace("}{", "} \\frac{")
            for token in re.findall(r"\\frac\{|\^\{|[{}]", source):
                assert token != "\\frac{" or not any(depths), make.__name__
                depths = depths[:-1] if token == "}" else [*depths, token != "{"]


def compile_latex(derivations, pdflatex, folder):
    *others, last = derivations
    body = "\n".join(d.latex(standalone=False) for d in others)
    (folder / "all.tex").write_text(
        last.latex().replace("\\end{document}", body + "\\end{document}")
    )
    command = [pdflatex, "-halt-on-error", "all.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-1500:]
    return result.stdout


def test_latex_compiles_and_fits_the_page(program, tmp_path):
    sheets = [examples.attention(style="index"), examples.batch_norm(), examples.rnn()]
    sheets += [examples.logistic(), explain(network()).exercise()]
    assert "Overfull" not in compile_latex(sheets, program("pdflatex"), tmp_path)
    compile_latex([explain(awkward_loss())], program("pdflatex"), tmp_path)


@pytest.mark.slow
def test_every_operation_compiles_in_latex_and_makes_a_page(program, tmp_path):
    program("dot")
    found = []
    for strategy in CASES.values():
        cases = []
        settings(max_examples=3)(given(strategy)(lambda case: cases.append(case)))()  # noqa: B023
        loss = loss_of(scalar(cases[-1][0]), cases[-1][1])
        found += [explain(loss), explain(loss, style="index")]
        page = found[-2].html()
        assert page.count("<svg") == page.count("<script") == 1 and '"Backward": [{' in page
    compile_latex(found, program("pdflatex"), tmp_path)


def test_a_users_own_operations():
    def spread(g, out, x):
        result = np.zeros_like(x)
        result[:2] = np.asarray(g)
        return result

    erf = primitive("erf", special.erf, lambda g, out, x: g * 2 / np.sqrt(np.pi) * np.exp(-x * x))
    gamma = primitive(
        "gamma", lambda x: special.gamma(x), lambda g, out, x: g * out * special.psi(x)
    )
    head = primitive("head", lambda x: np.asarray(x)[:2].sum(), spread)

    def f(x):
        return head(gamma(erf(x)))

    d = explain(loss_of(f, [np.array([0.5, 1.0, 2.0])]))
    assert "∂L/∂u0 = ∂L/∂u1 ⊙ u1 ⊙ psi(u0)" in formulas(d) and "head_rule(" in str(d)
    x = np.array([0.7, 0.2, 1.0])
    assert_all_close(run(d.numpy())(x0=x)[1].values(), backward_gradients(f, [x]))


def leaky(slope):
    def forward(x):
        return np.where(np.asarray(x) > 0, x, slope * np.asarray(x))

    return primitive("leaky", forward, lambda g, out, x: g * np.where(x > 0, 1, slope))


def leaky_with_a_default(slope):
    return primitive(
        "leaky",
        lambda x, a=slope: np.maximum(np.asarray(x), a * np.asarray(x)),
        lambda g, out, x, a=slope: g * np.where(np.asarray(x) > 0, 1, a),
    )


@pytest.mark.parametrize("factory", [leaky, leaky_with_a_default])
def test_code_for_two_operations_from_one_factory(factory):
    x = leaf([-1.0, 2.0])
    d = explain(np.sum(factory(0.1)(x) ** 2 + factory(0.5)(x) ** 2))
    value, found = run(d.numpy())(**d.leaves)
    assert_all_close([value, found["x"]], [np.float64(8.26), np.array([-0.52, 8])])


def test_code_guards_against_nan_only_if_the_data_needs_it():
    x = leaf([4.0, 1.0])
    assert "where" not in explain(np.sqrt(x)[0]).numpy().partition("def value_and_grad")[2]
    x = leaf([4.0, 0.0])
    d = explain(np.sqrt(x)[0])
    with np.errstate(all="ignore"):
        assert run(d.numpy())(**d.leaves)[1]["x"].tolist() == [0.25, 0]


def test_code_for_several_outputs_and_assignment():
    def f(a):
        b = a * 1
        b[0, 1] = np.linalg.slogdet(a)[1]
        return np.sum(b**2)

    assert_code_equals_backward(f, [np.array([[2.0, 1.0], [0.5, 3.0]])])


def test_names_stay_text_in_code_and_markdown():
    d = explain(awkward_loss())
    assert run(d.numpy())(**d.leaves)[1] == dict.fromkeys(AWKWARD, np.cos(1))
    assert "<script" not in d.markdown() and r"\input" not in d.latex()


def test_pictures(program, tmp_path):
    program("dot")
    draw(awkward_loss(), tmp_path / "graph.svg")
    elements = ElementTree.parse(tmp_path / "graph.svg").iter()
    texts = [e.text for e in elements if e.tag.endswith("text")]
    assert all(name in texts for name in AWKWARD if "\n" not in name)
    with pytest.raises(ValueError, match=".svg, .png"):
        draw(network(), tmp_path / "graph.docx")


def test_dot_source_needs_no_program(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    source = draw(network(), tmp_path / "graph.dot").source
    assert "h = σ(a)" in source and "grad [" in source and "(3, 2)" in source
    assert source.count("dir=back") == 7 and source.count("->") == 7 + 9  # x and y get no gradient
    with pytest.raises(RuntimeError, match="dot program"):
        draw(network(), tmp_path / "graph.png")
    assert [path.name for path in tmp_path.iterdir()] == ["graph.dot"]
