"""How a Tensor is pickled and copied. Saved files hold these keys, so they must not change."""

import copy
import weakref
from typing import Any

import numpy as np

from autograd.graph import is_tracing, leaf, mode

ENGINE_KEYS = {"_data", "_tracked", "_grad", "name", "_node", "_link", "_version", "_inputs"}


def state_of(tensor: Any) -> dict[str, Any]:
    node = tensor.node
    if node.inputs or (node.tracked and _stands_for_an_array(tensor)):
        raise TypeError("a graph cannot be copied or pickled: use t.copy() or t.detach()")
    is_tracked_leaf = node.tracked and node.op is None
    saved = {"_data": tensor._numbers(), "_tracked": is_tracked_leaf, "_grad": node.grad}
    return _users_own(vars(tensor)) | saved | {"name": node.name}


def restore(tensor: Any, state: dict[str, Any]) -> None:
    node = leaf(np.array(state["_data"]), state.get("name"))
    node.tracked, node.grad = state["_tracked"], state.get("_grad")
    node.handle = weakref.ref(tensor)
    vars(tensor).update(_users_own(state), _node=node, _is_variable=True)


def duplicate(tensor: Any, memo: Any = None) -> Any:
    """`copy.copy(tensor)`, or with a memo, `copy.deepcopy(tensor)`."""
    if _stands_for_an_array(tensor):
        return tensor.copy()
    twin, state = object.__new__(type(tensor)), tensor.__getstate__()
    if memo is not None:
        memo[id(tensor)] = twin
        state = copy.deepcopy(state, memo)
    twin.__setstate__(state)
    return twin


def _stands_for_an_array(tensor: Any) -> bool:
    """Inside grad or compile, NumPy code copies its arrays, and the gradient must follow."""
    is_users_leaf = tensor._is_variable and tensor.node.op is None
    return (mode.nesting > 0 or is_tracing()) and not is_users_leaf


def _users_own(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if key not in ENGINE_KEYS}
