"""A sheet as one self-contained page that steps through it."""

import html
import re
from dataclasses import replace
from pathlib import Path

from autograd.explain.printing.documents import pieces
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.picture import digraph, from_extra, node_ids, render
from autograd.explain.printing.sheet import Line, Note, Sheet
from autograd.support.arrays import Array

MOST_ROWS, MOST_COLUMNS, MOST_IN_A_VECTOR = 6, 4, 12
TABLE_DIGITS, WIDEST_TABLE = 4, 33  # digits, and characters in a row, so that it fits on a phone


def page(sheet: Sheet, text: Notation, latex: Notation) -> str:
    convert = from_extra("latex2mathml.converter").convert
    ids = node_ids(sheet)

    def maths(formula: str) -> str:
        """MathML does not wrap, so each piece is a formula of its own."""
        terms = [""]
        for badness, piece in pieces(formula.replace("= -", "= {-}")):
            terms += [""] * (badness % 2 == 0)  # the terms of a sum stay whole if they can
            if piece:
                terms[-1] += convert("{}" * piece.startswith(" ") + piece, display="block")
        return "".join(f'<span class="term">{term}</span>' for term in terms if term)

    def sentence(note: Note) -> str:
        first, *rest = (
            html.escape(x) if isinstance(x, str) else maths(latex.formula(x)) for x in note
        )
        return f"<p>{first[0].upper()}{first[1:]}{''.join(rest)}.</p>"

    def item(line: Line, phase: str) -> str:
        own, numbers = ids[line.name], _numbers(line.value, text).replace("-", "−")
        edges = " ".join(f"{ids[name]}-{own}" for name in line.sources)
        return (
            f'<li class="{phase}" data-node="{own}" data-edges="{edges}" '
            f'data-name="{html.escape(text.name(line.name))}" '
            f'data-symbol="{html.escape(text(line.symbol))}">'
            f'<div class="formula">{maths(latex(line.left))}'
            f'<span class="right">{maths(line.right_side(latex))}</span>'
            f'<span class="shape">{line.shape}</span></div>'
            f'<div class="numbers">{numbers}</div>{"".join(map(sentence, line.notes))}</li>'
        )

    graph = digraph(replace(sheet, cut=None), text, min(text.digits, TABLE_DIGITS))
    svg = render(graph, "svg").decode()
    phases = {"given": sheet.given, "forward": sheet.forward, "backward": sheet.backward}
    parts = {
        "loss": html.escape(text.name(text.loss)),
        "cut": sheet.cut or "",
        # Graphviz puts its own ids in <title>, which a browser would show as tooltips.
        "graph": re.sub(r"<title>.*?</title>", "", svg[svg.index("<svg") :]),
        **{
            phase: "\n".join(item(line, phase) for line in lines)
            for phase, lines in (phases | {"closed": sheet.closed}).items()
        },
    }
    template = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], template)


def _numbers(value: Array | None, write: Notation) -> str:
    """The value, whole or with dots where it is cut."""
    if value is None or not value.size:
        return ""
    if value.ndim < 2:
        entries = [write.numbers(x) for x in value.flat[:MOST_IN_A_VECTOR]]
        listed = ", ".join(entries + ["…"] * (value.size > MOST_IN_A_VECTOR))
        return f"[{listed}]" if value.ndim else listed
    matrices = value.reshape(-1, *value.shape[-2:])
    for digits in range(min(write.digits, TABLE_DIGITS), 0, -1):
        rows = _rows(matrices[0], write, digits)
        if sum(max(map(len, column)) for column in zip(*rows)) <= WIDEST_TABLE:
            break
    cells = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    caption = f"The first of {len(matrices)} matrices:" * (len(matrices) > 1)
    return f"{caption}<table>{cells}</table>"


def _rows(matrix: Array, write: Notation, digits: int) -> list[list[str]]:
    rows = [[write.numbers(x, digits) for x in row[:MOST_COLUMNS]] for row in matrix[:MOST_ROWS]]
    if matrix.shape[1] > MOST_COLUMNS:
        rows = [[*row[:-1], "⋯"] for row in rows]
    if len(matrix) > MOST_ROWS:
        rows[-1] = ["⋮"] * len(rows[0])
    return rows
