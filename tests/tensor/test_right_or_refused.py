"""Ordinary NumPy code gets the right gradient, or an error that names the cure."""

import gc
import math
import pickle
import threading
import weakref

import numpy as np
import pytest

import autograd as ag
import autograd.numpy as anp
import nn
from autograd import Tensor, engine, grad, value_and_grad


def leaf(*values):
    return Tensor(values, requires_grad=True)


WRITES = {
    "entry": lambda x: x.data.__setitem__(0, 7),
    "out": lambda x: np.clip(x.data, 0, 1, out=x.data),
    "view of the data": lambda x: x.data[::-1].fill(0),
    "data of a view": lambda x: x[:1].data.fill(7),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_through_data_before_backward_is_refused(write):
    x = leaf(1.0, 2.0)
    loss = (x * x).sum()
    write(x)
    with pytest.raises(RuntimeError, match="was changed after multiply"):
        loss.backward()


def test_a_write_to_a_result_is_refused():
    h = np.exp(leaf(1.0, 2.0))
    h.data[0] = 7
    with pytest.raises(RuntimeError, match="was changed after exp"):
        (h * 2).sum().backward()


def test_a_write_through_an_earlier_name_leaves_the_old_gradient():
    x = leaf(1.0, 2.0)
    array = x.data
    loss = (x * x).sum() + (x[:1] * x[:1]).sum()
    array[0] = 7
    with pytest.raises(RuntimeError, match="was changed after"):
        ag.gradients(loss, [x], create_graph=True)
    loss.backward()
    assert x.grad.tolist() == [4, 4]


def test_reads_and_updates_after_backward_are_allowed():
    x = leaf(1.0, 2.0)
    array = x.data
    for _ in range(3):
        x.grad, square = None, x * x
        assert square.data[0] == x.data[0] ** 2
        square.sum().backward()
        array -= 0.25 * x.grad
    assert x.data.tolist() == [0.125, 0.25]


def test_a_buffer_can_be_filled_while_its_earlier_rows_are_in_use():
    w, buffer, loss = leaf(1.0, 1.0), Tensor(np.zeros((3, 2))), 0
    for t in range(3):
        buffer.data[t] = t + 1
        loss = loss + (buffer[t] * w).sum()
    loss.backward()
    assert w.grad.tolist() == [6, 6]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[0] * x[1].item(),
        lambda x: x.item(0) * x.item((1,)),
        lambda x: math.prod(x.tolist()),
        lambda x: anp.prod(anp.array(x[None].tolist())),
        lambda x: np.exp(np.log(x[1].item())) * x[:1].item(),
    ],
)
def test_item_and_tolist_keep_the_gradient_inside_grad(f):
    np.testing.assert_allclose(grad(f)(np.array([2.0, 3.0])), [3, 2])
    np.testing.assert_allclose(ag.hessian(f)(np.array([2.0, 3.0])), [[0, 1], [1, 0]], atol=1e-15)


@pytest.mark.parametrize("cut", [math.exp, float, lambda number: np.array([number])[0]])
def test_an_item_cannot_leave_the_graph_inside_grad(cut):
    with pytest.raises(TypeError, match="detach"):
        grad(lambda x: x * cut(x.item()))(2.0)


def test_a_logged_loss_acts_as_a_number_and_keeps_no_graph():
    log, lines, nodes, total = [], [], [], 0.0

    def f(x):
        nonlocal total
        loss = x * x
        log.append(loss.item())
        total += loss.item()
        lines.append(f"{loss.item():.1f} {loss.item()} {loss:.1f}")
        nodes.append(weakref.ref(loss.node))
        return loss

    assert [grad(f)(2.0), grad(f)(3.0)] == [4, 6]
    assert np.array(log).tolist() == log == [4, 9] and math.sqrt(total + 3) == 4
    assert lines[0] == "4.0 4.0 4.0"
    gc.collect()
    assert not any(node() for node in nodes)


def test_a_set_of_entries_is_refused_inside_grad():
    with pytest.raises(TypeError, match="np.unique"):
        grad(lambda x: sum(set(x)))(np.array([1.0, 1.0]))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: x.copy(),
        lambda x: x * 1,
        np.zeros_like,
        lambda x: anp.array(x * 1),
        lambda x: np.stack([x, x])[0, ...],
    ],
)
@pytest.mark.parametrize("kind", [np.array, np.float64])
def test_plus_equals_changes_an_array_with_no_axes_and_replaces_a_number(make, kind):
    def f(x):
        twice = 2 * x
        a = other_name = make(x)
        a += twice
        return other_name * 1

    value, slope = value_and_grad(f)(kind(1.0))
    assert value == slope == f(kind(1.0))


@pytest.mark.parametrize("key", [np.s_[:, 0], np.s_[:, :2], np.s_[1], np.s_[::2]])
@pytest.mark.parametrize("flatten", [np.ravel, lambda x: x.reshape(-1)])
def test_a_write_through_a_flat_form_of_a_sliced_argument(key, flatten):
    def f(x):
        flatten(x)[0] = 100
        return x.sum()

    assert value_and_grad(f)(np.ones((3, 4))[key])[0] == f(np.ones((3, 4))[key])


def test_a_write_to_asarray_is_refused():
    t = Tensor([1.0, 2.0])
    np.array(t)[0] = 5
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(t)[0] = 5


