"""Random nestings of the transforms give what plain Python loops give."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import grad, jacobian, jvp
from tests.transforms.test_scan import W, python_scan

SCALES = np.array([[1.0], [0.7]])
norm = nn.LayerNorm(3, dtype=float)
for weight in norm.parameters():
    weight.requires_grad = False


def assigning(x):
    y = x * x
    y[1:] = y[:-1] * x[0]
    view = y[:2]
    view *= x[1]
    return y


FUNCTIONS = [
    assigning,
    lambda x: np.tanh(W @ norm(x)),
    lambda x: np.where(x > 0.6, np.sqrt(x - 0.6), x * x),
    lambda x: np.sort(x) * x[np.argmax(x)],
    lambda x: np.linalg.eigh(np.outer(x, x) + np.diag([1.0, 2, 4]))[0],
    lambda x: x[::-1],
    ag.primitive("cube", lambda x: x**3, lambda g, out, x: 3 * g * x * x),
]
LOOPS = SimpleNamespace(
    vmap=lambda f: lambda xs: np.stack([f(x) for x in xs]),
    scan=python_scan,
    checkpoint=lambda f: f,
    compile=lambda f, backend="numpy": f,
)
WRAPPERS = [  # each makes a function from three numbers to three numbers out of another
    lambda t, f: t.checkpoint(f),
    lambda t, f: lambda x: t.checkpoint(lambda z: f(z) * x)(np.sin(x)),
    lambda t, f: lambda x: t.vmap(f)(SCALES * x).mean(0),
    lambda t, f: lambda x: t.vmap(lambda s: f(x) * s + f(x * s))(SCALES).mean(0),
    lambda t, f: lambda x: t.scan(lambda c, s: (np.sin(f(c)) * s + c / 2, c), x, SCALES)[0],
    lambda t, f: lambda x: t.scan(lambda c, s: (c / 2, f(s) * c + f(x)), 1.0, SCALES * x)[1][1],
    lambda t, f: grad(lambda x: np.sum(np.sin(f(x)))),
    lambda t, f: (
        lambda x: (
            jacobian(lambda z: np.tile(f(z), 2))(x)[3:] @ W[0] if t is ag else jvp(f, x, W[0])[1]
        )
    ),
    lambda t, f: t.compile(f),
]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "seed", [pytest.param(i, marks=[pytest.mark.slow] * (i >= 20)) for i in range(200)]
)
def test_a_random_nesting(seed):
    def build(tools):
        rng = random.Random(seed)
        f = rng.choice(FUNCTIONS)
        for wrap in rng.choices(WRAPPERS, k=3):
            f = wrap(tools, f)
        return tools.compile(f, "native") if seed % 20 == 19 else f

    found, expected = build(ag), build(LOOPS)
    for x in np.array([[0.3, 0.9, 0.75], [0.8, 0.45, 0.2]]):
        np.testing.assert_allclose(found(x), expected(x), 1e-8, 1e-10, equal_nan=False)
