"""Declare operations, and enter them in the registry."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import engine
from autograd.graph import REGISTRY, Entry, Function, Kind, Operation, Rule, enter_in, known
from autograd.support.dispatch import load_scipy_rules
from autograd.support.operands import holds_tensor
from autograd.support.outputs import SeveralOutputs, output
from autograd.support.refusals import unsupported
from autograd.support.views import MayMakeView


def primitive(
    name: str,
    forward: Function | None = None,
    *rules: Rule | None,
    kind: Kind | None = None,
    variadic: bool = False,
    inline: bool = False,
    joint: bool = False,
    outputs: int | None = None,
) -> Operation:
    """Declare an operation: `forward(*inputs, **options)` and one rule for each input.

    `rule(g, out, *inputs, **options)` turns `g`, the gradient of the output, into the gradient of
    its input. Write it as a NumPy expression, so that it runs on arrays and on Tensors alike. The
    engine sums over broadcast axes, casts, and adds up fan-out. A rule of `None` says that no
    gradient flows to that input; with nothing but `None`, the result is a plain array.

    Args:
        name: what errors, pictures and derivations call it.
        forward: a function of plain arrays.
        *rules: a rule for each input.
        kind: lets the mask of selected entries pass through (see docs/operations.md).
        variadic: one rule serves all inputs, as `rule(position, g, out, *inputs, **options)`.
        inline: `forward` is a short formula, which `explain` and `compile` may write out.
        joint: one `rule(wanted, g, out, *inputs, **options)` returns a gradient for each input.
            It may return None for input i if `wanted[i]` is False.
        outputs: `forward` returns a tuple of so many arrays. Then `out` and `g` are tuples too,
            and `g` has None for an output that was not used.

    >>> cube = primitive("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> grad(cube)(2.0)
    np.float64(12.0)
    """
    if callable(name) and forward is None:  # HIPS autograd's decorator
        return importlib.import_module("autograd.extend").primitive(name)  # type: ignore[no-any-return]
    has_rules = rules and all(map(callable, filter(None, rules)))
    if not (isinstance(name, str) and callable(forward) and has_rules):
        example = 'primitive("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)'
        raise TypeError(f"primitive takes a name, a function and a rule for each input: {example}")
    if kind not in (None, "elementwise", "selection", "routing"):
        raise ValueError(f'kind must be "elementwise", "selection" or "routing", not {kind!r}')
    if joint and (variadic or len(rules) != 1 or rules[0] is None):
        raise TypeError("with joint=True, give exactly one rule, and leave out variadic=True")
    if outputs is not None and (kind or type(outputs) is not int or outputs < 1):
        raise ValueError("outputs must be a whole number from 1 up, and cannot be used with kind")
    traits = {"variadic": variadic, "inline": inline, "joint": joint, "outputs": outputs}
    return _new(Operation, name, forward, rules, kind=kind, **traits)


def built_in(
    name: str, forward: Any, *rules: Rule | None, key: str = "", view: bool = False, **traits: Any
) -> Operation:
    """`primitive` for our own operations: their rules are trusted, and tools know them.

    It is found as `known.<key>`, or else as `known.<name>`. With `view`, or with kind "routing",
    a result that shares memory with the first input is a view of it.
    """
    if (key or name) in vars(known):
        raise ValueError(f"there is already a built-in operation named {key or name}")
    make = MayMakeView if view or traits.get("kind") == "routing" else Operation
    op = vars(known)[key or name] = _new(make, name, forward, rules, built_in=True, **traits)
    vars(op)["__doc__"] = forward.__doc__  # for help(op)
    return op


def _new(make: type[Operation], name: str, forward: Any, rules: Any, **traits: Any) -> Operation:
    if traits.get("outputs"):
        make = SeveralOutputs
    elif isinstance(forward, np.ufunc) and not forward.signature:
        traits["kind"] = traits.get("kind") or "elementwise"
    traits.setdefault("drops", traits.get("kind") == "selection")
    return make(name, forward, rules, **traits)


known.output = output


def ufunc(function: Any, *rules: Rule | None, forward: Any = None, **traits: Any) -> Operation:
    """Give one of NumPy's ufuncs its rules."""
    if function.signature is None:
        traits.setdefault("kind", "elementwise")
    declare: Any = built_in if any(map(_is_ours, rules)) else primitive
    op = REGISTRY[function] = declare(function.__name__, forward or function, *rules, **traits)
    return op  # type: ignore[no-any-return]


def from_engine(basic: engine.graph.Operation, **traits: Any) -> Operation:
    """Use one of the engine's operations, with its own rules, for NumPy's ufunc of that name."""
    return ufunc(getattr(np, basic.name), *basic.rules, forward=basic.forward, **traits)


def both_ways(rule: Rule) -> tuple[Rule, Rule]:
    """The two rules of an operation with f(a, b) = f(b, a), from the rule for a."""
    return rule, lambda g, out, a, b, **options: rule(g, out, b, a, **options)


def _is_ours(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("autograd.")


def implements(*functions: Any) -> Callable[[Entry], Entry]:
    """Use the decorated function for these NumPy functions. Its signature is what we support."""
    return enter_in(REGISTRY, functions)


def operation(*rules: Rule | None, **traits: Any) -> Callable[[Function], Operation]:
    """`built_in` as a decorator on the forward function. A leading _ is not part of the name."""

    def declare(forward: Function) -> Operation:
        make: Any = built_in if _is_ours(forward) else primitive
        return make(forward.__name__.lstrip("_"), forward, *rules, **traits)  # type: ignore[no-any-return]

    return declare


def elementwise(*rules: Rule | None, **traits: Any) -> Callable[[Function], Operation]:
    """`operation`, for a function that treats each entry alone."""
    return operation(*rules, kind="elementwise", **traits)


def attach_rule(function: Any, *rules: Rule | None, **traits: Any) -> Operation:
    """Make calls of a NumPy or SciPy function differentiable. The rest is as for `primitive`."""
    function = getattr(function, "numpy_function", function)  # autograd.numpy's wraps NumPy's
    if not isinstance(function, np.ufunc | type(np.sum)):
        raise TypeError(
            f"{getattr(function, '__name__', function)} does not hand its calls to a Tensor. Make "
            "`op = primitive(name, function, rule)`, and call op in its place."
        )
    load_scipy_rules()  # now, so that they cannot replace this rule later
    op = primitive(function.__name__, function, *rules, **traits)

    def by_position(*inputs: Any, **options: Any) -> Any:
        if holds_tensor([*options.values()]):
            raise unsupported(f"{op.name} with a Tensor as a keyword", "Pass it by position.")
        return op(*inputs, **options)

    REGISTRY[function] = op if isinstance(function, np.ufunc) else by_position
    return op
