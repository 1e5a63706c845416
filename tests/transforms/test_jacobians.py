import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from autograd import Tensor, compile, grad, hessian, jacobian, primitive, vjp, vmap
from autograd.scipy import linalg, special, stats
from autograd.transforms import jacobians
from tests.cases.numpy_calls import NUMPY, SCIPY, function_of
from tests.cases.operations import CASES, assert_all_close

X = np.linspace(0.5, 2, 6)
every_mode = pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=max(2, settings().max_examples // 12))
@given(st.data())
def test_both_modes_agree_with_one_sweep(name, data):
    check_both_modes(*data.draw(CASES[name]))


@pytest.mark.slow
@pytest.mark.parametrize("call", NUMPY + SCIPY)
def test_both_modes_on_every_call_of_numpy_and_scipy(call):
    check_both_modes(*function_of(call, special=special, stats=stats, linalg=linalg))


def check_both_modes(f, args):
    value, pullback = vjp(f, *args)
    upstream = np.cos(np.arange(np.size(value))).reshape(np.shape(value))
    for mode in ("forward", "reverse"):
        blocks = jacobian(f, range(len(args)), mode)(*args)
        found = [np.tensordot(upstream, block, upstream.ndim) for block in blocks]
        assert_all_close(found, pullback(upstream), 1e-9)


@every_mode
def test_nested_arguments_and_results(mode):
    def f(p):
        return {"y": p["a"] * p["x"] ** 2, "n": np.argmax(p["x"]), "none": p["x"][:0]}, "aux"

    found, aux = jacobian(f, mode=mode, has_aux=True)({"a": np.float32(3), "x": X})
    assert_all_close(found["y"].values(), [np.float32(X**2), np.diag(6 * X)], 1e-6)
    assert not found["n"]["x"].any() and found["none"]["x"].shape == (0, 6) and aux == "aux"


@every_mode
@pytest.mark.parametrize("make", [np.array, lambda x: Tensor(x, requires_grad=True)])
def test_an_infinite_derivative_stays_in_its_own_row(mode, make):
    found = jacobian(lambda x: np.tile(np.sqrt(x), 3), mode=mode)(make([0.0, 1, 1, 1, 1]))
    assert found.tolist() == np.diag([np.inf, 0.5, 0.5, 0.5, 0.5]).tolist() * 3


@every_mode
def test_an_infinite_derivative_in_a_later_call_of_compiled_code(mode):
    f = compile(jacobian(lambda x: np.tile(np.sqrt(x), 3), mode=mode))
    for first, slope in ((1.0, 0.5), (0.0, np.inf)):
        found = f(np.array([first, 1, 1, 1, 1]))
        assert found.tolist() == np.diag([slope, 0.5, 0.5, 0.5, 0.5]).tolist() * 3


@every_mode
def test_branches_and_rules_that_need_real_arrays(mode):
    def rule(g, out, x):
        result = np.zeros(len(x))
        for i in np.flatnonzero(g):
            result[i] = 2 * float(x[i]) * float(g[i])
        return result

    square = primitive("square", lambda x: x * x, rule)
    found = jacobian(lambda x: np.tile(square(x[x > 1]), 5) if x[0] > 0 else x, mode=mode)(X)
    assert_all_close([found], [np.tile(np.diag(2 * X)[2:], (5, 1))])


@every_mode
def test_a_jacobian_can_be_differentiated_and_mapped(mode):
    f = jacobian(lambda x: x**3, mode=mode)
    assert_all_close([grad(lambda x: f(x).sum())(X)], [6 * X])
    assert_all_close(vmap(f)(np.stack([X, 2 * X])), [np.diag(3 * X**2), np.diag(12 * X**2)])
    assert_all_close([np.einsum("iii->i", hessian(lambda x: x**3)(X))], [6 * X])


def test_a_tall_jacobian_takes_a_sweep_for_each_column(monkeypatch):
    sizes, rows, t = [], jacobians._rows, np.linspace(0, 1, 5000)
    monkeypatch.setattr(jacobians, "_rows", lambda y, *a: sizes.append(y.size) or rows(y, *a))
    found = jacobian(lambda p: p[0] * t**2 + p[1] * t + p[2])(np.ones(3))
    assert_all_close([found], [np.vander(t, 3)])
    assert sizes == [3]


def test_chunks_bound_the_memory(monkeypatch):
    monkeypatch.setattr(jacobians, "CHUNK", 2**16)
    x, wide = np.linspace(0, 1, 100), np.ones((200, 1))
    tracemalloc.start()
    found = jacobian(lambda x: np.sin(wide * x).mean(axis=0))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_all_close([found], [np.diag(np.cos(x))])
    assert peak < 100 * 200 * 100 * 8 / 5  # a fifth of one value for all rows


def test_an_unknown_mode():
    with pytest.raises(ValueError, match='"forward" or "reverse"'):
        jacobian(np.sin, mode="backward")


def test_only_the_rows_with_a_nan_need_reverse_mode(monkeypatch):
    def f(p):
        return np.sqrt(p[0] * np.arange(50.0)) + p[1]

    sizes, rows = [], jacobians._rows
    expected = jacobian(f, mode="reverse")(np.ones(2))
    monkeypatch.setattr(
        jacobians, "_rows", lambda out, *a, **k: sizes.append(out.size) or rows(out, *a, **k)
    )
    np.testing.assert_allclose(jacobian(f)(np.ones(2)), expected, rtol=1e-14)
    assert np.isnan(expected).sum() == 1 and sizes == [2, 1]


def test_hessian_with_aux():
    assert hessian(lambda x: (x**3, x + 1), has_aux=True)(2.0) == (12, 3)
