"""`import autograd.numpy as np`: NumPy, for the calls that NumPy itself cannot hand to a Tensor.

Those are lists that hold Tensors, and new arrays that will be filled with Tensors. On plain input,
and outside a derivative, every function is NumPy's.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy
import numpy.fft
import numpy.random

from autograd.graph import Value
from autograd.numpy import linalg as linalg
from autograd.numpy.wrapping import names_of
from autograd.ops.rearranging import copy_entries
from autograd.support.assignment import fillable
from autograd.support.operands import holds_tensor, with_shape
from autograd.support.registry import REGISTRY

__all__ = list(numpy.__all__)
__getattr__ = names_of(numpy, globals())

# `import autograd.numpy.random` gives NumPy's own module.
random = sys.modules[f"{__name__}.random"] = numpy.random
fft = sys.modules[f"{__name__}.fft"] = numpy.fft


def _converting(theirs: Any) -> Callable[..., Value]:
    @functools.wraps(theirs)
    def convert(*args: Any, **kwargs: Any) -> Value:
        if not holds_tensor([*args, *kwargs.values()]):
            return theirs(*args, **kwargs)
        kwargs.pop("like", None)
        return REGISTRY[theirs](*args, **kwargs)

    return convert


array, asarray, asanyarray, ascontiguousarray = map(
    _converting, (numpy.array, numpy.asarray, numpy.asanyarray, numpy.ascontiguousarray)
)


def _fillable(theirs: Any) -> Callable[..., Value]:
    @functools.wraps(theirs)
    def create(*args: Any, **kwargs: Any) -> Value:
        return fillable(theirs(*args, **kwargs))

    return create


zeros, ones, empty = _fillable(numpy.zeros), _fillable(numpy.ones), _fillable(numpy.empty)
eye, identity = _fillable(numpy.eye), _fillable(numpy.identity)
full = _fillable(_converting(numpy.full))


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
