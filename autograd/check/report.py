"""What a check found, for a program to read and in a few printed lines."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from autograd.check.slopes import Slope
from autograd.check.subject import Variable
from autograd.graph import Array

Status = Literal["skipped", "correct", "kink", "inconclusive", "wrong", "nondeterministic"]
severity = get_args(Status).index
KINK = "kink (there is no derivative here, and the gradient is a valid choice)"
IN_WORDS = {"kink": KINK, "inconclusive": "inconclusive (not a pass)"}


class Comparison(NamedTuple):
    entry: int | None  # in the flattened variable; None for a direction
    claimed: float
    slope: Slope
    status: Status
    upstream: float | None  # if only one output moved, its upstream gradient

    @property
    def badness(self) -> tuple[bool, float]:
        """Entries come before directions, and then the size of the error or doubt decides."""
        doubt = self.slope.bound if self.status == "inconclusive" else 0.0
        error = self.slope.distance(self.claimed) if np.isfinite(self.claimed) else np.inf
        return self.entry is not None, (doubt or error) / abs(self.upstream or 1)


class Verdict:
    """A status, which is true if it is a pass."""

    status: Status

    @property
    def ok(self) -> bool:
        """Whether it is a pass."""
        return self.status in ("correct", "kink")

    def __bool__(self) -> bool:
        return self.ok

    def _repr_markdown_(self) -> str:
        return f"`````text\n{self!r}\n`````"


@dataclass(eq=False)
class Finding(Verdict):
    """What was found for one input. `detail` says how it was checked, or what is wrong with it."""

    variable: Variable = field(repr=False)
    status: Status
    detail: str = ""
    hint: str | None = None
    claimed: Array | None = field(default=None, repr=False)
    comparisons: list[Comparison] = field(default_factory=list, repr=False)

    @property
    def measured(self) -> Array:
        """The finite differences in the input's shape, with NaN where there is no clear one."""
        values = np.full(self.variable.value.shape, np.nan)
        for entry, _, slope, *_ in self.comparisons:
            is_clear = slope.bound <= max(0.02 * abs(slope.value), 1e-9) and not slope.is_kink
            if entry is not None and is_clear:
                values.flat[entry] = slope.value
        return values


@dataclass(repr=False)
class Report(Verdict):
    """True if the gradient passed. `culprit` is the faulty operation's name, if one was found."""

    status: Status
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    culprit: str | None = None
    order: int = 1
    unchecked: list[str] = field(default_factory=list)  # arguments that were only passed through

    @property
    def inputs(self) -> dict[str, Finding]:
        """The finding for each input, by its name."""
        return {finding.variable.name: finding for finding in self.findings}

    def __repr__(self) -> str:
        title = "Gradient check" if self.order == 1 else "Second-order gradient check"
        title += f": {IN_WORDS.get(self.status, self.status)}"
        skipped = [name for name, f in self.inputs.items() if f.status == "skipped"]
        if names := ", ".join([*skipped, *self.unchecked]):
            title += f" (not checked: {names})"
        shown = [finding for finding in self.findings if finding.detail]
        rows = [(f.variable.name, str(f.variable.value.shape), f.status, f.detail) for f in shown]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [title, *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
        found = [(f.variable, c) for f in shown for c in f.comparisons if c.status == self.status]
        if found:
            lines.append(_worst_entry(*max(found, key=lambda pair: pair[1].badness)))
        return "\n".join([*lines, *self.notes])


def _worst_entry(variable: Variable, comparison: Comparison) -> str:
    entry, claimed, slope, _, upstream = comparison
    unit, shape = upstream or 1.0, variable.value.shape
    index = [int(i) for i in np.unravel_index(entry or 0, shape)]
    name = variable.name + (" along a random direction" if entry is None else str(index or ""))
    low, high = sorted((slope.low / unit + 0.0, slope.high / unit + 0.0))
    sides = f"one-sided slopes {low:.6g} and {high:.6g}"
    measured = sides if low < high else f"finite difference {low:.9g}"
    bound = f"+/- {slope.bound / abs(unit):.1g}{'' if upstream else ' (random upstream)'}"
    return f"Worst entry: {name}: gradient {claimed / unit + 0.0:.9g}, {measured} {bound}"
