"""scipy.special. Its ufuncs take Tensors as they are; these are the functions that do not."""

import math

import numpy as np
from scipy import special

from autograd.graph import Value
from autograd.numpy.wrapping import instead_of, names_of
from autograd.ops import softmax as scores
from autograd.ops.rare import special as rules
from autograd.ops.selection import keep
from autograd.ops.shape import Axis
from autograd.support.operands import with_shape

__getattr__ = names_of(special, globals())


@instead_of(special.logsumexp, "a")
def logsumexp(a: Value, axis: Axis, b: Value, keepdims: bool, return_sign: bool) -> Value:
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
    sign = np.sign(total) - (a.size == 0)  # SciPy gives a sum of nothing the sign -1
    return (logarithm, sign) if return_sign else logarithm


softmax = instead_of(special.softmax, "x")(lambda x, axis: scores.softmax(x, axis))
log_softmax = instead_of(special.log_softmax, "x")(lambda x, axis: scores.log_softmax(x, axis))
polygamma = instead_of(special.polygamma, "n", "x")(lambda n, x: rules.polygamma(n, x))


@instead_of(special.multigammaln, "a")
def multigammaln(a: Value, d: int) -> Value:
    terms = rules.special.gammaln(a[..., None] - np.arange(d) / 2)
    total = d * (d - 1) / 4 * math.log(math.pi) + terms.sum(axis=-1)
    return np.where(a > (d - 1) / 2, total, np.nan)
