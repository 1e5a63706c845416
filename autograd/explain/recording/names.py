"""Choose the values that get a line of their own, and give each a name."""

import inspect
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import is_scalar, lines_up
from autograd.explain.simplifying.recognise import normalised, trace
from autograd.graph import known
from autograd.program.program import Step

ACTIVATIONS = (known.relu, known.sigmoid, known.tanh, known.softplus)
ROLES = dict.fromkeys(ACTIVATIONS, "h")
ROLES |= {known.linear: "a", known.softmax: "p", normalised: "xhat"}
WRITTEN_BY_NAME = (known.relu, known.softmax, known.log_softmax)  # although they are inline
# These hand their gradient on with at most a sign, so what they feed is short to write.
MOVES = (known.reshape, known.transpose, known.cast, known.identity)
PASSING = (known.add, known.subtract, known.negative, known.sum, *MOVES)
NO_ROLE = "u"


def singular(name: str) -> str:
    """A list is often named for its items: hs, Ws, targets."""
    return re.sub(r"(?<=ss)es$|(?<=[^siua])s$|(?<=^.)s$|(?<=ta|ma)s$", "", name)


def choose_lines(recording: Recording, simplify: bool, folds: bool = False) -> list[Step]:
    """The steps that get a line. Each other step is written inside the formula that uses it.

    A handout `folds` long sums and writes a reshape with indices, so neither needs a line there.
    """
    users, tracked = recording.users, recording.tracked
    steps = [step for step in recording.program.steps if step in tracked or step.name]
    lines = {recording.result}
    has_short_gradient = defaultdict[Step, bool](bool)
    for step in reversed(steps):
        op: Any = step.op
        if step.dtype is None or len(users[step]) != 1:
            lines.update(step.operands if step.dtype is None else [step])  # None: several outputs
            continue
        (user,) = users[step]
        passes = user.op in PASSING or simplify and _only_scales(user, tracked)
        has_short_gradient[step] = passes and (user in lines or has_short_gradient[user])
        # In h = o ⊙ tanh(c), a line for tanh(c) would need a name, and it has no usual one.
        is_short = _is_gate(step, user) and (step.args[0].name or len(users[step.args[0]]) > 1)
        is_short = is_short or op is known.softplus and has_short_gradient[step]
        is_needed = step.name or step in recording.has_unkept_uses or op is known.output
        has_role = op in ROLES and not is_short or _role_in_normalised(step, user)
        is_long = not has_short_gradient[step] and len(tracked.intersection(step.operands)) > 1
        is_users = not (op.built_in or op.inline)
        if is_needed or has_role or is_long or is_users or _is_repeated(step, user, folds):
            lines.add(step)
    sizes: dict[Step, int] = {}
    for step in steps:  # no line may have too many operations
        # A reader takes a sum one term at a time, so only its longest term counts.
        is_sum = step.op in (known.add, known.subtract) and simplify
        measure: Any = max if is_sum and (step in lines or has_short_gradient[step]) else sum
        inside = [x for x in step.operands if x in sizes and x not in lines]
        while inside and measure(sizes[x] for x in inside) >= (12 if simplify else 7):
            lines.add(largest := max(inside, key=sizes.__getitem__))
            inside.remove(largest)
        sizes[step] = (not folds or measure is sum) + measure([0, *(sizes[x] for x in inside)])
    return [step for step in steps if step in lines]


def _is_gate(step: Step, user: Step) -> bool:
    return step.op in ACTIVATIONS and user.op is known.multiply and len(user.operands) == 2


def _is_repeated(step: Step, user: Step, folds: bool) -> bool:
    """Whether a long value would turn up again in the user's rule, or in its index notation."""
    is_long = step.op is known.matmul or step.op is known.reshape and not (folds or lines_up(step))
    repeats = user.op in (known.softmax, known.max, known.min, known.linear)
    is_pooled = step.op is known.max and len(step.shape) > 2
    return is_pooled or is_long and repeats and step is user.args[0]


def _only_scales(step: Step, tracked: Collection[Step]) -> bool:
    if step.op in (known.multiply, known.divide):
        others = [x for x in step.operands if x not in tracked]
        return len(step.operands) - len(others) == 1 and all(map(is_scalar, others))
    return step.op in (known.mean, trace) or step.op is known.matmul and is_scalar(step)  # xᵀ A x


def _role_in_normalised(step: Step, user: Step) -> str | None:
    is_scale = user.op is normalised and user.args[2] is step
    return ("sigma" if user.options["divides"] else "r") if is_scale else None


def parameter_name(step: Step, user: Step) -> str | None:
    """What a fused operation, such as a loss, calls this input."""
    op: Any = user.op
    is_hidden_layer = step.op is not None and op is known.linear
    if op.inline and op not in (*WRITTEN_BY_NAME, normalised) and not is_hidden_layer:
        names = inspect.signature(op.forward).parameters
        return next((name for name, x in zip(names, user.args) if x is step), None)
    return None


def _role(step: Step, user: Step, recording: Recording) -> str:
    """A letter for the part that a value plays."""
    if name := parameter_name(step, user) or _role_in_normalised(step, user):
        return name
    if step.op:
        is_gate = _is_gate(step, user) and all(x.op for x in user.operands)
        return NO_ROLE if is_gate else ROLES.get(step.op, NO_ROLE)
    if step in recording.gradients:
        if user.op is known.add and any(x.op is known.matmul for x in user.operands):
            return "b"
        return "W" if user.op in (known.matmul, known.transpose) and len(step.shape) == 2 else "x"
    value = recording.values[step]
    is_dropout = user.op is known.multiply and value.any() and len(np.unique(value)) == 2
    return "mask" if value.dtype == bool or is_dropout and value.min() == 0 else "c"


def choose_names(recording: Recording, steps: list[Step], taken: Iterable[str]) -> dict[Step, str]:
    """Users' names come first. A name that several values want is numbered: W0, W1."""
    users, used = recording.users, set(taken)
    wishes = {step: step.name or _role(step, users[step][0], recording) for step in steps}
    given, wanted = Counter(step.name for step in steps), Counter(wishes.values())
    names = {x: x.name for x in steps if x.name and given[x.name] == 1 and x.name not in used}
    used.update(names.values())
    numbers = defaultdict[str, Any](itertools.count)
    for step, wish in wishes.items():
        name = wish
        while step not in names and (name in used or name == wish and wanted[wish] > 1):
            name = f"{wish}{'_' * wish[-1].isdigit()}{next(numbers[wish])}"
        used.add(names.setdefault(step, name))
    return names
