"""Code that people really write compiles, with no option and no warning."""

import argparse
import collections
import dataclasses
import enum
import functools
import itertools
import logging
import math
import pathlib
import sys
import types
import typing
from abc import ABC, abstractmethod

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.special
import scipy.stats

import autograd as ag
import autograd.numpy as anp
import autograd.scipy.special
import autograd.scipy.stats
import nn
from autograd import Tensor
from autograd.extend import defvjp, primitive
from autograd.program.guards.effects import likely_write
from autograd.program.guards.reach import Reach
from autograd.scipy import stats

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, 1.0, 2.0])


@dataclasses.dataclass(frozen=True)
class Config:
    scale: float = 2.0
    sizes: list = dataclasses.field(default_factory=lambda: [1, 2])

    def __post_init__(self):
        print("made")


@dataclasses.dataclass(slots=True)
class State:
    x: object
    steps: int = 0


class Pair(typing.NamedTuple):
    a: object
    b: object = 1.0

    def total(self):
        return self.a + self.b


class Kind(enum.Enum):
    SQUARE = 2
    CUBE = 3


class Level(enum.IntEnum):
    LOW = 1


class Kernel(ABC):
    @abstractmethod
    def __call__(self, x): ...


class Gaussian(Kernel):
    def __init__(self):
        self._width = np.random.rand() + 1

    @property
    def width(self):
        return self._width

    @width.setter
    def width(self, value):
        self._width = value

    @functools.cached_property
    def factor(self):
        return 2.0

    @staticmethod
    def square(x):
        return x * x

    def __call__(self, x):
        return np.exp(-self.square(x) / self.width)


class Net(nn.Module):
    """It has much that its forward pass does not use."""

    def __init__(self):
        super().__init__()
        self.blocks = [nn.Linear(3, 3, dtype=float), nn.LayerNorm(3, dtype=float)]
        self.act, self.xp = ag.relu, np
        self.logger, self.folder, self.history = logging.getLogger(), pathlib.Path(), []

    def step(self, h, block):
        return self.act(block(h)) if isinstance(block, nn.Linear) else self.xp.tanh(block(h))

    def forward(self, x):
        if x.ndim != 1:
            raise ValueError(f"{type(self).__name__} takes a vector, not {x.shape}")
        for block in self.blocks:
            x = self.step(x, block)
        return np.log(x**2 + 1)

    def log(self, text):
        print(text)

    def save(self):
        np.savez(self.folder / "weights", **self.state_dict())

    def __repr__(self):
        return f"{self.__class__.__name__}({len(self.blocks)})"


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Picky(Net):
    """It tests the types of its layers and settings in every usual way."""

    def forward(self, x):
        for block in self.blocks:
            if type(block) is nn.Linear or isinstance(block, (nn.Dropout, nn.BatchNorm1d)):
                x = block(x).astype(float)
        if isinstance(self.act, str | int) or isinstance(x, list | tuple):
            x = x[0]
        return super(Picky, self).forward(x)  # noqa: UP008


@primitive
def cube(x):
    return x**3


defvjp(cube, lambda ans, x: lambda g: 3 * g * x**2)


def with_imports(x):
    import numpy
    from scipy.special import expit

    return numpy.sin(expit(x))


def with_blocks(x):
    with np.errstate(all="ignore"), ag.no_grad():
        scale = np.abs(x).max()

    def inner(v: np.ndarray, k: int | None = None) -> Tensor:
        return v / scale

    parts = []
    for i, v in enumerate(x):
        parts.append(inner(v) * i)
    return np.stack(parts)


