"""Recording, sweeping and freeing, and the guards against values that change."""

import collections
import contextlib
import copy
import gc
import math
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import autograd
from autograd import Tensor, grad, gradients, no_grad, primitive


def leaf(data, **options):
    return Tensor(data, requires_grad=True, **options)


def test_each_node_is_visited_once():
    calls = []
    double = primitive("double", lambda x: 2 * x, lambda g, out, x: calls.append(g) or 2 * g)
    x = leaf(3.0)
    h = double(x)
    (h * h + h).backward()
    assert (x.grad, calls) == (26, [13])


def test_the_graph_can_be_inspected():
    x = leaf(3.0, name="x")
    y = np.sin(x) * 2
    assert (y.op.name, y.inputs[0].op.name, y.inputs[1]) == ("multiply", "sin", 2)
    assert y.inputs[0].inputs[0] is x and x.op is None
    assert repr(x) == "Tensor(3., name='x', requires_grad=True)"


def test_backward_twice():
    x = leaf(1.0)
    y = 3 * (2 * x)
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad == 12
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad == 12


def test_retain_grad_and_detach():
    x = leaf(3.0)
    h, other = (2 * x).retain_grad(), 5 * x
    (h * h + other * x.detach()).backward()
    with pytest.warns(UserWarning, match="retain_grad"):
        assert (h.grad, other.grad, x.grad) == (12, None, 24 + 15)


