"""Read an answer. An answer is data: it is never run as Python.

The notation that we print is first put into Python's grammar, so that `ast` reads both spellings.
`Xᵀ ∂L/∂z / √d` becomes `_0.t() % _1 / ~_2`: each name of the sheet gets a number, `%` stands
between two factors that were side by side, and `~` is √.
"""

import ast
import itertools
import re

from autograd.explain.marking.evaluating import FUNCTIONS, BadAnswer, Formula, limited
from autograd.explain.printing import handout, spelling
from autograd.explain.simplifying.formulas import is_gradient
from autograd.program.program import Step

LONGEST = 5000  # characters
SIGNS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻−–⊙×&·√{}%~", "0123456789+---***%~()$$")  # $ cannot be parsed
IGNORED = r"\b(np|numpy|math|linalg)\.|\.astype\([\w.]+\)|(?<=log) (?=softmax)|shape=|\sfor \w =.*"
WORDS = [*spelling.GREEK.items(), ("hat", "\u0302"), ("_hat", "\u0302")]  # what to type for a sign
CALL = rf"(?:{'|'.join(FUNCTIONS)}|σ|Σ)(?:_rows|_columns|_axis\d)?\("
# Patterns, and what replaces them. They are applied in this order, once the names have numbers.
# A single = becomes ==, but not after the s of axis or keepdims.
SPELLINGS = {r"\^T\b": "ᵀ", r"\^": "**", "⁻¹": ".inv()", "⁻ᵀ": ".inv()ᵀ", "ᵀ": ".t()"}
SPELLINGS |= {"(⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)": r"**\1 ", r"\|([^|]+)\|": r" abs(\1)", "‖(.+?)‖": r" norm(\1)"}
SPELLINGS |= {r"σ\(": " sigmoid(", r"π|\bpi\b": " 3.141592653589793"}
SPELLINGS |= {r"(?<![\w.])e\b": "exp(1)", "one_hot": "onehot", r"\btr\(": "trace(", r"\b1\[": "["}
SPELLINGS |= {"_rows": "_axis0", "_columns": "_axis1", r"Σ(?=\(|_axis)": " sum", "flatten": "ravel"}
SPELLINGS |= {"≠": "!=", "≥": ">=", "≤": "<=", r"(?<![<>!=s])(?<!s )=+": "==", "newaxis": "None"}
# The place between two factors: a space, or no space as in (a)b and 2(a).
SIDE_BY_SIDE = r"(?<=[\w)\]])\s+(?=[\w(\[~])|(?<=[)\]])(?=[\w(~])|(?<=\d)(?<!axis\d)(?=[(~])"


def read(text: str, name: str, left: Step, symbols: set[Step], folder: handout.Folder) -> Formula:
    """The formula in a text, as the answer for this name. It may use these symbols.

    `left` is its left side, unless the text starts with its own. `folder` knows a handout's loops.
    """
    if not 0 < len(text.strip()) <= LONGEST:
        raise BadAnswer(f"it is empty, or has more than {LONGEST} characters")
    _, letter, now = folder.turn(name)
    # max(x, 0) goes entry by entry, but in np.max(x, 0) and x.max(0) the number is an axis.
    text = re.sub(r"\.(max|min)\(", r".a\1(", text)
    text = re.sub(IGNORED, "", _in_round(text, letter, now) if letter else text)
    sides = re.findall(r"(?s)^([^=<>!(\[]+(?:\(\d+\))?)(\[[\w, ]*\])?\s*=(?!=)(.*)", text)
    _, indices, text = sides[0] if sides else ("", folder.write(left).partition("[")[2], text)
    if re.fullmatch(r"[-+−\d.e\s\[\],]*", text):  # NumPy prints numbers with no commas
        text = re.sub(r"(?<=[\d.\]])\s+(?=[-−]?[\d.\[])", ",", text)
    text, letters = _with_sums_as_calls(text, folder), re.sub("[^a-z]", "", indices)

    # Give the names their numbers. The longest name wins, and x is not the start of x1.
    names, taken = _spellings(symbols, folder), [*letters, *re.findall(r"over\((\w),", text)]
    known = sorted((x for x in names if x in text and x not in taken), key=len, reverse=True)
    own = rf"({'|'.join(map(re.escape, known)) or '(?!)'})(?![a-z\d_\u0302](?<=[A-Za-z\d].))"
    word = rf"{CALL}|{own}|∂\w+/∂\w+|[\d.]+e-?\d+|\.?[A-Za-z_][A-Za-z\d_]*"
    text = re.sub(word, lambda x: f" _{known.index(x[1])}" if x[1] else x[0], text)
    if unknown := re.search(r"∂[\w/∂]*", text):
        raise KeyError(unknown[0])
    used = {f"_{i}": names[x] for i, x in enumerate(known) if re.search(rf" _{i}(?!\d)", text)}

    for pattern, replacement in SPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    source = " ".join(re.sub(SIDE_BY_SIDE, " % ", text.translate(SIGNS)).split())
    return Formula(ast.parse(source, mode="eval").body, used, letters)


