"""scipy.special. Its ufuncs take Tensors as they are; these are the functions that do not."""

import math

import numpy as np
from scipy import special

from autograd.graph import Value
from autograd.numpy.wrapping import names_of
from autograd.ops import softmax as scores
from autograd.ops.rare import special as rules
from autograd.ops.selection import keep
from autograd.ops.shape import Axis
from autograd.scipy.dispatch import instead_of
from autograd.support.operands import with_shape

__all__ = list(special.__all__)
__getattr__ = names_of(special, globals())


@instead_of(special.logsumexp)
def logsumexp(
    a: Value, axis: Axis = None, b: Value = None, keepdims: bool = False, return_sign: bool = False
) -> Value:
    a = with_shape(a)
    a = a if a.ndim else a[None]
    if b is None and not return_sign:
        return scores.logsumexp(a, axis, keepdims)
    b = 1 if b is None else b
    a, b = np.broadcast_arrays(a, np.ones((), a.dtype) * (b if np.isscalar(b) else with_shape(b)))
    # Any shift gives the same value. This one keeps exp in range, and `floor` gives it no gradient.
    shift = np.floor(scores.logsumexp(np.where(b == 0, -np.inf, a), axis, keepdims=True))
    shift = np.where(np.isfinite(shift), shift, 0)
    limit = int(np.log(np.finfo(shift.dtype).max))  # only a term of weight 0 can pass this
    with np.errstate(under="ignore", divide="ignore"):
        terms = b * np.exp(np.where((b == 0) & (a - shift > limit), limit, a - shift))
        total = np.sum(terms, axis, keepdims=keepdims)
        size = abs(total) if return_sign else total
        logarithm = np.log(keep(size, size != 0)) + shift.reshape(total.shape)
    return (logarithm, np.sign(total)) if return_sign else logarithm


@instead_of(special.softmax)
def softmax(x: Value, axis: Axis = None) -> Value:
    return scores.softmax(with_shape(x), axis)


@instead_of(special.log_softmax)
def log_softmax(x: Value, axis: Axis = None) -> Value:
    return scores.log_softmax(with_shape(x), axis)


@instead_of(special.polygamma)
def polygamma(n: Value, x: Value) -> Value:
    return rules.polygamma(with_shape(n), with_shape(x))


@instead_of(special.multigammaln)
def multigammaln(a: Value, d: int) -> Value:
    terms = special.gammaln(with_shape(a)[..., None] - np.arange(d) / 2)
    total = d * (d - 1) / 4 * math.log(math.pi) + terms.sum(axis=-1)
    return np.where(with_shape(a) > (d - 1) / 2, total, np.nan)
