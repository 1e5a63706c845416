import functools
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from scipy import special

import autograd as ag
import nn
from autograd import Tensor, draw, explain, primitive
from autograd.explain.reading import TEXTBOOK
from tests.cases import CASES, assert_all_close, backward_gradients, programs, scalar

AWKWARD = [
    "<script>alert(1)</script>",
    r"\input{x} $&%#_^~",
    'a" ]; \\N &amp;',
    "x\nimport os",
    "θ_1",
    "中",
    "class",
    "np",
    "{{graph}}#0",
]


def leaf(data, name=None):
    return Tensor(data, requires_grad=True, name=name)


def loss_of(f, args):
    return f(*(leaf(x, f"x{i}") for i, x in enumerate(args)))


def formulas(derivation):
    """The equations of the text form, without shapes and values."""
    rows = [re.sub(r"^\s*(\d+\. )?", "", row) for row in str(derivation).splitlines()]
    return [
        re.sub(" +=", " =", re.split(r"   (\(|scalar)", row)[0].strip())
        for row in rows
        if " = " in row
    ]


def run(source):
    namespace = {}
    exec(source, namespace)
    return namespace["value_and_grad"]


def network():
    rng = np.random.default_rng(0)
    shapes = {"W0": (3, 2), "b0": 3, "W1": (3, 3), "b1": 3}
    W0, b0, W1, b1 = (leaf(rng.normal(size=size), name) for name, size in shapes.items())
    a = (W0 @ Tensor([1.0, 2.0], name="x") + b0).named("a")
    h = ag.sigmoid(a).named("h")
    return nn.cross_entropy((W1 @ h + b1).named("s"), 1)


def awkward_loss():
    strange = primitive(
        AWKWARD[0] + AWKWARD[1], lambda x, **k: np.sin(x), lambda g, out, x, **k: g * np.cos(x)
    )
    return sum(strange(leaf(1.0, name), note=name) for name in AWKWARD).named(AWKWARD[2] + "L")


