"""Whose code a function or class is, and which of the libraries' things hide no state."""

import builtins
import contextlib
import dataclasses
import functools
import inspect
import operator
import os
import sys
import threading
import types
from collections import OrderedDict, defaultdict, deque
from typing import Any, Generic, Literal

import numpy as np

from autograd.graph import Operation
from autograd.program.guards.pins import Place
from autograd.support.hooks import setting

OUR_FOLDERS = tuple(__file__.rpartition("autograd")[0] + x + os.sep for x in ("autograd", "nn"))
PYTHON_FOLDER = os.path.dirname(dataclasses.__file__)
IMMUTABLE = 1 << 8  # no class statement sets this flag
C_METHODS = {types.BuiltinFunctionType, types.WrapperDescriptorType}

PURE_MODULES = {"autograd", "numpy", "scipy", "builtins", "math", "cmath", "operator", "itertools"}
PURE_MODULES |= {"functools", "collections", "collections_abc", "copy", "dataclasses", "typing"}
PURE_MODULES |= {"types", "enum", "abc", "numbers", "contextlib", "reprlib", "fractions", "bisect"}
# The parts of those modules that use files or settings, draw random numbers, or run text as code.
IMPURE_MODULES = {"autograd.check", "autograd.explain", "numpy.random", "numpy.ctypeslib"}
IMPURE_MODULES |= {"numpy.lib.npyio", "numpy.lib.format", "scipy.io", "scipy.datasets"}
IMPURE_MODULES |= {"scipy.cluster", "scipy.stats._resampling", "numpy.lib._npyio", "numpy.matlib"}
IMPURE_NAMES = {"print", "open", "input", "eval", "exec", "globals", "locals", "id", "breakpoint"}
IMPURE_NAMES |= {"__import__", "suppress", "ExitStack", "chdir", "redirect_stdout", "methodcaller"}
IMPURE_NAMES |= {"fromfile", "memmap", "load_npz", "save_npz", "save", "savez", "savez_compressed"}
IMPURE_NAMES |= {"savetxt", "geterr", "seterr", "get_printoptions", "set_printoptions", "QMCEngine"}
IMPURE_NAMES |= {"random", "datetime64", "getbufsize", "attach_rule", "detect_anomaly"}
# Attributes of things that are known, which lead to things that are not.
IMPURE_ATTRIBUTES = {"rvs", "resample", "tofile", "ctypes", "__globals__", "__subclasses__"}
IMPURE_ATTRIBUTES |= {"bit_generator", "writeable", "__getstate__", "__reduce__", "__reduce_ex__"}
# Libraries read these from the user's objects, as `np.shape(x)`, `np.sum(x)` and `dict(x)` do.
READ_BY_LIBRARIES = "shape", "ndim", "size", "dtype", "keys", "sum", "prod", "mean", "min", "max"
# These can read an attribute whose name is not in the code.
REFLECTION = {getattr, setattr, delattr, vars, dir, setting, operator.attrgetter}
REFLECTION |= {dataclasses.asdict, dataclasses.astuple, dataclasses.replace}

DICTS = dict, OrderedDict, getattr(builtins, "frozendict", dict)  # the last is new in Python 3.15
CONTAINERS = (list, tuple, set, frozenset, deque, types.MappingProxyType, *DICTS)
# Classes written in C whose objects show all of their state. An Enum may be built on int or str.
OPEN_TYPES = {*CONTAINERS, object, types.SimpleNamespace, threading.local, Generic, int, str}
OPEN_TYPES |= {defaultdict, type(sys.float_info)}
# Objects that do not change, with the attributes that hold their parts. See also `_parts`.
PARTS: dict[Any, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords", "__dict__"),
    slice: ("start", "stop", "step"),
    property: ("fget",),
    Operation: ("forward", "rules"),
    **dict.fromkeys([staticmethod, classmethod], ("__func__",)),
    **dict.fromkeys([functools.cached_property, contextlib._GeneratorContextManager], ("func",)),
    **dict.fromkeys([np.dtype, np.errstate, types.GenericAlias], ()),
    **dict.fromkeys([types.MemberDescriptorType, types.GetSetDescriptorType, types.UnionType], ()),
    type(Place.line): (),  # a field of a named tuple
}


def origin_of(thing: Any) -> Literal["user", "nn", "pure", "unknown"]:
    """For a function, class or module. A file of the user's may have the name of a library.

    Pure code depends only on its arguments, and changes nothing else. So we need not read it.
    """
    name = getattr(thing, "__name__", "")
    if isinstance(thing, np.ufunc) or hasattr(type(thing), "cache_info"):
        return "pure" if type(thing) is np.ufunc and "(vectorized)" not in name else "unknown"
    if isinstance(thing, types.FunctionType | types.ModuleType):
        home = thing.__globals__ if isinstance(thing, types.FunctionType) else vars(thing)
    else:
        claimed = getattr(getattr(thing, "__objclass__", thing), "__module__", "")
        home = getattr(sys.modules.get(claimed), "__dict__", {})
    module, file = str(home.get("__name__")), str(home.get("__file__"))
    package = module.partition(".")[0]
    is_pythons = package in sys.stdlib_module_names and file.startswith(PYTHON_FOLDER)
    is_pythons |= package in sys.builtin_module_names
    if isinstance(thing, type) and not is_written_in_c(thing) and home.get(name) is not thing:
        is_pythons = False  # a class from make_dataclass or exec claims a module that lacks it
    if not (is_pythons or file.startswith(OUR_FOLDERS) or package in ("numpy", "scipy", "pandas")):
        is_python = isinstance(thing, types.FunctionType | types.ModuleType | type)
        return "user" if is_python and not is_written_in_c(thing) else "unknown"
    is_pure = package.lstrip("_") in PURE_MODULES or name in ("Namespace", "_AttributeHolder")
    is_pure = is_pure and not (package == "scipy" and _takes_a_seed(thing))
    if is_pure and name not in IMPURE_NAMES and not module.startswith((*IMPURE_MODULES,)):
        return "pure"
    uses_files = name in ("save", "load", "load_model", "load_dataset")
    return "nn" if package == "nn" and not uses_files else "unknown"


def _takes_a_seed(thing: Any) -> bool:
    """Then it can draw random numbers."""
    code = getattr(inspect.unwrap(thing), "__code__", None) if callable(thing) else None
    return code is not None and not {"rng", "seed", "random_state"}.isdisjoint(code.co_varnames)


def is_written_in_c(kind: object) -> bool:
    """The objects of such a class can hold state that is not in their attributes."""
    methods = (type(vars(kind).get(name)) for name in ("__new__", "__call__"))
    return isinstance(kind, type) and bool(kind.__flags__ & IMMUTABLE or C_METHODS & {*methods})


def parts_of(thing: Any) -> list[Any] | None:
    """What an object holds, if it is known not to change. Our classes list that in `_parts`."""
    kind = type(thing)
    if isinstance(thing, Operation) and thing.built_in or kind.__module__ == "typing":
        return list(getattr(thing, "__metadata__", ()))  # as in Annotated[int, settings]
    if base := next((base for base in kind.__mro__ if base in PARTS), None):
        return [getattr(thing, name) for name in PARTS[base]]
    if isinstance(thing, type) or is_written_in_c(kind) or origin_of(kind) != "pure":
        return None
    if any(value is thing for value in list(vars(sys.modules[kind.__module__]).values())):
        return []  # one of the library's own, such as `np.s_` or `scipy.stats.norm`
    return [getattr(thing, name) for name in kind._parts] if hasattr(kind, "_parts") else None
