"""The built-in operations, a family to a file. Importing a family registers it.

`special` is left out, since it needs SciPy. It is imported when one of SciPy's ufuncs is used.
"""

from autograd.ops import (  # noqa: F401
    activations,
    checks,
    copying,
    creation,
    cumulative,
    elementwise,
    factorizations,
    formulas,
    indexing,
    least_squares,
    linalg,
    masked,
    matrices,
    norms,
    ordering,
    plain,
    polynomials,
    products,
    rearranging,
    reductions,
    sampled,
    selection,
    shape,
    softmax,
    statistics,
    ufunc_methods,
    windows,
)
from autograd.support.registry import known

__all__ = ["known"]