def test_the_lecturers_board():
    assert formulas(explain(network())) == [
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
    assert formulas(d)[2:] == [
        "∂L/∂hidden = cos(hidden) + 2 hidden",
        "∂L/∂weight = ∂L/∂hidden ⊙ data",
    ]
    assert "hidden is used twice" in str(d)


def test_the_graph_is_left_alone_and_outlived():
    x = leaf([1.0, 2.0], "x")
    loss = (x * x).sum()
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
    for _ in range(4000):
        y = np.sin(y) * w
    d = explain(y)
    assert str(d).startswith("Cut: ") and len(str(d).splitlines()) < 200
    assert all("Cut: " in form for form in (d.latex(), d.markdown(), draw(y).source))
    y.backward()
    assert re.search(rf"\+ \.\.\. +scalar +{w.grad:.6g}", str(d))
    with pytest.raises(ValueError, match="at most 5,000"):
        d.numpy()


def assert_code_equals_backward(f, args):
    d = explain(loss_of(f, args))
    assert "autograd" not in d.numpy()
    leaves = {name: x for name, x in d.leaves.items() if re.fullmatch(r"x\d", name)}
    value, found = run(d.numpy())(**leaves)
    expected = {f"x{i}": g for i, g in enumerate(backward_gradients(f, args))}
    assert_all_close([value, *found.values()], [f(*args), *(expected[name] for name in found)])
    assert not any(expected[name].any() for name in expected.keys() - found.keys())
    return d


@pytest.mark.parametrize("name", CASES)
@given(st.data())
def test_every_operation_as_code_text_and_mathml(name, data):
    from latex2mathml.converter import convert

    f, args = data.draw(CASES[name])
    d = assert_code_equals_backward(scalar(f), args)
    assert "∂L/∂x0" in str(d) and "_rule" not in str(d)
    for formula in re.findall(r"\$(.+?)\$", d.markdown()):
        assert "\\" not in "".join(ElementTree.fromstring(convert(formula)).itertext())


@functools.cache
def one_derivation_of_each_operation():
    found = []
    for strategy in CASES.values():
        examples = []
        settings(max_examples=3)(given(strategy)(lambda case: examples.append(case)))()  # noqa: B023
        found.append(explain(loss_of(scalar(examples[-1][0]), examples[-1][1])))
    return [*found, explain(network()), explain(awkward_loss())]


def test_every_operation_compiles_in_latex(program, tmp_path):
    *others, last = one_derivation_of_each_operation()
    body = "\n".join(d.latex(standalone=False) for d in others)
    (tmp_path / "all.tex").write_text(
        last.latex().replace("\\end{document}", body + "\\end{document}")
    )
    result = subprocess.run(
        [program("pdflatex"), "-halt-on-error", "all.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-1500:]


def test_every_operation_as_a_page_with_a_picture(program):
    program("dot")
    for d in one_derivation_of_each_operation():
        page = d.html()
        assert page.count("<svg") == page.count("<script") == 1 and 'class="backward"' in page


@settings(max_examples=15 * settings().max_examples)
@given(programs())
def test_generated_programs_as_code(program):
    assert_code_equals_backward(*program)


def evaluate(term, values):
    """What a printed formula says, taken at its word."""
    if term.head in ("symbol", "gradient"):
        return values[term.head, term.args[0]].reshape(term.shape)
    if term.head in ("number", "ones"):
        return np.full(term.shape, term.args[0] if term.args else 1.0)
    args, options = [evaluate(arg, values) for arg in term.args], dict(term.options)
    if term.head == "broadcast_to":
        return np.broadcast_to(args[0], term.shape)
    if term.head == "reshape":
        return args[0].reshape(term.shape)
    if term.head == "index":
        return args[0][args[1]]
    if term.head == "scatter_add":
        return np.eye(3)[args[1]].T @ args[0]
    if "softmax" in term.head:
        options["axis"] = -1 if options["axis"] is None else options["axis"]
    result = np.asarray(
        (getattr(ag, term.head, None) or getattr(np, term.head))(*args, **options), float
    )
    return result.reshape(term.shape) if result.size == np.prod(term.shape) else result


@settings(max_examples=15 * settings().max_examples)
@given(programs())
def test_the_tidied_formulas_are_true(program):
    d = explain(loss_of(*program))
    board = d._board
    lines = [*board.given, *board.forward, *board.backward]
    values = {(line.left.head, line.left.args[0]): line.value for line in lines}
    for name, count in re.findall(r"\((n\d*) is (\d+)", str(d)):
        values["symbol", name] = np.array(float(count))
    for line in board.forward + board.backward:
        found = np.broadcast_to(evaluate(line.right, values), line.value.shape)
        np.testing.assert_allclose(found, line.value, rtol=1e-9, atol=1e-9, err_msg=str(d))


@pytest.mark.parametrize("op", TEXTBOOK, ids=lambda op: op.name)
def test_textbook_forms_equal_their_operations(op):
    names = op.forward.__code__.co_varnames[: op.forward.__code__.co_argcount]
    rng = np.random.default_rng(0)
    args = [rng.uniform(0.5, 2, (2, 3)) for name in names if name != "axis"]
    options = {"axis": 1 if op.name == "mean_over_ties" else (1,)} if "axis" in names else {}
    np.testing.assert_allclose(TEXTBOOK[op](*args, **options), op(*args, **options))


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


def printed(text, label):
    row = re.search(rf"^ +(\d+\. )?{label} +=.*(\n +=.*)?", text, re.MULTILINE)[0]
    return [
        float(n)
        for n in re.findall(r"-?\d[\d.e-]*", re.split(r"scalar|,\)|\d\)  |\d\)\n", row)[-1])
    ]


def test_baydin():
    x1, x2 = leaf(2.0), leaf(5.0)
    text = str(explain(np.log(x1) + x1 * x2 - np.sin(x2)))
    assert np.round([printed(text, k)[0] for k in ("L", "∂L/∂x1", "∂L/∂x2")], 3).tolist() == [
        11.652,
        5.5,
        1.716,
    ]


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


def test_marking():
    d = explain(network())
    right = {line.left.args[0]: line.value for line in d._board.backward}
    assert d.check(**right).first_wrong is None
    assert d.check(**{name: g.round(3) for name, g in right.items()}).ok
    assert d.check(h=right["h"] * 1.01).first_wrong == "h"
    assert d.check(h=np.zeros(3)).first_wrong == "h"

    result = d.check(
        b0=-3 * right["b0"],
        W0=-right["W0"],
        a=-right["a"],
        h=-right["h"],
        s=right["s"],
        W1=right["W1"].T,
    )
    verdicts = {name: mark.verdict for name, mark in result.marks.items()}
    assert verdicts == {
        "s": "right",
        "W1": "wrong",
        "h": "wrong",
        "a": "inherited",
        "W0": "inherited",
        "b0": "wrong",
    }
    assert result.first_wrong == "W1" and "transpose" in result.marks["W1"].text
    assert re.search(r"(?s)sign is flipped.*The rule: ∂L/∂h = W1ᵀ ∂L/∂s", result.marks["h"].text)
    assert "3 times" in result.marks["b0"].text
    with pytest.raises(ValueError, match="named 'z'.*s, W1, b1"):
        d.check(z=1)


def test_names_stay_text_in_code_and_markdown():
    d = explain(awkward_loss())
    assert run(d.numpy())(**d.leaves)[1] == dict.fromkeys(AWKWARD, np.cos(1))
    assert "<script" not in d.markdown() and r"\input" not in d.latex()


def test_pictures(program, tmp_path):
    program("dot")
    draw(awkward_loss(), tmp_path / "graph.svg")
    texts = [
        e.text for e in ElementTree.parse(tmp_path / "graph.svg").iter() if e.tag.endswith("text")
    ]
    assert all(name in texts for name in AWKWARD if "\n" not in name)
    with pytest.raises(ValueError, match=".svg, .png"):
        draw(network(), tmp_path / "graph.docx")


def test_dot_source_needs_no_program(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    source = draw(network(), tmp_path / "graph.dot").source
    assert "h = σ(a)" in source and "grad [" in source and "(3, 2)" in source
    with pytest.raises(RuntimeError, match="dot program"):
        draw(network(), tmp_path / "graph.png")
    assert [path.name for path in tmp_path.iterdir()] == ["graph.dot"]


def test_the_page_steps_in_a_browser(program, tmp_path):
    program("dot")
    explain(network()).html(tmp_path / "page.html")
    explain(awkward_loss()).html(tmp_path / "awkward.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page(
            offline=True
        )
        events = []
        for kind in ("pageerror", "dialog", "request"):
            page.on(kind, lambda event, kind=kind: events.append(kind))
        page.goto((tmp_path / "page.html").as_uri())

        def now():
            return page.inner_text("#status"), page.locator(
                ".node.current text"
            ).first.text_content()

        assert now() == ("Forward 1 of 4", "a = W0 x + b0") and page.is_disabled("#previous")
        assert not page.locator('.node.current text[fill="#b3400b"]').is_visible()
        page.click("#next")
        assert now() == ("Forward 2 of 4", "h = σ(a)")
        for key in ["ArrowRight"] * 4 + ["ArrowLeft"]:
            page.keyboard.press(key)
        assert now() == ("Backward 1 of 7", "s = W1 h + b1")
        assert page.locator("li.current .numbers math").is_visible()
        assert page.locator('.node.current text[fill="#b3400b"]').is_visible()
        page.goto((tmp_path / "awkward.html").as_uri())
        assert AWKWARD[0] in page.text_content("#graph")
        assert events == ["request", "request"]


def test_formulas_are_not_rounded_and_show_how_they_broadcast():
    m = leaf([[1.0, 2.0], [3.0, 5.0]])
    centred = m - m.mean(axis=1, keepdims=True)
    text = str(explain(np.sum(1.04 * abs(centred) ** 2.5), digits=1))
    assert "mean(m, axis=1, keepdims=True)" in text and "1.04 |centred|^2.5" in text


def test_marking_is_fair_to_zeros_kinks_and_uniform_gradients():
    s = leaf([1.0, 2.0, 3.0])
    top = s.max()
    z = s - top
    assert explain(np.log(np.exp(z).sum()) - z[0]).check(top=0)
    assert explain(z.sum()).check(z=1)
    d = explain(np.maximum(s, 1).sum())
    assert d.check(s=[0, 1, 1]) and not d.check(s=[2, 1, 1]) and not d.check(s=[0, 1, 0])
