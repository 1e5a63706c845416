"""Find the loops in a recording, and name the values by their rounds: W⁽²⁾, or h_2 over time.

A loop shows itself by its weights. Either one weight is used again and again in the same way, as
over time, or the weights W1, W2, ... are, as in layers. Every other value follows its operands.
A mistake here makes a handout longer but never false, because only equal lines are folded.
"""

import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from autograd.explain.recording.names import choose_lines, choose_names, singular
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import is_elementwise, lines_up, symbol
from autograd.graph import known
from autograd.program.program import Step

PRODUCTS = (known.matmul, known.linear, known.einsum)
SUMS = (known.add, known.subtract)
LAYER, TIME, EXAMPLE = "l", "t", "i"
ARITHMETIC = (*SUMS, known.multiply, known.divide, known.negative)
MOST_ROUNDS = 128  # a longer sum would nest too deeply for Python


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
    for step, turn in sorted(turns.items(), key=lambda item: item[1].round):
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
        weights.sort(key=lambda x: ("[" in str(x.name), starts[step, x][1] != LAYER))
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

    # If no product takes the result of an earlier round, the rounds are examples. Two are no loop.
    if not chained and max(counts.values(), default=0) < 3:
        return {}
    turns = {x: t if t.letter in chained else t._replace(letter=EXAMPLE) for x, t in turns.items()}
    return _with_operands(turns)


def _repeated_uses(recording: Recording) -> dict[tuple[Step, Step], tuple[Any, str]]:
    """For a step and its operand, the family and the letter of the loop that they may start."""
    alike, groups = defaultdict(list), defaultdict[Any, list[tuple[Step, Step]]](list)
    for step in recording.program.steps:
        slices = repr([x for x in step.args if type(x) is slice])
        for slot, x in enumerate(step.operands):
            if x in recording.tracked and step.op is not known.power:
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
        members = [x for x, turn in turns.items() if turn.family == family and x.op and turn.round]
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


def name_in_round(stem: str, letter: str, index: int | str) -> str:
    """The name with its round, as `spelling` reads it."""
    if letter == LAYER:
        return f"{stem}^({index})"
    first, *subscript = re.split("_(?!hat|bar|tilde)", stem, maxsplit=1)
    return f"{first}_{{{','.join([*subscript, str(index)])}}}"


def with_rounds_named(recording: Recording) -> tuple[Recording, dict[str, Turn], dict[str, str]]:
    """The recording with new names, the turn of each name, and the δ of each stem that has one."""
    recording = _with_rows_as_givens(recording)
    turns, users, tracked = find_loops(recording), recording.users, recording.tracked
    if any(turn.round > MOST_ROUNDS for turn in turns.values()):
        raise ValueError(f"a handout follows a loop for up to {MOST_ROUNDS} rounds: run fewer")
    if recording.is_loss:
        turns.pop(recording.result, None)
    roles = {x: _role(x, users[x], tracked) for x in tracked}
    usual = choose_names(recording, [*recording.program.inputs, *choose_lines(recording, True)], ())
    groups = [g for g in families(turns) if len({turns[x].round for x in g}) == len(g)]
    gates = [g for g in groups if "z" in map(roles.get, g) and turns[g[0]].letter != EXAMPLE]
    gates = gates[:1] if gates and turns[gates[0][0]].letter == LAYER else gates
    kept = Counter(x.name for x in set(usual).difference(*groups))
    names = {x: role for x, role in roles.items() if role and not (x.name or kept[role])}
    cell = {x: (users[x][0].name or "")[:1] for x in names if names[x] == "z"}
    if len(set(cell.values()) - {""}) == len(cell) > 1:  # z_f and z_i, before the gates f and i
        names |= {x: f"z_{letter}" for x, letter in cell.items()}
    named_turns, deltas = {}, dict[str, str]()
    for group in sorted(groups, key=lambda group: not any(map(_own_stem, group))):
        inside, letter = [x for x in group if turns[x].round], turns[group[0]].letter
        stem = _stem_for(inside, letter, roles, usual)
        is_total = all(x.op in SUMS and {*users[x]} <= {*group} for x in inside[:-1] or inside)
        if not stem or is_total:  # a running total becomes one sum
            continue
        gate = max(_own_stem(y)[:1] for x in inside for y in users[x] or [x])
        # An LSTM has z_f, z_i and so on.
        gate = f"_{gate or len(deltas) + 1}" if group in gates and len(gates) > 1 else ""
        stem += gate if stem == "z" else ""
        kept[stem] += 1
        stem += "′" * (kept[stem] - 1)
        if group in gates and f"delta{gate}" not in deltas.values():
            deltas[stem] = f"delta{gate}"
        for x in group:
            names[x] = name_in_round(stem, letter, turns[x].round)
            named_turns[names[x]] = Turn(stem, letter, turns[x].round)
            if x not in inside and _own_stem(x) not in ("", stem) and str(x.name).isidentifier():
                recording.notes[x] = str(x.name)  # for the line h⁽⁰⁾ = x
    return recording.renamed(names), named_turns, deltas


