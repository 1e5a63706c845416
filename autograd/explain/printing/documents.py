"""A sheet as text, LaTeX and Markdown."""

import itertools
import re
import textwrap
from collections.abc import Callable

from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line, Note, Sheet
from autograd.explain.printing.spelling import code_point, width
from autograd.explain.simplifying.formulas import number_in

WIDTH = 100  # of text
WIDEST_FORMULA = 52  # that the other lines' shapes still line up with
LATEX_WIDTH = 62  # of the right side of an equation, in letters
BREAKS = (" + ", " - ", " − ", " ⊙ ", r" \odot ", r" \, ", r" \cdot ", " / ", " = ", "  for ")
PREAMBLE = r"""\documentclass[fleqn]{article}
\usepackage{amsmath}
\usepackage[margin=2cm]{geometry}
\allowdisplaybreaks\begin{document}"""


def pieces(formula: str) -> list[tuple[int, str]]:
    """The formula in pieces, each with how bad it is to start a new line with it. 0 is best."""
    found, braces, brackets, previous = [(0, "")], 0, "", ""
    for token in re.finditer(r"\\[^a-zA-Z]|.", formula):
        c, at = token[0], token.start()
        is_after_comma = previous + c == ", " and brackets.endswith("(")
        may_break = not braces and "  for " not in formula[:at]  # the rounds of a line stay whole
        if may_break and (formula.startswith(BREAKS, at) or is_after_comma):
            is_between_terms = is_after_comma or formula[at + 1] in "+-−="
            found.append((2 * len(brackets) + (not is_between_terms), ""))
        elif not braces and (previous + c == ")[" or formula.endswith("}(", 0, at)):
            found.append((2 * len(brackets) + 5, ""))
        braces += (c == "{") - (c == "}")
        if not braces and c in ("(", "[", ")", "]"):
            brackets = brackets + c if c in "([" else brackets[:-1]
        found[-1], previous = (found[-1][0], found[-1][1] + c), c
    return found


def wrapped(formula: str, most: int, measure: Callable[[str], int] = width) -> list[str]:
    """The formula in rows. Each row is at least a third full, and ends at the best place."""
    rows, waiting = [], pieces(formula)
    while waiting:
        widths = list(itertools.accumulate(measure(piece) for _, piece in waiting[:most]))
        ends = [i for i in range(2, len(widths)) if most / 3 <= widths[i - 1] <= most]
        best = min(reversed(ends), key=lambda i: waiting[i][0], default=2)
        end = len(waiting) if widths[-1] <= most else best
        rows.append("".join(piece for _, piece in waiting[:end]))
        waiting = waiting[end:]
    return rows


def _latex_width(source: str) -> int:
    """About how many letters wide this is when it is set."""
    source = re.sub(r"\\frac\{\\partial [^{}]*\}", "", source)
    source = re.sub(r"\\(bigg[lr]|math\w+|frac|hat|begin\{\w+\}|end\{\w+\})", "", source)
    return len(re.sub(r"\\[a-zA-Z]+|\\.", "x", re.sub(r"[{}_^]", "", source)))


def _note(note: Note, write: Notation) -> str:
    form = write.either("{}", r"$\displaystyle {}$")
    parts = (x if isinstance(x, str) else form.format(write.formula(x)) for x in note)
    return f"({''.join(parts)})"


def _padded(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def text(sheet: Sheet, write: Notation) -> str:
    """The form that `print` shows."""
    sections = [_section_as_text(title, lines, write) for title, lines in sheet.sections()]
    return "\n\n".join([sheet.cut, *sections] if sheet.cut else sections)


def _section_as_text(title: str, lines: list[Line], write: Notation) -> str:
    """Formulas, shapes and values stand in columns, and notes stand under their formulas."""
    digits, left = len(str(len(lines))), max(width(write(line.left)) for line in lines)
    numbers = (f"{i:>{digits}}. " if title == "Backward" else "" for i in itertools.count(1))
    starts = [f"  {n}{_padded(write(line.left), left)}" for n, line in zip(numbers, lines)]
    widths = [width(start + line.right_side(write)) for start, line in zip(starts, lines)]
    widest = max((n for n in widths if n <= WIDEST_FORMULA), default=0)
    shape_width = max(len(line.shape) for line in lines)
    rows, indent = [title], " " * (width(starts[0]) + 2)
    room = max(WIDTH - len(indent), 60)
    for start, line in zip(starts, lines):
        first, *more = wrapped(line.right_side(write), room - 10)
        rows += [start + first, *(indent + row for row in more)]
        rows[-1] = f"{_padded(rows[-1], widest)}   {line.shape:<{shape_width}}"
        value = write.numbers(line.value) if line.is_small else ""
        if not value or width(rows[-1]) + 2 + len(value) <= WIDTH:
            rows[-1] += f"  {value}"
        else:  # under the formula, with a row for each row of a matrix
            rows += f"{indent[:-1]}= {value}".replace("], [", f"],\n{indent}  [").split("\n")
        for note in line.notes:
            words = textwrap.wrap(_note(note, write), room, subsequent_indent=" ")
            rows += [f"{indent} {row}" for row in words]
    return "\n".join(row.rstrip() for row in rows)


def _value(line: Line, write: Notation) -> str:
    if not line.is_small or number_in(line.right) is not None:
        return ""
    whole = "" if line.left is line.symbol else rf", \quad {write(line.symbol)}"
    return f"{whole} = {write.numbers(line.value)}"


def _line_as_latex(number: str, line: Line, write: Notation) -> str:
    first, *more = wrapped(line.right_side(write), LATEX_WIDTH, _latex_width)
    rows = [f"{number}{write(line.left)} &{first}", *(rf"&\qquad {row}" for row in more)]
    value = _value(line, write)
    if value and line.right and _latex_width((more or [first])[-1] + value) > LATEX_WIDTH:
        rows, value = [*rows, "&"], value.removeprefix(",")
    rows[-1] += rf"{value} \tag*{{{line.shape}}}"  # at the margin, the shape takes no room
    notes = [_note(note, write) for note in line.notes]
    rows += [rf"&\quad \parbox[t]{{11cm}}{{\raggedright\small {note}}}" for note in notes]
    return " \\\\*\n".join(rows)


def latex(sheet: Sheet, write: Notation, standalone: bool) -> str:
    """An align* for each section."""
    parts = [sheet.cut] if sheet.cut else []
    for title, lines in sheet.sections():
        numbers = (rf"{i}. \quad " * (title == "Backward") for i in itertools.count(1))
        body = " \\\\[1ex]\n".join(_line_as_latex(n, x, write) for n, x in zip(numbers, lines))
        parts.append(f"\\subsection*{{{title}}}\n\\begin{{align*}}\n{body}\n\\end{{align*}}")
    source = re.sub(r"[^\x00-\x7f]", lambda c: code_point(c[0]), "\n\n".join(parts))  # for pdflatex
    return f"{PREAMBLE}\n{source}\n\\end{{document}}\n" if standalone else source


def markdown(sheet: Sheet, write: Notation) -> str:
    """A list for each section."""
    rows = [f"\n*{sheet.cut}*"] if sheet.cut else []
    for title, lines in sheet.sections():
        rows.append(f"\n**{title}**\n")
        for i, line in enumerate(lines, 1):
            bullet = f"{i}." if title == "Backward" else "-"
            formula = rf"{line.equation(write)}{_value(line, write)} \qquad \text{{{line.shape}}}"
            notes = "".join(f" {_note(note, write)}" for note in line.notes)
            rows.append(rf"{bullet} $\displaystyle {formula}${notes}")
    return "\n".join(rows).lstrip() + "\n"
