"""A long chain of operations on single numbers: forward, backward and freeing."""

import time

from benchmarks import EAGER, PYTORCH
from benchmarks.machine import peak_megabytes
from benchmarks.tables import engines_in, middle, speedups, spread, table, values

ENGINES, LENGTHS = [EAGER, PYTORCH], [100_000, 1_000_000]


def measure(engine):
    if engine == PYTORCH:
        import torch

        x = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    else:
        from autograd import Tensor

        x = Tensor(1.0, requires_grad=True)

    (x * 2).backward()
    results, before = {}, peak_megabytes()
    for length in LENGTHS:
        start, y = time.perf_counter(), x
        for _ in range(length // 2):
            y = y * 1.000001 + 0.1
        y.backward()
        del y
        results[str(length)] = 1e6 * (time.perf_counter() - start) / length
    return results | {"bytes": 1e6 * (peak_megabytes() - before) / max(LENGTHS)}


def times(rounds):
    keys = list(map(str, LENGTHS))
    rows = [
        [
            engine,
            *(middle(values(rounds, engine, key), ".1f") for key in keys),
            middle(values(rounds, engine, "bytes"), ".0f"),
        ]
        for engine in engines_in(rounds)
    ]
    if len(rows) == 2:
        rows.append(["times as fast", *(spread(speedups(rounds, *ENGINES, k)) for k in keys), ""])
    return table(["for each operation", *(f"µs, chain of {n:,}" for n in LENGTHS), "bytes"], rows)


TABLES = [times]
