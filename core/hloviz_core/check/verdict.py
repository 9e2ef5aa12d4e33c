"""What a check found. Showing a verdict needs no numpy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from hloviz_core.words import counted

if TYPE_CHECKING:
    from hloviz_core.interpret.arrays import Array
    from hloviz_core.ir import Module

Status = Literal["same", "inexact", "differs", "unchecked", "failed"]
"""`failed` is only of a whole compile: XLA did not compile the module, or did not run it."""

Evidence = Literal["structure", "proved", "exhaustive", "given", "sampled"]
"""What a verdict rests on: no run, a solver, a run of every input, the user's, or seeded ones."""

EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)  # the strongest first
FOR_EVERY_INPUT: tuple[Evidence, ...] = ("structure", "proved", "exhaustive")

Subject = Literal[
    "values", "condition", "constant", "kernel", "effect", "inputs", "dump", "steps", "xla"
]
"""What an obligation is about. docs/verdicts.md describes each."""

Inexactness = Literal["less precise", "more precise", "inf or NaN", "sign of zero"]
"""How the new version departs from the old one in floating point."""

EXCESS_PRECISION_FLAG = "--xla_allow_excess_precision=false"
"""Stops XLA from computing more precisely than the program says."""

STATUSES: tuple[Status, ...] = ("same", "inexact", "differs", "unchecked")  # of a step
FINDINGS: tuple[Status, ...] = ("differs", "inexact")  # the graver first

_GRAVITY: tuple[Status, ...] = ("same", "unchecked", "inexact", "failed", "differs")
_MAX_DEVICE_ROWS = 16


def gravity(status: Status) -> int:
    """A key by which the verdict that matters most is the greatest."""
    return _GRAVITY.index(status)


class Obligation(NamedTuple):
    """Something that a verdict of `same` would need, and that was not established."""

    subject: Subject
    reason: str


class Case(NamedTuple):
    """All that it takes to see a finding again. Arrays may be large, so they are made on demand."""

    arguments: Callable[[], Mapping[str, Array]]  # of the module, as `--inputs` reads them
    before: Module  # only the instructions around the change
    after: Module
    small_arguments: Callable[[], Mapping[str, Array]]  # of those two


@dataclass(frozen=True)
class Witness:
    """One element that came out otherwise, and the inputs that lead to it. Values are HLO text."""

    value: str  # the instruction that holds the element, with its tuple index: `while.1{2}`
    element: tuple[int, ...]
    device: int | None  # None where there is one device
    before: str
    after: str
    inputs: tuple[tuple[str, str], ...] = ()  # (name, value), cut down to what matters
    by_device: tuple[tuple[str, str], ...] = ()  # this element before and after, on each device
    case: Case | None = field(default=None, compare=False, repr=False)
    more_inputs: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # left out of `lines`

    @property
    def place(self) -> str:
        index = f"[{','.join(map(str, self.element))}]" if self.element else ""
        return self.value + index + ("" if self.device is None else f" on device {self.device}")

    def lines(self) -> list[str]:
        return [line for line, _ in self.marked_lines()]

    def marked_lines(self) -> list[tuple[str, bool]]:
        """Each line, with whether it is the row of a device whose value changed."""
        lines = [
            f"with {name} = {value}" if value else f"and {name}" for name, value in self.inputs
        ]
        lines.append(f"{self.place} was {self.before}, and is now {self.after}")
        return [(line, False) for line in lines] + self._table()

    def _table(self) -> list[tuple[str, bool]]:
        if not self.by_device:
            return []
        rows = list(enumerate(self.by_device))
        if len(rows) > _MAX_DEVICE_ROWS:
            wrong_first = sorted(rows, key=lambda row: row[1][0] == row[1][1])
            rows = sorted(wrong_first[:_MAX_DEVICE_ROWS])
        width = max(len("before"), *(len(text) for _, pair in rows for text in pair))
        lines = [(f"device  {'before':>{width}}  {'after':>{width}}", False)]
        for device, (before, after) in rows:
            mark = "" if before == after else "  ≠"
            lines.append((f"{device:>6}  {before:>{width}}  {after:>{width}}{mark}", bool(mark)))
        if hidden := len(self.by_device) - len(rows):
            lines.append((f"and {hidden} more devices", False))
        return lines

    def as_json(self) -> dict[str, object]:
        return {
            "value": self.value,
            "element": list(self.element),
            "device": self.device,
            "before": self.before,
            "after": self.after,
            "inputs": {name: value for name, value in self.inputs if value},
        }


@dataclass(frozen=True)
class Verdict:
    """Whether two versions of a program compute the same, and what that rests on."""

    status: Status
    reason: str
    witness: Witness | None = None
    evidence: Evidence | None = None  # None where it is `unchecked`
    inexactness: Inexactness | None = None  # only where it is `inexact`
    needs_extremes: bool = False  # it is `inexact` only for inf, NaN, −0 or sizes near the limits
    open: tuple[Obligation, ...] = ()  # why it is `unchecked`

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def without_case(self) -> Verdict:
        """Itself, small enough to keep or send. A witness's case holds a copy of a computation."""
        return replace(self, witness=replace(self.witness, case=None)) if self.witness else self

    def lines(self) -> list[str]:
        """Plain text: the status and the reason, then the witness, indented."""
        shown = self.witness.lines() if self.witness else []
        return [f"{self.status}: {self.reason}", *(f"  {line}" for line in shown)]

    def as_json(self) -> dict[str, object]:
        witness = self.witness.as_json() if self.witness else None
        return {
            "verdict": self.status,
            "reason": self.reason,
            "witness": witness,
            "evidence": self.evidence,
            "inexactness": self.inexactness,
            "open": [each._asdict() for each in self.open],
        }


def tally(counts: Mapping[Status, int]) -> str:
    """Says how many steps have each status."""
    each = ", ".join(f"{counts.get(status, 0):,} {status}" for status in STATUSES)
    return f"{counted(sum(counts.values()), 'step')}: {each}"
