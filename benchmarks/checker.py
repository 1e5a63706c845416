"""Count each gradient checker's false alarms and misses, and time ours on slow code.

These cases are also our checker's own tests, so it was tuned until it passed them.
"""

import time
import warnings

import numpy as np

from benchmarks.checker_cases import cases
from benchmarks.checker_layers import conv_backward, conv_forward, inputs
from benchmarks.tables import engines_in, spread, table, values


def chalkgrad():
    from autograd import gradcheck

    return lambda forward, backward, *xs: gradcheck(forward, *xs, backward=backward).ok


def pytorch():
    import torch

    def passes(forward, backward, *xs):
        class Function(torch.autograd.Function):
            @staticmethod
            def forward(ctx, *tensors):
                out, ctx.cache = forward(*(t.detach().numpy().copy() for t in tensors))
                return torch.tensor(np.array(out))

            @staticmethod
            def backward(ctx, g):
                gradients = backward(g.numpy(), ctx.cache)
                return tuple(torch.tensor(np.array(each, float)) for each in gradients)

        tensors = [torch.tensor(x.copy(), requires_grad=True) for x in xs]
        try:
            return torch.autograd.gradcheck(Function.apply, tensors)
        except RuntimeError:
            return False

    return passes


def as_layer(f, vjp, x):
    return lambda x: (f(x), x), lambda g, x: (vjp(g, x),), x


def slow_cases():
    """For each name: whether the gradient is right, then forward, backward and the inputs."""
    *arrays, settings = inputs("conv")

    def convolution(x, w, b):
        return conv_forward(x, w, b, settings)

    def all_wrong(g, cache):
        return [gradient * (1 + np.abs(gradient)) for gradient in conv_backward(g, cache)]

    def tanh(size, error=0.0):
        x, factor = np.random.default_rng(0).normal(size=size), np.ones(size)
        factor[size // 3] += error
        return as_layer(lambda x: np.tanh(x).sum(), lambda g, x: g * factor / np.cosh(x) ** 2, x)

    return {
        "four-loop convolution, right": (True, convolution, conv_backward, *arrays),
        "four-loop convolution, 3 wrong gradients": (False, convolution, all_wrong, *arrays),
        "5,000 entries, right": (True, *tanh(5000)),
        "5,000 entries, one off by 1%": (False, *tanh(5000, 0.01)),
        "50,000 entries, right": (True, *tanh(50_000)),
    }


ENGINES = {"chalkgrad": chalkgrad, "torch.autograd.gradcheck": pytorch}


def measure(engine):
    warnings.simplefilter("ignore")
    passes, (right, wrong) = ENGINES[engine](), cases()
    start = time.perf_counter()
    alarms = [name for name, case in right.items() if not passes(*as_layer(*case))]
    misses = [name for name, case in wrong.items() if passes(*as_layer(*case))]
    result = {"alarms": alarms, "misses": misses, "seconds": time.perf_counter() - start}
    for name, (is_right, *layer) in slow_cases().items():
        if engine == "chalkgrad" or "50,000" not in name:  # PyTorch would make 100,000 calls
            start = time.perf_counter()
            if passes(*layer) != is_right:
                raise AssertionError(f"{engine} gave the wrong verdict on: {name}")
            result[name] = time.perf_counter() - start
    return result | {"right": len(right), "wrong": len(wrong)}


def verdicts(rounds):
    """The most that any round had of each kind of mistake, and the times."""
    timed = "four-loop convolution, right", "5,000 entries, right", "5,000 entries, one off by 1%"
    rows = [
        [
            engine,
            f"{max(map(len, values(rounds, engine, 'alarms')))} of {rounds[0][engine]['right']}",
            f"{max(map(len, values(rounds, engine, 'misses')))} of {rounds[0][engine]['wrong']}",
            *(spread(values(rounds, engine, key), ".3f") for key in ("seconds", *timed)),
        ]
        for engine in engines_in(rounds)
    ]
    header = ["checker", "false alarms", "misses", "all those, s", *(f"{key}, s" for key in timed)]
    return table(header, rows)


TABLES = [verdicts]
