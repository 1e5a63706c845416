"""Merge loops, so that values stay in registers, and give the arrays that remain their places.

There is one rule: a loop moves down to the first statement that depends on it, and joins it if
both handle the same entry in the same turn. Nothing ever moves up. So the writes to a program's
inputs, which start out last, stay after every check.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from .statements import Access, Buffer, Loop, Repeat, Statement, View, accesses

MOST_ASSIGNMENTS = 100  # in one loop; the compiler's time grows faster than a function's length
ALIGNMENT = 64  # bytes: a cache line, and the widest vector


def fuse(statements: Sequence[Statement]) -> list[Statement]:
    for statement in statements:
        if isinstance(statement, Repeat):
            statement.body = fuse(statement.body)
    # Plain loops merge first, so that a product finds its whole use, such as Adam's update, as one
    # loop. Sums come last, and never join a product, whose tiles come in any order.
    for kind in ("plain", "product", "sum", "sum"):
        statements = _move_loops_down(statements, {"plain", kind})
    return list(statements)


def _kind(loop: Loop) -> str:
    """In a "sum", several turns may write the same entry."""
    if any(each.combine or each.target.shift for each in loop.assignments):
        return "sum of tiles" if loop.product else "sum"
    return "product" if loop.product else "plain"


def _move_loops_down(statements: Sequence[Statement], kinds: set[str]) -> list[Statement]:
    kept: dict[int, Statement] = {}
    # For a buffer, and for reading or writing it: the accesses, by their statement's position.
    later: defaultdict[tuple[Buffer, bool], defaultdict[int, set[Access]]]
    later = defaultdict(lambda: defaultdict(set))
    for position, statement in reversed(list(enumerate(statements))):
        own = set(accesses(statement))
        conflicts = [
            (mine, later[mine.view.buffer, writes])
            for mine in own
            for writes in ((True, False) if mine.writes else (True,))
        ]
        first = min((min(others) for _, others in conflicts if others), default=position)
        pairs = [(mine, theirs) for mine, others in conflicts for theirs in others.get(first, ())]
        if _are_in_step(pairs) and (joined := _join(statement, kept[first], kinds)):
            kept[first], position = joined, first
        else:
            kept[position] = statement
        for access in own:
            later[access.view.buffer, access.writes][position].add(access)
    return list(reversed(kept.values()))


def _are_in_step(pairs: Sequence[tuple[Access, Access]]) -> bool:
    """Whether one loop hands the other something, and each turn meets only the same turn."""
    return any(mine.writes for mine, _ in pairs) and all(
        mine.is_entrywise and theirs.is_entrywise and mine.view.path == theirs.view.path
        for mine, theirs in pairs
    )


def _join(first: Statement, second: Statement, kinds: set[str]) -> Loop | None:
    if type(first) is not Loop or type(second) is not Loop or {_kind(first), _kind(second)} - kinds:
        return None
    assignments = first.assignments + second.assignments
    with_products = [loop for loop in (first, second) if loop.product]
    if len(assignments) > MOST_ASSIGNMENTS or len(with_products) > 1:
        return None
    for loop in with_products or (second, first):
        with contextlib.suppress(ValueError):
            reshape = functools.partial(View.reshaped, shape=loop.shape)
            return replace(loop, assignments=[each.with_views(reshape) for each in assignments])
    return None


def shared_buffers(statements: Sequence[Statement]) -> set[Buffer]:
    """The buffers that need memory. The others are made and used up within one turn of a loop."""
    users: defaultdict[Buffer, set[Statement]] = defaultdict(set)
    needed, queue = set(), list(statements)
    for statement in queue:  # the list grows as we walk it
        made = set()
        if isinstance(statement, Repeat):
            queue += statement.body
            needed.add(statement.counter.buffer)
            continue
        if isinstance(statement, Loop):
            made = {x.target for x in statement.assignments if not (x.combine or x.target.shift)}
            made |= {statement.product.tile} if statement.product else set()
        for access in accesses(statement):
            users[access.view.buffer].add(statement)
            if access.view not in made:
                needed.add(access.view.buffer)
    return needed | {buffer for buffer, found in users.items() if len(found) > 1}


def lay_out(
    statements: Sequence[Statement], buffers: Collection[Buffer], start: int
) -> tuple[dict[Buffer, int], int]:
    """Each buffer's place in the workspace, and the workspace's size. Dead buffers give room."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for i, statement in enumerate(statements):
        for buffer in (x.view.buffer for x in accesses(statement) if x.view.buffer in buffers):
            is_constant = buffer.contents is not None
            first.setdefault(buffer, 0 if is_constant else i)
            last[buffer] = len(statements) if is_constant else i
    places: dict[Buffer, int] = {}
    living: list[tuple[int, int, int]] = []  # start, end, and the last statement that uses it
    size = start
    for buffer in sorted(first, key=first.__getitem__):
        living = sorted(block for block in living if block[2] >= first[buffer])
        length = -(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT
        place = start
        for begin, end, _ in living:
            if place + length <= begin:
                break
            place = end
        places[buffer], size = place, max(size, place + length)
        living.append((place, place + length, last[buffer]))
    return places, size
