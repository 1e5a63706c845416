"""Warn about overflow, division by zero and NaN in generated NumPy code, as eager code does.

A backward pass gives no such warning, because a branch that `where` discards may overflow. So
only the lines before the first backward pass, or before the first np.errstate in f, may warn.
"""

import contextvars
import sys
from collections.abc import Callable
from traceback import walk_stack
from typing import Any

import numpy as np

from autograd.graph import Operation
from autograd.support.hooks import warn

# A step that marks where the warnings end. It becomes a comment in the source.
end_of_warnings = Operation("end_of_warnings", lambda: None, (None,), built_in=True)


def _packed(**settings: Any) -> Any:
    """NumPy keeps its settings in a context variable, which is 20 times quicker than errstate."""
    context = contextvars.Context()
    context.run(np.errstate(**settings).__enter__)
    (variable_and_value,) = context.items()
    return variable_and_value


ERROR_SETTINGS, QUIET = _packed(all="ignore")


def errors_are_raised() -> bool:
    return bool({"raise", "call"} & set(np.geterr().values()))


class _Log(list[str]):
    """NumPy writes each error here. Those that come from the quiet lines are dropped."""

    def __init__(self, function: Callable[..., Any], first_quiet_line: int) -> None:
        self.code, self.first_quiet_line = function.__code__, first_quiet_line

    def write(self, message: str) -> None:
        lines = (line for frame, line in walk_stack(sys._getframe()) if frame.f_code is self.code)
        if next(lines, self.first_quiet_line) < self.first_quiet_line:
            self.append(message.removeprefix("Warning: ").strip())

    def give_warnings(self) -> None:
        messages, self[:] = dict.fromkeys(self), []
        for message in messages:
            if any(message.startswith(k) and how != "ignore" for k, how in np.geterr().items()):
                warn(message, RuntimeWarning)


def with_warnings(function: Callable[..., Any], first_quiet_line: int) -> Callable[..., Any]:
    """The warnings come when the function has finished, so that none can stop it halfway."""
    log = _Log(function, first_quiet_line)
    _, logging = _packed(all="log", under="ignore", call=log)

    def run(*inputs: Any) -> Any:
        token = ERROR_SETTINGS.set(logging)
        try:
            outputs = function(*inputs)
        except BaseException:
            log.clear()
            raise
        finally:
            ERROR_SETTINGS.reset(token)
        if log:
            log.give_warnings()
        return outputs

    return run
