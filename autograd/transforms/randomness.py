"""Notice plain random draws in a function that is traced once and then used many times.

A tracer cannot see `rng.normal()`, so every run would get the first run's numbers. We find the
generators that the function can reach, and compare their states before and after it has run.
"""

import functools
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd.graph import Handle

MOST_OBJECTS = 2000  # the search stops after so many; it looks at the nearest ones first
LIBRARIES = {"autograd", "nn", "numpy", "scipy", "pandas", *sys.stdlib_module_names}
NUMBERS = (np.ndarray, Handle, np.generic, np.ufunc, int, float, str, type(None))
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
GLOBAL_GENERATORS = [draw.__self__ for draw in (random.random, np.random.normal)]  # type: ignore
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
    is_new_style = isinstance(generator, np.random.Generator)
    state = generator.bit_generator.state if is_new_style else generator.get_state(legacy=False)
    numbers = [*state.pop("state").values(), *state.values()]
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in numbers]


def _reach(roots: Any) -> tuple[list[Any], set[str]]:
    """The generators that can be reached, and the names that the user's code uses on the way."""
    generators, names, seen = [], set[str](), set()
    queue = [*roots, *GLOBAL_GENERATORS]
    for thing in islice(queue, MOST_OBJECTS):  # the list grows as we walk it
        if isinstance(thing, NUMBERS) or (id(thing) in seen and type(thing) is not ModuleType):
            continue
        seen.add(id(thing))
        if isinstance(thing, GENERATORS) and type(thing) is not random.SystemRandom:
            generators.append(thing)
        else:
            queue += islice(_held_by(thing, names), MOST_OBJECTS // 10)
    return generators, names


def _held_by(thing: Any, names: set[str]) -> Iterator[Any]:
    if isinstance(thing, FunctionType):
        yield from (*(thing.__closure__ or ()), thing.__defaults__, thing.__kwdefaults__)
        if _is_users(thing.__globals__.get("__name__")):
            names.update(own := _names_in(thing.__code__))
            yield from map(thing.__globals__.get, own)
    elif isinstance(thing, ModuleType):
        yield from map(vars(thing).get, sorted(names) if _is_users(thing.__name__) else ())
    elif isinstance(thing, type):
        yield from (dict(vars(kind)) for kind in thing.__mro__ if _is_users(kind.__module__))
    elif isinstance(thing, dict | list | tuple):
        yield from thing.values() if isinstance(thing, dict) else thing
    elif isinstance(thing, CellType):
        yield from () if thing == CellType() else (thing.cell_contents,)
    else:
        yield from (type(thing), getattr(thing, "__dict__", None))
        holders = ("__self__", "__func__", "func", "args", "keywords", "fget")
        for name in (*holders, *getattr(type(thing), "__slots__", ())):
            if hasattr(type(thing), name):
                yield getattr(thing, name, None)


def _is_users(module: Any) -> bool:
    return str(module).partition(".")[0] not in LIBRARIES


@functools.lru_cache(maxsize=256)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = [_names_in(part) for part in code.co_consts if isinstance(part, CodeType)]
    return sum(inner, code.co_names)
