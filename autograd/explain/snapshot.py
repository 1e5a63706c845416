"""A private copy of a graph, in which every value worth a line has a name."""

import inspect
import itertools
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from autograd.arrays import Array
from autograd.backprop import NO_GRAPH, history, seed_for, sweep
from autograd.graph import Node, Value
from autograd.tensor import Tensor
from autograd.watcher import user_frames

MOST_KEPT = 5000  # operations, the last ones
MOST_IN_A_LINE = 7  # operations
ROLES = {"linear": "a", "softmax": "p"} | dict.fromkeys(
    ("relu", "sigmoid", "tanh", "softplus"), "h"
)
# These hand their gradient on with at most a sign, so what they feed is short to write.
PASSING = ("add", "subtract", "negative", "reshape", "cast", "identity", "sum", "transpose")


class Snapshot:
    """Later updates and backward() calls leave it alone, and it leaves them alone."""

    def __init__(self, loss: Tensor) -> None:
        order = _history(loss)
        computed = [node for node in order if node.op]
        self.operations = len(computed)
        kept = computed[-MOST_KEPT:]
        reached = {loss, *kept, *(x for node in kept for x in node.inputs if isinstance(x, Node))}
        found = sweep(order, {loss: seed_for(loss, None)}, reached)

        self._variables = _users_variables()
        self._copies: dict[Any, Tensor] = {}
        self._wishes: dict[Node, str] = {}  # the user's names
        self.nodes: list[Node] = []  # oldest first
        for node in kept:
            self._copy_step(node)
        self.loss = self._copy(loss, loss._data)
        self.gradients: dict[Node, Array] = {
            copy: np.array(found.get(node, np.zeros_like(copy._data)))
            for node, copy in self._copies.items()
            if copy._tracked
        }
        self.has_outside_uses = {
            self._copies[x]
            for node in computed[:-MOST_KEPT]
            for x in node.inputs
            if isinstance(x, Node) and x in self._copies
        }
        self.consumers: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for x in node_inputs(node):
                self.consumers[x].append(node)
        self._wishes[self.loss] = str(
            loss.name or ("L" if loss.op else self._wishes.get(self.loss, "L"))
        )
        self.names = self._name(self._choose_lines())
        del self._variables, self._copies

    def _copy(self, x: Value, value: Array) -> Tensor:
        """One copy for each Tensor, and one for each distinct plain array."""
        is_node = isinstance(x, Node)
        key: Any = x if is_node else (value.shape, value.dtype, value.tobytes())
        if (
            is_node
            and key in self._copies
            and not np.array_equal(self._copies[x]._data, value, equal_nan=True)
        ):
            raise RuntimeError(
                f"{x.name or 'a Tensor'} changed between two of its uses: compute the loss again"
            )
        if key not in self._copies:
            copy = self._copies[key] = Tensor(value, is_node and x._tracked)
            self.nodes.append(copy)
            if name := (is_node and x.name) or self._variable_for(x if is_node else value):
                self._wishes[copy] = str(name)
        return self._copies[key]

    def _copy_step(self, node: Node) -> None:
        inputs = tuple(
            self._copy(x, value) if isinstance(x, Node) or _is_data(value) else value
            for x, value in zip(node.inputs, node.values)
        )
        copy = self._copy(node, node._data)
        copy.op, copy.inputs, copy.options = node.op, inputs, node.options
        copy.values = tuple(x._data if isinstance(x, Node) else x for x in inputs)

    def _variable_for(self, value: Value) -> str | None:
        """What the caller's code calls this value. A plain array was copied, so compare it."""
        if isinstance(value, Node):
            return next((name for name, held in self._variables.items() if held is value), None)
        for name, held in self._variables.items():
            is_alike = (
                isinstance(held, np.ndarray)
                and held.size == value.size
                and held.dtype.kind in "fiub"
            )
            if (
                is_alike
                and (held.dtype.kind == "f") <= (value.dtype.kind == "f")
                and (held.dtype == bool) == (value.dtype == bool)
            ):
                with np.errstate(all="ignore"):
                    if np.array_equal(held.astype(value.dtype).squeeze(), value.squeeze()):
                        return name
        return None

    def _choose_lines(self) -> set[Node]:
        """The values that get a line of their own. The rest are written inside their one user's."""
        lines: set[Node] = set()
        is_plain: dict[Node, bool] = {}  # whether its gradient is just a named one, handed on
        for node in reversed(self.nodes):
            users = self.consumers[node]
            if node.op and len(users) == 1:
                user: Any = users[0]
                is_plain[node] = user.op.name in PASSING and (user in lines or is_plain[user])
            if (
                node.op is None
                or node in self._wishes
                or len(users) != 1
                or node in self.has_outside_uses
                or node.op.name in ROLES
                or not (node.op.built_in or node.op.inline)
                or (not is_plain[node] and sum(x._tracked for x in node_inputs(node)) > 1)
            ):
                lines.add(node)
        sizes: dict[Node, int] = {}
        for node in self.nodes:
            inside = [x for x in node_inputs(node) if x not in lines]
            while inside and sum(sizes[x] for x in inside) >= MOST_IN_A_LINE:
                lines.add(largest := max(inside, key=sizes.__getitem__))
                inside.remove(largest)
            sizes[node] = 1 + sum(sizes[x] for x in inside)
        return lines

    def _name(self, lines: set[Node]) -> dict[Node, str]:
        """Users' names first. A name that several values want is numbered: W0, W1."""
        wishes = {
            node: self._wishes.get(node) or self._role(node) for node in self.nodes if node in lines
        }
        given, wanted = Counter(self._wishes.values()), Counter(wishes.values())
        names = {node: wish for node, wish in self._wishes.items() if given[wish] == 1}
        taken, numbers = set(names.values()), defaultdict[str, Any](itertools.count)
        for node, wish in wishes.items():
            if node not in names:
                name = wish
                while name in taken or (name == wish and wanted[wish] > 1):
                    name = f"{wish}{'_' * wish[-1].isdigit()}{next(numbers[wish])}"
                taken.add(name)
                names[node] = name
        return {node: names[node] for node in wishes}

    def _role(self, node: Node) -> str:
        """A letter for the part that a value plays: often what a fused operation calls it."""
        user: Any = self.consumers[node][0]
        if (
            user.op.inline
            and user.op.name not in ("relu", "softmax", "log_softmax")
            and (node.op is None or user.op.name != "linear")
        ):
            with suppress(IndexError):
                position = [x is node for x in user.inputs].index(True)
                return list(inspect.signature(user.op.forward).parameters)[position]
        if node.op:
            return ROLES.get(node.op.name, "u")
        return "x" if node._tracked else "c"


