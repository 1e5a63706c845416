import contextlib
import re
import time

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor, assert_gradients, gradcheck, primitive
from autograd.graph import known
from autograd.strategies import property_test
from autograd.support.trees import map_leaves
from benchmarks.checker import slow_cases
from benchmarks.checker_cases import cases
from tests.cases.operations import OPERATIONS
from tests.ops.test_operations import case_with

RIGHT, WRONG = cases()
X = np.random.default_rng(1).normal(size=(4, 3))


def seeds(quick, total):
    return [pytest.param(i, marks=[pytest.mark.slow] * (i >= quick)) for i in range(total)]


@pytest.mark.parametrize("name", RIGHT)
def test_right_gradients_pass(name):
    f, vjp, x = RIGHT[name]
    assert_gradients(f, x, vjp=vjp)


@pytest.mark.parametrize("name", WRONG)
def test_wrong_gradients_fail(name):
    f, vjp, x = WRONG[name]
    assert gradcheck(f, x, vjp=vjp).status == "wrong"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sign", "sign is flipped"),
        ("missing 1/n", "6 is the batch size"),
        ("transpose", "a missing transpose: `square`"),
        ("missing sum", "a missing sum"),
        ("wrong shape", "a missing sum: add it up over axis 0"),
        ("overwriting", "overwriting instead of adding"),
        ("upstream ignored", "g is ignored"),
        ("upstream squared", "g is misused"),
        ("one bad entry in 1,000", "Worst entry: x[617]"),
        ("one bad entry in 20,000", "Worst entry: x[12345]"),
        ("one bad entry in 20,000", "narrowed down to an entry"),
    ],
)
def test_the_report_names_the_slip(name, words):
    f, vjp, x = WRONG[name]
    assert words in str(gradcheck(f, x, vjp=vjp))


MUTATIONS = {"sign": np.negative, "factor": lambda g: 1.5 * g, "dropped upstream": np.ones_like}


@contextlib.contextmanager
def spoiled(op, position, mutation):
    rules, place = op.rules, int(op.variadic or op.joint)  # of g among a rule's arguments

    def rule(*args, **options):
        g = map_leaves(mutation, tuple(args[place]) if op.outputs else args[place])
        return rules[position](*args[:place], g, *args[place + 1 :], **options)

    object.__setattr__(op, "rules", (*rules[:position], rule, *rules[position + 1 :]))
    try:
        yield
    finally:
        object.__setattr__(op, "rules", rules)


ONE_OF_EACH_FORM = {"multiply", "matmul", "concatenate", "slogdet"}


@pytest.mark.parametrize(
    "op",
    [
        pytest.param(op, id=op.name, marks=[pytest.mark.slow] * (op.name not in ONE_OF_EACH_FORM))
        for op in OPERATIONS
        if op is not known.output  # it only picks one of another operation's outputs
    ],
)
def test_every_spoiled_rule_is_caught_and_named(op):
    f, args = case_with(op)

    def larger(*inputs):
        return np.arcsinh(0.3 * f(*(x + 0.01 * np.sin(x) for x in inputs)) + 0.1)

    def gradient():
        value, pullback = ag.vjp(larger, *args)
        return np.concatenate([np.ravel(g) for g in pullback(np.full(np.shape(value), 0.7))])

    right, caught = gradient(), 0
    for position in (i for i, rule in enumerate(op.rules) if rule):
        for mutation in MUTATIONS.values():
            with spoiled(op, position, mutation):
                if np.allclose(gradient(), right, rtol=1e-9, atol=1e-12):
                    continue  # such as two sign flips that cancel
                report = gradcheck(larger, *args)
            assert (report.status, report.culprit) == ("wrong", op.name), report
            assert f"the rule for input {position}" in str(report) or op.variadic or op.joint
            caught += 1
    assert caught


def test_the_culprit_is_found_where_it_is_defined():
    scale = primitive("scale", np.multiply, lambda g, out, x, w: g * w, lambda g, out, x, w: -g * x)
    report = gradcheck(lambda x, w: np.tanh(scale(np.sin(x), w)).sum(), X, X[0])
    line = scale.rules[1].__code__.co_firstlineno
    assert not report and report.culprit == "scale"
    assert "input 1 (w), defined at " in str(report) and f"test_check.py:{line}" in str(report)
    assert [finding.status for finding in report.findings] == ["correct", "wrong"]


