"""Users' operations with a joint rule or several outputs, and hooks that stack."""

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, primitive
from autograd.program.program import from_graph
from autograd.support.hooks import Hook


def polar_rule(wanted, g, out, x, y):
    (g_radius, g_angle), radius = (0 if part is None else part for part in g), out[0]
    along, across = g_radius / radius, g_angle / radius**2
    return along * x - across * y, along * y + across * x


def to_polar(x, y):
    return np.hypot(x, y), np.arctan2(y, x)


def on_arrays_only(wanted, g, out, x, y):
    return polar_rule(wanted, g, out, np.asarray(x), np.asarray(y))


polar = primitive("polar", to_polar, polar_rule, joint=True, outputs=2)
POINT = np.array([1.0, -2.0]), np.array(0.5)


@pytest.mark.parametrize("use", [lambda r, a: r * a * r, lambda r, a: r, lambda r, a: a])
def test_several_outputs(use):
    ag.assert_gradients(lambda x, y: use(*polar(x, y)), *POINT, order=2)


@pytest.mark.parametrize("rule", [polar_rule, on_arrays_only])
def test_several_outputs_compiled(rule):
    op = primitive("polar", to_polar, rule, joint=True, outputs=2)
    gradient = ag.grad(lambda x, y: (op(x, y)[1] ** 2).sum(), (0, 1))
    compiled = ag.compile(gradient)
    compiled(POINT[0] + 1, np.array(3.0))
    for ours, eager in zip(compiled(*POINT), gradient(*POINT)):
        np.testing.assert_allclose(ours, eager)


def test_a_joint_rule_runs_once_and_is_told_what_is_wanted():
    calls = []

    def rule(wanted, g, out, a, b, c):
        calls.append(list(wanted))
        return g * b * c, None, g * a * b

    a, c = Tensor(2.0, True), Tensor(5.0, True)
    primitive("triple", lambda a, b, c: a * b * c, rule, joint=True)(a, 3.0, c).backward()
    assert (calls, a.grad, c.grad) == ([[True, False, True]], 15, 6)


def test_wrong_counts_are_named():
    x = Tensor(1.0, True)
    with pytest.raises(TypeError, match="joint rule of f must return a tuple of 2"):
        primitive("f", np.add, lambda wanted, g, out, a, b: g, joint=True)(x, x).backward()
    with pytest.raises(TypeError, match="tuple of 3 NumPy arrays"):
        primitive("f", to_polar, polar_rule, joint=True, outputs=3)(x, x)
    with pytest.raises(TypeError, match="outputs="):
        primitive("f", to_polar, polar_rule, joint=True)(x, x)


def test_an_anomaly_is_traced_through_several_outputs():
    x = Tensor([1.0, 0.0], True)
    with pytest.raises(ag.AnomalyError, match="backward rule of polar"), ag.detect_anomaly():
        polar(x, 0.0)[0].sum().backward()
    with pytest.raises(ag.AnomalyError, match="log made nan"), ag.detect_anomaly():
        polar(np.log(-x - 1), 1.0)[0].sum().backward()


def test_a_rule_cannot_assign_to_the_forward_values():
    def rule(g, out, x):
        if isinstance(x, Tensor):
            x *= 2
            return g * x
        return g * 2 * x

    def f(x):
        h = x * 1
        gradient = ag.grad(lambda s: primitive("square", np.square, rule)(h + s).sum())(0.0)
        return gradient + h.sum()

    assert ag.value_and_grad(f)(np.ones(2))[0] == 6


def test_hooks_stack():
    class Log(Hook):
        def operation(self, op, inputs, options):
            seen.append((self, op.name))
            return super().operation(op, inputs, options)

    seen, outer, inner = [], Log(), Log()
    with pytest.raises(ag.AnomalyError), outer.installed(), ag.detect_anomaly(), inner.installed():
        np.log(Tensor(-1.0))
    assert seen == [(inner, "log"), (outer, "log")]


def test_a_graph_replays_as_a_program():
    w = Tensor([1.0, 2.0], True)
    program, given, _ = from_graph([polar(w * w, 2.0)[0].sum()])
    assert [step.op.name for step in program.steps] == ["multiply", "polar", "output", "sum"]
    assert [value.tolist() for value in given.values()] == [[1, 2]]
    assert program.run([np.zeros(2)]) == [4]
    assert ag.grad(lambda w: program.run([w])[0])(np.array([0.0, 2**0.5])) == pytest.approx([0, 2])
