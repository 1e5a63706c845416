"""A sheet as a Graphviz picture: a box for each named value."""

import html
import importlib
import textwrap
from typing import Any

from autograd.explain.printing.documents import wrapped
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line, Sheet

# The page finds the rows of a box by these colours.
FORMULA_COLOUR, VALUE_COLOUR, GRADIENT_COLOUR = "#111111", "#1d4e89", "#b3400b"
WIDEST_ROW = 36  # characters
MOST_ROWS = 4  # of one formula


def from_extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError("this needs the draw extra: pip install graphviz latex2mathml") from error


def node_ids(sheet: Sheet) -> dict[str, str]:
    lines = enumerate([*sheet.given, *sheet.forward])
    return {name: f"n{i}" for i, line in lines for name in line.names}


def digraph(sheet: Sheet, write: Notation, digits: int) -> Any:
    """Grey arrows carry values forward, and dashed orange arrows carry gradients back."""
    graph = from_extra("graphviz").Digraph(
        graph_attr={"nodesep": "0.25", "ranksep": "0.35", "fontname": "Helvetica", "tooltip": " "},
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "fontname": "Helvetica",
            "fontsize": "12",
        },
        edge_attr={"color": "#777777", "arrowsize": "0.7"},
    )
    if sheet.cut:
        graph.attr(label="\\n".join(textwrap.wrap(sheet.cut, 60)), labelloc="t")
    ids = node_ids(sheet)
    lines = {line.name: line for line in [*reversed(sheet.given), *sheet.forward]}
    upstream = [line for line in sheet.given if line is not lines[line.name]]
    gradients = {name: line for line in [*upstream, *sheet.backward] for name in line.names}
    passed = {name for line in sheet.backward for name in line.sources}  # a handout skips some
    for name in filter(lines.__contains__, ids):
        line, gradient = lines[name], gradients.get(name)
        formula = [row.strip() for row in wrapped(line.equation(write), WIDEST_ROW)]
        if len(formula) > MOST_ROWS:
            formula[MOST_ROWS - 1 :] = ["…"]
        rows = [_row(text, FORMULA_COLOUR) for text in formula] + [_row(line.shape, "#666666")]
        rows += [_row(text, VALUE_COLOUR) for text in _numbers("value", line, write, digits)]
        if gradient:
            rows += [_row(x, GRADIENT_COLOUR) for x in _numbers("grad", gradient, write, digits)]
        label = f'<<table border="0" cellpadding="1" cellspacing="0">{"".join(rows)}</table>>'
        fill = "#ffffff" if line.right else "#fdf6e3" if gradient else "#eeeeee"
        graph.node(ids[name], label, id=ids[name], fillcolor=fill, tooltip=_tip(write, name))
        receivers = [x.name for x in sheet.backward if name in x.sources and x.name in lines]
        for source in dict.fromkeys(line.sources + receivers):
            ends = ids[source], ids[name]
            if source in line.sources:
                graph.edge(*ends, id="-".join(ends), tooltip=_tip(write, source, name))
            if name in gradients[source].sources if source in gradients else source in passed:
                back = {"dir": "back", "color": GRADIENT_COLOUR, "style": "dashed"}
                graph.edge(
                    *ends, id="-".join(ends[::-1]), tooltip=_tip(write, name, source), **back
                )
    return graph


def _numbers(what: str, line: Line, write: Notation, digits: int) -> list[str]:
    value = line.value
    if value is None:
        return [f"{what} ________"]
    if line.is_small and value.ndim == 2 and min(value.shape) > 1:
        return [what, *(write.numbers(row, digits) for row in value)]
    if line.is_small:
        return textwrap.wrap(f"{what} {write.numbers(value, digits)}", WIDEST_ROW)
    if not value.size:
        return []
    low, high = (write.numbers(extreme, digits) for extreme in (value.min(), value.max()))
    return [f"{what} from {low} to {high}"]


def _safe(text: str) -> str:
    return html.escape(text).replace("\\", "\\\\")  # Graphviz would expand \N and its like


def _row(text: str, colour: str) -> str:
    return f'<tr><td><font color="{colour}">{_safe(text) or " "}</font></td></tr>'


def _tip(write: Notation, *names: str) -> str:
    return _safe(" → ".join(map(write.name, names)))


def render(graph: Any, form: str) -> bytes:
    if form in ("dot", "gv"):
        return str(graph.source).encode()
    graphviz = from_extra("graphviz")
    if form not in graphviz.FORMATS:
        raise ValueError(
            f"a picture's name must end in .svg, .png, .pdf or .dot, not {'.' + form!r}"
        )
    try:
        return bytes(graph.pipe(format=form))
    except graphviz.ExecutableNotFound:
        raise RuntimeError(
            "laying out the graph needs Graphviz's dot program (apt, brew or conda: install "
            "graphviz). The DOT text, draw(loss).source, needs no program."
        ) from None
