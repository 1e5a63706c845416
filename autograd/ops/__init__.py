"""The built-in operations, a family to a file. Importing a family registers it.

Read `elementwise.py` first. `rare/special.py` needs SciPy, so it is imported only when one of
SciPy's ufuncs is used.
"""

from autograd.ops import (  # noqa: F401
    activations,
    checks,
    elementwise,
    indexing,
    plain,
    products,
    reductions,
    selection,
    shape,
    softmax,
)
from autograd.ops.linalg import factorizations, least_squares, matrices, norms, solving  # noqa: F401
from autograd.ops.rare import (  # noqa: F401
    composed,
    copying,
    creation,
    cumulative,
    masked,
    ordering,
    polynomials,
    rearranging,
    sampled,
    statistics,
    ufunc_methods,
    windows,
)
from autograd.support.registry import known

__all__ = ["known"]
