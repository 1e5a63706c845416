"""A sheet as one self-contained page that steps through it. page.html lays out what it is given."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from autograd.explain.printing import documents, picture
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line, Sheet
from autograd.program.program import Step

GRAPH_DIGITS, LONGEST_AXIS = 4, 24  # the page gets only the start of a longer axis


def page(sheet: Sheet, text: Notation, latex: Notation, answers: dict[str, Any]) -> str:
    """Each blank that has an entry in `answers` gets boxes in which the page marks numbers."""
    convert, ids = picture.from_extra("latex2mathml.converter").convert, picture.node_ids(sheet)

    def maths(formula: str) -> list[tuple[int, str]]:
        """MathML does not wrap, so each piece is a formula of its own."""
        found = documents.pieces(formula.replace("= -", "= {-}"))
        return [(n, convert(re.sub("^ ", "{} ", x), display="block")) for n, x in found if x]

    def part(x: Step | str) -> Any:
        return x if isinstance(x, str) else maths(latex.formula(x))

    def item(line: Line) -> dict[str, Any]:
        value = np.atleast_2d(answers.get(line.name, []) if line.value is None else line.value)
        start = value[(slice(2),) * (value.ndim - 3) + (slice(LONGEST_AXIS),) * min(value.ndim, 3)]
        item: dict[str, Any] = {"node": ids[line.name], "sources": [ids[x] for x in line.sources]}
        item |= {"name": text.name(line.name), "symbol": text(line.symbol), "shape": line.shape}
        item |= {"left": maths(latex(line.left)), "right": maths(line.right_side(latex))}
        item |= {"notes": [list(map(part, x)) for x in line.notes], "isBlank": line.value is None}
        return item | {"numbers": start.astype(float).tolist(), "lengths": value.shape}

    graph = picture.digraph(sheet, text, min(text.digits, GRAPH_DIGITS))
    # Graphviz puts its own ids in <title>, which a browser would show as tooltips.
    svg = re.sub(r"(?s)^.*?(?=<svg)|<title>.*?</title>", "", picture.render(graph, "svg").decode())
    lines = {title: list(map(item, lines)) for title, lines in sheet.sections()}
    data = {"loss": text.name(text.loss), "lines": lines, "cut": sheet.cut, "digits": text.digits}
    # With no < in it, a user's name cannot end the script that holds the data.
    parts = {"graph": svg, "data": json.dumps(data, ensure_ascii=False).replace("<", r"\u003c")}
    template = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], template)