def test_a_rule_of_the_wrong_shape():
    flip = primitive("flip", np.transpose, lambda g, out, x: g)
    report = gradcheck(lambda x: np.sin(flip(x)), X)
    assert (report.status, report.culprit) == ("wrong", "flip")


def test_only_the_rule_that_crashes_is_blamed():
    times = primitive("times", np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g.nope)
    text = str(gradcheck(times, X, X))
    assert "times, the rule for input 1" in text and "the rule for input 0" not in text


def test_a_cut_graph():
    report = gradcheck(lambda x: x * x.detach(), X)
    assert (report.status, report.culprit) == ("wrong", None)
    assert "the graph is cut" in str(report) and "x * x.detach()" in str(report)
    assert gradcheck(lambda x: np.sin(x.data), X).status == "wrong"


def test_second_order():
    def rule(g, out, x):
        return g * 2 * getattr(x, "detach", lambda: x)()

    square = primitive("square", np.square, rule)
    assert gradcheck(square, X)
    assert gradcheck(lambda x: np.sin(square(x)), X, order=2).culprit == "square"


def test_kinks():
    assert gradcheck(ag.relu, [0.0, 1.0]).status == "kink"
    assert gradcheck(lambda x: (ag.relu(x), ag.relu(-x)), np.zeros(4)).status == "kink"
    assert gradcheck(np.sort, [2.0, 2.0, 2.0, 1.0]).status == "kink"
    assert gradcheck(lambda x: np.clip(x, -1, 1).sum(), [-1.0, 1.0]).status == "kink"
    assert gradcheck(ag.relu, np.maximum(np.resize(X, 6000), 0)).status == "kink"


@pytest.mark.parametrize("factor", [0, 1, 2])
@pytest.mark.parametrize("constant", [1e17, 1e30])
def test_what_rounding_hides_is_no_pass(constant, factor):
    report = gradcheck(lambda x: constant + np.sin(x).sum(), X, grad=lambda x: factor * np.cos(x))
    assert report.status == "inconclusive" and not report.ok


def test_outside_the_domain_is_no_pass():
    assert gradcheck(np.log, -1.0).status == "inconclusive"


def test_dropout():
    model = nn.MLP([3, 8, 2], dropout=0.3, rng=0)
    report = gradcheck(lambda: model(X), wrt=model.parameters())
    assert report.status == "nondeterministic" and "dropout" in str(report)
    model.eval()
    assert gradcheck(lambda: model(X), wrt=model.parameters())


@pytest.mark.parametrize("fail_after", [0, 2, 10, np.inf])
def test_everything_is_restored(fail_after):
    w, frozen = Tensor(X, True, np.float32), Tensor(X[0])
    w.grad = grad = np.ones_like(w.data)
    data, x, calls = w.data, X.copy(), []

    def f(x):
        calls.append(w.dtype)
        if len(calls) > fail_after:
            raise KeyboardInterrupt
        return np.sin(w * x * frozen)

    with contextlib.suppress(KeyboardInterrupt):
        assert gradcheck(f, x, wrt=[w, frozen])
    assert set(calls) == {np.dtype(np.float64)}
    assert w.data is data and w.grad is grad and not frozen.requires_grad
    assert (data == X.astype(np.float32)).all() and (grad == 1).all() and (x == X).all()


@pytest.mark.slow
def test_a_large_model_is_checked_along_directions():
    rng = np.random.default_rng(0)
    model, x, y = nn.MLP([784, 300, 10], rng=0), rng.random((16, 784)), rng.integers(10, size=16)
    report = gradcheck(lambda: nn.cross_entropy(model(x), y), wrt=dict(model.named_parameters()))
    first, second = str(report).splitlines()[1:3]
    assert report and "0.weight" in first and "random directions" in first
    assert "0.bias" in second and "entry by entry" in report.inputs["2.bias"].detail