def decorated(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return 2 * f(*args, **kwargs)

    return wrapper


def closing_over(xp):
    return lambda x: xp.linalg.norm(xp.sin(x))


def by_class(x, layer=nn.Tanh()):  # noqa: B008
    match layer:
        case nn.Linear():
            return x
    return layer(x)


def by_match(x, kind=Kind.CUBE):
    match kind:
        case Kind.SQUARE:
            return x**2
        case _:
            return x**kind.value


CONFIG, NET, KERNEL = Config(), Net(), Gaussian()
SPACE = types.SimpleNamespace(xp=anp, special=autograd.scipy.special, stats=stats)
OPTIONS = argparse.Namespace(rate=0.1, name="run")
PRIOR, THEIR_PRIOR = stats.norm(0, 2), scipy.stats.norm(0, 2)
SPLINE = scipy.interpolate.CubicSpline(X, X**2)
TABLES = {"relu": ag.relu, "sizes": collections.defaultdict(list, a=[2])}
LINEAR = Doubled(3, 2, dtype=float)
FUNCTIONS = [
    NET,
    LINEAR,
    Picky(),
    KERNEL,
    cube,
    with_imports,
    with_blocks,
    by_match,
    by_class,
    decorated(np.sin),
    closing_over(np),
    closing_over(anp),
    nn.MLP([3, 4, 2], dropout=0.5, dtype=float).eval(),
    functools.partial(np.clip, a_min=0.7, a_max=None),
    lambda x: NET(x) + sum(np.sum(p**2) for p in NET.parameters()),
    lambda x: nn.functional_call(LINEAR, {"bias": x[:2]}, x),
    lambda x: nn.cross_entropy(x[None], np.array([1])) + nn.ReLU()(x),
    lambda x: x * CONFIG.scale * len(CONFIG.sizes) * OPTIONS.rate,
    lambda x: dataclasses.replace(State(x), steps=2).x,
    lambda x: Pair(x)._replace(b=2.0).total(),
    lambda x: x * Level.LOW * Kind(2).value,
    lambda x: x[np.s_[1:]] + np.r_[1, 2] + anp.r_[x[0], 1] + np.mgrid[:2],
    lambda x: x * math.pi / math.sqrt(2) + np.finfo(float).eps + np.iinfo(np.int8).max,
    lambda x: functools.reduce(np.add, [a * b for a, b in itertools.pairwise(x)]),
    lambda x: np.add.reduce(x.astype(np.float32)) + np.eye(3, dtype=np.dtype("f4")) @ x,
    lambda x: SPACE.stats.norm.logpdf(SPACE.special.logsumexp(SPACE.xp.array([x[0], x[1]]))),
    lambda x: PRIOR.logpdf(x) + stats.gamma.logpdf(x, 2.0) + autograd.scipy.special.gammaln(x),
    lambda x: x * THEIR_PRIOR.pdf(1.0) * SPLINE(0.7) + scipy.linalg.toeplitz(X) @ x,
    lambda x: stats.multivariate_normal.logpdf(x, X, np.eye(3)) + scipy.special.erf(x),
    lambda x: TABLES["relu"](x) * TABLES["sizes"]["a"][0],
    lambda x: x * ag.no_grad(np.sum)(x) * ag.no_grad()(lambda v: v + 1)(x),
    lambda x: ag.vmap(KERNEL)(x) + ag.scan(lambda c, v: (c + v, c), 0.0, x)[1],
    lambda x: x * (2 if hasattr(NET, "extra") else 3) * getattr(NET, "gain", 1) * NET(x),
    lambda x: x * ag.setting(CONFIG, "scale") + sys.float_info.epsilon,
    lambda x: x * np.polynomial.Polynomial([1, 2])(0.5) * np.vectorize(abs)(-2.0),
]


@pytest.mark.parametrize("f", FUNCTIONS, ids=range(len(FUNCTIONS)))
def test_it_compiles_at_the_first_call_and_would_be_traced_by_vmap(f):
    eager = ag.grad(lambda x: np.sum(f(x) ** 2))
    compiled = ag.compile(eager)
    with ag.no_grad():
        for x in (X, 2 * X):
            np.testing.assert_allclose(compiled(x), eager(x), rtol=1e-6)
            assert compiled.source and len(compiled.recordings) == 1
    reach = Reach()
    reach.add(f, "f")
    assert likely_write(reach, to_tensors=True) is None


@pytest.mark.parametrize("optimizer", [nn.SGD, nn.Adam])
def test_a_training_loop_with_a_schedule_and_a_log_records_once(optimizer):
    model = Net()
    first, *others = model.parameters()
    optimizer = optimizer([{"params": [first], "lr": 0.01}, {"params": others}], 0.1)
    step = nn.compile_step(model, lambda out, y: np.sum((out - y) ** 2), optimizer)
    for i in range(40):
        optimizer.lr = 0.1 / (i + 1)
        model.history.append(step(X, X))
    assert len(step._compiled.recordings) == 1


def test_a_cached_property_is_no_obstacle():
    kernel = Gaussian()
    compiled = ag.compile(lambda x: x * kernel.factor)
    assert [compiled(1.0) for _ in range(3)] == [2, 2, 2] and compiled.source
