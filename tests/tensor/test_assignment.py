"""Writes and views mean on Tensors what they mean on arrays, and keep the gradient right."""

import gc
import random
import tracemalloc
import weakref

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, grad, no_grad, value_and_grad
from autograd.graph import Operation


def leaf(data):
    return Tensor(data, requires_grad=True)


def random_key(rng, shape):
    def part(n):
        return rng.choice(
            [
                rng.randrange(-n, n),
                slice(None),
                slice(rng.randrange(n), None),
                slice(None, None, -1),
            ]
        )

    if rng.random() < 0.15:
        return np.array([rng.random() < 0.5 for _ in range(np.prod(shape) - 1)] + [True]).reshape(
            shape
        )
    if rng.random() < 0.2:
        return [rng.randrange(shape[0]) for _ in range(3)]
    return tuple(part(n) for n in shape[: rng.randint(1, len(shape))])


def random_program(seed):
    """A function that makes views and copies, and writes through them. It uses no autograd."""

    def f(x, y):
        rng = random.Random(seed)
        names, total = [x, y * 1, np.zeros_like(x), x.T * y[:, None]], 0
        for _ in range(14):
            a, b = rng.choice(names), rng.choice(names)
            key, number = random_key(rng, a.shape), np.sin(b.mean())
            action = rng.randrange(11)
            if action < 2:
                names += [part] if np.ndim(part := a[key]) else []
            elif action == 2:
                views = [a.T, a.reshape(-1), np.flip(a, 0), a[None], a.ravel(), a.copy()]
                names.append(rng.choice(views))
            elif action == 3:
                names.append(np.tanh(a) * number)
            elif action == 4:
                a[key] = rng.choice([number, 0.5])
            elif action == 5:
                a[key] += np.cos(a[key]) * number
            elif action == 6:
                a *= np.cos(a) if a.shape != b.shape else np.cos(b)
            elif action == 7:
                a -= number
            elif action == 8:
                a[key] = np.flip(a[key]) * np.arange(1.0, 1 + a[key].size).reshape(a[key].shape) / 9
            elif action == 9:
                a[...] = a[::-1]
            else:
                total = total + (a[key] ** 2).sum()
        return total + sum(np.sin(a * (i + 1) / 4).sum() for i, a in enumerate(names))

    return f


def slope(f, args, direction, h=1e-6):
    up, down = (f(*(x + s * d for x, d in zip(args, direction))) for s in (h, -h))
    return (up - down) / (2 * h)


def dot(a, b):
    return sum(np.sum(x * y) for x, y in zip(a, b))


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 30)) for seed in range(120)]
)
def test_random_programs_with_views_and_writes(seed):
    f, rng = random_program(seed), np.random.default_rng(seed)
    args, direction = ([rng.normal(size=s) for s in [(2, 3), (3,)]] for _ in range(2))
    before = [x.copy() for x in args]
    value, gradient = value_and_grad(f, (0, 1))(*args)
    assert all((x == kept).all() for x, kept in zip(args, before))
    assert value == pytest.approx(f(*before), rel=1e-12)
    assert dot(gradient, direction) == pytest.approx(slope(f, args, direction), rel=1e-6, abs=1e-7)
    if seed % 4:
        return

    def along(*args):
        return dot(grad(f, (0, 1))(*args), direction)

    curvature = dot(grad(along, (0, 1))(*args), direction)
    assert curvature == pytest.approx(slope(along, args, direction), rel=1e-6, abs=1e-6)

    compiled = ag.compile(grad(f, (0, 1)), assume_constant=True)  # f makes a seeded Random
    compiled(*direction)
    assert dot(compiled(*args), direction) == pytest.approx(dot(gradient, direction))

    ours, theirs = [x.copy() for x in args], [x.copy() for x in args]
    compiled = ag.compile(f, assume_constant=True)
    for _ in range(2):  # f writes to its first argument, so the second call sees other numbers
        assert compiled(*ours) == pytest.approx(f(*theirs))
        np.testing.assert_allclose(ours[0], theirs[0], atol=1e-12)


def test_an_update_is_seen_through_every_name():
    def f(x):
        hs = [x * 1, x * 2]
        for h in hs:
            h -= h.mean()
        return np.sum(hs[0] ** 2)

    value, gradient = value_and_grad(f)(np.array([1.0, 2, 3]))
    assert (value, gradient.tolist()) == (2, [-2, 0, 2])


def test_single_numbers_and_new_shapes_rebind():
    x = leaf([1.0, 2.0])
    total = same_total = x.sum()
    total += 1
    entry = (h := x * 1)[0]
    entry += 10
    wide = h
    wide += np.ones((3, 2))
    assert (total.item(), same_total.item(), h.tolist(), wide.shape) == (4, 3, [1, 2], (3, 2))


def test_a_list_of_tensors_can_be_the_value():
    def f(x):
        out = np.zeros_like(x, shape=(2, 2))
        out[:] = [[x[0], 1.0], [x[1] * x[0], x[1]]]
        return (out * [[1, 10], [100, 1000]]).sum()

    assert grad(f)(np.array([2.0, 3.0])).tolist() == [301, 1200]


def test_the_dtype_stays():
    h = leaf([1.0, 2.0]).astype(np.float32)
    h += np.array([0.1, 0.2])
    h[0] = np.float64(0.3)
    assert h.dtype == np.float32


