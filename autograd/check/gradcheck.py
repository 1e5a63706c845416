"""`gradcheck` and `assert_gradients`."""

from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from traceback import extract_tb, walk_tb
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from autograd.backprop import history
from autograd.check.blame import blame
from autograd.check.experiments import add_hints
from autograd.check.handwritten import HandWritten
from autograd.check.probe import Probe
from autograd.check.report import Finding, Report, Status, severity
from autograd.check.subject import (
    BackwardPass,
    Function,
    Loan,
    Subject,
    TensorFunction,
    named_tensors,
)
from autograd.check.verdict import Examiner, check_ties
from autograd.graph import switched
from autograd.support.hooks import show_line
from autograd.tensor import Tensor

NONDETERMINISTIC = (
    "f gives different results for the same inputs. If it uses dropout, call model.eval(); "
    "otherwise seed its random numbers inside f."
)
UNUSED = "f uses none of the Tensors in wrt. Are they this model's parameters?"
STUB = "f returns 0 whatever its inputs are. Is it finished?"
NOT_FINITE = "f is NaN or infinite at these inputs. Check at a point inside its domain."
HIDDEN = (
    "Rounding in f hides the answer, or f has no finite slope here. Take large constants out of f, "
    "keep its arithmetic in float64, or check at another point."
)
PAIRS = "If f returns (out, cache), pass backward=your_backward. For (loss, gradient), grad=True."
QUIET_SECONDS = 2.0  # before a check shows its progress


def gradcheck(
    f: Function,
    *inputs: Any,
    grad: Function | Literal[True] | None = None,
    vjp: Function | None = None,
    backward: Function | None = None,
    reference: Function | None = None,
    strict: bool | None = None,
    wrt: Iterable[Tensor] | Mapping[str, Tensor] | None = None,
    order: int = 1,
    seed: int = 0,
) -> Report:
    """Compare f's gradients at these inputs with finite differences, in float64.

    f gets Tensors, or plain arrays if its gradient is hand-written: `grad(*inputs)`,
    `vjp(g, *inputs)`, `backward(g, cache)` if f returns (out, cache), or `grad=True` if it returns
    (value, gradient). f must give the values of `reference`. With `strict`, the default with
    `backward`, a gradient of None fails. `wrt` adds Tensors that f closes over, and `order=2` adds
    second derivatives.
    """
    given = {"grad": grad, "vjp": vjp, "backward": backward}
    forms = [(form, code) for form, code in given.items() if code is not None]
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    functions = (None if grad is True else grad, vjp, backward, reference)
    if not all(code is None or callable(code) for code in functions):
        raise TypeError("grad=, vjp=, backward= and reference= take a function, not its value")
    named = named_tensors(wrt)
    if len(forms) > 1 or (forms and (named or order == 2)):
        raise ValueError(
            "give one of grad=, vjp= and backward=, without wrt= or order=2. To check a second "
            "derivative, pass the gradient as f and the Hessian-vector product as vjp=."
        )
    progress, loan = tqdm(unit=" calls", delay=QUIET_SECONDS, leave=False), Loan(named.values())
    with progress, closing(loan), switched(hook=None), np.errstate(all="ignore"):
        subject = HandWritten(f, inputs, *forms[0]) if forms else TensorFunction(f, inputs, named)
        subject.is_strict = backward is not None if strict is None else strict
        if not subject.variables:
            raise ValueError("there is nothing to check: pass f's inputs, or its Tensors as wrt=")
        try:
            with loan.installed():
                probe = Probe(subject, np.random.default_rng(seed), progress)
        except Exception as error:
            if subject.returns_pair:
                return _stopped(subject, "wrong", f"Calling f failed: {_told(error)}")
            error.add_note(PAIRS)
            raise
        if (report := _check_values(probe, reference)) is None:
            report = _check_gradients(probe, order)
            if report.status == "wrong" and isinstance(subject, TensorFunction):
                order = report.order
                blame(subject, report, lambda alone: _check_gradients(probe.of(alone), order))
        if not subject.returns_pair and _may_return_pair(subject, bool(forms) and not report):
            report.notes.append(PAIRS)
        return replace(report, unchecked=subject.unchecked)


