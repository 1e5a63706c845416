"""Notice plain random draws in a function that is traced once and then used many times.

A tracer cannot see `rng.normal()`, so every run would get the first run's numbers. We find the
generators that the function can reach, and compare their states before and after it has run.
"""

import functools
import gc
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd.graph import Handle
from autograd.support.trees import leaves

LIBRARIES = {"autograd", "nn", "numpy", "scipy", "pandas", *sys.stdlib_module_names}
GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)
GLOBAL_GENERATORS = [draw.__self__ for draw in (random.random, np.random.normal)]  # type: ignore
NOT_SEARCHED = (Handle, FrameType, random.SystemRandom)
MAKERS = {"default_rng", "Generator", "RandomState", "SystemRandom"}
ENTROPY = random.SystemRandom.getrandbits.__code__  # it seeds a generator that is given no seed


@contextmanager
def no_plain_draws(name: str, *roots: Any) -> Iterator[None]:
    """Raise an error if the block draws from a generator that the roots can reach."""
    generators, names = _reach(roots)
    before, unseeded = list(map(_state, generators)), []

    def on_call(frame: FrameType, event: str, arg: Any) -> None:
        caller = frame.f_back
        if frame.f_code is ENTROPY and caller and not _is_copying(caller):
            unseeded.append(True)

    is_watching = bool(names & MAKERS) and sys.getprofile() is None  # watching is slow
    if is_watching:
        sys.setprofile(on_call)
    try:
        yield
    finally:
        if is_watching:
            sys.setprofile(None)
    if unseeded or before != list(map(_state, generators)):
        raise TypeError(
            f"{name} runs f only once, but f draws plain random numbers, so one draw would be used "
            "again and again. Draw them all outside and pass them in as an array, or draw them in "
            "a primitive that takes the Generator as an option, as nn.Dropout does."
        )


def _is_copying(frame: FrameType) -> bool:
    """Copying a generator also asks for a seed, but does not keep it."""
    return str(frame.f_globals.get("__name__")).startswith("numpy.")


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        state = generator.get_state(legacy=False)
    else:
        state = generator.state | {"spawned": getattr(generator.seed_seq, "n_children_spawned", 0)}
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in leaves(state)]


def _reach(roots: Any) -> tuple[list[Any], set[str]]:
    """The generators that can be reached, and the names that the user's code uses on the way."""
    generators, names, modules, seen = [], set[str](), list[ModuleType](), set()
    queue = [*roots, *GLOBAL_GENERATORS]
    while queue:
        for thing in queue:  # the list grows as we walk it
            if id(thing) in seen:
                continue
            seen.add(id(thing))
            if isinstance(thing, NOT_SEARCHED):
                continue
            if isinstance(thing, GENERATORS):
                generators.append(thing)
            elif isinstance(thing, ModuleType):
                modules += [thing] if _is_users(vars(thing).get("__name__")) else []
            else:  # the garbage collector does not track plain data, such as numbers and arrays
                queue += filter(gc.is_tracked, _held_by(thing, names))
        named = (vars(module).get(name) for module in modules for name in names)
        queue = [thing for thing in named if id(thing) not in seen]
    return generators, names


def _held_by(thing: Any, names: set[str]) -> Iterable[Any]:
    if isinstance(thing, FunctionType):
        used = _names_in(thing.__code__) if _is_users(thing.__globals__.get("__name__")) else ()
        names.update(used)
        own = thing.__closure__, thing.__defaults__, thing.__kwdefaults__, thing.__dict__
        return *own, *map(thing.__globals__.get, used)
    if isinstance(thing, type):
        kinds = [kind for kind in thing.__mro__ if _is_users(getattr(kind, "__module__", None))]
        return [value for kind in kinds for value in vars(kind).values()]
    return gc.get_referents(thing)


def _is_users(module: Any) -> bool:
    return str(module).partition(".")[0] not in LIBRARIES


@functools.lru_cache(maxsize=256)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = [_names_in(part) for part in code.co_consts if isinstance(part, CodeType)]
    return sum(inner, code.co_names)
