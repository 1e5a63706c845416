"""What `grad(f)`, `vmap(f)` and their relatives return."""

import functools
import operator
import sys
from contextlib import suppress
from types import MethodType
from typing import Any

from autograd.graph import Function
from autograd.support.arrays import is_array_like


class Transformed:
    """Calling it runs `transform(f, args, kwargs, *options)`. A closure could not be pickled."""

    _parts = ("f", "options")  # all that a call depends on, for the guards

    def __init__(self, transform: Function, f: Function, *options: Any) -> None:
        if not callable(f):
            raise TypeError(f"pass a function, as in grad(f)(x), and not {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        self.transform, self.f, self.options = transform, f, options
        self._made_from: tuple[Any, ...] = (transform, f, *options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.transform(self.f, args, kwargs, *self.options)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        with suppress(KeyError, AttributeError):  # as a decorator, it is pickled by f's name
            name: str = vars(self)["__qualname__"]
            if operator.attrgetter(name)(sys.modules[self.__module__]) is self:
                return name
        return type(self), self._made_from

    def __repr__(self) -> str:
        return f"<{self.transform.__name__.strip('_')} of {self.f!r}>"


def starts_with_self(f: Function, args: tuple[Any, ...]) -> bool:
    """Whether f is a method, and the first argument is its object, which holds no numbers."""
    if not args or not hasattr(type(args[0]), getattr(f, "__name__", "")):
        return False
    return not (is_array_like(args[0]) or isinstance(args[0], dict) or hasattr(args[0], "real"))
