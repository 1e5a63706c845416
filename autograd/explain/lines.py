"""The lines of a derivation, made by running the real forward functions and rules on symbols."""

import functools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from autograd.arrays import Array
from autograd.backprop import apply_rule, fit_to_input
from autograd.compiler.recorder import recordable_rules
from autograd.explain.reading import Reader
from autograd.explain.snapshot import Snapshot
from autograd.explain.terms import ONE, Term, make, number
from autograd.graph import Node, Value, no_grad
from autograd.tensor import Tensor

MOST_LINES = 40  # of the forward pass, the last ones
MOST_TERMS = 12  # in one sum of contributions
LARGEST_SHOWN = 6  # entries
ELLIPSIS = Term("literal", ("...",))


@dataclass
class Line:
    """`left = right`. A given value has no right side. Each note follows the name it is about."""

    node: Node
    left: Term
    right: Term | None
    value: Array
    sources: list[Node] = field(default_factory=list)  # the named values that it is made from
    notes: list[tuple[str, str]] = field(default_factory=list)

    @property
    def is_small(self) -> bool:
        return 0 < self.value.size <= LARGEST_SHOWN


class Board:
    """The given values, the forward pass and the backward pass, as lines."""

    def __init__(self, snapshot: Snapshot, most_lines: int = MOST_LINES) -> None:
        self.snapshot, self.names = snapshot, snapshot.names
        self.given: list[Line] = []
        self.forward: list[Line] = []
        self.backward: list[Line] = []
        self._reader = Reader()
        self._shadows: dict[Node, Tensor] = {}
        self._operations = 0
        self._count_names: dict[int, str] = {}
        self._uses: Counter[Node] = Counter()
        self._terms: defaultdict[Node, list[Term]] = defaultdict(list)
        self._senders: defaultdict[Node, list[Node]] = defaultdict(list)
        self._notes: defaultdict[Node, list[tuple[str, str]]] = defaultdict(list)

        shown = [node for node in self.names if node.op][-most_lines:]
        with self._reader.recording(), no_grad():
            for node in shown:
                self._write_forward(node)
            if not shown:
                self._shadow(snapshot.loss, [])
            self._reader.in_rule = True
            for line in reversed(self.forward):
                self._write_backward(line)
        left_out = snapshot.operations - self._operations
        self.cut = (
            f"Cut: this shows the last {self._operations:,} of {snapshot.operations:,} operations, "
            "and takes the earlier results as given. To see those, explain an earlier result."
            if left_out
            else None
        )
        del self._reader, self._shadows

    def _symbol(self, node: Node, head: str = "symbol") -> Term:
        return Term(head, (self.names[node],), (), node._data.shape)

    def _shadow(self, x: Value, sources: list[Node]) -> Value:
        """What stands for x in a formula: its name if it has one, and else its own formula."""
        if not isinstance(x, Node):
            return x
        if x not in self.names:
            self._shadows[x] = self._replay(x, sources)
            return self._shadows[x]
        if x not in self._shadows:
            self._shadows[x] = self._reader.symbol(self._symbol(x), x._data, is_data=not x._tracked)
            self.given.append(Line(x, self._symbol(x), None, x._data))
        sources.append(x)
        self._uses[x] += 1
        return self._shadows[x]

    def _replay(self, node: Node, sources: list[Node], result: Tensor | None = None) -> Value:
        """Apply the node's operation to shadows, and make the result ready for its rules."""
        op: Any = node.op
        inputs = tuple(self._shadow(x, sources) for x in node.inputs)
        formula = op(*inputs, **node.options)
        self._operations += 1
        if result is None:
            result = self._reader.symbol(self._reader.term_of(formula), node._data)
        result.op = replace(op, rules=recordable_rules(op))
        result.inputs, result.values, result.options = inputs, node.values, node.options
        return formula if node in self.names else result

    def _write_forward(self, node: Node) -> None:
        sources: list[Node] = []
        symbol = self._reader.symbol(self._symbol(node), node._data)
        formula = self._reader.term_of(self._replay(node, sources, symbol))
        self._shadows[node] = symbol
        if formula.head not in ("symbol", "number"):
            self._reader.known.setdefault(formula, self._symbol(node))
        self.forward.append(
            Line(node, self._symbol(node), formula, node._data, list(dict.fromkeys(sources)))
        )

    def _write_backward(self, line: Line) -> None:
        node = line.node
        term = ONE if node is self.snapshot.loss else self._symbol(node, "gradient")
        self._send(
            node, self._reader.symbol(term, self.snapshot.gradients[node], term is ONE), node, []
        )
        complete = [x for x in line.sources if x._tracked and not self._uses[x]]
        for x in sorted(complete, key=lambda x: x.op is not None):
            self.backward.append(self._gradient_line(x))

    def _send(self, node: Node, g: Value, sender: Node, notes: list[tuple[str, str]]) -> None:
        """Pass a gradient down through the unnamed values of one line, to its named ones."""
        shadow = self._shadows[node]
        for position, parent in enumerate(node.inputs):
            if not isinstance(parent, Node) or not parent._tracked:
                continue
            remarks = [*notes, *self._count_of_mean(node)]
            contribution = None if g is None else apply_rule(shadow, position, g, on_tensors=True)
            if contribution is not None:
                copies = contribution.size // max(parent._data.size, 1)
                if copies > 1 and parent in self.names:
                    remarks.append(
                        (self.names[parent], _broadcast_note(node, parent, contribution.shape))
                    )
                elif copies > 1:
                    remark = f"uses a value {copies} times by broadcasting, hence the sum"
                    remarks.append((self.names[sender], remark))
                contribution = fit_to_input(shadow, position, contribution)
                term = self._reader.term_of(contribution)  # now, while `counts` is this node's
            if parent not in self.names:
                is_plain = contribution is not None and not isinstance(contribution, Node)
                self._send(
                    parent,
                    self._reader.symbol(term, contribution) if is_plain else contribution,
                    sender,
                    remarks,
                )
                continue
            self._uses[parent] -= 1
            if contribution is not None:
                # Lines are visited last first, but the sum reads in the order of the uses.
                self._terms[parent].insert(sum(x is sender for x in self._senders[parent]), term)
                self._senders[parent].append(sender)
                self._notes[parent] += remarks

    def _count_of_mean(self, node: Node) -> list[tuple[str, str]]:
        """Let a mean's rule divide by "n" and not by a bare number."""
        self._reader.counts = {}
        is_fused = node.options.get("reduction") == "mean"
        if not is_fused and (node.op is None or node.op.name != "mean"):
            return []
        first = node.values[0]
        n = first.size // max(first.shape[-1] if is_fused else node._data.size, 1)
        if n < 2:
            return []
        taken = {*self.names.values(), *self._count_names.values()}
        free = next(name for i in range(len(taken) + 1) if (name := f"n{i or ''}") not in taken)
        name = self._count_names.setdefault(n, free)
        self._reader.counts = {n: Term("symbol", (name,))}
        return [(name, f"is {n}, the number of {'examples' if is_fused else 'terms'} in the mean")]

    def _gradient_line(self, node: Node) -> Line:
        name, terms, notes = (
            self.names[node],
            self._terms[node],
            list(dict.fromkeys(self._notes[node])),
        )
        if len(terms) > 1:
            times = "twice" if len(terms) == 2 else f"{len(terms)} times"
            notes.insert(0, (name, f"is used {times}, so its contributions are added"))
        has_more = node in self.snapshot.has_outside_uses or any(
            u not in self._shadows or self._shadows[u].op is None
            for u in self.snapshot.consumers[node]
        )
        filler = ONE if len(terms) > 1 else Term("ones", shape=node._data.shape)
        terms = [_spread_as(filler, term) for term in terms[-MOST_TERMS:]] + [ELLIPSIS] * (
            has_more or len(terms) > MOST_TERMS
        )
        total = functools.reduce(_plus, terms) if terms else number(0)
        senders = list(dict.fromkeys(self._senders[node]))
        return Line(
            node,
            self._symbol(node, "gradient"),
            total,
            self.snapshot.gradients[node],
            senders,
            notes,
        )


def _plus(a: Term, b: Term) -> Term:
    """Keeps each contribution whole, so that the sum can be read use by use."""
    head, b = ("subtract", b.args[0]) if b.head == "negative" else ("add", b)
    return Term(head, (a, b))


def _spread_as(filler: Term, term: Term) -> Term:
    """Write one number for every entry as that number times the filler."""
    if term.head == "negative":
        return make("negative", _spread_as(filler, term.args[0]))
    is_spread = term.head == "broadcast_to" and term.args[0].is_scalar
    return make("multiply", term.args[0], filler) if is_spread else term


def _broadcast_note(user: Node, node: Node, shape: tuple[int, ...]) -> str:
    copies = math.prod(shape) // node._data.size
    if len(shape) == 2 and node._data.shape in (shape[1:], (1, shape[1])):
        rows = "rows of the batch" if user.op and user.op.name == "linear" else "rows"
        return f"is broadcast to all {copies} {rows}, so its gradient is their sum"
    return f"is broadcast to shape {shape}, so its gradient is the sum over the {copies} copies"
