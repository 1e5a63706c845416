"""`explain` and `draw`."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from autograd.backprop import seed_for
from autograd.explain.marking.marks import Mark, Marker, Marking
from autograd.explain.printing import code, documents, notation, page, picture, spelling
from autograd.explain.printing.handout import Folder, textbook_sheet
from autograd.explain.printing.sheet import Line, Sheet
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.lines import Working, local_sheet
from autograd.explain.recording.loops import with_rounds_named
from autograd.explain.recording.names import choose_names
from autograd.explain.recording.values import MOST_KEPT, Recording, record
from autograd.explain.recording.variables import Variables, with_named_data, with_named_numbers
from autograd.explain.simplifying import formulas, indices, recognise
from autograd.graph import Array, switched
from autograd.program.program import Step
from autograd.support import errors, files
from autograd.tensor import Tensor

Result = Tensor | tuple[Tensor, ...]

# The caller may be inside no_grad, compile or detect_anomaly. None of them applies to this work.
undisturbed = switched(hook=None, recording=True, nesting=0)


class Derivation:
    """The forward and backward pass of one result, from `explain`.

    `print` it, or let a notebook show it.
    """

    def __init__(
        self, recording: Recording, working: Working, sheet: Sheet, style: str, digits: int
    ) -> None:
        """`recording` has the steps as the code took them, and `sheet` has the lines to show."""
        self._recording, self._working, self._style = recording, working, style
        self._hidden: list[str] = []  # in an exercise
        lengths: dict[int, Step] = {}
        parts = sheet.forward, sheet.backward, sheet.closed
        forward, backward, closed = ([self._styled(x, working, lengths) for x in y] for y in parts)
        # An exercise puts blanks into the sheet, and keeps the key.
        self._sheet = self._key = Sheet(sheet.given, forward, backward, closed, sheet.cut)

        names = [*working.steps, *(str(x.name) for x in lengths.values())]
        free = (name for name in ("L", "J", "loss", "the loss") if name not in names)
        loss = working.names[working.recording.result] if recording.is_loss else next(free)
        self._text = notation.Notation(loss, names, lengths, digits, latex=False)
        self._latex = notation.Notation(loss, names, lengths, digits, latex=True)
        self._folder = Folder({}, {}, self._text)  # only a handout has loops to fold

    @undisturbed
    def handout(self) -> "Derivation":
        """The derivation as a textbook has it, with each loop derived once.

        Layers get a general line for layer l. A weight that is shared over time or over examples
        gets a sum. A layer that differs is shown by itself.
        """
        if self._working.folds:
            return self
        recording, turns, deltas = with_rounds_named(self._working.recording)
        working = Working(recording, self._working.counts, True, most=None)
        sheet = textbook_sheet(working)
        handout = Derivation(self._recording, working, sheet, self._style, self._text.digits)
        handout._text.shows_keepdims = handout._latex.shows_keepdims = False
        handout._folder = Folder(turns, deltas, handout._text)
        handout._sheet = handout._key = handout._folder.sheet(handout._sheet)
        return handout.exercise() if self._hidden else handout

    def _styled(self, line: Line, working: Working, explained: dict[int, Step]) -> Line:
        """The line in the chosen notation. It says what n is, unless that is explained already."""
        steps = formulas.program_of([line.right or line.left]).steps
        if self._style == "index" or working.folds and any(map(indices.needs_indices, steps)):
            line = indices.Indexer(working).line(line)
        parts = [x for note in line.notes for x in note if isinstance(x, Step)]
        for x in formulas.program_of([line.right or line.left, *parts]).inputs:
            if (count := x.options.get("count")) and count not in explained:
                explained[count] = x
                working.counts.give_name(x, set(working.steps))
                line = replace(line, notes=[(x, working.counts.meaning(x)), *line.notes])
        return line

    def _workings(self) -> Iterator[Working]:
        """The places to look for a gradient. The later ones have lines that the sheet lacks."""
        yield (own := self._working)
        if self._sheet.cut:
            yield Working(own.recording, own.counts, own.simplify, MOST_KEPT)
        yield Working(self._recording, own.counts, False, MOST_KEPT)  # inside a recognised function

    def _own_name(self, name: str) -> str:
        """The name in the code. The name as it is printed works too, and so do dW and ∂L/∂W."""
        if not isinstance(name, str):
            raise TypeError(f'give a name, such as "W", and not a {type(name).__name__}')
        data = {text for text, x in self._working.steps.items() if x not in self._working.paths}
        own = {x: x for x in {*self._working.steps, *self._recording.names()} - data}
        for line in self._sheet.backward if self._folder.turns else ():  # W, δ and δ⁽ˡ⁾ name lines
            shown = str(formulas.symbols_in(line.left)[0].name)
            own |= dict.fromkeys([shown, shown.partition("^")[0].partition("_{")[0]], line.name)
        own = {spelling.text_name(x): own[x] for x in sorted(own)} | own
        short = name.rpartition("/")[2][1:] if "/" in name else name.removeprefix("d")
        return own.get(name) or own.get(short, name)

    @property
    def leaves(self) -> dict[str, Array]:
        """The values that the computation started from, by name: the arguments of `.numpy()`."""
        return {name: value.copy() for name, value in code.arguments(self._recording).items()}

    def __repr__(self) -> str:
        return documents.text(self._sheet, self._text)

    def latex(self, standalone: bool = True) -> str:
        """A document for pdflatex or, if not standalone, a part of one that needs amsmath."""
        return documents.latex(self._sheet, self._latex, standalone)

    def markdown(self) -> str:
        """Markdown, with the formulas as LaTeX between $ signs. A notebook shows this form."""
        return documents.markdown(self._sheet, self._latex)

    _repr_markdown_ = markdown

    @undisturbed
    def numpy(self) -> str:
        """Source that defines `value_and_grad(**leaves) -> (value, {name: gradient})`."""
        hidden = self._recording.names() if self._working.folds and self._hidden else self._hidden
        return code.numpy_source(self._recording, hidden)

    def html(self, path: str | os.PathLike[str] | None = None, self_check: bool = False) -> str:
        """The source of one offline page that steps through the derivation.

        Args:
            path: A file to save the page in.
            self_check: Make the page an exercise that marks the numbers that are typed into it.
                Its source then holds the right numbers.
        """
        if self_check and self._folder.turns:
            raise ValueError("a handout with a loop has no numbers to mark: leave out .handout()")
        shown = self.exercise() if self_check and not self._hidden else self
        answers = {line.name: line.value for line in self._key.backward if self_check}
        source = page.page(shown._sheet, self._text, self._latex, answers)
        if path is not None:
            with files.written_whole(files.as_path(path)) as file:
                file.write(source.encode())
        return source

    def draw(self, path: str | os.PathLike[str] | None = None) -> Any:
        """The graph as a `graphviz.Digraph`. It is saved too, if a path is given."""
        graph = picture.digraph(self._sheet, self._text, self._text.digits, self._sheet.cut)
        if path is not None:
            with files.written_whole(files.as_path(path)) as file:
                file.write(picture.render(graph, os.path.splitext(path)[1][1:].lower()))
        return graph

    @undisturbed
    def closed_form(self, name: str) -> str:
        """The gradient of a named value as one formula, with no other gradient in it."""
        name = self._own_name(name)
        for working in [self._working] if self._recording.left_out else self._workings():
            lines = working.sheet.gradients()
            if name in lines and (formula := working.closed_form(own := lines[name].symbol)):
                line = Line(own, own, formulas.BLANK if self._hidden else formula, None)
                return self._folder.line(self._styled(line, working, {})).equation(self._text)
        if name in lines:
            raise ValueError(f"the gradient of {name} is too long for one formula: read its lines")
        raise ValueError(f"no gradient is named {name!r}; use one of: {', '.join([*lines][:40])}")

    def exercise(self, hide: str | Iterable[str] | None = None) -> "Derivation":
        """The same sheet with blanks, in every form. The original is its answer key.

        Args:
            hide: The names whose gradients are blank. By default, all of them are.
        """
        shown = list(self._sheet.gradients())
        names = shown if hide is None else [hide] if isinstance(hide, str) else hide
        hidden = {*map(self._own_name, names), *self._hidden}
        if not hidden or hidden - set(shown):
            problem = f"there is no line for {min(hidden - set(shown))!r}; " if hidden else ""
            raise ValueError(f"{problem}hide one or more of these names: {', '.join(shown)}")
        exercise = copy.copy(self)
        exercise._hidden = [name for name in shown if name in hidden]
        exercise._sheet = self._sheet.with_blanks(hidden, self._by_chain_rule)
        return exercise

    def _by_chain_rule(self, line: Line) -> Line:
        """The line as one step back from the gradients of the value's users."""
        terms = [term for _, term in self._working.paths[self._working.steps[line.name]]]
        right = self._working.shortest(formulas.added(terms))
        line = replace(line, left=line.symbol, right=right, notes=[])
        return self._folder.line(self._styled(line, self._working, {}))

    @undisturbed
    def check(
        self, answers: Mapping[str, Any] | None = None, /, reveal: bool | None = None, **named: Any
    ) -> Marking:
        """Mark gradients that were worked out by hand. A bad answer gets a mark, not an error.

        Args:
            answers: The answers by name, in a dict. An answer is numbers, or a formula as text.
            reveal: Whether the feedback gives the right answers. By default it does, unless this
                is an exercise.
            named: More answers, as keywords.

        >>> from autograd import Tensor, explain
        >>> x = Tensor(3.0, requires_grad=True, name="x")
        >>> h = (x**2).named("h")
        >>> explain(np.sin(h)).exercise().check(h="cos(h)", x="2 x ∂L/∂h").credit
        1.0
        """
        if not isinstance(answers, Mapping | None):
            raise TypeError("pass your gradients by name, as in check(W=...), or in a dict")
        given = {self._own_name(name): x for name, x in {**(answers or {}), **named}.items()}
        asked = self._hidden or list(self._sheet.gradients())
        if not given and not self._hidden:
            raise ValueError(f"pass your gradients by name, for any of: {', '.join(asked[:40])}")
        fitting = (x for x in self._workings() if given.keys() <= x.sheet.gradients().keys())
        working = next(fitting, self._working)
        shown = [self._styled(x, working, {}) for x in working.sheet.backward if x.name in given]
        shown += [x for x in self._key.backward if isinstance(given.get(x.name), str)]
        reveal = not self._hidden if reveal is None else reveal
        marks = Marker(working, shown, self._folder, reveal).mark(given)
        for name in sorted(given.keys() - working.sheet.gradients().keys()):
            text = f"  No gradient is named {name[:30]!r}. Use: {', '.join(asked[:40])}"
            marks[name] = Mark("wrong", text)
        return Marking(marks, asked, marks.keys() >= {*given, *self._hidden})


