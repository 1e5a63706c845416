import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor, grad, hessian, jacobian, primitive, scan, vmap
from tests.cases.operations import assert_all_close

XS = np.random.default_rng(0).normal(size=(5, 3))
W = np.random.default_rng(1).normal(size=(3, 3)) / 2
H = np.array([0.1, -0.2, 0.3])


def python_scan(f, carry, xs, reverse=False):
    ys = []
    for x in list(xs)[:: -1 if reverse else 1]:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, np.stack(ys[:: -1 if reverse else 1])


def network(loop, reverse=False):
    def loss(w, h, xs):
        def step(carry, x):
            h, older, count = carry
            return (np.tanh(w @ h + x * older), h, count + 1), h[count % 3] * np.sum(w * w)

        (h, _, count), ys = loop(step, (h, h * 2, 0), xs, reverse=reverse)
        return np.sum(h * count) + np.sum(ys**2 * np.arange(len(xs)))

    return loss


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("argnums", [(0,), (1,), (2,), (0, 1, 2)])
def test_value_and_gradients_equal_a_python_loop(argnums, reverse):
    found, expected = (
        ag.value_and_grad(network(loop, reverse), argnums)(W, H, XS) for loop in (scan, python_scan)
    )
    assert_all_close([found[0], *found[1]], [expected[0], *expected[1]])


@pytest.mark.parametrize(
    "transform",
    [
        hessian,
        lambda f: jacobian(grad(f, 2), 1, "forward"),
        lambda f: grad(lambda *args: np.sum(hessian(f, 1)(*args) ** 2)),
        lambda f: lambda w, h, xs: vmap(grad(f), (None, 0, None))(w, xs, xs),
        lambda f: grad(
            lambda w, h, xs: vmap(f, (0, None, 1))(w * xs[:3, :1, None], h, xs[..., None] * h).sum()
        ),
        lambda f: grad(ag.checkpoint(f)),
    ],
)
def test_nesting(transform):
    found, expected = (transform(network(loop))(W, H, XS) for loop in (scan, python_scan))
    assert_all_close([found], [expected])


def test_transforms_inside_the_body():
    def loss(loop, w):
        def step(h, x):
            h = h - 0.1 * grad(lambda h: np.sum(np.sin(w @ h) * x))(h)
            h, _ = loop(lambda c, row: (np.cos(c * row), c), h, w)
            return h, vmap(lambda row: row @ h.copy())(w)

        return loop(step, H, XS)[1].sum()

    assert_all_close([grad(loss, 1)(scan, W)], [grad(loss, 1)(python_scan, W)])


def test_backward_reaches_closed_over_tensors_but_not_through_detach():
    def gradients(loop):
        w, h = Tensor(W, requires_grad=True), Tensor(H, requires_grad=True)
        loop(lambda h, x: (np.sin(w @ h) * h.detach() + x, h), h, XS)[0].sum().backward()
        return w.grad, h.grad

    assert_all_close(gradients(scan), gradients(python_scan))


def test_the_source_does_not_grow():
    sizes = []

    def total(w, xs):
        return scan(lambda c, x: (np.sin(c * w + x), None), 0.0, xs)[0]

    for length in (30, 300):
        (compiled := ag.compile(grad(total)))(0.5, np.ones(length))
        sizes.append(compiled.source.count("\n"))
    assert sizes[0] == sizes[1]


def test_nested_values_lengths_and_dtypes():
    carry, ys = scan(lambda c, x: (c + x["a"], {"c": c, "x": x["b"]}), 0, {"a": H, "b": W})
    assert_all_close([carry, ys["c"], ys["x"]], [H.sum(), np.array([0, 0.1, -0.1]), W])
    assert scan(lambda c, _: ((c[1], c[0] + c[1]), None), (0, 1), length=10) == ((55, 89), None)
    for zero in (0, 0.0):
        assert scan(lambda c, x: (c + x, c), zero, np.ones(3, np.float32))[0].dtype == np.float32
    assert scan(lambda c, x: (None, x * 2), None, H)[1].tolist() == (H * 2).tolist()
    assert scan(lambda c, x: (c * x, c), H, XS[:0])[1].shape == (0, 3)
    assert grad(lambda c: scan(lambda c, x: (c * x, c), c, H[:0])[0])(2.0) == 1


def test_the_body_may_assign_to_its_arguments():
    def step(table, i):
        table[i] = table[i - 1] * 2
        return table, None

    table = np.ones(4)
    assert scan(step, table, np.arange(1, 4))[0].tolist() == [1, 2, 4, 8] and (table == 1).all()
    assert grad(lambda t: scan(step, t, np.arange(1, 4))[0].sum())(table).tolist() == [15, 0, 0, 0]


def test_an_unused_carry_or_branch_brings_no_nan():
    def f(w):
        def step(carry, x):
            return (carry[0] + np.where(x > 0, np.sqrt(w * x), 0), np.sqrt(0 * w)), None

        return scan(step, (0.0, 0.0), np.array([4.0, -1]))[0][0]

    assert grad(f)(1.0) == 1


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
def test_dropout_draws_as_in_a_python_loop(reverse, wrap):
    def two_gradients(loop):
        dropout = nn.Dropout(0.2, rng=0)

        def step(h, x):
            h, _ = loop(lambda c, row: (dropout(c) + row, c), dropout(h), W)
            return np.sin(h + dropout(x)), h

        f = wrap(grad(lambda h: dropout(loop(step, h, XS, reverse=reverse)[1]).sum()))
        return f(H), f(H)

    assert_all_close(two_gradients(scan), two_gradients(python_scan))


def test_each_step_draws_anew_and_the_backward_pass_sees_the_same_draws():
    dropout, x = nn.Dropout(rng=0), Tensor(np.ones((4, 50)), requires_grad=True)
    ys = scan(lambda c, x: (c, dropout(x)), 0.0, x)[1]
    ys.sum().backward()
    assert len(np.unique(ys.data, axis=0)) == 4 and (x.grad == ys.data).all()

    scaled = primitive("scaled", lambda x, rng: x * rng.random(), lambda g, y, x, rng: g * y / x)
    rng = np.random.default_rng(0)
    f = ag.value_and_grad(lambda c: scan(lambda c, _: (scaled(c, rng=rng), None), c, length=3)[0])
    assert np.isclose(*f(1.0))


@pytest.mark.parametrize(
    ("f", "arguments", "message"),
    [
        (lambda c, x: c + x, (0.0, H), r"pair \(carry, y\)"),
        (lambda c, x: (c + x, None), (0.0, XS), r"shape from \(\) to \(3,\)"),
        (lambda c, x: (c[0], None), ((0.0, 0.0), H), "list or tuple of 2"),
        (lambda c, x: (c if c > 0 else x, None), (0.0, H), "branches"),
        (lambda c, x: (c, x), (0.0, (H, XS)), r"lengths are \[3, 5\]"),
        (lambda c, x: (c, x), (0.0, H, 4), r"lengths are \[3, 4\]"),
        (lambda c, x: (c, x), (0.0, None, -1), "0 or more"),
        (lambda c, x: (c, x), (0.0, [1.0, 2.0]), "into an array"),
        (lambda c, x: (c, x), (0.0,), "length="),
    ],
)
def test_mistakes(f, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        scan(f, *arguments)
