"""`compile`: keep a recording for each kind of call, and use one only while it is still true."""

import os
import threading
import weakref
from typing import Any

import numpy as np

from autograd.compiler.arguments import Arguments
from autograd.compiler.build import build
from autograd.compiler.float_errors import ERROR_SETTINGS, errors_are_raised
from autograd.compiler.guarded import MISS, RUN_F, GuardedCode
from autograd.compiler.recorder import Recorder, is_foreign_array
from autograd.graph import Function, mode
from autograd.program.guards.effects import change_in, likely_write
from autograd.program.guards.pins import Unrepeatable
from autograd.program.guards.reach import Reach
from autograd.support.hooks import warn
from autograd.support.masks import NeedsMasks
from autograd.support.operands import is_tracked
from autograd.support.refusals import on_given_arguments
from autograd.support.trees import leaves, map_leaves, rebuild
from autograd.tensor import Tensor
from autograd.transforms.transformed import Transformed

MOST_RECORDINGS = 16
CALLS_TO_PAY_OFF = 50  # recording costs about as much as this many uncompiled calls


def compile(f: Function, backend: str = "numpy", assume_constant: bool = False) -> "Compiled":
    """A faster f: it runs f once for each kind of call, and from then on generated code.

    A call gives f's result and has f's effects. When something that f can reach has changed, f is
    recorded again. If f can reach something that cannot be checked, it runs uncompiled, and one
    warning says why.

    Args:
        f: a function of arrays, numbers and Tensors, or of lists, tuples and dicts of them.
        backend: "numpy", or "native" for C. `.source` shows the code.
        assume_constant: take what cannot be checked, such as a file or a PyTorch tensor, to stay
            as it is, and let effects such as `print` happen only while f is recorded.

    >>> slope = compile(grad(lambda x: x**3))
    >>> slope(2.0)
    np.float64(12.0)
    """
    return Compiled(f, backend, assume_constant)


