"""Name the values of a handout by their rounds: W⁽²⁾ in a layer, and h_2 over time."""

import re
from collections import Counter
from dataclasses import replace

from autograd.explain.recording import loops
from autograd.explain.recording.loops import PRODUCTS, SUMS, Turn, stem_of
from autograd.explain.recording.names import choose_lines, choose_names, singular, users_of
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying.formulas import is_elementwise, symbol
from autograd.ops import known
from autograd.program.program import Step

AFFINE = (*PRODUCTS, known.add)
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
    roles = {x: _role(x, users[x], tracked) for x in recording.program.steps if x in tracked}
    usual = choose_names(recording, [*recording.program.inputs, *choose_lines(recording, True)], ())
    groups = [g for g in loops.families(turns) if len({turns[x].round for x in g}) == len(g)]
    gates = [g for g in groups if "z" in map(roles.get, g) and turns[g[0]].letter != loops.EXAMPLE]
    gates = gates[:1] if gates and turns[gates[0][0]].letter == loops.LAYER else gates
    taken = Counter(x.name for x in set(usual).difference(*groups))
    names, named_turns, deltas = {}, {}, dict[str, str]()
    for group in sorted(groups, key=lambda group: not any(map(_own_stem, group))):
        inside, letter = [x for x in group if turns[x].round], turns[group[0]].letter
        own = [stem for stem in map(_own_stem, inside) if stem]
        usual_letters = [roles[x] for x in inside if roles.get(x)]
        # A name such as p or logits fits only the last layer, and a word is long for a formula.
        is_last = (
            letter == loops.LAYER and len(own) == 1 and (len(own[0]) > 1 or own[0] in "ypsYPS")
        )
        if is_last or usual_letters and own and re.fullmatch("[a-z]{6,}|state", own[0]):
            own = []
        wishes = own or usual_letters
        lines = [stem_of(usual[x]) for x in inside if x in usual]
        is_running_total = all(
            x.op in SUMS and [y.op for y in users[x]] in ([known.add], [known.subtract])
            for x in inside[:-1] or inside
        )
        if is_running_total or not (wishes or 2 * len(lines) > len(inside)):
            continue
        stem, subscript = max(wishes or lines, key=(wishes or lines).count), ""
        if group in gates and len(gates) > 1:  # each gate of an LSTM has its own z and δ
            subscript = f"_{max(_own_stem(users[x][0])[:1] for x in inside) or len(deltas) + 1}"
        stem += "" if own else subscript
        taken[stem] += 1
        stem += "′" * (taken[stem] - 1)
        if group in gates and f"delta{subscript}" not in deltas.values():
            deltas[stem] = f"delta{subscript}"
        for x in group:
            names[x] = name_in_round(stem, letter, turns[x].round)
            named_turns[names[x]] = Turn(stem, letter, turns[x].round)
            if (
                x not in inside
                and not x.op
                and _own_stem(x) not in ("", stem)
                and "[" not in str(x.name)
            ):
                recording.notes[x] = str(x.name)  # for the line h⁽⁰⁾ = x
    for x, role in roles.items():  # outside loops, the z of a gate f is z_f
        if role and not (
            x.name or x in names or any(y.name == role for y in usual if y not in names)
        ):
            is_gate = role == "z" and len(gate := _own_stem(users[x][0])) == 1
            names[x] = f"z_{gate}" if is_gate and [*roles.values()].count("z") > 2 else role
    renamed = recording.rewrite(lambda x, old: replace(x, name=names[old]) if old in names else x)
    return renamed, named_turns, deltas


def _own_stem(step: Step) -> str:
    """What the user calls a family: h for hs[2], and x for a row of X."""
    stem = "" if step.options.get("is_made_up") else singular(stem_of(step.name))
    return stem.lower() if stem in "XY" and "[" in str(step.name) else stem


def _role(step: Step, users: list[Step], tracked: set[Step]) -> str:
    """z before an activation, and h after it."""
    uses = {x.op for x in users}
    terms = step.operands if step.op is known.add else [step]
    parts = [y for x in terms for y in (x.operands if x.op in (known.multiply, known.add) else [x])]
    is_affine = (
        any(x.op in PRODUCTS or x in tracked and not x.op for x in parts) and step.op in AFFINE
    )
    is_bent = any(map(is_elementwise, users)) and not uses <= {
        *SUMS,
        known.multiply,
        known.divide,
        known.negative,
    }
    if is_affine and is_bent and uses.isdisjoint(PRODUCTS):
        return "z"
    is_weighted = any(x.op in PRODUCTS and tracked.issuperset(x.operands) for x in users)
    return "h" if is_elementwise(step) and step.op is not known.negative and is_weighted else ""


def _with_rows_as_givens(recording: Recording) -> Recording:
    """If an input is only read row by row, each row becomes an input, named like X[2]."""
    users, rows = users_of(recording), {}
    for table in recording.program.inputs:
        keys = [
            [k for k in x.args[1:] if k != slice(None)] for x in users[table] if x.op is known.index
        ]
        is_by_rows = [[*map(type, key)] for key in keys] == [[int]] * len(users[table]) and len(
            keys
        ) > 1
        if is_by_rows and (
            table not in recording.gradients or keys == [[k] for k in range(len(keys))]
        ):
            givens: dict[int, Step] = {}
            for x, (k,) in zip(users[table], keys):
                rows[x] = givens.setdefault(k, symbol(f"{table.name}[{k}]", x.example))
                recording.values[rows[x]] = recording.value(x)
    return recording.rewrite(lambda step, old: rows.get(old))
