import re
from dataclasses import replace

import numpy as np

import autograd as ag
import nn
from autograd import Tensor, explain, primitive
from autograd.explain.simplifying.indices import OUTSIDE
from tests.cases.operations import assert_all_close, backward_gradients
from tests.explain.reader import in_round, read_sheet, value_of

AWKWARD = [
    "<script>alert(1)</script>",
    r"\input{x} $&%#_^~",
    'a" ]; \\N &amp;',
    "x\nimport os",
    "θ_1",
    "中",
    "class",
    "np",
    "{{graph}}#0",
]


def leaf(data, name=None):
    return Tensor(data, requires_grad=True, name=name)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def loss_of(f, args):
    return f(*(leaf(x, f"x{i}") for i, x in enumerate(args)))


def formulas(derivation, section=None):
    """The equations of the text form, without shapes, values and notes."""
    blocks = [x for x in str(derivation).split("\n\n") if x.startswith(section or "")]
    rows = [re.sub(r"^\s*(\d+\. )?", "", row) for x in blocks for row in x.splitlines()]
    rows = [row for row in rows if " = " in row and not row.startswith("(")]
    return [re.sub(" +=", " =", re.split(r"   (\(|scalar)", row)[0].strip()) for row in rows]


def run(source):
    namespace = {}
    exec(source, namespace)
    return namespace["value_and_grad"]


def network():
    shapes = {"W0": (3, 2), "b0": (3,), "W1": (3, 3), "b1": (3,)}
    rng = np.random.default_rng(0)
    W0, b0, W1, b1 = (leaf(rng.normal(size=size), name) for name, size in shapes.items())
    a = (W0 @ Tensor([1.0, 2.0], name="x") + b0).named("a")
    h = ag.sigmoid(a).named("h")
    return nn.cross_entropy((W1 @ h + b1).named("s"), 1)


def awkward_loss():
    strange = primitive(
        AWKWARD[0] + AWKWARD[1], lambda x, **k: np.sin(x), lambda g, out, x, **k: g * np.cos(x)
    )
    return sum(strange(leaf(1.0, name), note=name) for name in AWKWARD).named(AWKWARD[2] + "L")


def assert_true(derivation, other=None):
    """Each printed formula gives the engine's numbers: on its own data, or on the other's."""
    sheet, write = derivation._sheet, derivation._text
    reference = (other or derivation)._sheet
    lines = [*reference.given, *reference.forward, *reference.backward]
    numbers = {write(line.symbol): line.value for line in lines}
    text = str(derivation)
    names = read_sheet(derivation, text, numbers)
    found = [(line, names[write(line.symbol)]) for line in [*sheet.forward, *sheet.backward]]
    more = sheet.closed + formulas_in_notes([] if other else [*sheet.backward, *sheet.closed])
    for line, value in found + [(line, value_of(line, write, names)) for line in more]:
        expected = numbers[write(line.symbol)]
        is_defined = np.isfinite(expected)
        np.testing.assert_allclose(
            value[is_defined],
            expected[is_defined],
            rtol=1e-5,  # a number in a formula has 7 digits
            atol=1e-6,
            err_msg=f"{line.equation(write)} in\n{text}",
        )


def rounds_of(line):
    """The rounds that a line says it is for, each as the names that its letter needs."""
    if not line.rounds:
        return [{}]
    letter, listed = line.rounds.split(" = ")
    numbers = [int(n) for n in re.findall(r"\d+", listed)]
    step = 1 if numbers[0] < numbers[-1] else -1
    every = range(numbers[0], numbers[-1] + step, step) if "…" in listed else numbers
    return [{f"round {letter}": n} for n in every]


def assert_handout_is_true(handout):
    """Each line gives the engine's numbers in every round, from what the handout itself defines."""
    write, text, folder = handout._text, str(handout), handout._folder
    engine = {write(x): value for x, value in handout._working.values.items()}
    deltas = dict(re.findall(r"\((δ\S*) is (\S+)\)", text))
    names = {n: np.asarray(int(x)) for n, x in re.findall(r"\((\w+) is (\d+), the", text)}
    to_check = []
    for title, lines in handout._sheet.sections():
        for line in lines:
            left = write(line.left.args[0] if line.left.op else line.left)
            for now, member in zip(rounds_of(line), line.members or [line], strict=True):
                turn = folder.turn(member.name)
                name, at = in_round(left, now), {f"round {turn.letter}": turn.round}
                meanings = {in_round(x, at): in_round(y, at) for x, y in deltas.items()}
                assert name not in names or title == "In closed form", f"{name} twice in\n{text}"
                names[name] = engine[meanings.get(name, name)]
                names[f"last {turn.letter}"] = max(turn.round, names.get(f"last {turn.letter}", 0))
                own = folder.line(member, turn) if line.members else line  # it has its own shapes
                assert own.equation(write) == replace(line, rounds="").equation(write)
                if title != "Given":
                    to_check.append(
                        (replace(own, notes=[OUTSIDE] * (OUTSIDE[0] in text)), now, name)
                    )
    for line, now, name in to_check:
        message = f"{name} in\n{text}"
        found = value_of(line, write, names | now)
        np.testing.assert_allclose(found, names[name], rtol=1e-5, atol=1e-6, err_msg=message)


def formulas_in_notes(lines):
    """A note such as "here there are no ties, so this is ..." gives the line in another form."""
    parts = ((line, x) for line in lines for note in line.notes if " = " not in note for x in note)
    return [replace(line, right=x) for line, x in parts if getattr(x, "op", None)]


def assert_code_equals_backward(f, args):
    d = explain(loss_of(f, args))
    source = d.numpy()
    assert "autograd" not in source
    leaves = {name: x for name, x in d.leaves.items() if re.fullmatch(r"x\d", name)}
    value, found = run(source)(**leaves)
    expected = {f"x{i}": g for i, g in enumerate(backward_gradients(f, args))}
    assert_all_close([value, *found.values()], [f(*args), *(expected[name] for name in found)])
    assert not any(expected[name].any() for name in expected.keys() - found.keys())
    return d
