"""HIPS autograd's helpers for nested parameters. New code can train with `nn`."""

import functools

from autograd.misc.flatten import flatten as flatten

const_graph = functools.partial  # the same results, but no graph is kept: use autograd.compile
