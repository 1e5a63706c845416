"""A board as one self-contained page that steps through it."""

import html
import re
from pathlib import Path

from autograd.explain.forms import equation, shape
from autograd.explain.lines import Board, Line
from autograd.explain.notation import Notation
from autograd.explain.picture import digraph, from_extra, node_ids, render


def page(board: Board, text: Notation, latex: Notation) -> str:
    convert = from_extra("latex2mathml.converter").convert
    ids = node_ids(board)

    def step(line: Line, phase: str) -> str:
        if line.is_small:
            numbers = convert(f"= {latex.numbers(line.value)}", display="block")
        else:
            corner = (
                line.value[(slice(3),) * line.value.ndim]
                if line.value.ndim <= 2
                else line.value.flat[:3]
            )
            numbers = (
                f"begins {convert(latex.numbers(corner), display='block')}" if corner.size else ""
            )
        own = ids[line.node]
        edges = [
            f"{ids[x]}-{own}" if phase == "forward" else f"{own}-{ids[x]}" for x in line.sources
        ]
        notes = "".join(
            f"<p>{html.escape(text.name(name))} {remark}.</p>" for name, remark in line.notes
        )
        return (
            f'<li class="{phase}" data-node="{own}" data-edges="{" ".join(edges)}">'
            f'<div class="formula">{convert(equation(line, latex), display="block")}'
            f'<span class="shape">{shape(line)}</span></div>'
            f'<div class="numbers">{numbers}</div>{notes}</li>'
        )

    svg = render(
        digraph(board, Notation(text.loss, min(text.digits, 4), latex=False)), "svg"
    ).decode()
    parts = {
        "loss": html.escape(text.name(text.loss)),
        "cut": board.cut or "",
        "graph": svg[svg.index("<svg") :],
        "forward": "\n".join(step(line, "forward") for line in board.forward),
        "backward": "\n".join(step(line, "backward") for line in board.backward),
    }
    template = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], template)
