"""Call the rules of any operation. Users' rules are checked, and cannot change g."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd.graph import Handle, Node, Value, new_tensor, tensor_of
from autograd.support.arrays import read_only, real_array
from autograd.support.outputs import split
from autograd.support.partial import total


def chain_rule(
    node: Node, g: Value, positions: list[int], on_tensors: bool = False
) -> Iterator[tuple[int, Value]]:
    """Each position, with its contribution. Positions to which no gradient flows are left out.

    Given Tensors, the rules record a graph that can be differentiated too.
    """
    op, out, inputs = node.op, node.value, node.values
    if on_tensors:
        out, inputs = tensor_of(node), [tensor_of(x) for x in node.inputs]
    if not getattr(op.rules[0], "takes_partial", False):
        g = total(g)
    if op.outputs is not None:
        out = split(out)
    if not op.built_in:
        g = read_only(g) if type(g) is np.ndarray else _protected(g)
        if isinstance(out, Handle | tuple):
            out, inputs = _protected(out), _protected(tuple(inputs))
    arguments = (g, out, *inputs)
    together = _call_joint(node, arguments, positions) if op.joint and positions else ()
    for i in positions:
        if op.joint:
            contribution = together[i]
        elif op.built_in:
            contribution = op.rules[i] and op.rules[i](*arguments, **node.options)
        else:
            contribution = _call_one(node, arguments, i)
        if contribution is not None:
            yield i, contribution if op.built_in else _checked(contribution, op.name, i)


def _call_joint(node: Node, arguments: tuple[Value, ...], positions: list[int]) -> Any:
    wanted = [False] * len(node.inputs)
    for i in positions:
        wanted[i] = True
    found = _run(node, node.op.rules[0], (wanted, *arguments), "the joint rule")
    if not isinstance(found, tuple | list) or len(found) != len(wanted):
        raise TypeError(
            f"the joint rule of {node.op.name} must return a tuple of {len(wanted)} items: a "
            "gradient for each input, or None where no gradient flows"
        )
    return found


def _call_one(node: Node, arguments: tuple[Value, ...], position: int) -> Value:
    op = node.op
    if op.variadic:
        rule, arguments = op.rules[0], (position, *arguments)
    elif position < len(op.rules):
        rule = op.rules[position]
    else:
        raise TypeError(
            f"{op.name} has no rule for input {position}: give primitive one rule for each input, "
            "or None where no gradient flows"
        )
    if rule is None:
        return None
    found = _run(node, rule, arguments, f"the rule for input {position}")
    return _checked(found, op.name, position) if found is None else found  # a missing `return`


def _run(node: Node, rule: Any, arguments: tuple[Value, ...], which: str) -> Any:
    try:
        return rule(*arguments, **node.options)
    except Exception as error:
        if not node.op.built_in:
            error.add_note(
                f"This happened in {which} of {node.op.name}. A rule is a NumPy expression of "
                "(g, out, *inputs, **options) that writes to none of them."
            )
        raise


def _protected(x: Value) -> Value:
    """A stand-in for x. A write to it is refused, or does not reach x."""
    if isinstance(x, tuple):
        return tuple(map(_protected, x))
    if isinstance(x, Handle):
        return new_tensor(x.node)
    return read_only(x) if type(x) is np.ndarray and x.ndim else x


def _checked(contribution: Value, name: str, position: int) -> Value:
    if isinstance(contribution, Handle):
        return contribution
    if isinstance(contribution, np.ndarray) and contribution.dtype.kind in "fiub":
        return contribution.view()  # the rule may keep this array, so .grad must not own it
    return real_array(contribution, f"what the rule for input {position} of {name} returns")
