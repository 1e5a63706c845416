"""`import autograd.numpy as np`: NumPy, for the calls that NumPy itself cannot hand to a Tensor.

Those are lists that hold Tensors, and new arrays that will be filled with Tensors. On plain input,
and outside a derivative, every function is NumPy's.
"""

import sys
from typing import Any

import numpy

from autograd.graph import REGISTRY, Function, Handle, Value
from autograd.numpy import linalg as linalg
from autograd.numpy.wrapping import TakingLists, names_of, tensor_or_plain
from autograd.ops.plain import NEW_LIKE, filled_later
from autograd.ops.rare.copying import copy_entries
from autograd.support.operands import holds_tensor, with_shape

__getattr__ = names_of(numpy, globals())

# `import autograd.numpy.random` gives NumPy's own module.
random = sys.modules[f"{__name__}.random"] = numpy.random
fft = sys.modules[f"{__name__}.fft"] = numpy.fft


def _converting(theirs: Any) -> Function:
    ours = REGISTRY[theirs]
    return tensor_or_plain(lambda *args, like=None, **more: ours(*args, **more), theirs, __name__)


array, asarray, asanyarray = map(_converting, (numpy.array, numpy.asarray, numpy.asanyarray))
ascontiguousarray = _converting(numpy.ascontiguousarray)

zeros, ones, empty = filled_later(numpy.zeros), filled_later(numpy.ones), filled_later(numpy.empty)
eye, identity = filled_later(numpy.eye), filled_later(numpy.identity)
zeros_like, ones_like, empty_like = (filled_later(TakingLists(f)) for f in NEW_LIKE)
full, full_like = filled_later(_converting(numpy.full)), filled_later(TakingLists(numpy.full_like))


def isscalar(element: Any) -> bool:
    """A Tensor with no axes stands for a single number, such as `x[0]`."""
    return not with_shape(element).ndim if isinstance(element, Handle) else numpy.isscalar(element)


def make_diagonal(D: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """HIPS autograd's function: each row of D becomes a diagonal matrix."""
    if (offset, axis1, axis2) != (0, -1, -2):
        raise NotImplementedError("make_diagonal needs offset=0, axis1=-1 and axis2=-2")
    D = with_shape(D)
    return numpy.where(numpy.eye(D.shape[-1], dtype=bool), D[..., None], 0)


class _Joining:
    """`r_[...]` and `c_[...]`. They only copy entries, so NumPy's own says where each one goes."""

    def __init__(self, theirs: Any) -> None:
        self.theirs = theirs

    def __getitem__(self, key: Any) -> Value:
        if not holds_tensor(key):
            return self.theirs[key]
        items = key if isinstance(key, tuple) else (key,)
        directive = items[:1] if isinstance(items[0], str) else ()
        parts = [numpy.r_[x] if isinstance(x, slice) else x for x in items[len(directive) :]]
        parts = [with_shape(x) if holds_tensor(x) else x for x in parts]
        return copy_entries(lambda *parts: self.theirs[*directive, *parts], *parts)


r_, c_ = _Joining(numpy.r_), _Joining(numpy.c_)
