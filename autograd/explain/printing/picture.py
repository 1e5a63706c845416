"""A sheet as a Graphviz picture: a box for each named value."""

import html
import importlib
import shutil
import textwrap
from typing import Any

from autograd.explain.printing.documents import wrapped
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line, Sheet

# The page finds the rows of a box by these colours.
FORMULA_COLOUR, VALUE_COLOUR, GRADIENT_COLOUR = "#111111", "#1d4e89", "#b3400b"
GRADIENT_ARROW = {"dir": "back", "color": GRADIENT_COLOUR, "style": "dashed"}
WIDEST_ROW = 36  # characters
MOST_ROWS = 4  # of one formula


def from_extra(name: str) -> Any:
    """Import a module of the optional `draw` extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError("this needs the draw extra: pip install graphviz latex2mathml") from error


def node_ids(sheet: Sheet) -> dict[str, str]:
    """The id of the box that shows each name."""
    lines = enumerate([*sheet.given, *sheet.forward])
    return {name: f"n{i}" for i, line in lines for name in line.names}


def digraph(sheet: Sheet, write: Notation, digits: int, title: str | None = None) -> Any:
    """Grey arrows carry values forward, and dashed orange arrows carry gradients back."""
    graph = from_extra("graphviz").Digraph(edge_attr={"color": "#777777", "arrowsize": "0.7"})
    graph.attr("node", shape="box", style="rounded,filled", fontname="Helvetica", fontsize="12")
    graph.attr(nodesep="0.25", ranksep="0.35", fontname="Helvetica", tooltip=" ")
    graph.attr(label="\\n".join(textwrap.wrap(title or "", 60)), labelloc="t")
    ids = node_ids(sheet)
    lines = {line.name: line for line in [*reversed(sheet.given), *sheet.forward]}
    upstream = [line for line in sheet.given if line is not lines[line.name]]
    gradients = {name: line for line in [*upstream, *sheet.backward] for name in line.names}
    passed = {name for line in sheet.backward for name in line.sources}  # a handout skips some

    def about(*names: str) -> dict[str, str]:
        tip = " → ".join(map(write.name, names))
        return {"id": "-".join(map(ids.__getitem__, names)), "tooltip": _safe(tip)}

    for name in filter(lines.__contains__, ids):
        line, gradient = lines[name], gradients.get(name)
        fill = "#ffffff" if line.right else "#fdf6e3" if gradient else "#eeeeee"
        graph.node(ids[name], _label(line, gradient, write, digits), fillcolor=fill, **about(name))
        receivers = [x.name for x in sheet.backward if name in x.sources and x.name in lines]
        for source in dict.fromkeys(line.sources + receivers):
            if source in line.sources:
                graph.edge(ids[source], ids[name], **about(source, name))
            if name in gradients[source].sources if source in gradients else source in passed:
                graph.edge(ids[source], ids[name], **about(name, source), **GRADIENT_ARROW)
    return graph


def _label(line: Line, gradient: Line | None, write: Notation, digits: int) -> str:
    formula = [row.strip() for row in wrapped(line.equation(write), WIDEST_ROW)]
    formula = formula if len(formula) <= MOST_ROWS else [*formula[: MOST_ROWS - 1], "…"]
    rows = _rows(formula, FORMULA_COLOUR) + _rows([line.shape or " "], "#666666")
    rows += _rows(_numbers("value", line, write, digits), VALUE_COLOUR)
    rows += _rows(_numbers("grad", gradient, write, digits), GRADIENT_COLOUR) if gradient else ""
    return f'<<table border="0" cellpadding="1" cellspacing="0">{rows}</table>>'


def _numbers(what: str, line: Line, write: Notation, digits: int) -> list[str]:
    if (value := line.value) is None:
        return [f"{what} ________"]
    if line.is_small and value.ndim == 2 and min(value.shape) > 1:
        return [what, *(write.numbers(row, digits) for row in value)]
    if line.is_small:
        return textwrap.wrap(f"{what} {write.numbers(value, digits)}", WIDEST_ROW)
    extremes = (write.numbers(extreme(), digits) for extreme in (value.min, value.max))
    return [f"{what} from {' to '.join(extremes)}"] if value.size else []


def _safe(text: str) -> str:
    return html.escape(text).replace("\\", "\\\\")  # Graphviz would expand \N and its like


def _rows(texts: list[str], colour: str) -> str:
    return "".join(f'<tr><td><font color="{colour}">{_safe(x)}</font></td></tr>' for x in texts)


def render(graph: Any, form: str) -> bytes:
    """The content of a file whose name ends in `form`."""
    if form in ("dot", "gv"):
        return str(graph.source).encode()
    if form not in from_extra("graphviz").FORMATS:
        raise ValueError(f"a picture's name must end in .svg, .png, .pdf or .dot, not .{form}")
    if not shutil.which("dot"):
        raise RuntimeError("this needs Graphviz's dot program: apt, brew or conda install graphviz")
    return bytes(graph.pipe(format=form))
