"""A board as a Graphviz picture: a box for each named value."""

import html
import importlib
import os
from pathlib import Path
from typing import Any

from autograd.explain.forms import equation, shape
from autograd.explain.lines import Board, Line
from autograd.explain.notation import Notation
from autograd.graph import Node

VALUE_COLOUR, GRADIENT_COLOUR = "#1d4e89", "#b3400b"  # the page's style sheet knows these too
WIDEST_LABEL = 48  # characters


def from_extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError("this needs the draw extra: pip install graphviz latex2mathml") from error


def node_ids(board: Board) -> dict[Node, str]:
    return {line.node: f"n{i}" for i, line in enumerate([*board.given, *board.forward])}


def digraph(board: Board, write: Notation) -> Any:
    graph = from_extra("graphviz").Digraph(
        graph_attr={"rankdir": "TB", "nodesep": "0.25", "ranksep": "0.3", "fontname": "Helvetica"},
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "fontname": "Helvetica",
            "fontsize": "12",
        },
        edge_attr={"color": "#777777", "arrowsize": "0.7"},
    )
    if board.cut:
        graph.attr(label=board.cut.replace(". ", ".\\n"), labelloc="t")
    ids = node_ids(board)
    gradients = {line.node: line for line in board.backward}
    for line in [*board.given, *board.forward]:
        rows = [_row(equation(line, write), "#000000"), _row(shape(line), "#666666")]
        rows += [_row(text, VALUE_COLOUR) for text in _numbers("value", line, write)]
        if line.node in gradients:
            rows += [
                _row(text, GRADIENT_COLOUR)
                for text in _numbers("grad", gradients[line.node], write)
            ]
        label = f'<<table border="0" cellpadding="1" cellspacing="0">{"".join(rows)}</table>>'
        fill = "#ffffff" if line.right else "#fdf6e3" if line.node in gradients else "#eeeeee"
        graph.node(ids[line.node], label, id=ids[line.node], fillcolor=fill)
        for source in line.sources:
            graph.edge(ids[source], ids[line.node], id=f"{ids[source]}-{ids[line.node]}")
    return graph


def _numbers(what: str, line: Line, write: Notation) -> list[str]:
    if line.is_small and line.value.ndim == 2 and min(line.value.shape) > 1:
        return [
            f"{what if i == 0 else ''} {write.numbers(row)}" for i, row in enumerate(line.value)
        ]
    if line.is_small:
        return [f"{what} {write.numbers(line.value)}"]
    if not line.value.size:
        return []
    return [f"{what} from {write.numbers(line.value.min())} to {write.numbers(line.value.max())}"]


def _row(text: str, colour: str) -> str:
    text = text if len(text) <= 2 * WIDEST_LABEL else text[: 2 * WIDEST_LABEL] + "…"
    safe = html.escape(text).replace("\\", "\\\\")  # Graphviz would expand \N and its like
    return f'<tr><td><font color="{colour}">{safe or " "}</font></td></tr>'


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


def save(graph: Any, path: str | os.PathLike[str]) -> None:
    Path(path).write_bytes(render(graph, Path(path).suffix[1:].lower()))