@pytest.mark.parametrize("count", [50_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_a_long_chain_needs_no_recursion(count):
    y = x = leaf(0.0)
    for _ in range(count):
        y = y + 1
    y.backward(retain_graph=True)
    assert "op=add" in repr(y)
    del y
    assert x.grad == 1


@pytest.mark.parametrize("run_backward", [False, True])
def test_the_graph_is_freed_without_the_collector(run_backward):
    gc.disable()
    try:
        h = np.exp(leaf([1.0, 2.0]))
        watched, loss = weakref.ref(h), (h * h).sum()
        del h
        if run_backward:
            loss.backward()
        del loss
        assert watched() is None
    finally:
        gc.enable()


def test_replacing_data_leaves_the_recorded_values():
    x = leaf(2.0)
    y = x * x
    x.data = 7.0
    y.backward()
    assert x.grad == 4


@pytest.mark.parametrize("used", [lambda x: x, lambda x: x.T, lambda x: x.reshape(-1)[:1]])
@pytest.mark.parametrize("changed", [lambda x: x, lambda x: x.T])
def test_a_write_in_place_is_refused_by_name(used, changed):
    x = leaf([[2.0]])
    y = used(x) * used(x)
    changed(x).data += 5
    with pytest.raises(RuntimeError, match="changed after multiply"):
        y.backward()
    assert x.grad is None


def test_a_changed_result_is_refused():
    h = np.exp(leaf(1.0))
    h.data = 7.0
    with pytest.raises(RuntimeError, match="changed after exp"):
        h.backward()


def test_replaced_data_is_refused_for_a_second_derivative():
    def f(x):
        c = Tensor(2.0)
        y = x * x * c
        c.data = 7.0
        return y

    with pytest.raises(RuntimeError, match="changed after multiply"):
        grad(grad(f))(1.0)


def test_the_callers_arrays_are_copied():
    scale = primitive("scale", lambda x, by: x * by, lambda g, out, x, by: g * by)
    source, operand, where, option = np.ones(2), np.array([2.0, 3.0]), [0, 0], np.array([1.0, 10.0])
    x = leaf(source)
    y = scale(x[where] * operand * x, by=option).sum()
    source[:], operand[:], where[0], option[:] = 7, 7, 1, 7
    y.backward()
    assert x.grad.tolist() == [34, 30]


def test_gradients_share_no_memory():
    a, b, seed = leaf([1.0, 2.0]), leaf([3.0, 4.0]), np.ones(2)
    (a + b).backward(seed)
    a.grad[0] = 9
    assert b.grad.tolist() == seed.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("seed", "advice"), [(None, r"np.ones\(\(3,\)\)"), ([1.0], r"shape, \(3,\)")]
)
def test_a_bad_seed_says_what_to_pass(seed, advice):
    with pytest.raises(ValueError, match=advice):
        (2 * leaf([1.0, 2.0, 3.0])).backward(seed)


def test_a_failed_sweep_changes_nothing():
    broken = primitive("broken", np.exp, lambda g, out, x: g[:1, None])
    x, w = leaf([1.0, 2.0]), leaf(1.0)
    with pytest.raises(ValueError, match=r"input 0 of broken returned shape \(1, 1\)"):
        (broken(x).sum() * w).backward()
    assert w.grad is None


def test_a_rule_cannot_write_to_the_shared_gradient():
    def rule(g, out, x):
        g[x < 0] = 0
        return g

    x = leaf([-1.0, 1.0])
    with pytest.raises(ValueError, match="read-only") as caught:
        (primitive("ramp", lambda x: np.maximum(x, 0), rule)(x) + x).backward([1, 1])
    assert "input 0 of ramp" in caught.value.__notes__[0]


def test_misdeclared_primitives():
    with pytest.raises(TypeError, match="a rule for each input"):
        primitive("f", np.exp)
    with pytest.raises(TypeError, match="no rule for input 1"):
        primitive("f", np.add, lambda g, out, a, b: g)(leaf(1.0), leaf(2.0)).backward()
    with pytest.raises(TypeError, match="positional input"):
        primitive("f", lambda x, by: x * by, lambda g, out, x, by: g * by)(leaf(1.0), by=leaf(2.0))


def test_no_grad_is_per_thread_nests_and_survives_errors():
    x, seen = leaf(1.0), []
    with no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        with pytest.raises(KeyError), no_grad():
            raise KeyError
        seen.append((x * 2).requires_grad)
    decorated = no_grad()(lambda: (x * 2).requires_grad)
    assert [*seen, decorated(), decorated(), (x * 2).requires_grad] == [
        True,
        False,
        False,
        False,
        True,
    ]


def test_updates_keep_a_leaf():
    w = same = leaf([1.0], dtype=np.float32)
    (w * w).sum().backward()
    with no_grad():
        w -= 0.25 * w.grad
    w.data -= 0.125 * w.grad
    assert w is same and w.op is None and w.requires_grad
    assert (w.item(), w.dtype) == (0.25, np.float32)
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= 0.25 * w.grad


@pytest.mark.parametrize("start", [0, Tensor(0.0), leaf(0.0)])
def test_augmented_assignment_on_tracked_values(start):
    x, total = leaf(3.0), start
    for _ in range(2):
        total += x * x
    total.backward()
    assert (total.item(), x.grad) == (18, 12)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_copies_are_independent(duplicate):
    x = leaf([1.0], name="x")
    (x * 2).backward()
    twin = duplicate(x)
    (twin * 3).backward()
    assert (x.grad, twin.grad, twin.name) == (2, 5, "x")
    with pytest.raises(TypeError, match="detach"):
        duplicate(x * 2)


@pytest.mark.parametrize("left", [np.array([2.0]), np.float64(2), np.float32(2), [2.0], 2])
def test_numpy_on_the_left(left):
    x = leaf([4.0])
    (left * x + left / x - (left - x)).backward()
    assert x.grad == 2 - 2 / 16 + 1


@pytest.mark.parametrize("cut", [np.asarray, lambda t: np.array([t, t]), Tensor, math.exp, float])
def test_the_graph_is_never_cut_in_silence(cut):
    with pytest.raises(TypeError, match=r"cut the graph.*np.stack.*t.data"):
        cut(leaf(1.0))


def test_equality_is_elementwise_and_identity_is_kept():
    a, b = leaf([0.0, 1.0]), leaf([0.0, 1.0])
    assert (a == 0).tolist() == [True, False]
    assert len({a, b}) == 2


def test_dtypes():
    x = leaf([[1, 2], [4, 3]], dtype=np.float32)
    y = x.max(axis=1).mean() * 2.0
    y.backward()
    assert y.dtype == x.grad.dtype == np.float32
    n = leaf(7)
    (n / 4).backward()
    assert n.grad == 0.25
    assert not n.astype(int).requires_grad
    with pytest.raises(TypeError, match="float dtype"):
        Tensor(7).requires_grad = True


@pytest.mark.parametrize(
    ("data", "cause"), [(1j, "complex"), ("a", "text"), ([[1], [1, 2]], "ragged"), (None, "None")]
)
def test_bad_data(data, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Tensor(data)


def test_a_complex_operand_is_refused():
    with pytest.raises(TypeError, match="complex"):
        leaf(1.0) * 1j


def test_broadcasting_and_repeated_indices():
    a, b, c = leaf(np.zeros((3, 1))), leaf(np.zeros(4)), leaf(np.zeros(3))
    found = gradients((a + b).sum() + c[[2, 2, 0]].sum(), [a, b, c, leaf(1.0)])
    assert [g.tolist() for g in found[:3]] == [[[4]] * 3, [3] * 4, [1, 0, 2]]
    assert found[3] is None and a.grad is None


@pytest.mark.parametrize(
    "f", [np.matmul, np.add, lambda a, b: np.stack([a, b]), lambda a, b: np.concatenate([a, b])]
)
def test_a_shape_error_names_shapes_and_tensors(f):
    with pytest.raises(ValueError, match=r"W of shape \(2, 3\) and x of shape \(4,\)"):
        f(leaf(np.ones((2, 3)), name="W"), leaf(np.ones(4), name="x"))


def test_importing_autograd_loads_only_numpy():
    code = """
import sys, numpy
before = set(sys.modules)
import autograd
loaded = {m.partition(".")[0] for m in set(sys.modules) - before}
print(loaded - sys.stdlib_module_names - {"numpy"})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'autograd'}\n"


@pytest.mark.parametrize("context", [contextlib.nullcontext, no_grad])
def test_augmented_assignment_means_the_same_with_and_without_recording(context):
    w = leaf([1.0, 1.0])
    with context():
        h = skip = w * 1
        h += 1
        assert (h + skip).tolist() == [4, 4]


def test_flatten_copies():
    w = leaf([1.0, 2.0])
    before = w.flatten()
    w.data -= 1
    assert before.tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [np.matrix, np.ma.array])
def test_arrays_with_other_arithmetic_are_refused(kind):
    with pytest.raises(TypeError, match="plain array"):
        leaf([[1.0]]) * kind([[1.0]])


def test_any_sequence_may_repeat_an_index():
    assert grad(lambda x: x[collections.deque([0, 0, 1])].sum())(np.ones(3)).tolist() == [2, 1, 0]


def test_inputs_are_the_same_tensors_each_time():
    w = leaf(1.0)
    h = w * 2
    y = np.exp(h + 1).named("e") * 3
    assert h.inputs[0] is w and y.inputs[0].inputs[0].inputs[0] is h
    assert id(y.inputs[0]) == id(y.inputs[0]) != id(y.inputs[0].inputs[0])
    assert y.inputs[0].name == "e"


def test_the_tools_are_imported_when_they_are_used():
    code = """
import sys, autograd
print([m for m in sys.modules if m.startswith(tuple(f"autograd.{x}" for x in sys.argv[1:]))])
import autograd.explain.derivation
print(callable(autograd.explain))
"""
    command = [sys.executable, "-c", code, "explain", "check", "compiler"]
    assert subprocess.check_output(command, text=True) == "[]\nTrue\n"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("transform", [lambda f: f, autograd.compile])
def test_the_gradient_follows_a_copy_inside_grad(duplicate, transform):
    def f(x):
        twin = duplicate(x)
        twin[0] = 0
        return np.sum(twin * duplicate(2 * x))

    np.testing.assert_array_equal(transform(autograd.grad(f))(np.array([1.0, 2.0])), [0, 8])


def test_pickling_cannot_cut_the_graph_inside_grad():
    with pytest.raises(TypeError, match="t.detach"):
        autograd.grad(lambda x: pickle.loads(pickle.dumps(x)))(1.0)
