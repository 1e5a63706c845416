"""Judge a test of a type. While f is recorded, a Tensor stands in for each array and float."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from autograd.program.guards.mentions import Mention
from autograd.tensor import Tensor

STAND_INS = Tensor(0.0), np.zeros(1), 0.0, np.float32(0), np.int64(0)  # the first, for the others
Verdict = Literal["harmless", "tells stand-ins apart", "may call its own class"]


def judge(i: int, mentions: list[Mention], values: list[Any]) -> tuple[Verdict, list[int]]:
    """What mention i does with types, and the mentions of classes that it only compares with.

    `values` has what each mention stands for, or None if only a call can tell.
    """
    mention, value = mentions[i], values[i]
    end = i + 1 + (mention.arguments or 0)
    if value is hasattr or value is getattr:
        texts = [x for x in values[i + 1 : end] if type(x) is str]
        return _by_answers(hasattr, texts), []
    if value is isinstance or mention.kind == "match":
        others = [*reversed(range(i + 1, end))] if value is isinstance else [i - 1]
    elif value is type or "__class__" in mention.names[1:]:  # look at the rest of the line
        others = [j for j in range(end, len(values)) if mentions[j].line == mention.line]
        names = [name for j in (*range(i, end), *others[:2]) for name in mentions[j].names]
        if "__name__" in names and {"ndarray", "Tensor", "float"}.isdisjoint(names):
            return "harmless", []
        if names[:2] in (["type", "self"], ["self", "__class__"]):
            return "may call its own class", []
    elif value is super or value is issubclass:
        return "harmless", [i + 1, end - 1] if value is issubclass else [i + 1]
    else:
        return "tells stand-ins apart" if value is np.isscalar else "harmless", []
    classes = [j for j in others if mentions[j].arguments is None and _is_class(values[j])]
    if not classes or classes[0] != others[0]:  # we cannot know what it is compared with
        return "tells stand-ins apart", []
    return _by_answers(isinstance, [values[j] for j in classes]), classes


def _by_answers(test: Callable[[Any, Any], bool], questions: list[Any]) -> Verdict:
    differs = any(len({test(x, question) for x in STAND_INS}) > 1 for question in questions)
    return "tells stand-ins apart" if differs else "harmless"


def _is_class(value: Any) -> bool:
    """Or a tuple or a union of classes."""
    try:
        return isinstance(None, value) or True
    except TypeError:
        return False
