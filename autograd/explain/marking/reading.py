"""Read an answer, and find its numbers. An answer is data: it is never run as Python.

The notation that we print is first put into Python's grammar, so that `ast` reads both spellings.
`Xᵀ ∂L/∂z / √d` becomes `_0.t() % _1 / ~_2`: each name of the sheet gets a number, `%` stands
between two factors that were side by side, and `~` is √.
"""

import ast
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from autograd.explain.marking.evaluating import FUNCTIONS, BadAnswer, Evaluator
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.spelling import GREEK
from autograd.explain.simplifying.formulas import is_gradient, squeezed
from autograd.program.program import Step
from autograd.support.arrays import Array

# A tree, the symbols that it uses, and the letters of its left side, as in W[i, j].
Formula = tuple[ast.expr, dict[str, Step], str]

LONGEST = 5000  # characters
SIGNS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−⊙×&·√{}%~", "0123456789--***%~()$$")  # $ cannot be parsed
CALL = rf"(?:{'|'.join(FUNCTIONS)}|σ|Σ)(?:_rows|_columns|_axis\d)?\("
# Patterns, and what replaces them. They are applied in this order, once the names have numbers.
# A single = becomes ==, but not after the s of axis or keepdims.
SPELLINGS = {r"\^T\b": "ᵀ", r"\^": "**", "⁻¹": ".inv()", "⁻ᵀ": ".inv()ᵀ", "ᵀ": ".t()"}
SPELLINGS |= {"(⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)": r"**\1 ", r"\|([^|]+)\|": r" abs(\1)", "‖(.+?)‖": r" norm(\1)"}
SPELLINGS |= {r"σ\(": " sigmoid(", r"\bmax(?=\(0,)": "maximum", r"π|\bpi\b": f" {np.pi}"}
SPELLINGS |= {r"_rows\(": "_axis0(", r"_columns\(": "_axis1(", r"Σ(?=\(|_axis)": " sum"}
SPELLINGS |= {"≠": "!=", "≥": ">=", "≤": "<=", r"(?<![<>!=s])(?<!s )=+": "==", "newaxis": "None"}
# The place between two factors: a space, or no space as in (a)b and 2(a).
SIDE_BY_SIDE = r"(?<=[\w)\]])\s+(?=[\w(\[~])|(?<=[)\]])(?=[\w(~])|(?<=\d)(?<!axis\d)(?=[(~])"


def spellings(symbols: Iterable[Step], write: Notation) -> dict[str, Step]:
    """Each way to type each symbol: lam, lambda and λ; dW, dL/dW and ∂L/∂W."""
    names: dict[str, Step] = {}
    for x in sorted((x for x in symbols if x.name), key=is_gradient, reverse=True):
        printed = write.name(str(x.name))
        forms = [x.name, printed, *(word for word in GREEK if GREEK[word] == printed)]
        forms += [printed.replace("\u0302", hat) for hat in ("hat", "_hat")]
        starts = ["d", f"d{write.loss}/d", f"∂{write.loss}/∂"] if is_gradient(x) else [""]
        names |= {f"{start}{form}": x for start in starts for form in forms} | {write(x): x}
    return names


def read(text: str, names: dict[str, Step], left: str) -> Formula:
    """The formula in a text. `left` is its left side, unless the text starts with its own."""
    if not 0 < len(text.strip()) <= LONGEST:
        raise BadAnswer(f"it is empty, or has more than {LONGEST} characters")
    sides = re.findall(r"(?s)^([^=<>!(\[]+)(\[[\w, ]*\])?\s*=(?!=)(.*)", text)
    _, indices, text = sides[0] if sides else ("", left.partition("[")[2], text)
    own = letters = re.sub("[^a-z]", "", indices)
    text = re.sub(r"\b(np|numpy|math|linalg)\.|\.astype\(float\)|(?<=log) (?=softmax)", "", text)
    if re.fullmatch(r"[-+−\d.e\s\[\],]*", text):  # NumPy prints numbers with no commas
        text = re.sub(r"(?<=[\d.\]])\s+(?=[-−]?[\d.\[])", ",", text)

    # Give the names their numbers. The longest name wins, and x is not the start of x1.
    letters += "".join(re.findall(r"Σ_([a-z])\b", text))
    known = sorted((x for x in names if x in text and x not in [*letters]), key=len, reverse=True)
    name = rf"({'|'.join(map(re.escape, known)) or '(?!)'})(?![a-z\d_\u0302](?<=[A-Za-z\d].))"
    word = rf"{CALL}|Σ_[a-z]\b|{name}|∂\w+/∂\w+|[\d.]+e-?\d+|\.?[A-Za-z_][A-Za-z\d_]*"
    text = re.sub(word, lambda x: f" _{known.index(x[1])}" if x[1] else x[0], text)
    if unknown := re.search(r"∂[\w/∂]*", text):
        raise KeyError(unknown[0])
    used = {f"_{i}": names[x] for i, x in enumerate(known) if re.search(rf" _{i}(?!\d)", text)}

    for pattern, replacement in SPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    text = text.translate(SIGNS)
    for sign in reversed([*re.finditer(r"Σ_([a-z])\b", text)]):  # it reaches to the next + or −
        rest = text[sign.end() :] + ")"
        depths = itertools.accumulate((c in "([") - (c in ")]") for c in rest)
        end = next((i for i, d in enumerate(depths) if d < (rest[i] in "+-")), 0)
        text = f"{text[: sign.start()]} over({sign[1]}, {rest[:end]}){rest[end:-1]}"
    source = " ".join(re.sub(SIDE_BY_SIDE, " % ", text).split())
    return ast.parse(source, mode="eval").body, used, own


def numbers_at(
    points: list[dict[Step, Array]], formula: Formula, own: Step, steps: list[Step]
) -> list[Array]:
    """The values of a formula for the gradient `own`. `steps` are those of the forward pass."""
    (tree, used, letters), shape = formula, own.shape
    evaluate = Evaluator(sum(x.size for x in used.values()))
    words = set(re.findall(r"\w+", ast.unparse(tree)))

    def at(point: dict[Step, Array]) -> Array:
        values = {name: point[x] + 0 for name, x in used.items()}  # copies: exp(a, b) writes to b
        if words.intersection(letters):
            places = (dict(zip(letters, x), letters=True) for x in np.ndindex(squeezed(shape)))
            return np.array([evaluate(values | x, tree) for x in places], float).reshape(shape)
        value = np.array(evaluate(values, tree), float)
        is_same = value.ndim != len(shape) and squeezed(value.shape) == squeezed(shape)
        with suppress(ValueError):
            return value.reshape(shape) if is_same else np.broadcast_to(value, shape)
        return value

    # Where the notation can be read in several ways, take the way that comes nearest.
    misses, is_open = {(shape, True): np.inf}, re.search("one|I|_axis", " ".join(words))
    shapes = dict.fromkeys(x.shape for x in [own, *points[0], *steps] if is_open)
    for evaluate.reading in itertools.product(shapes, (True, False)):
        with suppress(ValueError, IndexError):
            misses[evaluate.reading] = np.abs(at(points[-1]) - points[-1][own]).max()
    evaluate.reading = min(misses, key=misses.__getitem__)
    return list(map(at, points))
