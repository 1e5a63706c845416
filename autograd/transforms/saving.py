"""What a loop saves at each step for its backward pass, which computes the rest again."""

from autograd.graph import Operation, known
from autograd.program.program import Program, Step

SHORTEST_SAVED_PRODUCT = 32  # terms in each entry; a shorter product is as quick to make again
LARGEST_SAVED_PRODUCT = 8  # times the size of the carries

# `recall(x, saved)` has the saved numbers, and passes its gradient to x.
recall = Operation(
    "recall",
    lambda x, saved: saved,
    (lambda g, *_: g, None),
    "elementwise",
    built_in=True,
    smooth=True,
)


def steps_to_save(body: Program, carries: int) -> list[Step]:
    """The carries and the costly products. Of a table in the carry, only the rows that are read."""
    needed: set[Step] = set()  # the steps whose numbers the backward pass may use
    for step in reversed(body.steps):
        if step.op is known.index or step.op is known.assign and step not in needed:
            needed.update(step.operands[1:])
        elif step.op is not known.add or step in needed:  # the rules of a sum use no numbers
            needed.update(step.operands)
    saved = [x for x in body.inputs[:carries] if x in needed]
    missing = set(body.inputs[:carries]) - needed
    largest = LARGEST_SAVED_PRODUCT * sum(x.size for x in saved)
    for step in body.steps:
        if step.op is known.index and step.args[0] in missing:
            saved.append(step)
        elif missing.intersection(step.operands):
            missing.add(step)
        elif _terms_of_product(step) >= SHORTEST_SAVED_PRODUCT and step.size <= largest:
            saved.append(step)
    return saved


def _terms_of_product(step: Step) -> int:
    return step.args[0].shape[-1] if step.op in (known.matmul, known.linear) else 0
