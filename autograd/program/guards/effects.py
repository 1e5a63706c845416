"""Whether f changes anything outside itself: a guess before it runs, and a test afterwards."""

from collections import deque
from typing import Any

import numpy as np

from autograd.program.guards.mentions import Mention
from autograd.program.guards.pins import Unrepeatable
from autograd.program.guards.reach import CONSTRUCTORS, DRAW_OUTSIDE, Reach
from autograd.tensor import Tensor


def likely_write(reach: Reach, to_tensors: bool = False) -> Mention | None:
    """Code that seems to change state. It could keep a stand-in, so it should not be given one."""
    changeable = list, dict, set, deque, np.ndarray, Tensor if to_tensors else ()
    for mention in reach.mentions:
        *path, last = mention.names
        is_outside = mention.kind == "global" or bool(path) or last in reach.values
        is_update = not to_tensors and (last in ("data", "grad") or _may_be(reach, [last], Tensor))
        assigns = mention.is_assigned and is_outside and not is_update
        changes = mention.is_changed and _may_be(reach, _shared_names(mention), changeable)
        if (assigns or changes or _draws(reach, mention)) and mention.line.name not in CONSTRUCTORS:
            return mention
    return None


def _shared_names(mention: Mention) -> list[str]:
    return mention.names[1:] if mention.kind == "local" else mention.names


def _may_be(reach: Reach, names: list[str], kinds: Any) -> bool:
    return any(isinstance(x, kinds) for name in names for x in reach.values.get(name, ()))


def _draws(reach: Reach, mention: Mention) -> bool:
    return _may_be(reach, _shared_names(mention)[:-1], np.random.Generator)


def change_in(reach: Reach, was_traced: bool = True) -> Unrepeatable | None:
    """What is no longer as it was. Outside a trace, a primitive moves its Generator too."""
    write = likely_write(reach)
    for place in (pin.place for pin in reach.pins if not pin.holds()):
        cure = "Keep such state in a Tensor and set its .data, or pass it in and return it"
        return place._replace(line=(write or place).line).refusal("changes during the call", cure)
    if was_traced or write and _draws(reach, write):
        for place in (pin.place for pin in reach.generators if not pin.holds()):
            what = f"draws random numbers from {place.label}"
            return Unrepeatable(what, DRAW_OUTSIDE, (write or place).line)
    return None
