"""Let a write change its array in place, where nothing needs the old numbers.

In a Program, `table[i] = row` makes a new table. If that copied the table, filling n rows would
take n * n steps. After this pass, only the first of a chain of writes needs a copy.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from autograd.graph import Operation, known
from autograd.ops.indexing import add_pieces
from autograd.program.program import Program, Step
from autograd.program.rewrites import drop_dead_code
from autograd.program.source import function_of
from autograd.support.assignment import write_into

copy_op = Operation("copy", lambda x: x.copy("K"), (None,), built_in=True)
# These two change their first argument, and return it.
write_op = Operation("write_into", write_into, (None,), built_in=True)
add_op = Operation("add_pieces", add_pieces, (None,), built_in=True)
WRITES = write_op, add_op


def write_in_place(program: Program, own: Mapping[Step, int]) -> Program:
    """The last pass: other passes take for granted that no step changes its arguments.

    `own` has the inputs that may be changed, each with the position of its new value among the
    results. That value shares memory with no other result, so it can be the input of a next run.
    """
    program = drop_dead_code(program.rewrite(_as_write))
    results = program.results
    # One of several outputs may be a view, which we could not copy.
    pinned = {x for step in program.steps if type(step.example) is tuple for x in step.operands}
    new_values = [results[i] for i in own.values()]
    carried = {
        old: new
        for old, new in zip(own, new_values)
        if new.op in WRITES and new not in pinned and new_values.count(new) == 1
    }
    pinned.update(results)
    last_users = {x: step for step in program.steps for x in step.operands}
    in_place = {
        user
        for x, user in last_users.items()
        if (x.op in WRITES or x in carried) and x not in pinned
        if user.op in WRITES and x not in user.operands[1:]
    }
    tables = {step.args[0] for step in in_place} | set(carried.values())
    originals = iter(program.steps)

    def add_copies(step: Step) -> Step | None:
        original = next(originals)
        if step.op in WRITES and original not in in_place:
            return replace(step, args=(_copy_of(step.args[0]), *step.args[1:]))
        is_new = step.op in WRITES or isinstance(function_of(step), np.ufunc)
        if not is_new and step.dtype is not None and tables.intersection(original.operands):
            return _copy_of(step)  # it may be a view, which must keep the old numbers
        return None

    return program.rewrite(add_copies)


def _as_write(step: Step) -> Step | None:
    if step.op is known.assign:
        return replace(step, op=write_op)
    for whole, added in (step.args, step.args[::-1]) if step.op is known.add else ():
        is_pieces = isinstance(added, Step) and added.op is known.scatter_add
        if is_pieces and step.shape and step.same_form(whole) and step.same_form(added):
            options = {"lengths": added.options["lengths"]}
            return replace(step, op=add_op, args=(whole, *added.args), options=options)
    return None


def _copy_of(step: Step) -> Step:
    return Step(copy_op, (step,), step.example)


def owner_of(step: Step) -> Step:
    """The step whose memory a chain of writes has changed. Any other step is its own owner."""
    while step.op in WRITES:
        step = step.args[0]
    return step