def assert_gradients(f: Function, *inputs: Any, **options: Any) -> Report:
    """`gradcheck`, raising AssertionError with the report unless the gradient passes."""
    __tracebackhide__ = True  # pytest then points at the user's test
    report = gradcheck(f, *inputs, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _check_values(probe: Probe, reference: Function | None) -> Report | None:
    """A report, if something is wrong with f itself."""
    subject = probe.subject
    if not probe.is_repeatable(times=2):
        return _stopped(subject, "nondeterministic", NONDETERMINISTIC)
    if reference and (gap := probe.difference_from(reference)):
        return _stopped(subject, "wrong", f"f and the reference differ: {gap}.")
    # Values can agree by chance, as where a weight is 0, so look nearby too if f allows it.
    with suppress(Exception), probe.nearby(share=0.01, offset=0.01):
        if reference and (gap := probe.difference_from(reference)):
            return _stopped(subject, "wrong", f"f and the reference differ nearby: {gap}.")
    if subject.returns_pair and _is_stub(probe):
        return _stopped(subject, "inconclusive", STUB)
    with suppress(Exception):  # f need not work on plain arrays
        is_on_tensors = isinstance(subject, TensorFunction) and subject.varying
        if is_on_tensors and (gap := probe.difference_from(subject.f)):
            return _stopped(subject, "wrong", f"f differs on Tensors and plain arrays: {gap}.")
    return None


def _check_gradients(probe: Probe, order: int) -> Report:
    subject = probe.subject
    if np.isnan(probe.base).any() or (probe.base.size and not probe.finite.any()):
        return _stopped(subject, "inconclusive", NOT_FINITE)
    try:
        claims = probe.claims()
    except Exception as error:
        return _stopped(subject, "wrong", f"Computing the gradient failed: {_told(error)}")
    is_needed = subject.is_strict or all(claim is None for claim in claims.values())
    findings = [
        Finding(variable, "wrong" if is_needed else "skipped", "no gradient was given (None)")
        if claim is None
        else Examiner(probe, variable, claim).examine()
        for variable, claim in claims.items()
    ]
    check_ties(probe, findings)
    status = max((finding.status for finding in findings), key=severity)
    report = Report(status, findings, [HIDDEN] * (status == "inconclusive"))
    if not report and not probe.is_repeatable(times=30):  # light dropout often drops nothing
        return _stopped(subject, "nondeterministic", NONDETERMINISTIC)
    add_hints(probe, report)
    if not report or not isinstance(subject, TensorFunction):
        return report
    if subject.closed_over:
        used = set(history(out.node for out in subject.result() if isinstance(out, Tensor)))
        if used.isdisjoint(tensor.node for tensor in subject.closed_over):
            return _stopped(subject, "inconclusive", UNUSED)
    if order == 1 or status == "kink":  # where the gradient jumps, there is no second derivative
        return report
    try:
        probe = probe.of(BackwardPass(subject, probe.upstream()))
    except Exception as error:
        return _stopped(subject, "wrong", f"A rule does not run on Tensors: {_told(error)}", 2)
    return replace(_check_gradients(probe, 1), order=2)


def _is_stub(probe: Probe) -> bool:
    """Whether f gives only zeros, however its inputs change. Its gradient of 0 is then right."""
    move = {v: (slice(None), np.cos(np.arange(v.value.size))) for v in probe.subject.variables}
    return not (probe.base.any() or any(probe.changes(move, t).any() for t in (1e3, -1e3, np.nan)))


def _may_return_pair(subject: Subject, has_failed: bool) -> bool:
    """Whether f's last result looks like a cache or a gradient. It may still be a real output."""
    with suppress(Exception):
        if type(result := subject.f(*(arguments := subject.arguments()))) is tuple:
            first, *_, last = result
            is_cache = isinstance(last, tuple | dict) or any(last is x for x in (None, *arguments))
            return has_failed or is_cache or np.shape(first) == () != np.shape(last)
    return False


def _stopped(subject: Subject, status: Status, note: str, order: int = 1) -> Report:
    return Report(status, [Finding(v, status) for v in subject.variables], [note], order=order)


def _told(error: Exception) -> str:
    """The error, and the last line of the user's code that led to it."""
    steps = zip(walk_tb(error.__traceback__), extract_tb(error.__traceback__))
    ours = ("autograd", "nn", "numpy", "contextlib")
    places = [p for (f, _), p in steps if f.f_globals.get("__name__", "").split(".")[0] not in ours]
    lines = [f"{type(error).__name__}: {error}", *(f"  at {show_line(p)}" for p in places[-1:])]
    return "\n".join([*lines, *getattr(error, "__notes__", [])])
