"""Choose between SciPy's function and ours. Plain input always goes to SciPy's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.graph import Function
from autograd.numpy.wrapping import tensor_or_plain
from autograd.ops.checks import require
from autograd.support.operands import with_shape

signature_of = functools.cache(inspect.signature)


def instead_of(theirs: Function, *arrays: str) -> Callable[[Function], Function]:
    """Use the decorated function when an argument is a Tensor, or a list that holds one.

    The result has SciPy's signature and defaults. The decorated function lists the arguments that
    it supports, and any other is refused. Those named in `arrays` reach it as Tensors or arrays.
    """

    def decorate(ours: Function) -> Function:
        def on_tensors(*args: Any, **kwargs: Any) -> Any:
            signature, supported = signature_of(theirs), signature_of(ours).parameters
            defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
            given = defaults | signature.bind(*args, **kwargs).arguments
            for name in given.keys() - supported.keys() - {"check_finite"}:
                # overwrite_a=True allows SciPy to overwrite a, and does not ask for it.
                if given[name] is not defaults[name] and not name.startswith("overwrite_"):
                    raise TypeError(f"{theirs.__name__} on Tensors does not take {name}=: omit it")
            for name in arrays:
                given[name] = with_shape(given[name])
                if given.get("check_finite"):
                    require(given[name], valid=np.isfinite, complain=np.asarray_chkfinite)
            return ours(**{name: value for name, value in given.items() if name in supported})

        return tensor_or_plain(on_tensors, theirs, ours.__module__)

    return decorate
