"""`explain` and `draw`."""

import os
from pathlib import Path
from typing import Any

from autograd.arrays import Array
from autograd.explain import code, forms, marking, page, picture
from autograd.explain.lines import Board
from autograd.explain.notation import Notation
from autograd.explain.snapshot import MOST_KEPT, Snapshot
from autograd.graph import switched
from autograd.tensor import Tensor


class Derivation:
    """The forward and backward pass of one loss. `print` it, or let a notebook show it."""

    def __init__(self, loss: Tensor, digits: int) -> None:
        if not isinstance(digits, int) or digits < 1:
            raise ValueError(f"digits must be a whole number from 1 up, not {digits!r}")
        with switched(watcher=None):
            self._snapshot = Snapshot(loss)
        self._board = Board(self._snapshot)
        name = self._snapshot.names[self._snapshot.loss]
        self._text, self._latex = (
            Notation(name, digits, latex=False),
            Notation(name, digits, latex=True),
        )

    @property
    def leaves(self) -> dict[str, Array]:
        """The values that the computation started from, by name: the arguments of `.numpy()`."""
        return {
            name: node._data.copy()
            for node, name in self._snapshot.names.items()
            if node.op is None
        }

    def __repr__(self) -> str:
        return forms.text(self._board, self._text)

    def latex(self, standalone: bool = True) -> str:
        """A document for pdflatex or, if not standalone, a part of one that needs amsmath."""
        return forms.latex(self._board, self._latex, standalone)

    def markdown(self) -> str:
        return forms.markdown(self._board, self._latex)

    _repr_markdown_ = markdown

    def numpy(self) -> str:
        """Source that defines `value_and_grad(**leaves) -> (value, {name: gradient})`."""
        return code.numpy_source(self._snapshot)

    def html(self, path: str | os.PathLike[str] | None = None) -> str:
        """A page that steps through the derivation. It is saved too, if a path is given."""
        source = page.page(self._board, self._text, self._latex)
        if path is not None:
            Path(path).write_text(source, encoding="utf-8")
        return source

    def check(self, /, **your_gradients: Any) -> marking.Marking:
        """Mark your own gradients of named values, as in `check(h=..., W0=...)`."""
        board = Board(self._snapshot, MOST_KEPT) if self._board.cut else self._board
        return marking.mark(board, self._text, your_gradients)


def explain(loss: Tensor, digits: int = 6) -> Derivation:
    """Derive the gradients of a loss, line by line. The graph and every .grad stay as they are."""
    return Derivation(loss, digits)


def draw(loss: Tensor, path: str | os.PathLike[str] | None = None, digits: int = 4) -> Any:
    """The graph, with names, shapes, values and gradients, as a `graphviz.Digraph`.

    A notebook shows it. With a path that ends in .svg, .png, .pdf or .dot, it is saved too.
    """
    derivation = Derivation(loss, digits)
    graph = picture.digraph(derivation._board, derivation._text)
    if path is not None:
        picture.save(graph, path)
    return graph
