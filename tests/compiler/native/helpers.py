import numpy as np

import autograd as ag
from autograd.compiler import native
from autograd.program.tracer import Tracer


def compiled(f):
    return ag.compile(f, backend="native")


def build(f, *args):
    """The back end alone, for a function that returns a list. Returns (function, source)."""
    tracer = Tracer(fixed_shapes=True)
    tensors = [tracer.argument(x) for x in args]
    with tracer.tracing():
        program = tracer.program(f(*tensors))
    return native.build(program, "f")


def assert_same_as_eager(cases, roundings=200, absolute=True):
    """Each case is (function, arguments). All go into one library, because compiling is slow."""

    def results_by_case(*args):
        args = iter(args)
        found = [f(*(next(args) for _ in own)) for f, own in cases]
        return [list(x) if isinstance(x, list | tuple) else [x] for x in found]

    args = [x for _, own in cases for x in own]
    function, source = build(lambda *args: sum(results_by_case(*args), []), *args)
    found = iter(function(*args))
    with np.errstate(all="ignore"):
        expected = results_by_case(*args)
    for number, results in enumerate(expected):
        for right in map(np.asarray, results):
            ours, message = next(found), f"case {number}: {cases[number]}"
            if right.dtype.kind != "f":
                np.testing.assert_array_equal(ours, right, message, strict=True)
                continue
            limits = np.finfo(right.dtype)
            scale = np.abs(right[np.isfinite(right)]).max(initial=1) if absolute else limits.tiny
            tolerance = roundings * limits.eps
            np.testing.assert_allclose(
                ours, right, tolerance, tolerance * scale, err_msg=message, strict=True
            )
    return source


def calls_numpy(source):
    """Whether some step always runs in NumPy."""
    return "if (runtime->run_in_numpy" in source
