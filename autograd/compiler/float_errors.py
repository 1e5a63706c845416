"""Warn about overflow, division by zero and NaN in generated NumPy code, as eager code does.

A backward pass gives no such warning, because a branch that `where` discards may overflow. So
only the lines before the first backward pass, or before the first np.errstate in f, may warn.
"""

import contextvars
from types import SimpleNamespace
from typing import Any

import numpy as np

from autograd.graph import Function, Operation
from autograd.support.hooks import warn


def _packed(**settings: Any) -> Any:
    """NumPy keeps its settings in a context variable, which is 20 times quicker than errstate."""
    context = contextvars.Context()
    context.run(np.errstate(**settings).__enter__)
    (variable_and_value,) = context.items()
    return variable_and_value


ERROR_SETTINGS, QUIET = _packed(all="ignore")

# The step after which nothing warns. `with_warnings` puts the caller's settings back.
end_of_warnings = Operation(
    "end_of_warnings", lambda: ERROR_SETTINGS.set(QUIET), (None,), built_in=True
)


def errors_are_raised() -> bool:
    return bool({"raise", "call"} & set(np.geterr().values()))


def with_warnings(function: Function) -> Function:
    """The warnings come when the function has finished, so that none can stop it halfway."""
    log: list[str] = []
    _, logging = _packed(all="log", under="ignore", call=SimpleNamespace(write=log.append))

    def run(*inputs: Any) -> Any:
        log.clear()
        token = ERROR_SETTINGS.set(logging)
        try:
            outputs = function(*inputs)
        finally:
            ERROR_SETTINGS.reset(token)
        for line in dict.fromkeys(log) if log else ():
            message = line.removeprefix("Warning: ").strip()
            if any(message.startswith(k) and how != "ignore" for k, how in np.geterr().items()):
                warn(message, RuntimeWarning)
        return outputs

    return run
