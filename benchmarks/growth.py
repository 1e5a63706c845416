"""How time and memory grow when a problem becomes ten times as large.

Each case takes a size, makes its data, and returns the work to measure.
"""

import gc
import os
import tempfile
import time
import tracemalloc
from functools import partial
from statistics import median
from unittest.mock import patch

import numpy as np

import autograd
import nn
from autograd import Tensor
from benchmarks.tables import middle, spread, table, values

ENGINES = ["chalkgrad"]


def random(*shape):
    return np.random.default_rng(0).normal(size=shape)


def by_index(z):
    return sum(np.sum(np.tanh(z[t])) for t in range(len(z)))


def by_lookup(z):
    return sum(np.sum(np.tanh(z[np.array([t, 0, t])])) for t in range(0, len(z), 20))


def gradient_of(f, n):
    return partial(autograd.grad(f), random(n, 100))


def stacked(n):
    def work():
        x = Tensor(1.0, requires_grad=True)
        np.stack([x * float(i) for i in range(n)]).sum().backward()

    return work


def first_adam_step(n):
    def work():
        model = nn.MLP([8] * (n + 1), rng=0)
        step = nn.compile_step(model, nn.cross_entropy, nn.Adam(model.parameters()))
        step(random(4, 8), np.arange(4))

    return work


def filled_by_loop(n):
    def f(x):
        table = np.zeros_like(x, shape=(n, x.size))
        for i in range(n):
            table[i] = np.tanh(table[i - 1] * x + 1)
        return np.sum(table**2)

    return f


def filled_by_scan(n):
    def f(x):
        def step(table, i):
            table[i] = np.tanh(table[i - 1] * x + 1)
            return table, None

        return np.sum(autograd.scan(step, np.zeros((n, x.size)), np.arange(n))[0] ** 2)

    return f


def hvp_of_table(fill, n):
    return partial(autograd.hvp, fill(n), random(500), random(500))


def compiling_table(n):
    return lambda: autograd.compile(autograd.grad(filled_by_loop(n)))(random(500))


def compiled_table(fill, backend, n):
    work = partial(autograd.compile(autograd.grad(fill(n)), backend), random(500))
    work()
    return work


def building_broadcasts(n):
    def f(a, b, c):
        x = a * b + c
        for _ in range(4):
            x = np.tanh(x * a + b) * c
        return x.sum()

    def work():
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, CHALKGRAD_CACHE=empty):
            autograd.compile(autograd.grad(f), "native")(random(n, 1, 1), random(n, 1), random(n))

    return work


def hvp_of_det(n):
    return partial(autograd.hvp, np.linalg.det, np.eye(n) + random(n, n) / n, random(n, n))


def hvp_of_prod(n):
    return partial(autograd.hvp, np.prod, 1 + random(n) / n, random(n))


def balanced_classes(n):
    x, y = random(100, 2).astype(np.float32), np.arange(100) * (n // 100)
    options = {"class_weight": "balanced", "epochs": 1, "progress": False}
    return lambda: nn.fit(nn.MLP([2, n], rng=0), x, y, **options)


class Block(nn.Module):
    def __init__(self, earlier):
        self.layer, self.earlier = nn.Linear(2, 2, rng=0), list(earlier)


def densely_linked_blocks(n):
    blocks = []
    for _ in range(n):
        blocks.append(Block(blocks))
    return lambda: list(blocks[-1].parameters())


def fit_with_checkpoint(n):
    x, y = random(8, 2), np.arange(8) % 2

    def work():
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "run.npz")
            nn.fit(nn.MLP([2, 2], rng=0), x, y, epochs=n, checkpoint=path, progress=False)

    return work


def views_of_views(n):
    def f(x):
        view = table = x * 1
        for i in range(n):
            view = view[1:]
            view[0] = x[i] ** 2
        return table.sum()

    return partial(autograd.grad(f), random(n + 1))


# What is measured, the smaller size, and the case.
CASES = [
    ("gradient of `z[t]` in a loop; rows", 200, partial(gradient_of, by_index)),
    ("the same for `z[indices]`, at every 20th row", 2000, partial(gradient_of, by_lookup)),
    ("backward through `np.stack`; scalars", 1000, stacked),
    ("`hvp` of a table filled in a loop; rows of 500", 50, partial(hvp_of_table, filled_by_loop)),
    ("the same in the carry of `scan`", 100, partial(hvp_of_table, filled_by_scan)),
    ("gradient of the loop, first compiled call", 30, compiling_table),
    ("the same, later call", 20, partial(compiled_table, filled_by_loop, "numpy")),
    ("the same, native", 20, partial(compiled_table, filled_by_loop, "native")),
    ("gradient of the `scan`, native", 200, partial(compiled_table, filled_by_scan, "native")),
    ("first native call; length of three broadcast axes", 4, building_broadcasts),
    ("first compiled Adam step; layers", 8, first_adam_step),
    ("`hvp` of `det`; rows (the job grows as n³)", 10, hvp_of_det),
    ("`hvp` of `prod`; entries", 500, hvp_of_prod),
    ("writes through views of views; depth", 30, views_of_views),
    ('`fit` with `class_weight="balanced"`; classes', 1000, balanced_classes),
    ("`fit` with a checkpoint; epochs", 100, fit_with_checkpoint),
    ("`parameters()`; blocks that each list all before (n² links)", 12, densely_linked_blocks),
]


def seconds(work):
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(engine):
    results = {}
    for name, size, case in CASES:
        small, large = case(size), case(10 * size)
        small()  # the first use of a feature imports it
        results[name] = {
            "ms": [1e3 * median(seconds(small) for _ in range(3)), 1e3 * seconds(large)],
            "MB": [peak_megabytes(small), peak_megabytes(large)],
        }
    return results


def costs(rounds):
    rows = []
    for name, size, _ in CASES:
        results = values(rounds, "chalkgrad", name)
        times, memory = (zip(*(result[unit] for result in results)) for unit in ("ms", "MB"))
        rows.append(
            [
                name,
                f"{size:,}",
                *(middle(numbers, ",.1f") for numbers in times),
                spread([result["ms"][1] / result["ms"][0] for result in results], ".1f"),
                *(middle(numbers, ".1f") for numbers in memory),
            ]
        )
    header = ["", "n", "ms at n", "ms at 10 n", "growth of time", "peak MB at n", "at 10 n"]
    return table(header, rows)


TABLES = [costs]