def _upstream(result: Tensor, name: str, given: Any, variables: Variables, seed: int = 0) -> Any:
    """The numbers of a result's own gradient: the given ones, a variable's, or made-up ones."""
    if given is None:
        given = variables.held.get(f"d{name}")
        if not isinstance(given, np.ndarray) or given.shape != result.shape:
            # Ones would hide mistakes: through a softmax, they give a gradient of zero.
            given = np.random.default_rng(seed).choice([-2, -1, -0.5, 0.5, 1, 2], result.shape)
    return seed_for(result.node, given.data if isinstance(given, Tensor) else given)


def _named_recording(result: Result, upstream: Any, variables: Variables) -> Recording:
    """The recording, in which the result and every input has its final name."""
    names = variables.node_names()
    if isinstance(result, tuple):  # L = Σ(dh ⊙ h) + Σ(dc ⊙ c) hands dh to h, and dc to c
        upstream, terms = [None] * len(result) if upstream is None else upstream, []
        if not isinstance(upstream, tuple | list) or len(upstream) != len(result):
            raise ValueError(f"upstream must be a tuple of {len(result)}, one for each result")
        for i, (x, given) in enumerate(zip(result, upstream)):
            name = x.name or names.setdefault(x.node, f"out{i}")
            given = Tensor(_upstream(x, name, given, variables, i), name=f"d{name}")
            terms.append(np.sum(given * x))
        result, upstream = sum(terms[1:], terms[0]), None
    is_loss = result.size == 1 and upstream is None
    if result.op and (is_loss or result.node not in names):
        names[result.node] = "L" if is_loss else "out"
    name = result.name or names.setdefault(result.node, "L" if is_loss else "x")
    upstream = None if is_loss else _upstream(result, name, upstream, variables)
    return with_named_data(record(result, upstream, names), variables)


