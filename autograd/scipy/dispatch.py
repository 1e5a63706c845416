"""Choose between SciPy's function and ours. Plain input always goes to SciPy's."""

import functools
from collections.abc import Callable
from typing import Any

from autograd.support.operands import holds_tensor

Function = Callable[..., Any]


def instead_of(theirs: Function) -> Callable[[Function], Function]:
    """Use the decorated function when an argument is a Tensor, or a list that holds one."""

    def decorate(ours: Function) -> Function:
        @functools.wraps(ours)
        def either(*args: Any, **kwargs: Any) -> Any:
            if not holds_tensor([args, *kwargs.values()]):
                return theirs(*args, **kwargs)
            return ours(*args, **kwargs)

        either.__doc__ = theirs.__doc__
        return either

    return decorate
