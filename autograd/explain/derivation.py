"""`explain` and `draw`."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from autograd.backprop import seed_for
from autograd.explain.marking import marks as marking
from autograd.explain.printing import code, page, picture
from autograd.explain.printing import documents as forms
from autograd.explain.printing.handout import Folder, textbook_sheet
from autograd.explain.printing.notation import Notation
from autograd.explain.printing.sheet import Line, Sheet
from autograd.explain.printing.spelling import text_name
from autograd.explain.recording.counts import Counts
from autograd.explain.recording.lines import Working
from autograd.explain.recording.local import local_sheet
from autograd.explain.recording.names import choose_names
from autograd.explain.recording.rounds import with_rounds_named
from autograd.explain.recording.values import MOST_KEPT, Recording, record
from autograd.explain.recording.variables import Variables, with_named_data, with_named_numbers
from autograd.explain.simplifying.formulas import BLANK, added, program_of
from autograd.explain.simplifying.indices import Indexer, needs_indices
from autograd.explain.simplifying.recognise import with_functions_recognised, without_repeats
from autograd.graph import switched
from autograd.program.program import Step
from autograd.support.arrays import Array
from autograd.support.errors import NO_GRAPH
from autograd.support.files import written_whole
from autograd.tensor import Tensor

Style = Literal["matrix", "index"]
Result = Tensor | tuple[Tensor, ...]

# The caller may be inside no_grad, compile or detect_anomaly. None of them applies to this work.
undisturbed = switched(hook=None, recording=True, nesting=0)


class Derivation:
    """The forward and backward pass of one result. `print` it, or let a notebook show it."""

    @undisturbed
    def __init__(
        self, loss: Result, digits: int, style: Style, simplify: bool, upstream: Any, local: bool
    ) -> None:
        results: Any = loss if isinstance(loss, tuple) and loss else (loss,)
        for x in (x for x in results if not isinstance(x, Tensor)):
            raise TypeError(f"pass the result itself, a Tensor, not a {type(x).__name__}")
        if not any(x.requires_grad for x in results):
            raise RuntimeError(NO_GRAPH)
        if not isinstance(digits, int) or digits < 1:
            raise ValueError(f"digits must be a whole number from 1 up, not {digits!r}")
        if style not in ("matrix", "index"):
            raise ValueError(f'style must be "matrix" or "index", not {style!r}')
        simplify = simplify and not local
        self._style, self._simplify, self._digits = style, simplify, digits
        self._folder: Folder | None = None  # in a handout
        self._hidden: list[str] = []  # in an exercise

        variables = Variables()
        self._recording = _named_recording(loss, upstream, variables)
        self._counts = Counts(self._recording, variables.held, style == "index")
        recording = self._recording
        if simplify:
            recording = with_functions_recognised(without_repeats(recording))
        recording = with_named_numbers(recording, variables, self._counts)
        if local:  # each operation gets a line
            steps = [x for x in recording.program.steps if x in recording.gradients]
            recording = recording.renamed(choose_names(recording, steps, self.leaves))
        self._working = Working(recording, self._counts, simplify)
        self._show(local_sheet(self._working, digits) if local else self._working.sheet)

    def _show(self, sheet: Sheet) -> None:
        working, recording = self._working, self._working.recording
        lengths: dict[int, Step] = {}
        self._sheet = sheet.with_lines(lambda line: self._styled(line, working, lengths))

        names = [*working.steps, *(str(x.name) for x in lengths.values())]
        free = (name for name in ("L", "J", "loss", "the loss") if name not in names)
        loss_name = working.names[recording.result] if recording.is_loss else next(free)
        self._text, self._latex = (
            Notation(loss_name, names, lengths, self._digits, latex) for latex in (False, True)
        )

    @undisturbed
    def handout(self) -> "Derivation":
        """The derivation as a textbook has it, with each loop derived once.

        Layers get a general line for layer l. A weight that is shared over time or over examples
        gets a sum. A layer that differs is shown by itself.
        """
        if self._folder:
            return self
        recording, turns, deltas = with_rounds_named(self._working.recording)
        handout = copy.copy(self)
        working = Working(recording, self._counts, True, most=None)
        handout._working = handout._whole = working
        handout._hidden = []
        handout._show(textbook_sheet(working))
        handout._folder = Folder(turns, deltas, handout._text)
        handout._sheet = handout._folder.sheet(handout._sheet)
        return handout.exercise() if self._hidden else handout

    def _styled(self, line: Line, working: Working, explained: dict[int, Step]) -> Line:
        """The line in the chosen notation. It says what n is, unless that is explained already."""
        steps = program_of([line.right or line.left]).steps
        if self._style == "index" or working.folds and any(map(needs_indices, steps)):
            line = Indexer(working).line(line)
        parts = [x for note in line.notes for x in note if isinstance(x, Step)]
        for x in program_of([line.right or line.left, *parts]).inputs:
            if (count := x.options.get("count")) and count not in explained:
                explained[count] = x
                self._counts.give_name(x, set(working.steps))
                line = replace(line, notes=[(x, self._counts.meaning(x)), *line.notes])
        return self._folder.line(line) if self._folder else line

    @cached_property
    @undisturbed
    def _whole(self) -> Working:
        """The same working, with no lines left out."""
        if not self._sheet.cut:
            return self._working
        return Working(self._working.recording, self._counts, self._simplify, MOST_KEPT)

    @cached_property
    @undisturbed
    def _raw(self) -> Working:
        """It also has the values that are parts of a recognised function."""
        return Working(self._recording, self._counts, False, MOST_KEPT)

    def _working_with(self, names: Iterable[str]) -> Working:
        """The first working that has a backward line for each name, or else the sheet's own."""
        choices = (getattr(self, x) for x in ("_working", "_whole", "_raw"))
        fitting = (x for x in choices if set(names) <= {line.name for line in x.sheet.backward})
        return next(fitting, self._working)

    def _own_name(self, name: str) -> str:
        """The name in the code. The name as it is printed works too, and so do dW and ∂L/∂W."""
        if not isinstance(name, str):
            raise TypeError(f'give a name, such as "W", and not a {type(name).__name__}')
        own = [*self._working.steps, *(x.name for x in self._recording.program.steps if x.name)]
        spellings = {text_name(x): x for x in own} | {x: x for x in own}
        if self._folder:  # W and δ⁽ˡ⁾ name general lines
            for line in self._sheet.backward:
                stem = self._folder.turn(line.name).family
                spellings[self._text(line.left)] = spellings[stem] = line.name
        short = name.rpartition("/∂")[2] if "/∂" in name else name.removeprefix("d")
        step = self._working.steps.get(name)  # dh may be the upstream gradient of a tuple
        is_data = step and step not in self._working.paths
        return spellings.get(short if is_data else name) or spellings.get(short, name)

    @property
    def leaves(self) -> dict[str, Array]:
        """The values that the computation started from, by name: the arguments of `.numpy()`."""
        return {name: value.copy() for name, value in code.arguments(self._recording).items()}

    def __repr__(self) -> str:
        return forms.text(self._sheet, self._text)

    def latex(self, standalone: bool = True) -> str:
        """A document for pdflatex or, if not standalone, a part of one that needs amsmath."""
        return forms.latex(self._sheet, self._latex, standalone)

    def markdown(self) -> str:
        return forms.markdown(self._sheet, self._latex)

    _repr_markdown_ = markdown

    @undisturbed
    def numpy(self) -> str:
        """Source that defines `value_and_grad(**leaves) -> (value, {name: gradient})`."""
        hidden = self._recording.names() if self._folder and self._hidden else self._hidden
        return code.numpy_source(self._recording, hidden)

    def html(self, path: str | os.PathLike[str] | None = None, self_check: bool = False) -> str:
        """The source of one offline page that steps through the derivation.

        Args:
            path: A file to save the page in.
            self_check: Make the page an exercise that marks the numbers that are typed into it.
                Its source then holds the right numbers.
        """
        shown = self.exercise() if self_check and not self._hidden else self
        answers = {x.name: x.value for x in shown._to_mark([]).sheet.backward} if self_check else {}
        source = page.page(shown._sheet, self._text, self._latex, answers)
        if path is not None:
            _save(path, source.encode())
        return source

    def draw(self, path: str | os.PathLike[str] | None = None) -> Any:
        """The graph as a `graphviz.Digraph`. It is saved too, if a path is given."""
        graph = picture.digraph(self._sheet, self._text, self._text.digits)
        if path is not None:
            _save(path, picture.render(graph, Path(path).suffix[1:].lower()))
        return graph

    @undisturbed
    def closed_form(self, name: str) -> str:
        """The gradient of a named value as one formula, with no other gradient in it."""
        name = self._own_name(name)
        working = self._working_with([name])
        if name not in (known := [line.name for line in working.sheet.backward]):
            raise ValueError(f"no gradient is named {name!r}; use one of: {', '.join(known[:40])}")
        if working is self._working and not self._recording.left_out:
            working = self._whole
        own = working.gradient_symbols[working.steps[name]]
        if not (formula := working.closed_form(own)):
            raise ValueError(
                f"the gradient of {name} is too long to write as one formula: read it line by "
                "line, or explain a smaller part of the computation"
            )
        line = Line(own, own, BLANK if self._hidden else formula, None)
        return self._styled(line, working, {}).equation(self._text)

    def exercise(self, hide: str | Iterable[str] | None = None) -> "Derivation":
        """The same sheet with blanks, in every form. The original is its answer key.

        Args:
            hide: The names whose gradients are blank. By default, all of them are.
        """
        shown = [line.name for line in self._sheet.backward]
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
        if line.members:  # a general line is such a step already
            return line
        terms = [formula for _, formula in self._working.paths[self._working.steps[line.name]]]
        line = replace(line, left=line.symbol, right=self._working.shortest(added(terms)), notes=[])
        return self._styled(line, self._working, {})

    def _to_mark(self, names: Iterable[str]) -> Working:
        if self._hidden and self._folder and self._folder.turns:
            raise ValueError("general lines have no numbers to mark: leave out .handout()")
        return self._working_with(names)

    @undisturbed
    def check(
        self, answers: Mapping[str, Any] | None = None, /, **your_gradients: Any
    ) -> marking.Marking:
        """Mark gradients that were worked out by hand. A bad answer gets a mark, not an error.

        Args:
            answers: The answers by name, in a dict.
            your_gradients: The same as keywords. An answer is numbers, or a formula as text.
                With `reveal=False`, and by default in an exercise, the feedback does not give
                the right answers.

        >>> from autograd import Tensor, explain
        >>> x = Tensor(3.0, requires_grad=True)
        >>> h = x**2
        >>> explain(np.sin(h)).exercise().check(h="cos(h)", x="2 x ∂L/∂h").credit
        1.0
        """
        is_option = "reveal" not in self._working.steps
        reveal = your_gradients.pop("reveal", None) if is_option else None
        if answers is not None and not isinstance(answers, Mapping):
            raise TypeError("pass your gradients by name, as in check(W=...), or in a dict")
        given = {self._own_name(k): x for k, x in {**(answers or {}), **your_gradients}.items()}
        asked = self._hidden or [line.name for line in self._sheet.backward]
        if not given and not self._hidden:
            raise ValueError(f"pass your gradients by name, for any of: {', '.join(asked[:40])}")
        working = self._to_mark(given)
        reveal = not self._hidden if reveal is None else reveal
        styled = partial(self._styled, working=working, explained={})
        marks = marking.Marker(working, self._text, styled, reveal).mark(given)
        asked = self._hidden or list(dict.fromkeys([*asked, *marks]))
        for name in sorted(given.keys() - {line.name for line in working.sheet.backward}):
            text = f"  No gradient is named {name[:30]!r}. Use: {', '.join(asked[:40])}"
            marks[name] = marking.Mark("wrong", text)
        return marking.Marking(marks, asked, marks.keys() >= {*given, *self._hidden})


def _save(path: str | os.PathLike[str], content: bytes) -> None:
    with written_whole(Path(path)) as file:
        file.write(content)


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


def explain(
    loss: Result,
    digits: int = 6,
    style: Style = "matrix",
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
    return Derivation(loss, digits, style, simplify, upstream, local)


def draw(loss: Tensor, path: str | os.PathLike[str] | None = None, digits: int = 4) -> Any:
    """The graph, with names, shapes, values and gradients, as a `graphviz.Digraph`.

    A notebook shows it. With a path that ends in .svg, .png, .pdf or .dot, it is saved too.
    """
    return explain(loss, digits).draw(path)