def _spellings(symbols: set[Step], folder: handout.Folder) -> dict[str, Step]:
    """Each way to type each symbol: lam, lambda and λ; dW, dL/dW and ∂L/∂W; h⁽²⁾ and h[2]."""
    names, loss = dict[str, Step](), folder.write.name(folder.write.loss)
    for x in sorted((x for x in symbols if x.name), key=lambda x: (not is_gradient(x), x.name)):
        for shown in (x, folder.general(x, handout.OUTSIDE_LOOPS)):  # a handout has δ for ∂L/∂z
            printed = folder.write.name(name := str(shown.name))
            forms = [name, re.sub(r"\^\((\d+)\)|_\{(\d+)\}", r"[\1\2]", name), printed]
            forms += [printed.replace(sign, word) for word, sign in WORDS if sign in printed]
            starts = ["d", f"d{loss}_d", f"d{loss}/d", f"∂{loss}/∂"] if is_gradient(shown) else [""]
            if top := x.options.get("of"):  # a local derivative
                starts = [f"d{top}/d", f"∂{folder.write.name(top)}/∂"]
            names |= {start + form: x for start in starts for form in forms}
    return names


def _in_round(text: str, letter: str, now: int) -> str:
    """In round 3 of l, each of h⁽ˡ⁻¹⁾, h^(l-1), h_{l-1} and h[l-1] becomes h⁽²⁾."""

    def numbered(found: re.Match[str]) -> str:
        number = now + int((found["offset"] or "0").translate(SIGNS).replace(" ", ""))
        index = f"^({number})" if letter == "l" else f"_{{{found['gate'] or ''}{number}}}"
        return spelling.text_name(f"x{index}")[1:]

    inside = rf"(?P<gate>\w+,)?[{letter}ˡ] *(?P<offset>[-+−⁺⁻] *[\d¹²³])?"
    return re.sub(rf"(\^\(|⁽|_\{{|\[){inside}[)⁾}}\]]|_{letter}(?![a-z\d])", numbered, text)


def _with_sums_as_calls(text: str, folder: handout.Folder) -> str:
    """Σ_j reaches to the next + or −. A sum over the rounds of a loop is written out."""
    for sign in reversed([*re.finditer(r"Σ_(?:\{(\d+)≤)?([a-z])(?:≤(\d+)\}|\b)", text)]):
        (first, letter, last), rest = sign.groups(), text[sign.end() :] + ")"
        depths = itertools.accumulate((c in "([{") - (c in ")]}") for c in rest)
        term = rest[: next((i for i, depth in enumerate(depths) if depth < (rest[i] in "+-−")), 0)]
        final = max((x.round for x in folder.turns.values() if x.letter == letter), default=0)
        rounds = range(int(first or 1), min(int(last or final), final) + 1)
        terms = [_in_round(term, letter, k) for k in rounds] or [f"over({letter}, {term})"]
        text = f"{text[: sign.start()]} ({' + '.join(terms)}){rest[len(term) : -1]}"
        limited(len(text), most=10 * LONGEST)
    return text
