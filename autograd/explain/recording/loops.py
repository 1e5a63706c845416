"""Find the loops in a recording: which values play the same part, and in which round.

A loop shows itself by its weights. Either one weight is used again and again in the same way, as
over time, or the weights W1, W2, ... are, as in layers. Every other value follows its operands.
A mistake here makes a handout longer but never false, because only equal lines are folded.
"""

import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from autograd.explain.recording.values import Recording
from autograd.ops import known
from autograd.program.program import Step

PRODUCTS = (known.matmul, known.linear, known.einsum)
SUMS = (known.add, known.subtract)
LAYER, TIME, EXAMPLE = "l", "t", "i"


class Turn(NamedTuple):
    """The place of a value in a loop."""

    family: Any  # the same for all values that play the same part
    letter: str
    round: int  # from 1; the value that a loop starts with is in round 0


def stem_of(name: str | None) -> str:
    """W, for W2, W_2, W[2] and W^(2)."""
    return re.sub(r"(?<=.)[_^]?[{(\[]*-?\d+[})\]]*$", "", name or "")


def families(turns: dict[Step, Turn]) -> list[list[Step]]:
    """The values that play the same part, where there are several."""
    found = defaultdict(list)
    for step, turn in turns.items():
        found[turn.family].append(step)
    return [members for members in found.values() if len(members) > 1]


def find_loops(recording: Recording) -> dict[Step, Turn]:
    """The turn of each value that is in a loop or comes after one."""
    starts, turns = _repeated_uses(recording), dict[Step, Turn]()
    counts, chained = Counter[Any](), set()
    for step in recording.program.steps:
        looped = [x for x in step.operands[::-1] if x in turns]
        earliest = min((turns[x].round for x in looped), default=None)
        newest = max(looped, key=lambda x: turns[x].round, default=None)
        weights = [x for x in step.operands if (step, x) in starts and x not in turns]
        weights.sort(key=lambda x: (starts[step, x][1] == LAYER) == ("[" in str(x.name)))
        is_in_layer = newest and turns[newest].letter == LAYER
        if weights and not (is_in_layer and starts[step, weights[0]][1] == TIME):
            family, letter = starts[step, weights[0]]
            counts[family] += 1
            if newest and step.op not in PRODUCTS:  # such as a bias, which some layers may lack
                counts[family] = max(counts[family], turns[newest].round)
            elif newest and newest.op is known.concatenate:  # [h, x] belongs to the new round
                turns[newest] = turns[newest]._replace(round=counts[family])
            turns[step] = turn = Turn(family, letter, counts[family])
            layered = (x for x in weights if starts[step, x][1] == LAYER)
            turns |= {x: turn._replace(family=stem_of(x.name)) for x in layered}
        elif newest:
            use = step.op, step.operands.index(newest)
            counts[newest, use] += 1
            family = turns[newest].family, use, counts[newest, use]
            turns[step] = turns[newest]._replace(family=family)
        if earliest and earliest < turns[step].round and step.op in (*PRODUCTS, known.multiply):
            chained.add(turns[step].letter)
        if step in turns and step.name and stem_of(step.name) != step.name:
            turns[step] = turns[step]._replace(family=stem_of(step.name))

    # If no product takes the result of an earlier round, the rounds are examples.
    turns = {x: t if t.letter in chained else t._replace(letter=EXAMPLE) for x, t in turns.items()}
    return _with_operands(turns)


def _repeated_uses(recording: Recording) -> dict[tuple[Step, Step], tuple[Any, str]]:
    """For a step and its operand, the family and the letter of the loop that they may start."""
    tracked, alike = recording.tracked(), defaultdict(list)
    groups: dict[Any, list[tuple[Step, Step]]] = defaultdict(list)
    for step in recording.program.steps:
        slices = repr([x for x in step.args if type(x) is slice])
        for slot, x in enumerate(step.operands):
            if x in tracked and step.op is not known.power:
                alike[x, step.op, slot, slices].append((step, x))
    for (x, *use), pairs in alike.items():
        groups[stem_of(x.name) if len(pairs) == 1 and not x.op else x, *use] += pairs
    starts: dict[Any, Any] = {}
    for key, pairs in groups.items():
        # In X Wq, X Wk and X Wv, the names say that each product plays its own part.
        slots = zip(*(step.operands for step, _ in pairs))
        stems = max(len({stem_of(x.name) for x in slot if not x.op}) for slot in slots)
        is_weight = not pairs[0][1].op and key[1] in (*PRODUCTS, known.transpose, known.add)
        if len(pairs) > max(stems, 1 if is_weight else 2):
            starts |= dict.fromkeys(pairs, (key, TIME if isinstance(key[0], Step) else LAYER))
    return starts


def _with_operands(turns: dict[Step, Turn]) -> dict[Step, Turn]:
    """Values that are used in the same way are one family: x is h⁽⁰⁾, and data gets its round."""
    taken, waiting = set(turns.values()), list(dict.fromkeys(t.family for t in turns.values()))
    for family in waiting:
        members = [x for x, turn in turns.items() if turn.family == family and x.op]
        for slot, operands in enumerate(zip(*(x.operands for x in members))):
            users = {x: turns[y] for x, y in zip(operands, members) if not x.is_constant}
            if len(users) < max(2, len(members)):
                continue
            placed = [(turns[x], user.round) for x, user in users.items() if x in turns]
            shifts = [turn._replace(round=turn.round - now) for turn, now in placed]
            if not shifts:
                waiting.append((family, slot))
                shifts = [Turn((family, slot), turns[members[0]].letter, 0)]
            usual = max(shifts, key=shifts.count)
            for x, user in users.items():
                if (turn := usual._replace(round=usual.round + user.round)) not in taken:
                    taken.add(turn)
                    turns[x] = turn
    return turns
