"""Wrappers round NumPy's and SciPy's functions, for the calls that never reach a Tensor."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy

from autograd.graph import Function
from autograd.ops.plain import require
from autograd.support.dispatch import call_function
from autograd.support.operands import TAKE_SEVERAL, holds_tensor, stack_lists, with_shape
from autograd.support.refusals import NO_GRADIENT_IN_SCIPY, CutsTheGraph, unsupported

# NumPy looks for Tensors in only some of the arguments of these.
IGNORE_SOME_ARGUMENTS = {
    *(numpy.select, numpy.piecewise, numpy.full_like, numpy.interp, numpy.take, numpy.logspace),
    *(numpy.sum, numpy.prod, numpy.max, numpy.min, numpy.nan_to_num),
}

signature_of = functools.cache(inspect.signature)


class TakingLists:
    """NumPy does not look inside a list, so it would not hand `sum([t, u])` to the Tensors."""

    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function, updated=())
        self.numpy_function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.numpy_function
        if args and function in TAKE_SEVERAL and not hasattr(args[0], "__getitem__"):
            args = [*args[0]], *args[1:]  # HIPS autograd joins any iterable, such as dict.values()
        if holds_tensor((*args, *kwargs.values())):
            args, kwargs = stack_lists(function, args, kwargs)
            if function in IGNORE_SOME_ARGUMENTS:
                return call_function(function, args, kwargs)
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.numpy_function, name)
        return TakingLists(found) if name in ("reduce", "accumulate", "outer", "at") else found

    def __reduce__(self) -> Any:
        return TakingLists, (self.numpy_function,)

    def __repr__(self) -> str:
        return repr(self.numpy_function)


def tensor_or_plain(ours: Function, theirs: Function, module: str) -> Function:
    """Call ours if an argument holds a Tensor, and else theirs. Pickle finds it in the module."""

    @functools.wraps(theirs)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (ours if holds_tensor([args, *kwargs.values()]) else theirs)(*args, **kwargs)

    either.__module__ = module
    return either


def instead_of(theirs: Function, *arrays: str) -> Callable[[Function], Function]:
    """Use the decorated function, and not SciPy's, when an argument holds a Tensor.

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
                    require(given[name], valid=numpy.isfinite, complain=numpy.asarray_chkfinite)
            return ours(**{name: value for name, value in given.items() if name in supported})

        return tensor_or_plain(on_tensors, theirs, ours.__module__)

    return decorate


def refusing_by_name(name: str, theirs: Function) -> Function:
    """SciPy's function. If it turns a tracked Tensor into an array, the error has its name."""

    @functools.wraps(theirs, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return theirs(*args, **kwargs)
        except (TypeError, ValueError) as error:
            if CutsTheGraph not in map(type, (error, error.__cause__, error.__context__)):
                raise
            raise unsupported(name, NO_GRADIENT_IN_SCIPY) from error

    return call


def names_of(module: ModuleType, namespace: dict[str, Any]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds each name in the given module when it is first used.

    That includes `__all__`, so `import *` gives the same names.
    """

    def find(name: str) -> Any:
        found = getattr(module, name)
        if isinstance(bare := inspect.unwrap(found), numpy.ufunc):  # SCIPY_ARRAY_API wraps them
            found = TakingLists(bare)
        elif inspect.isroutine(found) and module.__name__.startswith("scipy"):
            found = refusing_by_name(f"{module.__name__}.{name}", found)
            found.__module__, found.__qualname__ = namespace["__name__"], name  # for pickle
        elif inspect.isroutine(found):
            found = TakingLists(found)
        return namespace.setdefault(name, found)

    return find
