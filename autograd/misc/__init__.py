"""HIPS autograd's helpers for nested parameters. New code can train with `nn`."""

from autograd.misc.flatten import flatten

__all__ = ["flatten"]
