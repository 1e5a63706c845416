"""`compile`: keep a recording for each kind of call, and use one only while it is still true."""

import functools
import sys
import threading
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from autograd.compiler.build import build
from autograd.compiler.float_errors import ERROR_SETTINGS, errors_are_raised
from autograd.compiler.recorder import is_foreign_array
from autograd.compiler.recording import MISS, OVERLAP, Builder, Recording
from autograd.compiler.state import StateChanged
from autograd.compiler.watching import Unrepeatable, warn
from autograd.graph import mode
from autograd.support.masks import NeedsMasks
from autograd.support.trees import leaves, map_leaves
from autograd.tensor import Tensor

MOST_RECORDINGS = 16
CALLS_TO_PAY_OFF = 50  # recording costs about as much as this many uncompiled calls


def compile(f: Callable[..., Any], backend: str = "numpy") -> "Compiled":
    """A faster f: it runs f once for each kind of call, and from then on generated code.

    The code is NumPy, or C with backend="native"; `.source` shows it. Results are plain arrays.
    When something that f reads has changed, f is recorded again.
    """
    if not callable(f):
        raise TypeError(f"compile takes a function, not {type(f).__name__}")
    return Compiled(f, backend)


def _builder(backend: str) -> Builder:
    if backend == "numpy":
        return build
    if backend == "native":
        from autograd.compiler import native  # it is loaded only when asked for

        native.require_compiler()
        return native.build
    raise ValueError(f'backend must be "numpy" or "native", not {backend!r}')


class Compiled:
    def __init__(self, f: Callable[..., Any], backend: str = "numpy") -> None:
        functools.update_wrapper(self, f, updated=())
        self.f, self.backend, self._build = f, backend, _builder(backend)
        self.recordings: list[Recording] = []  # the most recently used first
        self._lock, self._is_running = threading.RLock(), False  # calls share their buffers
        # Giving up on pandas arguments says nothing about plain ones, so note the foreign types.
        self._given_up: set[frozenset[type]] = set()
        self._with_masks = False  # masks keep NaN out of gradients, but they cost time
        self._warned: set[str] = set()
        self._hits = self._misses = 0
        self._accepted_error_settings: Any = MISS

    @property
    def source(self) -> str:
        """The code that the latest compiled call ran."""
        if not self.recordings:
            raise RuntimeError(
                "there is no source until the function has been called once, and has run compiled"
            )
        return self.recordings[0].source

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if mode.hook is not None or mode.nesting:
            return self.f(*args, **kwargs)  # a tool needs to see the operations
        if ERROR_SETTINGS.get(None) is not self._accepted_error_settings:
            if errors_are_raised():  # NumPy must stop at the line where eager code would
                return self._uncompiled(args, kwargs)
            self._accepted_error_settings = ERROR_SETTINGS.get(None)
        result = MISS
        with self._lock:
            if not self._is_running:  # it is, if a primitive inside f calls this function again
                self._is_running = True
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
                finally:
                    self._is_running = False
        return self._uncompiled(args, kwargs) if result is MISS or result is OVERLAP else result

    def _put_first(self, recording: Recording) -> None:
        others = [other for other in self.recordings if other is not recording]
        self.recordings = [recording, *others][:MOST_RECORDINGS]

    def _record_and_call(self, args: Any, kwargs: Any) -> Any:
        """The result of a call that fits no recording, or MISS if it must run uncompiled."""
        given = leaves((args, kwargs))
        foreign = frozenset(map(type, filter(is_foreign_array, given)))
        if foreign in self._given_up or _needs_graph(given):
            return MISS
        if not self._is_worth_recording(args, kwargs):
            return MISS
        record = functools.partial(Recording, self.f, args, kwargs, self._build, self._with_masks)
        if not (reason := self._try(record)):
            return self.recordings[0].call(args, kwargs)
        result = self._uncompiled(args, kwargs)  # if f is at fault, this raises its own error
        # Perhaps only the first call changes something, as when it fills a cache. If not, recording
        # again finds the line. That takes two tries if the first call made what later ones change.
        try:
            for _ in range(2):
                if isinstance(reason, StateChanged) and reason.line is None:
                    reason = self._try(functools.partial(record, reason.labels))
        except Exception:
            return result  # this call has worked; the error belongs to the next one
        if reason:
            self._given_up.add(foreign)
            self._warn_once("unrepeatable", f"because {reason}")
        return result

    def _try(self, record: Callable[[], Recording]) -> Unrepeatable | None:
        try:
            self._put_first(record())
        except Unrepeatable as reason:
            return reason
        return None

    def _is_worth_recording(self, args: Any, kwargs: Any) -> bool:
        """Stop when recordings are hardly used. Try again after 32, 64, 128... misses."""
        self._misses += 1
        if self._misses <= MOST_RECORDINGS + self._hits // CALLS_TO_PAY_OFF or not self.recordings:
            return True
        if "changing" not in self._warned:
            cause = self.recordings[0].guards.first_broken(args=args, kwargs=kwargs)
            self._warn_once(
                "changing",
                f"in most calls, because {cause} keeps changing, and each change needs a new "
                "recording. Pass what changes as a float or an array of fixed shape, or keep it in "
                "one Tensor and set its .data.",
            )
        return self._misses.bit_count() == 1

    def _uncompiled(self, args: Any, kwargs: Any) -> Any:
        """Run f itself. The results are plain arrays, as those of generated code are."""
        given = leaves((args, kwargs))
        if _needs_graph(given):
            return self.f(*args, **kwargs)
        try:
            result = self.f(*args, **kwargs)
        except TypeError:
            if not any(map(is_foreign_array, given)) or any(map(np.ma.is_masked, given)):
                raise
            # `table @ w` has no meaning in pandas when w is a Tensor, so NumPy's is the only one.
            return self._uncompiled(*map_leaves(_as_array, (args, kwargs)))
        if not any(isinstance(x, Tensor) for x in leaves(result)):
            return result
        return map_leaves(lambda x: x.data.copy()[()] if isinstance(x, Tensor) else x, result)

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warn(f"{getattr(self, '__name__', 'the function')} runs uncompiled {message}")

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """As a method, it gets the instance as its first argument."""
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Recordings are not pickled. A decorated function is pickled by its name, as usual."""
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Compiled, (self.f, self.backend))


def _needs_graph(arguments: list[Any]) -> bool:
    """An argument is tracked, so the caller may want to differentiate the call."""
    return mode.recording and any(isinstance(x, Tensor) and x.requires_grad for x in arguments)


def _as_array(value: Any) -> Any:
    return np.asarray(value) if is_foreign_array(value) else value
