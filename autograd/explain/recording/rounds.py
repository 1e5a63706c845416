"""Name the values of a handout by their rounds: W⁽²⁾ in a layer, and h_2 over time."""

import re
from collections import Counter
from typing import Any

from autograd.explain.recording import loops
from autograd.explain.recording.loops import PRODUCTS, SUMS, Turn, stem_of
from autograd.explain.recording.names import choose_lines, choose_names, singular, users_of
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import is_elementwise, symbol
from autograd.ops import known
from autograd.program.program import Step

ARITHMETIC = (*SUMS, known.multiply, known.divide, known.negative)
MOST_ROUNDS = 128  # a longer sum would nest too deeply for Python


def name_in_round(stem: str, letter: str, index: int | str) -> str:
    """The name with its round, as `spelling` reads it."""
    if letter == loops.LAYER:
        return f"{stem}^({index})"
    first, *subscript = re.split("_(?!hat|bar|tilde)", stem, maxsplit=1)
    return f"{first}_{{{','.join([*subscript, str(index)])}}}"


def with_rounds_named(recording: Recording) -> tuple[Recording, dict[str, Turn], dict[str, str]]:
    """The recording with new names, the turn of each name, and the δ of each stem that has one."""
    recording = _with_rows_as_givens(recording)
    turns, users, tracked = loops.find_loops(recording), users_of(recording), recording.tracked()
    if any(turn.round > MOST_ROUNDS for turn in turns.values()):
        raise ValueError(f"a handout follows a loop for up to {MOST_ROUNDS} rounds: run fewer")
    if recording.is_loss:
        turns.pop(recording.result, None)
    roles = {x: _role(x, users[x], tracked) for x in tracked}
    usual = choose_names(recording, [*recording.program.inputs, *choose_lines(recording, True)], ())
    groups = [g for g in loops.families(turns) if len({turns[x].round for x in g}) == len(g)]
    gates = [g for g in groups if "z" in map(roles.get, g) and turns[g[0]].letter != loops.EXAMPLE]
    gates = gates[:1] if gates and turns[gates[0][0]].letter == loops.LAYER else gates
    kept = Counter(x.name for x in set(usual).difference(*groups))
    names = {x: role for x, role in roles.items() if role and not (x.name or kept[role])}
    named_turns, deltas = {}, dict[str, str]()
    for group in sorted(groups, key=lambda group: not any(map(_own_stem, group))):
        inside, letter = [x for x in group if turns[x].round], turns[group[0]].letter
        stem = _stem_for(inside, letter, roles, usual)
        if not stem or all(_is_partial_sum(x, users[x]) for x in inside[:-1] or inside):
            continue
        gate = "_" + (max(_own_stem(y)[:1] for x in inside for y in users[x] or [x]) or "z")
        gate = gate if group in gates and len(gates) > 1 else ""  # an LSTM has z_f, z_i and so on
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
    is_last = letter == loops.LAYER and len(own) == 1 and re.fullmatch("[ypsYPS]|..+", own[0])
    if is_last or parts and own and re.fullmatch("[a-z]{6,}|state", own[0]):
        own = []
    wishes = own or parts or (lines if 2 * len(lines) > len(family) else [""])
    return max(wishes, key=wishes.count)


def _is_partial_sum(step: Step, users: list[Step]) -> bool:
    return step.op in SUMS and len(users) == 1 and users[0].op in SUMS


def _own_stem(step: Step) -> str:
    """What the user calls a family: h for hs[2], and x for a row of X."""
    stem = "" if step.options.get("is_made_up") else singular(stem_of(step.name))
    return stem.lower() if stem in "XY" and "[" in str(step.name) else stem


def _role(step: Step, users: list[Step], tracked: set[Step]) -> str:
    """z before an activation, and h after it."""
    if any(x.op in PRODUCTS and tracked.issuperset(x.operands) for x in users):
        return "h" if is_elementwise(step) and step.op is not known.negative else ""
    parts = [y for x in step.operands for y in (x.operands if x.op in ARITHMETIC else [x])]
    is_weighted = any(x.op in PRODUCTS or x in tracked and not x.op for x in parts)
    is_affine = step.op in PRODUCTS or step.op is known.add and is_weighted
    is_bent = any(map(is_elementwise, users)) and any(x.op not in ARITHMETIC for x in users)
    return "z" if is_affine and is_bent else ""


def _with_rows_as_givens(recording: Recording) -> Recording:
    """If an input is only read row by row, each row becomes an input, named like X[2]."""
    users, rows = users_of(recording), {}
    for table in recording.program.inputs:
        reads = [x for x in users[table] if x.op is known.index]
        keys = [[k for k in x.args[1:] if k != slice(None)] for x in reads]
        is_by_rows = len(reads) == len(users[table]) > 1
        is_looked_up = table in recording.gradients and keys != [[k] for k in range(len(keys))]
        if is_by_rows and not is_looked_up and all([*map(type, key)] == [int] for key in keys):
            givens: dict[int, Step] = {}
            for x, (k,) in zip(users[table], keys):
                rows[x] = givens.setdefault(k, symbol(f"{table.name}[{k}]", x.example))
                recording.values[rows[x]] = recording.value(x)
    return recording.rewrite(lambda step, old: rows.get(old))
