"""Filling a table costs one row for each write. These tests count copies, bytes and turns."""

import math
import os
import sys

import numpy as np
import pytest

import autograd as ag
from autograd.compiler.native import library
from autograd.compiler.native.statements import Loop, Repeat
from autograd.graph import known
from autograd.program.overwriting import copy_op
from tests.project.test_cost import peak_bytes

RULES = {  # each makes row i from the table so far
    "last row": lambda table, i, x: np.tanh(table[i - 1] * x + 1),
    "rows with a repeat": lambda table, i, x: np.tanh(table[np.array([0, 1, 0]) * i].sum(0) + x),
    "no row": lambda table, i, x: np.sin(x * i),
}


def by_stacking(rule, n):
    def f(x):
        rows = [x * 0] * n
        for i in range(n):
            rows[i] = rule(np.stack(rows), i, x)
        return np.sum(np.stack(rows) ** 3)

    return f


def by_loop(rule, n):
    def f(x):
        table = np.zeros_like(x, shape=(n, x.size))
        for i in range(n):
            table[i] = rule(table, i, x)
        return np.sum(table**3)

    return f


def by_scan(rule, n):
    def f(x):
        def step(table, i):
            table[i] = rule(table, i, x)
            return table, None

        return np.sum(ag.scan(step, np.zeros((n, x.size)), np.arange(n))[0] ** 3)

    return f


def hvp(f):
    return lambda x: ag.hvp(f, x, x)


WAYS = {
    "hvp": hvp,
    "third order": lambda f: ag.grad(lambda x: np.sum(hvp(f)(x))),
    "compiled": ag.compile,
    "compiled gradient": lambda f: ag.compile(ag.grad(f)),
    "compiled hvp": lambda f: ag.compile(hvp(f)),
}
every_filling = pytest.mark.parametrize("fill", [by_loop, by_scan])


@every_filling
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("way", WAYS)
def test_the_results_are_those_of_stacked_rows(fill, rule, way):
    ours, right = (WAYS[way](make(RULES[rule], 4)) for make in (fill, by_stacking))
    for x in np.array([[0.3, -0.8], [0.5, 0.1]]):
        np.testing.assert_allclose(ours(x), right(x), 1e-12)


def copies_of_the_table(work, size):
    count = 0

    def watch(frame, event, result):
        nonlocal count
        makers = known.assign, known.scatter_add, copy_op
        if event == "return" and any(frame.f_code is op.forward.__code__ for op in makers):
            count += result.size == size

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@every_filling
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("rule", ["last row", pytest.param("no row", marks=pytest.mark.slow)])
def test_the_number_of_copies_does_not_grow(fill, rule, way):
    def copies(n):
        return copies_of_the_table(lambda: WAYS[way](fill(RULES[rule], n))(np.ones(2)), 2 * n)

    assert 0 < copies(9) <= copies(4)


@every_filling
@pytest.mark.parametrize("way", ["hvp", "compiled gradient"])
@pytest.mark.parametrize("rule", [RULES["rows with a repeat"], RULES["last row"]], ids="ab")
def test_memory_grows_like_the_table(fill, rule, way):
    def peak(n):
        return peak_bytes(lambda: WAYS[way](fill(rule, n))(np.ones(5000)))

    assert peak(24) < 5.5 * peak(6)


def test_masks_do_not_copy_the_table():
    def copies(n):
        f = by_loop(lambda table, i, x: (table[i - 1] + x) ** 1.5, n)
        return copies_of_the_table(lambda: hvp(f)(np.full(2, 0.1)), 2 * n)

    assert 0 < copies(9) <= copies(4)


def turns(statements):
    repeated = (x.times * turns(x.body) for x in statements if isinstance(x, Repeat))
    return sum(repeated) + sum(math.prod(x.shape) for x in statements if isinstance(x, Loop))


@every_filling
@pytest.mark.parametrize("way", [lambda f: f, ag.grad], ids=["value", "gradient"])
def test_native_code_does_one_row_of_work_for_each_write(fill, way, program, monkeypatch):
    program(os.environ.get("CC", "cc").split()[0])
    found, fuse, x = [], library.fuse, np.linspace(0, 1, 50)
    monkeypatch.setattr(library, "fuse", lambda code: found.append(turns(code)) or fuse(code))
    for n in 10, 40:
        f = way(fill(RULES["last row"], n))
        np.testing.assert_allclose(ag.compile(f, "native")(x), f(x), 1e-12)
    assert found[1] < 4.5 * found[0]


def test_a_scan_leaves_its_start_and_earlier_rows_alone():
    def step(carry, i):
        table, before = carry
        table[i] = before + 1
        return (table, table[2]), table[0]

    start = np.zeros((3, 2))
    (table, _), firsts = ag.scan(step, (start, np.ones(2)), np.array([2, 2, 0, 2]))
    assert table[:, 0].tolist() == [4, 0, 4] and firsts[:, 0].tolist() == [0, 0, 4, 4]
    assert not start.any()


@pytest.mark.parametrize("way", ["hvp", "compiled gradient"])
def test_a_table_that_is_filled_through_a_view(way):
    def peak(n):
        def f(x):
            flat = np.zeros_like(x, shape=n * x.size)
            table = flat.reshape(n, -1)
            for i in range(n):
                table[i] = np.tanh(table[i - 1] * x + 1)
            return np.sum(flat**3)

        return peak_bytes(lambda: WAYS[way](f)(np.ones(5000)))

    assert peak(40) < 5.5 * peak(10)
