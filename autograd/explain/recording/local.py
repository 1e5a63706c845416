"""The first lecture's view: each gradient is the upstream gradient times a local derivative."""

from dataclasses import replace

from autograd.explain.printing.sheet import Note, Sheet
from autograd.explain.recording.lines import Working
from autograd.explain.simplifying import formulas
from autograd.explain.simplifying.algebra import Algebra
from autograd.explain.simplifying.formulas import added, evaluate, make, number, substituted, symbol
from autograd.ops import known


def local_sheet(working: Working, digits: int) -> Sheet:
    """The sheet with ∂L/∂x = ∂L/∂q ∂q/∂x, and with each ∂q/∂x in a note."""
    algebra, backward = Algebra(True, working.counts), []
    for line in working.sheet.backward:
        step, terms, notes = working.steps[line.name], [], list[Note]()
        for user in dict.fromkeys(user for user, _ in working.paths[step]):
            term = algebra.simplify(added(y for x, y in working.paths[step] if x is user))
            upstream = working.gradient_symbols[user]
            is_entrywise = formulas.is_elementwise(user) and user.shape == step.shape
            # For other steps, the local derivative would be a matrix.
            if (is_entrywise or not user.shape) and upstream in formulas.symbols_in(term):
                ones = make(known.broadcast_to, number(1), shape=user.shape)
                slope = algebra.simplify(substituted(term, {upstream: ones}))
                local = symbol(line.name, step.example, is_gradient=True, of=upstream.name)
                value = "" if slope.shape else f" = {evaluate(slope, working.values):.{digits}g}"
                notes.append((local, " = ", slope, value if formulas.symbols_in(slope) else ""))
                term = make(known.multiply, upstream, local)
            terms.append(term)
        is_whole = notes and formulas.REST not in formulas.symbols_in(line.right or line.left)
        backward.append(replace(line, right=added(terms), notes=notes) if is_whole else line)
    return replace(working.sheet, backward=backward)
