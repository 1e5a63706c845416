"""HIPS autograd has its own versions of these. Here containers are Python's own, as they are."""

import builtins
from typing import Any

from autograd.graph import Handle

dict, list, tuple = builtins.dict, builtins.list, builtins.tuple
DictBox = dict  # a dict of traced values


def _plain(x: Any) -> Any:
    if not builtins.isinstance(x, Handle):
        return x
    value = x._node.value  # only its type is used
    return value if value.ndim else value[()]


def isinstance(x: Any, kinds: Any) -> bool:
    """Like Python's, but a Tensor counts as the array or the number that it holds."""
    return builtins.isinstance(_plain(x), kinds)


def type(x: Any) -> Any:
    return builtins.type(_plain(x))
