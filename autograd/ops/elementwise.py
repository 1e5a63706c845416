"""Operations that treat each entry alone. Each rule is g times the derivative.

The rules are arranged so that no square underflows and no difference cancels.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.engine import rules
from autograd.graph import REGISTRY, Array, Value
from autograd.ops.declare import both_ways, built_in, elementwise, from_engine, implements, ufunc
from autograd.ops.rare.kinks import with_curvature
from autograd.support.refusals import ONLY_REAL, Unsupported
from autograd.support.views import as_array, is_array

LOG_2 = math.log(2)

# The rules of + - * /, exp and log are in engine/rules.py.
for basic in rules.add, rules.subtract, rules.multiply, rules.divide, rules.negative, rules.log:
    from_engine(basic, smooth=True)
from_engine(rules.exp, smooth=True, overflows=True)

ufunc(np.positive, lambda g, out, x: g)
ufunc(np.remainder, lambda g, out, a, b: g, lambda g, out, a, b: -g * (a // b))
ufunc(np.fmod, lambda g, out, a, b: g, lambda g, out, a, b: -g * np.rint((a - out) / b))
ufunc(np.absolute, lambda g, out, x: with_curvature(g * np.sign(x), g, out, x), smooth=True)
ufunc(np.fabs, lambda g, out, x: with_curvature(g * np.sign(x), g, out, x))
ufunc(np.copysign, lambda g, out, x, signs: g * np.sign(x) * np.sign(out), None)
ufunc(np.ldexp, lambda g, out, x, n: np.ldexp(g, n), None)
ufunc(np.square, lambda g, out, x: g * 2 * x, smooth=True)
ufunc(np.sqrt, lambda g, out, x: g / (2 * out), smooth=True)
ufunc(np.cbrt, lambda g, out, x: g / (3 * out**2))
ufunc(np.reciprocal, lambda g, out, x: -g * out * out)
ufunc(
    np.power,
    lambda g, out, x, p: g * p * x ** _one_less(p, x),
    lambda g, out, x, p: g * out * log_or_zero(x),
    forward=operator.pow,  # the same as np.power, and ten times as fast on single numbers
)

ufunc(np.exp2, lambda g, out, x: g * out * LOG_2, overflows=True)
ufunc(np.expm1, lambda g, out, x: g * np.exp(x), overflows=True)
ufunc(np.log2, lambda g, out, x: g / x / LOG_2)
ufunc(np.log10, lambda g, out, x: g / x / math.log(10))
ufunc(np.log1p, lambda g, out, x: g / (1 + x), smooth=True)

ufunc(np.sin, lambda g, out, x: g * np.cos(x), smooth=True)
ufunc(np.cos, lambda g, out, x: -g * np.sin(x), smooth=True)
ufunc(np.tan, lambda g, out, x: g * (1 + out**2))
ufunc(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arctan, lambda g, out, x: g / (1 + x**2))
ufunc(np.sinh, lambda g, out, x: g * np.cosh(x), overflows=True)
ufunc(np.cosh, lambda g, out, x: g * np.sinh(x), overflows=True)
ufunc(np.tanh, lambda g, out, x: g * sech_squared(x), smooth=True)
ufunc(np.arcsinh, lambda g, out, x: g / np.hypot(x, 1))
ufunc(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ufunc(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))
ufunc(np.deg2rad, lambda g, out, x: np.deg2rad(g))
ufunc(np.rad2deg, lambda g, out, x: np.rad2deg(g))
REGISTRY[np.radians], REGISTRY[np.degrees] = REGISTRY[np.deg2rad], REGISTRY[np.rad2deg]


def _hypot_rule(g: Value, out: Value, a: Value, b: Value) -> Value:
    return with_curvature(g * divide_or_zero(a, out), g, out, a)


def _angle_rule(g: Value, out: Value, y: Value, x: Value) -> Value:
    radius = np.hypot(x, y)
    return g * divide_or_zero(divide_or_zero(x, radius), radius)


ufunc(np.hypot, *both_ways(_hypot_rule))
ufunc(np.arctan2, _angle_rule, lambda g, out, y, x: _angle_rule(-g, out, x, y))

identity = built_in("identity", np.asarray, lambda g, out, x: g, kind="elementwise", smooth=True)


# The engine casts the gradient back.
@elementwise(lambda g, out, x, dtype: g, smooth=True)
def cast(x: Array, dtype: DTypeLike) -> Array:
    return np.array(x, dtype)


@implements(np.astype)
def _astype(x: Value, dtype: DTypeLike, *, copy: bool = True) -> Value:
    if np.dtype(dtype).kind == "c":
        raise Unsupported(ONLY_REAL)
    return cast(x, dtype=np.dtype(dtype)) if copy or x.dtype != dtype else x


reordered_copy = built_in("reordered_copy", np.copy, lambda g, out, x, order: g, kind="elementwise")


@implements(np.copy)
def _copy(a: Value, order: str = "K") -> Value:
    if order in ("C", "F") and not a.flags[order]:  # the order decides which reshapes are views
        return reordered_copy(a, order=order)
    return as_array(cast(a, dtype=a.dtype)) if is_array(a) else cast(a, dtype=a.dtype)


# The careful pieces that the rules above are made of


@elementwise(
    lambda g, out, a, b: divide_or_zero(g, b), lambda g, out, a, b: -divide_or_zero(g * out, b)
)
def divide_or_zero(a: Array, b: Array) -> Any:
    """a / b, but 0 where b is 0."""
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


@elementwise(lambda g, out, x: divide_or_zero(g, x))
def log_or_zero(x: Array) -> Any:
    """log x, but 0 at 0, where 0**p does not depend on p."""
    return np.log(np.where(x == 0, 1.0, x))


@elementwise(lambda g, out, w, x: g * x, lambda g, out, w, x: weigh(w, g))
def weigh(w: Array, x: Array) -> Any:
    """w * x, where a weight of 0 gives 0 even if x is infinite."""
    return w * np.where(w == 0, 0, x)


@elementwise(lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * divide_keeping_zero(x, y))
def xlogy(x: Array, y: Array) -> Any:
    """x log y, where 0 log 0 is 0."""
    with np.errstate(divide="ignore"):
        return x * np.log(np.where(x == 0, 1, y))


@elementwise(lambda g, out, a, b: g / b, lambda g, out, a, b: -divide_keeping_zero(g * out, b))
def divide_keeping_zero(a: Array, b: Array) -> Any:
    """a / b, but 0 where a is 0."""
    return a / np.where(a == 0, 1, b)


@elementwise(lambda g, out, p, x: g, None)
def exponent_minus_one(p: Array, x: Array) -> Any:
    """p - 1, but 0 for 0**0, whose derivative is 0 and not 0 times infinity."""
    return p - 1.0 + ((p == 0) & (x == 0))


def _one_less(p: Value, x: Value) -> Value:
    if isinstance(p, int | float):
        return p - 1 if p else 0
    return exponent_minus_one(p, x)


@elementwise(lambda g, out, x: -2 * g * out * np.tanh(x), smooth=True)
def sech_squared(x: Array) -> Any:
    """1 - tanh(x)**2, without the subtraction that loses every digit in the tails."""
    with np.errstate(over="ignore", under="ignore"):
        return (1 / np.cosh(x)) ** 2
