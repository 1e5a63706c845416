"""Count one checker's false alarms and misses: `python checker.py ENGINE` prints JSON."""

import json
import sys
import time
import warnings

import numpy as np
from checker_cases import cases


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


warnings.simplefilter("ignore")
passes, (right, wrong) = pytorch() if "torch" in sys.argv[1] else chalkgrad(), cases()
start = time.perf_counter()
alarms = [name for name, case in right.items() if not passes(case)]
misses = [name for name, case in wrong.items() if passes(case)]
seconds = time.perf_counter() - start
print(
    json.dumps(
        {
            "alarms": alarms,
            "right": len(right),
            "misses": misses,
            "wrong": len(wrong),
            "seconds": seconds,
        }
    )
)
