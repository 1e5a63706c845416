"""A sheet as text, LaTeX and Markdown."""

import itertools
import re
import textwrap

from autograd.explain.formulas import number_in
from autograd.explain.notation import Notation
from autograd.explain.sheet import Line, Note, Sheet
from autograd.explain.spelling import code_point, width

WIDTH = 100  # of text
WIDEST_FORMULA = 52  # that the other lines' shapes still line up with
LATEX_WIDTH = 62  # of the right side of an equation, in letters
BREAKS = (" + ", " - ", " − ", " ⊙ ", r" \odot ", r" \, ", r" \cdot ", " / ", " = ")


def pieces(formula: str) -> list[tuple[int, str]]:
    """The formula in pieces, each with how bad it is to start a new line with it. 0 is best."""
    found, braces, brackets = [(0, "")], 0, ""
    for token in re.finditer(r"\\[^a-zA-Z]|.", formula):
        c, at = token[0], token.start()
        is_after_comma = at > 0 and formula.startswith(", ", at - 1) and brackets.endswith("(")
        if not braces and (formula.startswith(BREAKS, at) or is_after_comma):
            is_between_terms = is_after_comma or formula[at + 1] in "+-−="
            found.append((2 * len(brackets) + (not is_between_terms), ""))
        elif (
            not braces and at > 1 and (formula[at - 1] + c == ")[" or formula[at - 2 : at] == "}(")
        ):
            found.append((2 * len(brackets) + 5, ""))
        braces += (c == "{") - (c == "}")
        if not braces and c in ("(", "[", ")", "]"):
            brackets = brackets + c if c in "([" else brackets[:-1]
        found[-1] = found[-1][0], found[-1][1] + c
    return found


def _wrapped(formula: str, most: int, is_latex: bool) -> list[str]:
    measure = _latex_width if is_latex else width
    rows, waiting = [], pieces(formula)
    while waiting:
        widths = list(itertools.accumulate(measure(piece) for _, piece in waiting[:most]))
        ends = [i for i in range(2, len(widths)) if most / 3 <= widths[i - 1] <= most]
        end = min(ends[::-1] or [2], key=lambda i: waiting[i][0] if i < len(waiting) else 0)
        end = len(waiting) if widths[-1] <= most else end
        rows.append("".join(piece for _, piece in waiting[:end]))
        waiting = waiting[end:]
    return rows


def _latex_width(source: str) -> int:
    """About how many letters wide this is when it is set."""
    source = re.sub(r"\\frac\{\\partial [^{}]*\}", "", source)
    source = re.sub(r"\\(bigg[lr]|math\w+|frac|hat|begin\{\w+\}|end\{\w+\})", "", source)
    return len(re.sub(r"\\[a-zA-Z]+|\\.", "x", re.sub(r"[{}_^]", "", source)))


def note_text(note: Note, write: Notation, around: str = "") -> str:
    return "".join(x if isinstance(x, str) else around + write.formula(x) + around for x in note)


def _padded(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def text(sheet: Sheet, write: Notation) -> str:
    blocks = [sheet.cut] if sheet.cut else []
    for title, lines in sheet.sections():
        digits = len(str(len(lines)))
        numbers = [f"{i:>{digits}}. " * (title == "Backward") for i in range(1, len(lines) + 1)]
        left = max(width(write(line.left)) for line in lines)
        starts = [f"  {n}{_padded(write(line.left), left)}" for n, line in zip(numbers, lines)]
        formulas = [start + line.right_side(write) for start, line in zip(starts, lines)]
        widest = max((width(f) for f in formulas if width(f) <= WIDEST_FORMULA), default=0)
        shape_width = max(len(line.shape) for line in lines)
        indent = " " * (len(numbers[0]) + left + 4)
        rows = [title]
        for start, line in zip(starts, lines):
            first, *more = _wrapped(
                line.right_side(write), max(WIDTH - len(indent) - 10, 50), False
            )
            *earlier, formula = [start + first, *(indent + row for row in more)]
            row = f"{_padded(formula, widest)}   {line.shape:<{shape_width}}"
            value = write.numbers(line.value) if line.is_small else ""
            fits = width(row) + 2 + len(value) <= WIDTH or not value
            rows += earlier + ([f"{row}  {value}"] if fits else [row, f"{indent[:-1]}= {value}"])
            for note in line.notes:
                words = textwrap.wrap(
                    f"({note_text(note, write)})", max(WIDTH + 4 - len(indent), 50)
                )
                rows += [f"{indent} {' ' * (i > 0)}{row}" for i, row in enumerate(words)]
        blocks.append("\n".join(row.rstrip() for row in rows))
    return "\n\n".join(blocks)


def _value(line: Line, write: Notation) -> str:
    if not line.is_small or number_in(line.right) is not None:
        return ""
    whole = "" if line.left is line.symbol else rf", \quad {write(line.symbol)}"
    return f"{whole} = {write.numbers(line.value)}"


def latex(sheet: Sheet, write: Notation, standalone: bool) -> str:
    parts = [sheet.cut] if sheet.cut else []
    for title, lines in sheet.sections():
        rows = []
        for i, line in enumerate(lines, 1):
            number = rf"{i}. \quad " * (title == "Backward")
            value = _value(line, write)
            first, *more = _wrapped(line.right_side(write), LATEX_WIDTH, True)
            parts_of_row = [
                f"{number}{write(line.left)} &{first}",
                *(rf"&\qquad {r}" for r in more),
            ]
            if _latex_width((more or [first])[-1] + value) > LATEX_WIDTH and line.right:
                parts_of_row += ["&" + value.removeprefix(",")] * bool(value)
            else:
                parts_of_row[-1] += value
            # \tag puts the shape at the margin, where it takes no room from the other rows.
            parts_of_row[-1] += rf" \tag*{{{line.shape}}}"
            notes = [note_text(note, write, "$") for note in line.notes]
            parts_of_row += [rf"&\quad \parbox[t]{{11cm}}{{\raggedright {note}}}" for note in notes]
            rows.append(" \\\\*\n".join(parts_of_row))
        body = " \\\\[1ex]\n".join(rows)
        parts.append(f"\\subsection*{{{title}}}\n\\begin{{align*}}\n{body}\n\\end{{align*}}")
    source = "\n\n".join(parts)
    if standalone:
        preamble = [
            "\\documentclass[fleqn]{article}",
            "\\usepackage{amsmath}",
            "\\usepackage[margin=2cm]{geometry}",
            "\\allowdisplaybreaks",
        ]
        source = "\n".join([*preamble, "\\begin{document}", source, "\\end{document}", ""])
    return re.sub(r"[^\x00-\x7f]", lambda c: code_point(c[0]), source)  # pdflatex has no others


def markdown(sheet: Sheet, write: Notation) -> str:
    parts = [f"*{sheet.cut}*"] if sheet.cut else []
    for title, lines in sheet.sections():
        items = []
        for i, line in enumerate(lines, 1):
            bullet = f"{i}." if title == "Backward" else "-"
            formula = rf"{line.equation(write)}{_value(line, write)} \qquad \text{{{line.shape}}}"
            notes = "".join(f" ({note_text(note, write, '$')})" for note in line.notes)
            items.append(rf"{bullet} $\displaystyle {formula}${notes}")
        parts += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(parts) + "\n"
