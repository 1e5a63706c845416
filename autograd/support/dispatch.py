"""From a call of a NumPy function on Tensors to our version of it, in the REGISTRY.

Our versions take only the arguments that are their own. The keywords that many functions share,
such as dtype= and out=, are handled here, once.
"""

import functools
import importlib
import inspect
import sys
from typing import Any

import numpy as np

from autograd.graph import REGISTRY, Function, Handle, Operation, Value, known
from autograd.support import labels
from autograd.support.filling import call_with_writes
from autograd.support.operands import check, holds_tensor, is_sparse, is_tracked, ready, with_shape
from autograd.support.refusals import INTO_PLAIN_ARRAY, Unsupported, has_no_rule, unsupported

Keywords = dict[str, Any]

# These say how to store or to compute the result, and do not change its numbers.
HINTS = {"subok", "order", "overwrite_input", "device", "kind", "stable"}


def call_function(function: Any, args: Any, kwargs: Keywords) -> Value:
    if labels.LABELS and args and isinstance(args[0], Handle) and labels.labels_of(args[0]):
        return labels.call_labelled(function, args, kwargs)
    try:
        ours = REGISTRY.get(function)
        if ours is None:
            raise has_no_rule(function)
        given, named = ready(function, args, kwargs)
        try:
            return ours(*given, **named)
        except TypeError:
            check(given)  # finds a complex array, which is too rare to look for beforehand
            if _accepts(ours, given, named):
                raise
        return _with_keywords(function.__name__, ours, *_by_name(function, ours, given, named))
    except Unsupported as refusal:
        return on_plain_arrays(function, args, kwargs, refusal)


def call_ufunc(ufunc: Any, method: str, inputs: Any, kwargs: Keywords) -> Value:
    try:
        if ufunc is np.matmul and any(map(is_sparse, inputs)) and not kwargs:
            a, b = inputs
            if is_sparse(a):
                return known.sparse_product(b.T, matrix=a.T.tocsr(copy=True)).T
            return known.sparse_product(a, matrix=b.tocsr(copy=True))
        check(inputs)
        given, named = (inputs, {}) if method == "at" else ready(ufunc, inputs, kwargs)
        if method != "__call__":
            ours = functools.partial(REGISTRY[getattr(np.ufunc, method)], ufunc)
            return _with_keywords(f"{ufunc.__name__}.{method}", ours, given, named)
        ours = REGISTRY.get(ufunc) or _without_rule(ufunc, given)
        result_labels = labels.shared_labels(ufunc, given)
        result = _with_keywords(ufunc.__name__, ours, given, named, True) if named else ours(*given)
        return labels.remember(result, result_labels)
    except Unsupported as refusal:
        return on_plain_arrays(getattr(ufunc, method), inputs, kwargs, refusal)


def load_scipy_rules() -> None:
    """We never import SciPy first. If its ufuncs are in use, the program has imported it."""
    if "scipy.special" in sys.modules:
        importlib.import_module("autograd.ops.rare.special")


def _without_rule(ufunc: Any, inputs: Any) -> Any:
    load_scipy_rules()
    if ufunc in REGISTRY:
        return REGISTRY[ufunc]
    if ufunc.nout > 1 or is_tracked(inputs):
        raise has_no_rule(ufunc)
    return Operation(ufunc.__name__, ufunc, (None,))  # as an operation, it can be compiled


@functools.cache
def _parameters(function: Function) -> Any:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # before NumPy 2.4, functions that are written in C have no signature
        return {}


def _accepts(ours: Function, args: Any, kwargs: Keywords) -> bool:
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _by_name(function: Function, ours: Function, args: Any, kwargs: Keywords) -> Any:
    """Name the positional arguments that ours lacks, and drop what has NumPy's default value."""
    theirs = _parameters(function)
    kinds = [p.kind for p in _parameters(ours).values()]
    count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    if len(args) > count and inspect.Parameter.VAR_POSITIONAL not in kinds:
        if len(args) > len(theirs):
            raise unsupported(f"{function.__name__} with {len(args)} positional arguments")
        args, kwargs = args[:count], dict(zip([*theirs][count:], args[count:])) | kwargs

    def is_default(name: str, value: Any) -> bool:
        default = theirs[name].default if name in theirs else None
        return value is default or (isinstance(value, str) and value == default)

    return args, {name: value for name, value in kwargs.items() if not is_default(name, value)}


def _with_keywords(
    name: str, ours: Function, args: Any, kwargs: Keywords, is_ufunc: bool = False
) -> Value:
    own = {} if isinstance(ours, Operation) else _parameters(getattr(ours, "func", ours))
    shared = {key: value for key, value in kwargs.items() if key not in own and key not in HINTS}
    kwargs = {key: value for key, value in kwargs.items() if key in own}
    if "correction" in shared and "ddof" in own:
        kwargs["ddof"] = shared.pop("correction")
    dtype, out = shared.pop("dtype", None), shared.pop("out", None)
    where = shared.pop("where", True) if is_ufunc else True
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if shared:
        raise unsupported(f"{name} with {', '.join(key + '=' for key in shared)}")
    if out is not None and not issubclass(type(out), Handle):
        raise unsupported(f"{name} into a plain array, with out= or +=,", INTO_PLAIN_ARRAY)

    if dtype is not None:  # NumPy computes in this dtype
        if is_ufunc and np.dtype(dtype).kind != "f":
            raise unsupported(f"{name} with dtype={np.dtype(dtype)}", "Use .astype on the result.")
        args = [
            _cast(x, dtype) if is_ufunc or i == 0 or holds_tensor(x) else x
            for i, x in enumerate(args)
        ]
    if where is True:
        result = ours(*args, **kwargs)
    else:
        with np.errstate(all="ignore"):  # NumPy does not compute the other entries at all
            result = ours(*args, **kwargs)
        result = np.where(where, result, np.zeros((), result.dtype) if out is None else out)
    if dtype is not None and not is_ufunc:
        result = _cast(result, dtype)
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"{name} gives {result.dtype}, which out= of {out.dtype} cannot hold")
    out[...] = result
    return out


def _cast(x: Value, dtype: Any) -> Value:
    if isinstance(x, list | tuple):
        return [_cast(item, dtype) for item in x]
    return x if isinstance(x, str) else with_shape(x).astype(dtype, copy=False)


def on_plain_arrays(function: Function, args: Any, kwargs: Keywords, refusal: Unsupported) -> Any:
    """Run a call that has no rule, provided that no gradient is lost by it."""
    if is_tracked([args, *kwargs.values()]):
        raise refusal from None
    return call_with_writes(function, args, kwargs)