def test_a_leaf_is_written_only_under_no_grad():
    w = leaf([1.0, 2.0])
    loss, part = (w * w).sum(), w[:1]
    for write in (lambda: w.__setitem__(0, 5), lambda: part.__isub__(1)):
        with pytest.raises(TypeError, match="slice.*no_grad"):
            write()
    with no_grad():
        w[0] = 5
        w[1:] -= 1
    loss.backward()
    assert (w.tolist(), part.tolist(), w.op, w.grad.tolist()) == ([5, 1], [5], None, [2, 4])


def test_a_write_under_no_grad_is_a_constant():
    w = leaf([1.0, 2.0])
    h = w * w
    with no_grad():
        h[0] = w[1]
        h *= w
    h.sum().backward()
    assert (h.tolist(), w.grad.tolist()) == ([2, 8], [0, 8])


@pytest.mark.parametrize("view", [lambda h: np.broadcast_to(h, (2, 2, 2))[0], np.diagonal])
def test_a_read_only_view_follows_its_base_and_refuses_writes(view):
    h = leaf(np.ones((2, 2))) * 1
    seen = view(h)
    h[0, 0] = 7
    assert seen.data.flat[0] == 7
    with pytest.raises(ValueError, match="read-only"):
        seen[0] = 1


@pytest.mark.parametrize(("key", "value"), [(5, 1.0), (0, [1.0, 2.0, 3.0]), ([0, 9], 1.0), (0, 1j)])
def test_a_failed_write_changes_nothing(key, value):
    h = leaf(np.ones((2, 2))) * 1
    h[1] = 2
    with pytest.raises((IndexError, ValueError, TypeError)):
        h[key] = value
    assert h.tolist() == [[1, 1], [2, 2]]


def test_the_graph_shows_each_earlier_state():
    w = leaf([1.0, 2.0, 3.0])
    h = w * 1
    for i in range(3):
        h[i] = -w[i]
    states = [h.inputs[0].tolist(), h.inputs[0].inputs[0].tolist()]
    assert (h.op.name, states) == ("assign", [[-1, -2, 3], [-1, 2, 3]])


def test_a_graph_with_writes_is_freed_without_the_collector():
    gc.disable()
    try:
        h = leaf([1.0, 2.0]) * 1
        view = h[::-1]
        h[0] = (h * view).sum()
        watched = [weakref.ref(x) for x in (h, view, h.node, h.inputs[0])]
        del h, view
        assert [x() for x in watched] == [None] * 4
    finally:
        gc.enable()


def test_filling_a_table_keeps_one_copy_of_it():
    def f(x):
        table = np.zeros_like(x, shape=(300, 500))
        table[0] = x
        for i in range(1, 300):
            table[i] = 0.5 * table[i - 1] + x
        return table[-1].sum()

    tracemalloc.start()
    gradient = grad(f)(np.ones(500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(gradient, 2)
    assert peak < 12 * 300 * 500 * 8


def set_flat(z, v):
    z.flat[::3] = v


WRITES = [
    lambda z, v: z.fill(v),
    lambda z, v: np.fill_diagonal(z, v),
    lambda z, v: np.copyto(z, v, where=np.eye(2, dtype=bool)),
    lambda z, v: np.put(z, [1, 3], v),
    lambda z, v: np.putmask(z, np.eye(2) == 0, v),
    lambda z, v: np.put_along_axis(z, np.array([[1], [0]]), v, 1),
    lambda z, v: np.add.at(z, ([0, 0], [1, 1]), v),
    lambda z, v: np.multiply(v, [1.0, 2.0], out=z[0]),
    set_flat,
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("value", [lambda x: 3.0, lambda x: x[0, 1] ** 2])
def test_numpys_other_ways_to_write(write, value):
    def f(x):
        z = np.ones_like(x)
        earlier = (z * x).sum()
        write(z, value(x))
        return earlier + (z * x**2).sum()

    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert value_and_grad(f)(x)[0] == f(x)
    ag.assert_gradients(lambda x: value_and_grad(f)(x)[0], x)


def test_a_fillable_array_has_the_methods_of_a_plain_one():
    def f(x):
        z = np.zeros_like(x)
        z[:] = [3, 1, 2]
        z.sort()
        np.maximum.at(z, [0], 1.5)
        return (z * x).sum() + z.nbytes

    assert grad(f)(np.ones(3)).tolist() == [1.5, 2, 3]


def test_adding_to_a_reshaped_leaf_makes_a_new_value():
    w = leaf([[1.0, 2.0]])
    h = w.reshape(-1)
    h += 1
    (h * h).sum().backward()
    assert (w.tolist(), w.grad.tolist()) == ([[1, 2]], [[4, 6]])


def test_writes_through_views_of_views_take_work_in_step_with_their_number(monkeypatch):
    def f(x):
        view = x
        for _ in range(len(x) - 1):
            view = view[1:][::-1]
            view[0] += 0.5 * view[-1]
        return (x * np.arange(len(x))).sum()

    calls, apply = [], Operation.apply
    monkeypatch.setattr(Operation, "apply", lambda *args: calls.append(1) or apply(*args))
    counts = []
    for depth in 30, 300:
        x = np.linspace(1, 2, depth)
        value, slope = ag.value_and_grad(f)(x)
        counts.append(len(calls) - sum(counts))
        np.testing.assert_allclose([value, slope @ x], f(x.copy()))  # f is linear
    assert counts[1] < 12 * counts[0]