def _is_data(value: Any) -> bool:
    """Arrays and labels get names. A single float is just a number in a formula."""
    return isinstance(value, np.ndarray | np.integer) and (
        value.ndim > 0 or value.dtype.kind != "f"
    )


def node_inputs(node: Node) -> list[Node]:
    return [x for x in node.inputs if isinstance(x, Node)]


def _history(loss: Tensor) -> list[Node]:
    if not isinstance(loss, Tensor):
        raise TypeError(f"pass the loss itself, a Tensor, not a {type(loss).__name__}")
    if not loss.requires_grad:
        raise RuntimeError(NO_GRAPH)
    if loss.size != 1:
        raise ValueError(f"a loss is one number, but this has shape {loss.shape}: pass its .sum()")
    try:
        return history([loss])
    except RuntimeError:
        raise RuntimeError(
            "backward() has already freed this graph. Call explain or draw before it (they work "
            "out the gradients themselves), or call backward(retain_graph=True)."
        ) from None


def _users_variables() -> dict[str, Any]:
    scopes = [scope for frame in user_frames()[:1] for scope in (frame.f_locals, frame.f_globals)]
    found: dict[str, Any] = {}
    for name, value in (item for scope in scopes for item in scope.items()):
        if isinstance(value, Node | np.ndarray) and name.isidentifier() and name[0] != "_":
            found.setdefault(name, value)
    return found