@undisturbed
def explain(
    loss: Result,
    digits: int = 6,
    style: Literal["matrix", "index"] = "matrix",
    simplify: bool = True,
    upstream: Any = None,
    local: bool = False,
) -> Derivation:
    """Derive the gradients of a result, line by line. The graph and every .grad stay as they are.

    Args:
        loss: the result, or a tuple of results.
        digits: how many digits of each value to show.
        style: "matrix", or "index" for one entry at a time.
        simplify: with False, each step is shown as its rule gives it.
        upstream: for a result that is not one number, the numbers of its own gradient.
        local: show each step as the upstream gradient times the local derivative.

    >>> w = Tensor([1.0, 2.0], requires_grad=True, name="w")
    >>> explain(np.sum(w**2)).closed_form("w")
    '∂L/∂w = 2 w'
    """
    results: Any = loss if isinstance(loss, tuple) and loss else (loss,)
    for x in (x for x in results if not isinstance(x, Tensor)):
        raise TypeError(f"pass the result itself, a Tensor, not a {type(x).__name__}")
    if not any(x.requires_grad for x in results):
        raise RuntimeError(errors.NO_GRAPH)
    if not isinstance(digits, int) or digits < 1:
        raise ValueError(f"digits must be a whole number from 1 up, not {digits!r}")
    if style not in ("matrix", "index"):
        raise ValueError(f'style must be "matrix" or "index", not {style!r}')

    variables, simplify = Variables(), simplify and not local
    recording = as_coded = _named_recording(loss, upstream, variables)
    counts = Counts(recording, variables.held, style == "index")
    if simplify:
        recording = recognise.with_functions_recognised(recording, variables.arrays(recording))
    recording = with_named_numbers(recording, variables, counts)
    if local:  # each operation gets a line
        steps = [x for x in recording.program.steps if x in recording.gradients]
        recording = recording.renamed(choose_names(recording, steps, code.arguments(as_coded)))
    working = Working(recording, counts, simplify)
    sheet = local_sheet(working, digits) if local else working.sheet
    return Derivation(as_coded, working, sheet, style, digits)


def draw(loss: Tensor, path: str | os.PathLike[str] | None = None, digits: int = 4) -> Any:
    """The graph, with names, shapes, values and gradients, as a `graphviz.Digraph`.

    A notebook shows it. With a path that ends in .svg, .png, .pdf or .dot, it is saved too.
    """
    return explain(loss, digits).draw(path)
