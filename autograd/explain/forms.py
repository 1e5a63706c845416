"""A board as text, LaTeX and Markdown."""

import re

from autograd.explain.lines import Board, Line
from autograd.explain.notation import QUOTIENT, Notation, code_point
from autograd.explain.terms import Term

WIDTH = 100  # of text
WIDEST_FORMULA = 52  # that the other lines' shapes still line up with


def sections(board: Board) -> list[tuple[str, list[Line]]]:
    parts = [("Given", board.given), ("Forward", board.forward), ("Backward", board.backward)]
    return [(title, lines) for title, lines in parts if lines]


def equation(line: Line, write: Notation) -> str:
    return write(line.left) + (f" = {write(line.right)}" if line.right else "")


def notes(line: Line, write: Notation) -> list[str]:
    return [
        write.name(name) + write.either(f" {remark}", rf"\text{{ {remark}}}")
        for name, remark in line.notes
    ]


def summands(term: Term, write: Notation) -> list[str]:
    if term.head not in ("add", "subtract"):
        return [write(term)]
    sign = "+" if term.head == "add" else write.either("−", "-")
    return [*summands(term.args[0], write), f"{sign} {write(term.args[1], QUOTIENT)}"]


def shape(line: Line) -> str:
    return str(line.value.shape) if line.value.shape else "scalar"


def text(board: Board, write: Notation) -> str:
    blocks = [board.cut] if board.cut else []
    for title, lines in sections(board):
        digits = len(str(len(lines)))
        numbers = [f"{i:>{digits}}. " * (title == "Backward") for i in range(1, len(lines) + 1)]
        left = max(len(write(line.left)) for line in lines)
        formulas = [
            f"  {number}{write(line.left):<{left}}"
            + (f" = {write(line.right)}" if line.right else "")
            for number, line in zip(numbers, lines)
        ]
        formula_width = max((len(f) for f in formulas if len(f) <= WIDEST_FORMULA), default=0)
        shape_width = max(len(shape(line)) for line in lines)
        indent = " " * (len(numbers[0]) + left + 5)
        rows = [title]
        for formula, line in zip(formulas, lines):
            if len(formula) > WIDTH and line.right:  # one term of the sum to a row
                first, *others = summands(line.right, write)
                *start, formula = [
                    f"{formula.partition(' = ')[0]} = {first}",
                    *(indent + term for term in others),
                ]
                rows += start
            row = f"{formula:<{formula_width}}   {shape(line):<{shape_width}}"
            value = write.numbers(line.value) if line.is_small else ""
            fits = len(row) + 2 + len(value) <= WIDTH or not value
            rows += [f"{row}  {value}"] if fits else [row, f"{indent[:-2]}= {value}"]
            rows += [f"{indent}({note})" for note in notes(line, write)]
        blocks.append("\n".join(row.rstrip() for row in rows))
    return "\n\n".join(blocks)


def _value_and_shape(line: Line, write: Notation) -> tuple[str, str]:
    return f" = {write.numbers(line.value)}" if line.is_small else "", rf"\text{{{shape(line)}}}"


def latex(board: Board, write: Notation, standalone: bool) -> str:
    plain = Notation(write.loss, write.digits, latex=False)
    parts = [board.cut] if board.cut else []
    for title, lines in sections(board):
        rows = []
        for i, line in enumerate(lines, 1):
            value, size = _value_and_shape(line, write)
            number = rf"{i}. \quad " * (title == "Backward")
            if line.right is None:
                rows.append(f"{write(line.left)} &{value} && {size}")
                continue
            is_long = len(plain(line.right)) > WIDEST_FORMULA
            right = (
                " \\\\\n&\\quad ".join(summands(line.right, write))
                if is_long
                else write(line.right)
            )
            rows.append(f"{number}{write(line.left)} &= {right} && {size}")
            rows += [f"&{value}"] * bool(value) + [rf"&\quad {note}" for note in notes(line, write)]
        body = " \\\\\n".join(rows)
        parts.append(f"\\subsection*{{{title}}}\n\\begin{{align*}}\n{body}\n\\end{{align*}}")
    source = "\n\n".join(parts)
    if standalone:
        preamble = [
            "\\documentclass{article}",
            "\\usepackage{amsmath}",
            "\\usepackage[margin=2cm]{geometry}",
            "\\allowdisplaybreaks",
        ]
        source = "\n".join([*preamble, "\\begin{document}", source, "\\end{document}", ""])
    return re.sub(
        r"[^\x00-\x7f]", lambda match: code_point(match[0]), source
    )  # pdflatex has no others


def markdown(board: Board, write: Notation) -> str:
    parts = [f"*{board.cut}*"] if board.cut else []
    for title, lines in sections(board):
        items = []
        for i, line in enumerate(lines, 1):
            value, size = _value_and_shape(line, write)
            bullet = f"{i}." if title == "Backward" else "-"
            remarks = "".join(f" (${write.name(name)}$ {remark})" for name, remark in line.notes)
            items.append(
                rf"{bullet} $\displaystyle {equation(line, write)}{value} \qquad {size}${remarks}"
            )
        parts += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(parts) + "\n"