class Compiled(Transformed):
    """What `compile` returns."""

    def __init__(self, f: Function, backend: str = "numpy", assume_constant: bool = False) -> None:
        super().__init__(compile, f)
        self._name = getattr(f, "__name__", type(f).__name__)
        self.backend, self._build, self._run_step = backend, build, None
        if backend == "native":
            from autograd.compiler import native  # it is loaded only when asked for

            native.require_compiler()
            self._build, self._run_step = native.build, native.run_step
        elif backend != "numpy":
            raise ValueError(f'backend must be "numpy" or "native", not {backend!r}')
        self.assume_constant, self._made_from = assume_constant, (f, backend, assume_constant)
        self.recordings: list[GuardedCode] = []  # the most recently used first
        self._with_masks = False  # masks keep NaN out of gradients, but they cost time
        self._was_harmless = False  # whether the last call ran f itself, and f changed nothing
        self._hits = self._misses = self._failures = 0
        self._pause = 0  # after a failure, how many calls run uncompiled before the next try
        self._has_warned = False
        self._accepted_error_settings: Any = MISS
        self._lock: Any = threading.RLock()  # calls share their buffers
        _ALL.add(self)

    @property
    def source(self) -> str:
        """The code that the latest compiled call ran."""
        if not (self.recordings and self.recordings[0].source):
            raise RuntimeError("no source until a call has run compiled: a model needs no_grad()")
        return self.recordings[0].source

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if mode.hook is not None or mode.nesting:
            return self.f(*args, **kwargs)  # a tool needs to see the operations
        if ERROR_SETTINGS.get(None) is not self._accepted_error_settings:
            if errors_are_raised():  # NumPy must stop at the line where eager code would
                return self._uncompiled(args, kwargs)
            self._accepted_error_settings = ERROR_SETTINGS.get(None)
        if self._lock._is_owned():  # a primitive inside f has called this function again
            return self._uncompiled(args, kwargs)
        with self._lock:
            try:
                for recording in self.recordings:
                    if (result := recording.call(args, kwargs)) is not MISS:
                        self._hits += 1
                        if recording is not self.recordings[0]:
                            self._put_first(recording)
                        break
                else:
                    result = self._record_and_call(args, kwargs)
            except NeedsMasks:  # a gradient had a NaN, and nothing has been changed yet
                self._with_masks, self.recordings = True, []
                result = self._record_and_call(args, kwargs)
        return self._uncompiled(args, kwargs) if result is MISS or result is RUN_F else result

    def _put_first(self, recording: GuardedCode) -> None:
        others = [other for other in self.recordings if other is not recording]
        self.recordings = [recording, *others][:MOST_RECORDINGS]

    def _record_and_call(self, args: Any, kwargs: Any) -> Any:
        """The result of a call that fits no recording, or MISS if it must run uncompiled."""
        if self._pause or is_tracked(leaves((args, kwargs))):
            self._pause = max(self._pause - 1, 0)
            return MISS
        reach, code, reason = Reach(self.assume_constant), None, None
        try:
            reach.add(self.f, "self" if hasattr(self.f, "__self__") else self._name)
            recorder = Recorder(reach, self._with_masks, self._run_step)
            arguments = Arguments(recorder, self.f, args, kwargs)
            # If f may have effects, it first runs on the real arguments, to show whether it has.
            if self._was_harmless or not (self._failures or likely_write(reach)):
                code = GuardedCode(self.f, self._name, arguments, self._build)
        except Unrepeatable as error:
            reason = error
        if code and not code.change:
            self._keep(code, args, kwargs)
            return code.call(args, kwargs)
        result = code.call(args, kwargs) if code else self._uncompiled(args, kwargs)
        change = reason or (code.change if code else change_in(reach, was_traced=False))
        self._was_harmless, write = not change, likely_write(reach)
        if change and (reason or self._failures or write and not write.follows_a_branch):
            self._give_up(f"because {change}")
        elif change:  # f may have filled a cache, or another thread may have made the change
            self._failures = 1
        return result

    def _keep(self, code: GuardedCode, args: Any, kwargs: Any) -> None:
        self._was_harmless, self._misses = False, self._misses + 1
        if self.recordings and self._misses > MOST_RECORDINGS + self._hits // CALLS_TO_PAY_OFF:
            cause = self.recordings[0].guards.first_broken(args=args, kwargs=kwargs)
            cure = "Pass it as a float or an array of fixed shape, or set the .data of one Tensor"
            self._give_up(f"in most calls, because {cause} keeps changing. {cure}.")
        else:
            self._failures = 0
        self._put_first(code)

    def _give_up(self, why: str) -> None:
        self._pause, self._failures = 2**self._failures - 1, self._failures + 1
        if not self._has_warned:
            self._has_warned = True
            warn(f"{self._name} runs uncompiled {why}")

    def _uncompiled(self, args: Any, kwargs: Any) -> Any:
        """Run f itself. The results are plain arrays, as those of generated code are."""
        given = leaves((args, kwargs))
        try:
            with on_given_arguments():
                result = self.f(*args, **kwargs)
        except TypeError:
            if not any(map(is_foreign_array, given)) or any(map(np.ma.is_masked, given)):
                raise
            # `table @ w` has no meaning in pandas when w is a Tensor, so NumPy's is the only one.
            plain = [np.asarray(x) if is_foreign_array(x) else x for x in given]
            return self._uncompiled(*rebuild((args, kwargs), plain))
        found = leaves(result)
        if is_tracked(given + found) or not any(isinstance(x, Tensor) for x in found):
            return result
        return map_leaves(lambda x: x._numbers().copy()[()] if isinstance(x, Tensor) else x, result)


_ALL: weakref.WeakSet[Compiled] = weakref.WeakSet()


def _unlock_all() -> None:
    """A thread that held a lock at a fork does not exist in the new process."""
    for compiled in _ALL:
        compiled._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
