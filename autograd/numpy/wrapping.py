"""NumPy's functions, with lists that hold Tensors turned into Tensors first."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy

from autograd.support.dispatch import call_function
from autograd.support.operands import holds_tensor, stack_lists

# NumPy looks for Tensors in only some of the arguments of these.
IGNORE_SOME_ARGUMENTS = {
    *(numpy.select, numpy.piecewise, numpy.full_like, numpy.interp, numpy.take, numpy.logspace),
    *(numpy.sum, numpy.prod, numpy.max, numpy.min, numpy.nan_to_num),
}


class TakingLists:
    """NumPy does not look inside a list, so it would not hand `sum([t, u])` to the Tensors."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.numpy_function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.numpy_function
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


def names_of(module: ModuleType, namespace: dict[str, Any]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds each name in the given module when it is first used."""

    def find(name: str) -> Any:
        found = getattr(module, name)
        if isinstance(found, numpy.ufunc) or inspect.isroutine(found):
            found = TakingLists(found)
        return namespace.setdefault(name, found)

    return find