def test_the_ways_that_course_code_returns_gradients():
    labels = np.array([0, 2, 1, 1])

    def loss(w, x, y):
        w *= 1  # working in place must do no harm
        return np.sum((x @ w - y) ** 2)

    def dw(w, x, y):
        return 2 * x.T @ (x @ w - y)

    def both(w, x, y):
        return dw(w, x, y), 2 * np.outer(x @ w - y, w)

    assert "skipped" in str(assert_gradients(loss, X[0], X, labels, grad=dw))
    assert "skipped" not in str(assert_gradients(loss, X[0], X, labels, grad=both))
    report = gradcheck(
        lambda p: p["a"] * p["b"] ** 2, {"a": 2.0, "b": 3.0}, grad=lambda p: {"b": 12, "a": 3}
    )
    assert [(f.variable.name, f.status) for f in report.findings] == [
        ("p['a']", "wrong"),
        ("p['b']", "correct"),
    ]


def test_a_transposed_weight_is_named():
    report = gradcheck(lambda x, W: x @ W, X, X[:3], vjp=lambda g, x, W: (g @ W, x.T @ g))
    assert re.search(r"a missing transpose: `W` \(line \d+\) should be `W.T`", str(report))


def test_mistakes_in_the_call():
    with pytest.raises(ValueError, match="nothing to check"):
        gradcheck(lambda: 1.0)
    with pytest.raises(TypeError, match="not its value"):
        gradcheck(np.sin, X, grad=np.cos(X))
    with pytest.raises(TypeError, match="leaf"):
        gradcheck(lambda: 1.0, wrt=[Tensor(1.0, True) * 2])


@pytest.mark.slow
def test_property_test_finds_a_rule_that_fails_only_when_broadcasting():
    def rule(g, out, a, b):
        return g * a if b.shape == g.shape else np.zeros_like(b)

    with pytest.raises(AssertionError, match="Culprit: times"):
        property_test(primitive("times", np.multiply, lambda g, out, a, b: g * b, rule))()


def test_whole_numbers_are_checked_if_they_are_given_a_gradient():
    def f(w, b):
        return np.sum(w * w) + b

    assert gradcheck(f, np.array([1, 2]), 0.5, grad=lambda w, b: (2 * w, 1))
    assert not gradcheck(f, np.array([1, 2]), 0.5, grad=lambda w, b: (-w, 1))


def test_a_gradient_that_rounds_with_float32_data():
    data = X.astype(np.float32)
    assert_gradients(lambda w: np.sum((data @ w) ** 2), X[0], grad=lambda w: 2 * data.T @ data @ w)


@pytest.mark.parametrize("seed", seeds(5, 20))
def test_least_squares_at_its_optimum_and_small_relu_networks(seed):
    rng = np.random.default_rng(seed)
    x, t = rng.normal(size=(6, 4)), rng.normal(size=6)
    best = np.linalg.lstsq(x, t)[0]
    assert_gradients(lambda w: np.sum((x @ w - t) ** 2), best, grad=lambda w: 2 * x.T @ (x @ w - t))
    model = nn.MLP([4, 2, 2, 3], rng=seed)
    assert_gradients(lambda: nn.cross_entropy(model(x), np.arange(6) % 3), wrt=model.parameters())


def test_a_small_error_gets_no_invented_slip():
    assert "slip" not in str(gradcheck(np.square, X, vjp=lambda g, x: g * (2 * x + 1e-4)))


def test_another_models_parameters_are_no_pass():
    used, other = nn.Linear(3, 2), nn.Linear(3, 2)
    assert gradcheck(lambda: used(X), wrt=other.parameters()).status == "inconclusive"


def test_property_test_counts_only_positional_inputs():
    property_test(lambda x, *more, scale=2, **options: scale * x * x, examples=3)()


def test_a_joint_rule_is_blamed_for_the_input_that_it_gets_wrong():
    def rule(wanted, g, out, a, b):
        return g[0] * b + g[1], g[0] * a - g[1]

    both = primitive("both", lambda a, b: (a * b, a + b), rule, joint=True, outputs=2)
    report = gradcheck(lambda a, b: np.sin(np.multiply(*both(a, b))), X, X + 1)
    assert report.culprit == "both"
    assert "for input 1 (b)" in str(report) and "for input 0" not in str(report)


def test_a_function_that_differs_on_tensors_is_no_pass():
    report = gradcheck(lambda x: x * (2 if isinstance(x, Tensor) else 3), X)
    assert not report and "differs on Tensors and plain arrays" in str(report)


def normalized(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)


