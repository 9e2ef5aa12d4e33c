"""What the commands that give verdicts share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from hloviz.api.check import save_witness
from hloviz.cli.output import FINDING, UNCHECKED, note, warn
from hloviz_core.check.verdict import STATUSES, Inexactness, Status, Verdict, gravity
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History
from hloviz_core.ir import Module
from hloviz_core.words import counted

INTERRUPTED = 130  # as a shell reports SIGINT

CheckOption = Annotated[bool, Option("--check", help="Give each step a verdict.")]
WitnessOption = Annotated[
    Path | None,
    Option("--witness", metavar="OUT.npz", help="Save the inputs of the finding, for --inputs."),
]


class Audit:
    """Checks steps as a command passes them, and keeps the score."""

    def __init__(self, history: History, inputs: Path | None) -> None:
        # These import numpy, which stepping alone does not need.
        from hloviz.api.arguments import arguments_for
        from hloviz_core.history.verdicts import StepChecker

        arrays = None if inputs is None else arguments_for(inputs, history.source.initial)
        self._checker = StepChecker(history, arrays)
        self._inexact: Counter[tuple[str, Inexactness]] = Counter()
        self.counts: Counter[Status] = Counter()
        self.worst = Verdict("same", "no step")

    def check(self, module_after: Module, step: StepRecord) -> Verdict:
        verdict = self._checker.check(module_after, step)
        self.counts[verdict.status] += 1
        if verdict.inexactness:
            self._inexact[step.pass_name, verdict.inexactness] += 1
        self.worst = max(self.worst, verdict, key=lambda each: gravity(each.status))
        return verdict

    def finish(self, witness: Path | None, strict: bool) -> None:
        """Sums up the inexact steps by pass, gives the score, and exits."""
        for (name, kind), count in self._inexact.items() if self.counts["inexact"] > 1 else ():
            note(f"inexact in {name}: {counted(count, 'step')}, {kind}")
        note(tally(self.counts))
        if witness:
            note(save_witness(self.worst, witness))
        raise Exit(exit_status(self.counts, strict))


def refuse_without_check(check: bool, **options: object) -> None:
    for name, value in options.items():
        if value and not check:
            raise HloError(f"--{name} is about verdicts. Add --check")


def tally(counts: Mapping[Status, int]) -> str:
    each = ", ".join(f"{counts.get(status, 0):,} {status}" for status in STATUSES)
    return f"{counted(sum(counts.values()), 'step')}: {each}"


def exit_status(counts: Mapping[Status, int], strict: bool) -> int:
    if counts.get("differs") or (strict and counts.get("inexact")):
        return FINDING
    return UNCHECKED if counts.get("unchecked") else 0


def headline(step: StepRecord) -> str:
    inferred = " (inferred)" if step.rewrite.inferred else ""
    return f"step {step.number}, {step.pass_name}: {step.rewrite.rule}{inferred}"


@contextmanager
def walking(history: History, counts: Mapping[Status, int] | None) -> Iterator[None]:
    """Around a walk over the steps: tells of late warnings, and of the score if it is cut short."""
    known = len(history.source.warnings)
    try:
        yield
    except KeyboardInterrupt:
        note("interrupted" if counts is None else f"interrupted after {tally(counts)}")
        raise Exit(INTERRUPTED) from None
    finally:
        warn(history.source.warnings[known:])
