"""A check on values, as an operation, so that compiled code makes it at every call too."""

from typing import Any

import numpy as np

from autograd.graph import Function
from autograd.ops.declare import operation


@operation(None)
def require(*values: Any, valid: Function, complain: Function) -> None:
    """Unless all of `valid(*values)` is true, call `complain(*values)`, which raises an error.

    Write `valid` with NumPy's operations: the native back end turns it into C.
    """
    is_valid = valid(*values)
    if is_valid is not True and np.count_nonzero(is_valid) < getattr(is_valid, "size", 1):
        complain(*values)
