"""One float32 SGD step of an MLP, on five workloads."""

import functools
import importlib
import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import numpy as np

from benchmarks import COMPILED, EAGER, JAX, NATIVE, PYTORCH, steps_engines as engines
from benchmarks.peers import ROOT
from benchmarks.tables import engines_in, speedups, spread, table, values
from benchmarks.timing import seconds_per_call, steady_seconds

WORKLOADS = {
    "A": ((2, 16, 16, 2), 32),
    "B": ((784, 128, 10), 1),
    "C": ((784, 128, 10), 32),
    "D": ((784, 300, 10), 128),
    "E": ((784, 1024, 1024, 10), 256),
}
TITLES = [f"{'-'.join(map(str, sizes))}, batch {batch}" for sizes, batch in WORKLOADS.values()]
TUNED, TORCH_COMPILE = "jax.jit, tuned", "torch.compile"
ENGINES = {
    NATIVE: functools.partial(engines.chalkgrad, backend="native"),
    JAX: engines.jax_jit,
    PYTORCH: engines.pytorch,
    EAGER: engines.chalkgrad,
    COMPILED: functools.partial(engines.chalkgrad, backend="numpy"),
    TUNED: functools.partial(engines.jax_jit, tuned=True),
    TORCH_COMPILE: engines.torch_compile,
}
ROUNDS, ONCE_A_RUN = 2, [TUNED, TORCH_COMPILE]


def measure(engine):
    results = {}
    with tempfile.TemporaryDirectory() as empty:
        os.environ["CHALKGRAD_CACHE"] = empty  # so that the first native call runs the C compiler
        shared = seconds_to_build_runtime() if engine == NATIVE else 0
        for name, workload in WORKLOADS.items():
            weights, batches = inputs(*workload)
            step, convert = ENGINES[engine](weights)
            batches = itertools.cycle([(convert(x), convert(y)) for x, y in batches])
            results[f"first {name}"] = shared + seconds_per_call(step, batches, 1)
            results[f"loss {name}"] = step(*next(batches))  # shows that all do the same work
            results[name] = steady_seconds(step, batches)
            if engine == NATIVE:
                code = f"from benchmarks import steps; print(steps.first_native_step({name!r}))"
                output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
                results[f"cached {name}"] = float(output)
    return results


def seconds_to_build_runtime():
    """All programs share these libraries. The first call builds them, so each row counts that."""
    toolchain = importlib.import_module("autograd.compiler.native.toolchain")
    start = time.perf_counter()
    toolchain.load_program("", ["float"])
    return time.perf_counter() - start


def first_native_step(name):
    """The seconds that the first step takes in a new process, if its library is in the cache."""
    weights, batches = inputs(*WORKLOADS[name])
    step, _ = ENGINES[NATIVE](weights)
    return seconds_per_call(step, batches, 1)


def inputs(sizes, batch):
    rng = np.random.default_rng(0)
    weights = [
        rng.normal(0, m**-0.5, shape).astype(np.float32)
        for m, n in itertools.pairwise(sizes)
        for shape in ((n, m), n)
    ]
    batches = [
        (rng.random((batch, sizes[0]), np.float32), rng.integers(sizes[-1], size=batch))
        for _ in range(16)
    ]
    return weights, batches


def times(rounds):
    for name, results in itertools.product(WORKLOADS, rounds):
        losses = {engine: result[f"loss {name}"] for engine, result in results.items()}
        if not math.isclose(min(losses.values()), max(losses.values()), rel_tol=1e-3):
            raise SystemExit(f"the engines disagree about workload {name}'s loss: {losses}")

    def row(label, engine, prefix, scale):
        found = (np.multiply(values(rounds, engine, prefix + name), scale) for name in WORKLOADS)
        return [label, *(spread(numbers, ",.0f") for numbers in found)]

    present = engines_in(rounds)
    rows = [row(f"{engine}, µs", engine, "", 1e6) for engine in present]
    firsts = [(NATIVE, "first ", ", empty cache"), (NATIVE, "cached ", ", cached")]
    firsts += [(COMPILED, "first ", ""), (JAX, "first ", "")]
    for engine, prefix, note in firsts:
        if engine in present:
            rows.append(row(f"first step, ms: {engine}{note}", engine, prefix, 1e3))
    return table(["one step", *TITLES], rows)


def _ratios(rounds, pairs):
    rows = [
        [f"{e.split()[1]} over {peer}", *(spread(speedups(rounds, e, peer, w)) for w in WORKLOADS)]
        for e, peer in pairs
        if speedups(rounds, e, peer, "A")
    ]
    return table(["times as fast", *TITLES], rows)


def ratios(rounds):
    pairs = [(NATIVE, peer) for peer in (PYTORCH, JAX, TUNED, TORCH_COMPILE)]
    return _ratios(rounds, [*pairs, (COMPILED, PYTORCH), (COMPILED, JAX), (EAGER, PYTORCH)])


def headline(rounds):
    """The main ratios, for the README."""
    pairs = [(NATIVE, PYTORCH), (NATIVE, JAX), (COMPILED, PYTORCH), (EAGER, PYTORCH)]
    return _ratios(rounds, pairs)


TABLES = [times, ratios, headline]


def chart(rounds, path):
    from matplotlib import pyplot

    shown = [e for e in engines_in(rounds) if speedups(rounds, e, PYTORCH, "A")]
    shown.sort(key=lambda e: (NATIVE, COMPILED, EAGER, e).index(e))
    colours = {NATIVE: "#b3400b", COMPILED: "#dd7a3c", EAGER: "#f0b48a"}
    figure, panels = pyplot.subplots(
        1, len(WORKLOADS), figsize=(12, 3.2), sharey=True, layout="constrained"
    )
    for panel, (name, (sizes, batch)) in zip(panels, WORKLOADS.items()):
        found = [speedups(rounds, engine, PYTORCH, name) for engine in shown]
        middles = [median(numbers) for numbers in found]
        ranges = np.transpose([(m - min(n), max(n) - m) for m, n in zip(middles, found)])
        bars = panel.barh(
            shown,
            middles,
            xerr=ranges,
            error_kw={"linewidth": 0.8},
            color=[colours.get(engine, "#7d8b99") for engine in shown],
        )
        panel.bar_label(bars, fmt="%.1f", padding=2, fontsize=9)
        panel.set_title(f"{'-'.join(map(str, sizes))}\nbatch {batch}", fontsize=10)
        panel.set(xticks=[], xmargin=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(
        "Speed as a multiple of PyTorch eager: median and range. Each panel has its own scale.",
        fontsize=10,
    )
    figure.savefig(path, dpi=100)
