"""Watch f run: hear of each Python function that starts, and tell the user's code from ours."""

import gc
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import FrameSummary, walk_stack
from types import CodeType, FrameType
from typing import Any

from autograd.support.hooks import is_tracing, show_line, user_frames, user_line

# We trust the globals and classes of these packages to stay as they are.
LIBRARIES = {"autograd", "nn", "numpy", "scipy", "pandas", *sys.stdlib_module_names}
# Most calls go to the engine itself, so it saves time to report each of its functions only once.
REPORTED_ONCE = LIBRARIES - {"numpy", "random", "threading", "concurrent"}

HEAP_TYPE = 1 << 9  # the flag of a class that was made at run time
DRAWS = (
    "draws plain random numbers",
    "Draw them outside and pass them in, or draw them in a primitive that takes the Generator as "
    "an option, as nn.Dropout does",
)


class Unrepeatable(BaseException):
    """No recording of f would be true. It is no Exception, so that f cannot catch it."""

    def __init__(self, what: str, cure: str, line: FrameSummary | None = None) -> None:
        frames = [frame for frame, _ in walk_stack(sys._getframe()) if is_users(frame)]
        line = line or (line_of(frames[0], frames[0].f_lineno) if frames else user_line())
        super().__init__(f"it {what}.\n  {show_line(line)}\n{cure}.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points to the user's own line."""
    stack = [frame for frame, _ in walk_stack(sys._getframe())]
    warnings.warn(message, category, stacklevel=1 + stack.index((user_frames() or stack)[0]))


def line_of(frame: FrameType, number: int) -> FrameSummary:
    return FrameSummary(frame.f_code.co_filename, number, frame.f_code.co_name)


def package_of(module_name: object) -> str:
    name = str(module_name).partition(".")[0]
    return "collections" if name.startswith("namedtuple_") else name  # it generates their code


def package_of_class(kind: type) -> str:
    """A class from make_dataclass or from exec claims a standard module, but it is the user's."""
    is_pretending = kind.__module__ in ("builtins", "types", "abc") and kind.__flags__ & HEAP_TYPE
    if is_pretending and not hasattr(sys.modules[kind.__module__], kind.__name__):
        return "__main__"
    return package_of(kind.__module__)


def package_running(frame: Any) -> str:
    return package_of(frame.f_globals.get("__name__"))


def is_users(frame: Any) -> bool:
    return package_running(frame) not in LIBRARIES


def run_watched(f: Callable[[], Any], on_call: Callable[[FrameType], Any]) -> Any:
    """Run f, and report each Python function that starts. A debugger still hears of them too.

    `on_call` may return a function, which is then called at each line of that frame.
    """
    debugger, was_collecting = sys.gettrace(), gc.isenabled()
    reported: dict[int, CodeType] = {}
    is_importing = False  # an import happens only once, so it is not part of f's work

    def until_imported(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal is_importing
        is_importing = event != "return"
        return until_imported

    def trace(frame: FrameType, event: Any, arg: Any) -> Any:
        on_line, code = None, frame.f_code
        if id(code) not in reported and not is_importing:
            if (package := package_running(frame)) == "importlib":
                return until_imported(frame, event, arg)
            if package in REPORTED_ONCE:
                reported[id(code)] = code
            _refuse_unseen_work(frame)
            on_line = on_call(frame)
        if debugger is not None:
            on_line = on_line or debugger(frame, event, arg)
            sys.settrace(trace)  # a coverage tool puts itself back in our place
        return on_line

    gc.disable()  # the collector may run any code, and that code is not f's
    sys.settrace(trace)
    try:
        result = f()
        if sys.gettrace() is not trace:
            raise Unrepeatable("starts or stops a debugger", "Take the breakpoint out")
        return result
    finally:
        sys.settrace(debugger)
        if was_collecting:
            gc.enable()


@contextmanager
def unwatched() -> Iterator[None]:
    """Watching makes each call of a Python function slow."""
    trace = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(trace)


def _refuse_unseen_work(frame: FrameType) -> None:
    """These calls of the standard library do work that no guard could notice."""
    name = frame.f_code.co_qualname
    if name.startswith("SystemRandom.") or name == "Random.seed" and frame.f_locals["a"] is None:
        # A Generator with no seed asks for one here. So does a copy, which does not keep it.
        if package_running(frame.f_back) != "numpy":
            raise Unrepeatable(*DRAWS)
    elif name in ("Thread.start", "ThreadPoolExecutor.submit") and is_tracing():
        raise Unrepeatable("hands work to another thread", "Do that work in f itself")