def _stem_for(family: list[Step], letter: str, roles: Any, usual: dict[Step, str]) -> str:
    """The user's name for a family, or its role. It has none if it needs no lines."""
    own = [stem for stem in map(_own_stem, family) if stem]
    parts = [roles[x] for x in family if roles.get(x)]
    lines = [stem_of(usual[x]) for x in family if x in usual]
    # A name such as p or logits fits only the last layer, and a word is long for a formula.
    is_last = letter == LAYER and len(own) == 1 and re.fullmatch("[ypsYPS]|..+", own[0])
    if is_last or parts and own and re.fullmatch("[a-z]{6,}|state", own[0]):
        own = []
    wishes = own or parts or (lines if 2 * len(lines) > len(family) else [""])
    return max(wishes, key=wishes.count)


def _own_stem(step: Step) -> str:
    """What the user calls a family: h for hs[2], and x for a row of X."""
    stem = "" if step.options.get("is_made_up") else singular(stem_of(step.name))
    return stem.lower() if stem in "XY" and "[" in str(step.name) else stem


def _role(step: Step, users: list[Step], tracked: set[Step]) -> str:
    """z before an activation, and h after it."""
    if any(x.op in PRODUCTS and tracked.issuperset(x.operands) for x in users):
        is_scaled = step.op in ARITHMETIC and sum(x.size > 1 for x in step.operands) < 2
        return "h" if is_elementwise(step) and not is_scaled else ""
    parts = [y for x in step.operands for y in (x.operands if x.op in ARITHMETIC else [x])]
    is_weighted = any(x.op in PRODUCTS or x in tracked and not x.op for x in parts)
    is_affine = step.op in PRODUCTS or step.op is known.add and is_weighted
    is_bent = any(map(is_elementwise, users)) and any(x.op not in ARITHMETIC for x in users)
    return "z" if is_affine and is_bent else ""


def _with_rows_as_givens(recording: Recording) -> Recording:
    """If an input is only read row by row, each row becomes an input, named like X[2]."""
    users, rows, givens = recording.users, {}, dict[Any, Step]()
    for table in recording.program.inputs:
        reads = [x for x in users[table] if x.op is known.index]
        keys = [[k for k in x.args[1:] if k != slice(None)] for x in reads]
        is_by_rows = len(reads) == len(users[table]) > 1
        is_looked_up = table in recording.gradients and keys != [[k] for k in range(len(keys))]
        if is_by_rows and not is_looked_up and all([*map(type, key)] == [int] for key in keys):
            for x, (k,) in zip(users[table], keys):
                x = users[x][0] if [*map(lines_up, users[x])] == [True] else x  # a row as a column
                row, value = symbol(f"{table.name}[{k}]", x.example), recording.value(x)
                rows[x] = givens.setdefault((row.name, value.shape, value.tobytes()), row)
                recording.values[rows[x]] = value
    return recording.rewrite(lambda step, old: rows.get(old))
