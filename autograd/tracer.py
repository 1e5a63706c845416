"""The names that programs import from HIPS autograd's tracer. Ours is program/tracer.py."""

from autograd.extend import getval, isbox, notrace_primitive, primitive

__all__ = ["getval", "isbox", "notrace_primitive", "primitive"]