SATURATING = [
    lambda z: 1 / (1 + np.exp(-z)),
    lambda z: (1 + 2 * np.exp(-z)) ** -1,
    lambda z: z / (1 + np.exp2(-2 * z)),
    lambda z: 1 / (1 + z * z * np.exp(-z)),
    lambda z: np.exp(-np.exp(-z)),
    lambda z: 1 / np.cosh(z) ** 2,
    lambda z: np.tanh(np.log(1 + np.exp(-z))),
]


@np.errstate(all="ignore")
@pytest.mark.parametrize("f", SATURATING)
@pytest.mark.parametrize("z", [np.array([0.5, -800]), np.float32([0.5, -100])], ids=["64", "32"])
def test_an_overflow_that_leaves_a_finite_value_has_no_slope(f, z):
    slope = ag.elementwise_grad(f)
    for form in slope, ag.compile(slope), ag.vmap(grad(f)), ag.elementwise_grad(slope):
        assert form(z)[1] == 0
    np.testing.assert_allclose(slope(z)[0], grad(f)(0.5), rtol=1e-6)


@np.errstate(all="ignore")
@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.sqrt(x) ** 2, 0.0),
        (lambda x: 1 / (1 / x), 0.0),
        (lambda x: np.exp(np.log(np.exp(x) - 1)), 0.0),
        (lambda x: np.log(1 + np.exp(x)), 800.0),
    ],
)
def test_other_products_of_zero_and_infinity_are_not_called_zero(f, x):
    assert np.isnan(grad(f)(x))


@pytest.mark.parametrize(
    "use",
    [
        lambda b: np.zeros((5000, 2), np.float16) + b,
        lambda b: np.stack([b * 1 for _ in range(5000)]),
        lambda b: b[np.arange(10_000) % 2],
    ],
    ids=["broadcast", "fan-out", "index"],
)
def test_float16_gradients_add_up_past_2048(use):
    b = Tensor(np.zeros(2, np.float16), requires_grad=True)
    use(b).sum().backward()
    assert b.grad.dtype == np.float16 and b.grad.tolist() == [5000, 5000]


def test_threads_can_share_a_leaf():
    w = Tensor(np.ones(50_000), requires_grad=True)

    def work():
        for _ in range(50):
            w.sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (w.grad == 200).all()


def test_shifts():
    assert (Tensor([1, 2]) << 2).tolist() == (16 >> Tensor([2, 1])).tolist() == [4, 8]


def test_activations_as_methods_and_stop_gradient():
    x = np.array([0.5, 2.0])
    for function in np.exp, np.log, np.tanh, ag.relu, ag.sigmoid:
        name = getattr(function, "__name__", None) or function.name
        ours = ag.elementwise_grad(lambda t: getattr(t, name)())(x)  # noqa: B023
        np.testing.assert_array_equal(ours, ag.elementwise_grad(function)(x))

    def f(x):
        return np.sum(x * ag.stop_gradient(x))

    for form in grad(f), ag.compile(grad(f)), ag.vmap(grad(f)), grad(lambda x: ag.vmap(f)(x).sum()):
        np.testing.assert_array_equal(form(x), x)
    assert ag.stop_gradient(2.0) == 2.0 and ag.stop_gradient(x) is x


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda t: t.view(2, 1), "reshape"),
        (lambda t: t.permute(0), "transpose"),
        (lambda t: t.numpy(), r"t\.data"),
        (lambda t: t.sum(dim=0), "axis="),
        (lambda t: t.max(0, keepdim=True), "keepdims="),
        (lambda t: ag.softmax(t, dim=0), "axis="),
        (lambda t: t * engine.Tensor(1.0), "two kinds"),
        (lambda t: engine.Tensor(1.0) * t, "two kinds"),
    ],
)
def test_other_spellings_get_ours(call, cure):
    with pytest.raises((TypeError, AttributeError), match=cure):
        call(leaf(1.0, 2.0))


def test_ways_to_differentiate_a_model_that_would_give_zeros_are_refused():
    model, x = nn.Linear(2, 1, rng=0), np.ones((3, 2))

    def assigning(w):
        model.weight.data = w
        return model(x).sum()

    def updating():
        (g,) = ag.gradients((model(x) ** 2).sum(), [model.weight], create_graph=True)
        model.weight -= 0.1 * g

    for call in (
        lambda: grad(assigning)(np.ones((1, 2))),
        lambda: grad(lambda weights: model(x).sum())(model.parameters()),
        lambda: grad(lambda model: model(x).sum())(model),
        updating,
    ):
        with pytest.raises((RuntimeError, TypeError, ValueError), match="functional_call"):
            call()


def test_built_in_operations_pickle():
    assert pickle.loads(pickle.dumps([ag.relu, ag.sigmoid])) == [ag.relu, ag.sigmoid]


def test_a_finished_loss_can_be_logged_as_a_float():
    log = []

    def f(x):
        loss = np.sum(x**2)
        log.append(("%.1f" % loss.item(), math.isnan(loss.item())))  # noqa: UP031
        return loss

    np.testing.assert_array_equal(grad(f)(np.ones(2)), [2, 2])
    assert log == [("2.0", False)]
    for cut in lambda x: math.exp(x.item()), lambda x: grad(lambda y: y * float(x.item()))(1.0):
        with pytest.raises(TypeError, match="detach"):
            grad(cut)(1.0)


@pytest.mark.filterwarnings("ignore:overflow", "ignore:divide by zero")
@pytest.mark.parametrize("base", [np.e, 10, np.array(2.5)])
def test_a_sigmoid_written_with_a_power_is_flat_far_out(base):
    assert grad(lambda z: 1 / (1 + base**-z))(-800.0) == 0
    assert grad(grad(lambda z: 1 / (1 + base**-z)))(-800.0) == 0
