"""`gradcheck` and `assert_gradients`."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from traceback import format_exception_only, walk_tb
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from autograd.check.experiments import add_hints
from autograd.check.handwritten import HandWritten, Layer
from autograd.check.probe import Probe
from autograd.check.repairs import logs_without_epsilons
from autograd.check.report import Finding, Report, Status, severity
from autograd.check.subject import GradientFunction, Loan, Subject, TensorFunction
from autograd.check.verdict import Examiner, check_ties
from autograd.check.witness import Witness, blame
from autograd.graph import Function, switched
from autograd.support.hooks import is_ours, line_of, show_line
from autograd.tensor import Tensor

RANDOM = "f differs between calls. With dropout, call model.eval(); or seed its numbers inside f."
UNUSED = "f does not use its arguments: its result never changes. Is it finished?"
NOT_FINITE = "f is NaN or infinite at these inputs. Check at a point inside its domain."
HIDDEN = "Rounding in f hides its slope. Remove large constants, use float64, or try another point."
ONE_FORM = "give one of grad=, vjp=, backward= and jacobian=. wrt= and order=2 are only for Tensors"
PAIRS = "If f returns (out, cache), pass backward=your_backward. For (loss, gradient), grad=True."
MISSING = "Give a gradient for each of {0}. If they are constants, pass constants={0}."
EPSILON = "The gradient leaves out the tiny constant that f adds for safety, as textbooks do."
KINKS = "Kinks meet here, where the chain rule does not hold. It passes at a point nearby."
BY_CHANCE = "It passes at your inputs only by chance. These numbers are from a point nearby."
QUIET_SECONDS = 2.0  # before a check shows its progress


def gradcheck(
    f: Any,
    *inputs: Any,
    grad: Function | Literal[True] | None = None,
    vjp: Function | None = None,
    backward: Function | None = None,
    jacobian: Function | None = None,
    reference: Function | None = None,
    constants: Iterable[str] = (),
    strict: bool | None = None,
    rtol: float | None = None,
    wrt: Iterable[Tensor] | Mapping[str, Tensor] | None = None,
    order: int = 1,
    seed: int = 0,
) -> Report:
    """Compare f's gradients with finite differences in float64, here and at a point nearby.

    Args:
        f: A function of Tensors, of PyTorch's tensors or of JAX's arrays; a function of plain
            arrays, if its gradient is given; or a layer with `forward(x)` and `backward(g)`.
        *inputs: The arguments of f. The floats among them are checked.
        grad: `grad(*inputs)` is the gradient of f's sum. True if f returns (value, gradient).
        vjp: `vjp(g, *inputs)` gives the gradients for the upstream gradient g.
        backward: `backward(g, cache)` gives them, and f returns (out, cache).
        jacobian: `jacobian(*inputs)` has a row for each entry of f's result.
        reference: A function whose values f must give.
        constants: The names of inputs that need no gradient, such as targets.
        strict: Whether a gradient of None fails. By default it does with `backward` or a layer.
        rtol: An error up to this share of the gradient's largest entry passes.
        wrt: Tensors that f closes over, such as `model.parameters()`.
        order: 2 checks second derivatives too.
        seed: The seed of the random choices.

    Returns:
        A Report, which is true if the gradients pass, and says what is wrong if they do not.

    >>> gradcheck(np.sin, [1.0, 2.0], grad=np.cos).status
    'correct'
    >>> gradcheck(np.cos, [1.0, 2.0], grad=np.sin).findings[0].hint
    'the sign is flipped'
    """
    given = {"grad": grad, "vjp": vjp, "backward": backward, "jacobian": jacobian}
    forms = [(form, code) for form, code in given.items() if code is not None]
    if order not in (1, 2) or not 0 <= (rtol or 0) < 1:
        raise ValueError(f"order must be 1 or 2, and rtol must be below 1, not {order} and {rtol}")
    for name, code in {**given, "reference": reference}.items():
        if not (code is None or callable(code) or code is grad is True):
            raise TypeError(f"give {name}= a function, not its value")
    fixed = [constants] if isinstance(constants, str) else list(constants)
    progress, loan = tqdm(unit=" calls", delay=QUIET_SECONDS, leave=False), Loan(wrt)
    with progress, closing(loan), switched(hook=None), loan.installed(), np.errstate(all="ignore"):
        if forms:
            subject: Subject = HandWritten(f, inputs, fixed).take(*forms[0], strict)
        elif hasattr(f, "forward") and hasattr(f, "backward") and not loan.named:
            subject = Layer(f, inputs, fixed, strict)
        else:
            subject = TensorFunction(f, inputs, fixed, loan.named).with_its_own_backward()
        if forms[1:] or (type(subject) is not TensorFunction and (loan.named or order > 1)):
            raise ValueError(ONE_FORM)
        if not subject.variables:
            raise ValueError("there is nothing to check: pass f's inputs, or its Tensors as wrt=")
        try:
            probe = Probe(subject, seed, rtol or 0.0, progress)
        except Exception as error:
            if subject.returns_pair:
                return _stopped(subject, "wrong", f"Calling f failed: {_told(error)}")
            error.add_note(PAIRS)
            raise
        with switched(hook=None):  # the loan has seen what f writes to
            if (report := _check_values(probe, reference)) is None:
                report = _check_at_two_points(probe, order)
            subject.arrays()  # if f stores its arguments somewhere, leave the user's own there
    if not subject.returns_pair and len(set(probe.shapes) if report else probe.shapes) > 1:
        report.notes.append(PAIRS)
    return replace(report, notes=[*report.notes, *subject.notes], unchecked=subject.unchecked)


def assert_gradients(f: Any, *inputs: Any, **options: Any) -> Report:
    """`gradcheck`, raising AssertionError with the report unless the gradient passes."""
    __tracebackhide__ = True  # pytest then points at the user's test
    if not (report := gradcheck(f, *inputs, **options)):
        raise AssertionError(str(report))
    return report


def _check_values(probe: Probe, reference: Function | None) -> Report | None:
    """A report, if something is wrong with f itself."""
    subject = probe.subject
    if not probe.is_repeatable(times=2):
        return _stopped(subject, "nondeterministic", RANDOM)
    if reference and (gap := probe.difference_from(reference)):
        return _stopped(subject, "wrong", f"f and the reference differ: {gap}.")
    # Values can agree by chance, as where a weight is 0, so look nearby too.
    # f may refuse that point, or plain arrays.
    with suppress(Exception):
        if reference and (gap := probe.nearby(0.01).difference_from(reference)):
            return _stopped(subject, "wrong", f"f and the reference differ nearby: {gap}.")
        if isinstance(subject, TensorFunction) and (gap := probe.difference_from(subject.f)):
            return _stopped(subject, "wrong", f"f differs on Tensors and plain arrays: {gap}.")
    # A stub, or an f that closes over its Tensors, would pass with a gradient of 0.
    has_tensors = any(isinstance(x, Tensor) for x in (*subject.leaves, *subject.closed_over))
    is_unused = (subject.returns_pair or has_tensors) and probe.is_constant()
    return _stopped(subject, "inconclusive", UNUSED) if is_unused else None


def _check_at_two_points(probe: Probe, order: int) -> Report:
    """At round numbers, such as a gain of 1 or a bias of 0, a wrong formula can be right."""
    report, base = _diagnose(probe, order), probe.base[probe.finite]
    claimed = [f.claimed for f in report.findings if f.claimed is not None]
    # And a right one can fail: behind a dead relu, biases of 0 put the later ones at their kinks.
    zeros = [f for f in report.findings if f.variable.value.ndim and not f.variable.value.any()]
    kinks_meet = zeros[1:] and any(c.slope.is_kink for f in zeros for c in f.comparisons)
    is_open = report or (kinks_meet and all(np.isfinite(g).all() for g in claimed))
    for share in (0.3, 0.03, 1e-3, 1e-6) if is_open else ():  # the farthest where f is similar
        with suppress(Exception):
            other = probe.nearby(share)
            if not np.allclose(other.base[probe.finite], base, 0, np.abs(base).max(initial=1) / 2):
                continue
            again = [g for g in other.claims(probe.weights).values() if g is not None]
            if all(map(np.array_equal, again, claimed)):
                break  # the gradient was computed beforehand
            second = _diagnose(other, 1 if report else order, is_brief=True)
            if report and second.status == "wrong":
                return replace(second, notes=[BY_CHANCE, *second.notes])
            return report or (second and replace(second, status="kink", notes=[KINKS])) or report
    return report


def _diagnose(probe: Probe, order: int, is_brief: bool = False) -> Report:
    """Check the gradients at one point, and look for the cause if they do not pass."""
    witness, report = Witness(probe), _check_gradients(probe, order, is_brief)
    if not isinstance(probe.subject, TensorFunction):
        if report.status == "wrong" and witness.allow_for_epsilons():
            report = replace(_check_gradients(probe, order, is_brief), notes=[EPSILON]) or report
        if report.status == "wrong" and not witness.is_whole:  # with no graph, edit f's source
            with suppress(Exception), ExitStack() as edits:
                if [*map(edits.enter_context, logs_without_epsilons(probe.subject.arrays))]:
                    textbook = _check_gradients(probe.of(probe.subject), order, is_brief)
                    report = replace(textbook, notes=[EPSILON]) or report
    elif report.status in ("wrong", "inconclusive"):
        # If each operation is right by itself, the graph may vouch as it does for plain code.
        probe.is_vouched = not blame(witness, report, _check_gradients)
        return (probe.is_vouched and _check_gradients(probe, order, is_brief)) or report
    return report


def _check_gradients(probe: Probe, order: int, is_brief: bool = False) -> Report:
    subject = probe.subject
    if np.isnan(probe.base).any() or (probe.base.size and not probe.finite.any()):
        return _stopped(subject, "inconclusive", NOT_FINITE)
    try:
        claims = probe.claims()
    except Exception as error:
        return _stopped(subject, "wrong", f"Computing the gradient failed: {_told(error)}")
    found = {v: Examiner(probe, v, g).examine(is_brief) for v, g in claims.items() if g is not None}
    absent: Status = "wrong" if subject.is_strict or not found else "skipped"
    findings = [found.get(v, Finding(v, absent, "no gradient was given (None)")) for v in claims]
    check_ties(probe, findings)
    status = max((finding.status for finding in findings), key=severity)
    report = Report(status, findings, [HIDDEN] if status == "inconclusive" else [])
    if subject.is_strict and (names := [v.name for v in claims if v not in found]):
        report.notes.append(MISSING.format(names))
    if not report and not probe.is_repeatable(times=30):  # light dropout often drops nothing
        return _stopped(subject, "nondeterministic", RANDOM)
    if not report and any(map(np.any, claims.values())) and probe.is_constant():
        return _stopped(subject, "inconclusive", UNUSED)
    if status == "wrong":
        add_hints(probe, report)
    # Where the gradient jumps, at a kink, there is no second derivative.
    if order == 1 or status != "correct" or not isinstance(subject, TensorFunction):
        return report
    try:
        probe = probe.of(GradientFunction(subject, probe.upstream()))
    except Exception as error:
        return _stopped(subject, "wrong", f"A rule does not run on Tensors: {_told(error)}", 2)
    return replace(_check_gradients(probe, 1), order=2)


def _stopped(subject: Subject, status: Status, note: str, order: int = 1) -> Report:
    return Report(status, [Finding(v, status) for v in subject.variables], [note], order=order)


def _told(error: Exception) -> str:
    """The error, and the last line of the user's code that led to it."""
    places = [line_of(frame, n) for frame, n in walk_tb(error.__traceback__) if not is_ours(frame)]
    shown = [f"  at {show_line(place)}" for place in places if place.line]  # grade hides its own
    return "".join(format_exception_only(error) + shown[-1:])
