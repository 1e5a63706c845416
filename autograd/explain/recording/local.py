"""The first lecture's view: each gradient is the upstream gradient times a local derivative."""

from dataclasses import replace

from autograd.explain.printing.sheet import Note, Sheet
from autograd.explain.recording.lines import Working
from autograd.explain.recording.names import choose_names
from autograd.explain.recording.values import Recording
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.algebra import Algebra
from autograd.explain.simplifying.formulas import added, make, number, substituted, symbol
from autograd.ops import known


def with_every_step_named(recording: Recording) -> Recording:
    """So that each operation gets a line."""
    steps = [x for x in recording.program.steps if x in recording.gradients]
    names = choose_names(recording, steps, (str(x.name) for x in recording.program.inputs))
    return recording.rewrite(lambda x, old: replace(x, name=names[old]) if old in names else x)


def local_sheet(working: Working, digits: int) -> Sheet:
    """The sheet with ∂L/∂x = ∂L/∂q ∂q/∂x, and with each ∂q/∂x in a note."""
    algebra, backward = Algebra(True, working.counts), []
    for line in working.sheet.backward:
        step, terms, notes = working.steps[line.name], [], list[Note]()
        for user in dict.fromkeys(user for user, _ in working.paths[step]):
            term = algebra.simplify(added(y for x, y in working.paths[step] if x is user))
            upstream = working.gradient_symbols[user]
            has_one_each = (
                not user.shape or formulas.is_elementwise(user) and user.shape == step.shape
            )
            if has_one_each and upstream in formulas.symbols_in(term):  # else it would be a matrix
                ones = make(known.broadcast_to, number(1), shape=user.shape)
                formula = algebra.simplify(substituted(term, {upstream: ones}))
                local = symbol(line.name, step.example, is_gradient=True, of=upstream.name)
                is_new = not formula.shape and formulas.symbols_in(formula)
                value = (
                    f" = {formulas.evaluate(formula, working.values):.{digits}g}" if is_new else ""
                )
                notes.append((local, " = ", formula, value))
                term = make(known.multiply, upstream, local)
            terms.append(term)
        is_whole = notes and formulas.REST not in formulas.symbols_in(line.right or line.left)
        backward.append(replace(line, right=added(terms), notes=notes) if is_whole else line)
    return replace(working.sheet, backward=backward)