@pytest.mark.parametrize("seed", seeds(6, 40))
def test_a_gradient_that_is_truly_zero(seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(2, 8, 30 if seed == 0 else 2))
    bias, scale = rng.normal(size=x.shape[1]) * (seed % 2), 10.0 ** (seed % 3 * 4 - 4)

    def batch_norm(b):
        return scale * np.sum(normalized(x + b) * weights)

    assert gradcheck(batch_norm, bias).status == "correct"
    assert gradcheck(lambda c: ag.softmax(x + c), rng.normal()).status == "correct"


@pytest.mark.parametrize("constant", [0, 1, 1e3])
def test_a_tiny_gradient_is_not_taken_for_zero(constant):
    def f(b):
        return constant * np.sum(normalized(X + b) * X) + 1e-12 * b.sum()

    assert not gradcheck(f, X[0], grad=lambda b: np.full(3, 0.5e-12))


@pytest.mark.parametrize("error", [1e-6, -1, np.nan, np.inf])
@pytest.mark.parametrize("rank", [0, 1, 150, 299])
def test_one_wrong_entry_is_found_however_weak_it_is(rank, error):
    x = np.random.default_rng(rank).permutation(np.linspace(-30, 5, 300))
    entry = np.argsort(x)[rank]
    factor = np.where(np.arange(300) == entry, 1 + error, 1)
    report = gradcheck(np.exp, x, vjp=lambda g, x: g * np.exp(x) * factor)
    assert report.status == "wrong" and f"Worst entry: x[{entry}]" in str(report)


def test_faults_at_kinks_are_found_among_many_entries():
    x = np.random.default_rng(0).normal(size=100)
    x[[7, 40]], x[[20, 60]] = 0, 9
    assert gradcheck(ag.relu, x).status == gradcheck(np.max, x).status == "kink"
    assert not gradcheck(np.abs, x, vjp=lambda g, x: g * (np.sign(x) + 2 * (x == 0)))
    assert "tied at 9" in str(gradcheck(np.max, x, vjp=lambda g, x: g * (x == x.max())))


@pytest.mark.parametrize("name", slow_cases())
def test_slow_code_is_called_only_a_few_hundred_times(name):
    is_right, forward, backward, *inputs = slow_cases()[name]
    calls = []
    report = gradcheck(lambda *xs: calls.append(1) or forward(*xs), *inputs, backward=backward)
    assert report.ok == is_right and len(calls) < 700


@pytest.mark.parametrize(
    "f",
    [ag.logsumexp, ag.relu, lambda x: ag.relu(x).sum(), lambda x: np.mean(np.sin(x) + 3)],
)
def test_weak_and_zero_gradients_need_fewer_calls_than_entries(f):
    calls, x = [], np.random.default_rng(0).normal(size=5000)
    assert gradcheck(lambda x: calls.append(1) or f(x), x) and len(calls) < x.size


def test_only_a_long_check_shows_progress(capsys, monkeypatch):
    def slow(x):
        time.sleep(0.02)
        return x * x

    gradcheck(np.square, 1.0)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("autograd.check.gradcheck.QUIET_SECONDS", 0.01)
    gradcheck(slow, 1.0)
    assert re.search(r"gradcheck, x: \d+ calls", capsys.readouterr().err)


def test_running_statistics_are_given_back():
    model = nn.Sequential(nn.Linear(3, 2, rng=0), nn.BatchNorm1d(2))
    before = {name: np.array(value) for name, value in model.state_dict().items()}
    assert gradcheck(lambda: np.sin(model(X)), wrt=model.parameters()).status == "correct"
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize(("name", "seed"), [("hidden inside", 21), ("matrix product", 0)])
def test_a_staircase_of_rounding_is_not_taken_for_the_slope(name, seed):
    f, vjp, x = cases(seed)[0][f"float32 {name}"]
    assert gradcheck(f, x, vjp=vjp, seed=seed).status == "correct"


def test_a_noisy_function_does_not_need_the_whole_ladder_for_each_entry():
    calls, x = [], np.random.default_rng(0).normal(size=100)
    report = gradcheck(lambda x: calls.append(1) or np.sin(np.float32(x)), x, grad=np.cos)
    assert report.status == "correct" and len(calls) < 80 * x.size


def test_a_blurred_step_does_not_excuse_what_a_sharper_step_saw():
    x = np.array([1.0, -1.0])
    report = gradcheck(lambda x: np.exp(x).sum() + 1, x, grad=lambda x: np.exp(x) + [0, 3e-10])
    assert report.status == "wrong"
