"""Judge a test of a type. While f is recorded, a Tensor stands in for each array and float."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd.program.guards.mentions import Mention
from autograd.tensor import Tensor

STAND_INS = Tensor(0.0), np.zeros(1), 0.0, np.float32(0), np.int64(0)  # the first, for the others
SEES_STAND_IN, OWN_CLASS, NOT_CALLED = "sees a stand-in", "calls its own class", "is not called"


def findings(mentions: list[Mention], values: list[Any]) -> Iterator[tuple[int, str]]:
    """The positions of the mentions that have to do with types, each with what it may do.

    `values` has what each mention stands for, or None if only a call can tell.
    """
    for i, (mention, value) in enumerate(zip(mentions, values)):
        end = i + 1 + (mention.arguments or 0)
        if value is hasattr or value is getattr:
            texts = [x for x in values[i + 1 : end] if type(x) is str]
            if any(len({hasattr(x, text) for x in STAND_INS}) > 1 for text in texts):
                yield i, SEES_STAND_IN
        elif value is isinstance or mention.kind == "match":
            others = [*reversed(range(i + 1, end))] if value is isinstance else [i - 1]
            yield from _compared(i, others, mentions, values)
        elif value is type or "__class__" in mention.names[1:]:  # look at the rest of the line
            others = [j for j in range(end, len(values)) if mentions[j].line == mention.line]
            names = [name for j in (*range(i, end), *others[:2]) for name in mentions[j].names]
            if "__name__" not in names or {"ndarray", "Tensor", "float"} & {*names}:
                is_own = names[:2] in (["type", "self"], ["self", "__class__"])
                yield from [(i, OWN_CLASS)] if is_own else _compared(i, others, mentions, values)
        elif value is super or value is np.isscalar:
            yield (i + 1, NOT_CALLED) if value is super else (i, SEES_STAND_IN)


def _compared(i: int, others: list[int], mentions: list[Mention], values: list[Any]) -> Any:
    """Mention i compares a type with the others. At least the first must be a known class."""
    answers = {j: _answers(values[j]) for j in others if mentions[j].arguments is None}
    if not (others and answers.get(others[0])) or {True, False} in answers.values():
        return [(i, SEES_STAND_IN)]
    return [(j, NOT_CALLED) for j in answers if answers[j]]


def _answers(kind: Any) -> set[bool]:
    try:
        return {isinstance(x, kind) for x in STAND_INS}
    except TypeError:  # it is not a class
        return set()
