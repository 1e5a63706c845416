"""Count each gradient checker's false alarms and misses."""

import time
import warnings

import numpy as np

from benchmarks.checker_cases import cases
from benchmarks.tables import engines_in, spread, table, values


def chalkgrad():
    from autograd import gradcheck

    return lambda case: gradcheck(case.f, case.x, vjp=case.vjp).ok


def pytorch():
    import torch

    def passes(case):
        class Function(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.x = x.detach().numpy().copy()
                return torch.tensor(np.array(case.f(ctx.x)))

            @staticmethod
            def backward(ctx, g):
                return torch.tensor(np.array(case.vjp(g.numpy(), ctx.x), float))

        try:
            return torch.autograd.gradcheck(
                Function.apply, torch.tensor(case.x.copy(), requires_grad=True)
            )
        except RuntimeError:
            return False

    return passes


ENGINES = {"chalkgrad": chalkgrad, "torch.autograd.gradcheck": pytorch}


def measure(engine):
    warnings.simplefilter("ignore")
    passes, (right, wrong) = ENGINES[engine](), cases()
    start = time.perf_counter()
    alarms = [name for name, case in right.items() if not passes(case)]
    misses = [name for name, case in wrong.items() if passes(case)]
    counts = {"right": len(right), "wrong": len(wrong)}
    return {"alarms": alarms, "misses": misses, "seconds": time.perf_counter() - start, **counts}


def verdicts(rounds):
    """The most that any round had of each kind of mistake."""
    rows = [
        [
            engine,
            f"{max(map(len, values(rounds, engine, 'alarms')))} of {rounds[0][engine]['right']}",
            f"{max(map(len, values(rounds, engine, 'misses')))} of {rounds[0][engine]['wrong']}",
            spread(values(rounds, engine, "seconds"), ".1f"),
        ]
        for engine in engines_in(rounds)
    ]
    return table(["checker", "false alarms", "misses", "seconds"], rows)


TABLES = [verdicts]
