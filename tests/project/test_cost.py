"""Cost grows in step with the size of the work. These tests count memory and calls, not time."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor
from autograd.ops import indexing
from autograd.support import writes
from benchmarks import growth


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


SLICINGS = {
    "index": lambda z: [z[t] for t in range(len(z))],
    "iterate": list,
    "split": lambda z: np.split(z, len(z)),
    "lookup": lambda z: [z[[t, 0, t]] for t in range(len(z))],
}


@pytest.mark.parametrize("name", SLICINGS)
@pytest.mark.parametrize("way", [ag.grad, lambda f: lambda z: ag.hvp(f, z, z)])
def test_slices_are_added_up_once(name, way, monkeypatch):
    def f(z):
        return sum(np.sum(part**3) for part in SLICINGS[name](z))

    whole_arrays, add_pieces = [], indexing.add_pieces
    monkeypatch.setattr(
        indexing, "add_pieces", lambda *a, **k: whole_arrays.append(1) or add_pieces(*a, **k)
    )
    assert way(f)(np.ones((100, 4)))[1, 0] in (3, 6, 12)
    assert 0 < len(whole_arrays) <= 6


def test_overlapping_slices_do_not_pile_up():
    z = np.ones(50_000)
    f = ag.grad(lambda z: sum(z[t:] @ z[t:] for t in range(100)))
    assert peak_bytes(lambda: f(z)) < 12 * z.nbytes


def count_calls(work):
    events = []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("with_write", [False, True])
def test_stacking_makes_a_fixed_number_of_calls_for_each_item(with_write):
    def calls(n):
        x = Tensor(1.0, requires_grad=True)
        total = np.stack([x * float(i) for i in range(n)]).sum()
        if with_write:
            Tensor(0.0).data = 1.0
        return count_calls(total.backward)

    assert calls(500) < 11 * calls(50)


def test_parameters_follows_each_link_between_blocks_once():
    few, many = (count_calls(growth.densely_linked_blocks(n)) for n in (6, 18))
    assert many < 3**2 * few


def test_a_plain_matrix_is_copied_once_for_each_change():
    def f(x):
        for t in range(40):
            x = np.tanh((matrix if t % 2 else matrix.T) @ x)
            if t == 20:
                matrix[0, 0] += 1
        return x.sum()

    def gradient(as_operand):
        nonlocal matrix
        matrix = as_operand(start.copy())
        return ag.grad(f)(np.ones(200))

    matrix = start = np.random.default_rng(0).normal(size=(200, 200)) / 12
    assert peak_bytes(lambda: gradient(np.asarray)) < 7 * start.nbytes
    np.testing.assert_allclose(gradient(np.asarray), gradient(Tensor))


def test_the_write_guard_forgets_what_is_freed():
    gc.collect()
    before, tensors = len(writes.times), [Tensor(np.zeros(2)) for _ in range(100)]
    for tensor in tensors:
        tensor.data += 1
        tensor.data = np.ones(2)
    assert len(writes.times) > before
    del tensors, tensor
    assert len(writes.times) <= before


@pytest.mark.parametrize(("name", "calls"), [("solve", 2), ("slogdet", 1)])
def test_linear_algebra_is_not_repeated(name, calls):
    a, b, count = Tensor(np.eye(2) + 1, True), Tensor(np.ones(2), True), [0]

    def watch(frame, event, arg):
        count[0] += (
            event == "call" and frame.f_code is getattr(np.linalg, name).__wrapped__.__code__
        )

    sys.setprofile(watch)
    try:
        (np.linalg.solve(a, b).sum() if name == "solve" else np.linalg.slogdet(a)[1]).backward()
    finally:
        sys.setprofile(None)
    assert count == [calls]
