"""How names and numbers are written, in text and in LaTeX. A user's text always stays text."""

import math
import re
import unicodedata

GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho
sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
GREEK = dict(zip(GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"))
COMMANDS = GREEK | {"varepsilon": "ε", "backslash": "\\", "wedge": "^", "sim": "~", "leq": "≤"}
GREEK |= dict.fromkeys(["lam", "lmbda", "lambd", "lambda_"], "λ") | {"eps": "ε"}
ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
ESCAPES = {c: f"\\{command} " for command, c in COMMANDS.items()}
ESCAPES |= {c: "\\" + c for c in "#$%&_{} "} | {"→": r"{\to}", "−": "{-}", "′": "'"}
# In braces, a sign is neither spaced as an operator nor read as markup.
ESCAPES |= {c: f"{{{c}}}" for c in "<>=+-*/|,.:;!?()[]@'"}
# A letter, then perhaps an accent and a subscript: gamma, xhat, y_hat, W_h, b1, mu_2.
MATH_NAME = re.compile(
    rf"(?P<letter>{'|'.join(GREEK)}|[^\W\d_])(?:_?(?P<accent>hat|bar|tilde))?"
    r"(?P<subscript>[0-9]+|_[^\W_]+)?"
)
WEIGHT_NAME = re.compile(r"[A-Z][a-z]{1,2}[0-9]*|b[fghiqkvoxyz][0-9]*")  # Wq, Wxh, bh
# A name, then a subscript and a superscript as LaTeX has them: net_h1, h_{t-1}, W^{(1)}, W^[1].
SCRIPTS = re.compile(r"(\w+?′*)(?:_([^\W_]{1,2})|_\{([\w,+−′-]+)\})?(?:\^\{?([\w()[\]+−-]+)\}?)?")
SUPERSCRIPTS = str.maketrans("0123456789−-+()ijklnLt", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁺⁽⁾ⁱʲᵏˡⁿᴸᵗ")


def printable(text: str) -> str:
    """The text with an escape for each character that cannot be printed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def width(text: str) -> int:
    """How many columns the text takes. An accent takes none."""
    return sum(not unicodedata.combining(c) for c in text)


def text_name(name: str) -> str:
    """A name with Greek letters, accents and superscripts."""
    if parts := MATH_NAME.fullmatch(name):
        letter, accent, subscript = parts.groups("")
        return GREEK.get(letter, letter) + ACCENTS.get(accent, "") + subscript
    if (parts := SCRIPTS.fullmatch(name)) and parts[1] != name:
        below, above = parts[2] or parts[3] or "", parts[4] or ""
        below = below and (f"_{below}" if below.isalnum() else f"_{{{below}}}")
        is_raised = all(ord(c) in SUPERSCRIPTS for c in above)
        above = above.translate(SUPERSCRIPTS) if is_raised else f"^{above}"
        return text_name(parts[1]) + below + above
    return printable(name)


def latex_name(name: str) -> str:
    """A name as LaTeX maths."""
    if parts := MATH_NAME.fullmatch(name):
        letter, accent, subscript = parts.groups("")
        stem = latex_words(GREEK.get(letter, letter))
        stem = rf"\{accent}{{{stem}}}" if accent else stem
    elif WEIGHT_NAME.fullmatch(name):
        stem, subscript = name[0], name[1:]
    elif (parts := SCRIPTS.fullmatch(name)) and parts[1] != name:
        stem, _, own = latex_name(parts[1]).partition("_{")  # Wq and h1 have a subscript already
        below = ",".join(filter(None, [own[:-1], latex_words(parts[2] or parts[3] or "")]))
        stem = f"{stem}_{{{below}}}" if below else stem
        return f"{stem}^{{{latex_words(parts[4])}}}" if parts[4] else stem
    elif numbered := re.fullmatch(r"([^\W\d]+?)_?([0-9]+)", name):
        stem, subscript = latex_word(numbered[1]), numbered[2]
    else:
        return latex_word(name)
    below = subscript.lstrip("_")  # in an LSTM's W_xi, xi is no Greek letter
    return f"{stem}_{{{latex_words((GREEK | {'xi': 'xi'}).get(below, below))}}}" if below else stem


def latex_word(text: str) -> str:
    """Upright letters, so that a long name does not read as a product of its letters."""
    return rf"\mathrm{{{latex_words(text)}}}"


def latex_words(text: str) -> str:
    """Any text as LaTeX maths that shows it and does nothing else."""
    return "".join(ESCAPES.get(c, c if c.isalnum() else code_point(c)) for c in printable(text))


def code_point(c: str) -> str:
    """A character that LaTeX cannot set, as its number."""
    return rf"\mathrm{{U{{+}}{ord(c):04X}}}"


def numeral(value: float, digits: int, latex: bool) -> str:
    """A number with so many digits."""
    text = f"{value + 0.0:.{digits}g}"
    if not latex:
        return text
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text).removeprefix(r"1 \cdot ")
    return text.replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}")


def digits_in_formula(value: float) -> int:
    """7, or more where 7 would show a number such as 1.00000001 as a round one."""
    short = float(f"{value:.7g}")
    is_misleading = short == float(f"{value:.5g}") and not math.isclose(short, value, rel_tol=1e-14)
    return 15 if is_misleading else 7
