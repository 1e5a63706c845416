"""The time that an import takes in a new process."""

import subprocess
import sys
from statistics import median

from benchmarks.tables import engines_in, spread, table, values

ENGINES = {
    "NumPy alone": "numpy",
    "chalkgrad: autograd": "autograd",
    "chalkgrad: autograd and nn": "autograd, nn",
    "HIPS autograd": "autograd.numpy",
    "MyGrad": "mygrad",
    "JAX": "jax",
    "PyTorch": "torch",
}
ROUNDS, ONCE_A_RUN = 2, ["JAX", "PyTorch"]
CODE = """
import sys, time
sys.path = {path!r}
start = time.perf_counter()
import {modules}
print(time.perf_counter() - start)
"""


def measure(engine):
    command = [sys.executable, "-c", CODE.format(path=sys.path, modules=ENGINES[engine])]
    repeats = 1 if engine in ONCE_A_RUN else 5
    return {"ms": 1e3 * median(float(subprocess.check_output(command)) for _ in range(repeats))}


def times(rounds):
    rows = []
    for engine in engines_in(rounds):
        together = [r for r in rounds if engine in r and "NumPy alone" in r]
        ratios = [r[engine]["ms"] / r["NumPy alone"]["ms"] for r in together]
        shown = spread(ratios) if ratios and engine != "NumPy alone" else ""
        rows.append([engine, spread(values(rounds, engine, "ms"), ",.0f"), shown])
    return table(["", "milliseconds to import", "times NumPy's time"], rows)


TABLES = [times]
