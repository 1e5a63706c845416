"""`gradcheck` and `assert_gradients`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.check.blame import blame
from autograd.check.hints import likely_slip
from autograd.check.probe import Probe
from autograd.check.report import Report
from autograd.check.subject import (
    BackwardPass,
    PlainFunction,
    Subject,
    TensorFunction,
    borrowed,
    named_tensors,
)
from autograd.check.verdict import SEVERITY, Examiner, Finding, check_ties
from autograd.graph import switched
from autograd.tensor import Tensor

NONDETERMINISTIC = (
    "f gives different results for the same inputs. If it uses dropout, call model.eval(); "
    "otherwise seed its random numbers inside f."
)
UNUSED = "f uses none of the Tensors in wrt. Are they this model's parameters?"
NOT_FINITE = "f is NaN or infinite at these inputs. Check at a point inside its domain."
HIDDEN = (
    "Rounding in f hides the answer, or f has no finite slope here. Take large constants out of f, "
    "keep its arithmetic in float64, or check at another point."
)


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    grad: Callable[..., Any] | None = None,
    vjp: Callable[..., Any] | None = None,
    wrt: Iterable[Tensor] | Mapping[str, Tensor] | None = None,
    order: int = 1,
    seed: int = 0,
) -> Report:
    """Compare f's gradients at these inputs with finite differences, in float64.

    f gets Tensors, unless a hand-written `grad(*inputs)` or `vjp(g, *inputs)` is given: then it
    gets plain arrays. `wrt` adds Tensors that f closes over. `order=2` adds second derivatives.
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    closed_over = named_tensors(wrt)
    subject: Subject
    if grad is None and vjp is None:
        subject = TensorFunction(f, inputs, closed_over)
    elif (grad is not None and vjp is not None) or closed_over or order == 2:
        raise ValueError(
            "give one of grad= and vjp=, without wrt= or order=2. To check a hand-written second "
            "derivative, pass the gradient as f and the Hessian-vector product as vjp=."
        )
    elif not callable(grad if vjp is None else vjp):
        raise TypeError("grad= and vjp= take a function that computes the gradient, not its value")
    else:
        subject = PlainFunction(f, inputs, grad, vjp)
    if not subject.variables:
        raise ValueError(
            "there is nothing to check: pass f's inputs after it, or its Tensors as wrt="
        )

    with borrowed(closed_over.values()), switched(watcher=None), np.errstate(all="ignore"):
        report = _check_to_order(subject, order, seed)
        if report.status == "wrong" and isinstance(subject, TensorFunction):
            blame(subject, report, lambda alone: _check_to_order(alone, report.order, seed))
        elif (
            report.ok
            and closed_over
            and isinstance(subject, TensorFunction)
            and subject.ignores_wrt()
        ):
            return replace(report, status="inconclusive", notes=[UNUSED])
    return report


def assert_gradients(f: Callable[..., Any], *inputs: Any, **options: Any) -> Report:
    """`gradcheck`, raising AssertionError with the report unless the gradient passes."""
    __tracebackhide__ = True  # pytest then points at the user's test
    report = gradcheck(f, *inputs, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _check_to_order(subject: Subject, order: int, seed: int) -> Report:
    rng = np.random.default_rng(seed)
    probe = Probe(subject, rng)
    report = _check(probe, rng)
    # At a kink the gradient jumps, so there is no second derivative to check.
    if order == 1 or report.status != "correct" or not isinstance(subject, TensorFunction):
        return report
    try:
        probe = Probe(BackwardPass(subject, probe.upstream()), rng)
    except Exception as error:
        return Report("wrong", notes=[f"A rule does not run on Tensors: {_told(error)}"], order=2)
    return replace(_check(probe, rng), order=2)


def _check(probe: Probe, rng: np.random.Generator) -> Report:
    if not probe.is_repeatable(times=2):
        return Report("nondeterministic", notes=[NONDETERMINISTIC])
    if np.isnan(probe.base).any() or (probe.base.size and not probe.finite.any()):
        return Report("inconclusive", notes=[NOT_FINITE])
    try:
        claims = probe.subject.claims(probe.upstream())
    except Exception as error:
        return Report("wrong", notes=[f"Computing the gradient failed: {_told(error)}"])

    findings = [
        Finding(variable, None)
        if claim is None
        else Examiner(probe, variable, claim, rng).examine()
        for variable, claim in zip(probe.subject.variables, claims)
    ]
    check_ties(probe, findings)
    report = Report(max((f.status for f in findings), key=SEVERITY.index), findings)
    if not report.ok and not probe.is_repeatable(times=30):  # light dropout may often drop nothing
        return Report("nondeterministic", notes=[NONDETERMINISTIC])
    if report.status == "inconclusive":
        report.notes.append(HIDDEN)
    for finding in [f for f in findings if f.status == "wrong"][:3]:
        if slip := likely_slip(probe, finding):
            report.notes.append(f"Likely slip for {finding.variable.name}: {slip}.")
    return report


def _told(error: Exception) -> str:
    return "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])])
