"""Benchmarks against other engines. `python -m benchmarks --help` says how to run them.

Each name in SECTIONS is a module of this package, which has:

    ENGINES          the names of what it compares
    measure(engine)  one measurement, as a dict for JSON. It runs in a process of its own.
    TABLES           functions from the rounds to Markdown. A round is {engine: its dict}.
    ROUNDS           optional: how many rounds make one run (default 1)
    ONCE_A_RUN       optional: slow engines, which take part in only the first round of a run

A section imports an engine inside `measure`, so that a process loads only its own engine.
"""

PUBLISHED = ["steps", "programs", "growth", "checker"]  # what docs/performance.md shows
SECTIONS = [*PUBLISHED, "mnist"]

NATIVE, COMPILED, EAGER = "chalkgrad native", "chalkgrad compiled", "chalkgrad eager"
PYTORCH, JAX = "PyTorch eager", "jax.jit"
