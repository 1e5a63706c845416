"""What a check found, in a few lines."""

from dataclasses import dataclass, field

import numpy as np

from autograd.check.verdict import Finding, Status

HEADLINES: dict[Status, str] = {
    "correct": "correct",
    "kink": "kink (there is no derivative here; the gradient is between the one-sided slopes)",
    "inconclusive": "inconclusive (not a pass)",
    "wrong": "wrong",
    "nondeterministic": "nondeterministic",
}
MOST_LINES = 12  # of inputs that are fine


@dataclass(repr=False)
class Report:
    """True if the gradient passed. `culprit` is the faulty operation's name, if one was found."""

    status: Status
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    culprit: str | None = None
    order: int = 1

    @property
    def ok(self) -> bool:
        return self.status in ("correct", "kink")

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        shown = [f for i, f in enumerate(self.findings) if i < MOST_LINES or f.status != "correct"]
        rows = [(f.variable.name, str(f.variable.value.shape), *_summary(f)) for f in shown]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [("  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
        if len(shown) < len(self.findings):
            lines.append(f"and {len(self.findings) - len(shown)} more inputs, all correct")
        title = "Gradient check" if self.order == 1 else "Second-order gradient check"
        lines = [f"{title}: {HEADLINES[self.status]}", *(f"  {line}" for line in lines)]
        return "\n".join([*lines, *self._worst_entry(), *self.notes])

    def _worst_entry(self) -> list[str]:
        found = [
            (f, f.worst)
            for f in self.findings
            if f.worst and f.status == self.status and not f.fault
        ]
        if not found:
            return []
        finding, (entry, claimed, slope, _, upstream) = max(found, key=lambda pair: pair[1].badness)
        unit = upstream or 1.0
        place = " along a random direction"
        if entry is not None:
            element = [int(i) for i in np.unravel_index(entry, finding.variable.value.shape)]
            place = str(element) if element else ""
        low, high = sorted((slope.low / unit + 0.0, slope.high / unit + 0.0))
        measured = (
            f"one-sided slopes {low:.6g} and {high:.6g}"
            if low < high
            else f"finite difference {low:.9g}"
        )
        return [
            f"Worst entry: {finding.variable.name}{place}: gradient {claimed / unit + 0.0:.9g}, "
            f"{measured} +/- {slope.bound / abs(unit):.1g}"
            + ("" if upstream else " (random upstream)")
        ]


def _summary(finding: Finding) -> tuple[str, str]:
    if finding.claimed is None:
        return "skipped", "no gradient was given"
    if finding.fault or finding.status == "correct":
        return finding.status, finding.fault or finding.method
    statuses = [c.status for c in finding.comparisons if c.entry is not None]
    count = statuses.count(finding.status)
    return finding.status, finding.method + (f": {count} of {len(statuses)} tried" if count else "")
