"""What `hloviz svg` and `hloviz report` share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hloviz.cli.checking import read_inputs
from hloviz.cli.output import Progress, note
from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.files import write_whole
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.ir import Module

if TYPE_CHECKING:
    from hloviz_core.check.verdict import Verdict

CheckOption = Annotated[
    bool, Option("--check/--no-check", help="Check each step that is drawn, and show its verdict.")
]
ExpandOption = Annotated[bool, Option("--expand-fusions", help="Draw the body of each fusion.")]

Judge = Callable[[Module, Step], "Verdict | None"]


def judge_for(history: History, check: bool, inputs: Path | None) -> Judge:
    if not check:
        if inputs:
            raise HloError("--inputs is for the check, which --no-check turns off. Drop one")
        return lambda module, step: None
    from hloviz_core.history.verdicts import StepChecker  # imports numpy

    return StepChecker(history, read_inputs(inputs)).check


def steps_of(timeline: Timeline, passes: Sequence[str], progress: Progress) -> Iterator[Step]:
    """Moves the timeline to each step of these passes in turn; of all, if none is named.

    `NAME` is every run of a pass, and `NAME:2` the second of its runs that changed something.
    """
    runs: dict[str, list[int]] = {}  # by name, the runs that made a step so far
    unmatched = dict.fromkeys(passes)
    for step in timeline.history:
        progress.update(f"step {step.number:,}, {step.pass_name}")
        seen = runs.setdefault(step.pass_name, [])
        if step.run.index not in seen:
            seen.append(step.run.index)
        names = [
            name for name in (step.pass_name, f"{step.pass_name}:{len(seen)}") if name in passes
        ]
        for name in names:
            unmatched.pop(name, None)
        if names or not passes:
            timeline.seek(step.number)
            yield step
    for name in unmatched:
        raise _no_such_pass(name, runs, {run.name for run in timeline.history.passes})


def deliver(content: bytes, output: Path | None, about: str = "") -> None:
    """Writes it, and says where it went."""
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(content)
        return
    verb = "replaced" if output.is_file() else "wrote"
    write_whole(output, content)
    note(f"{verb} {output}{about}")


def _no_such_pass(wanted: str, runs: dict[str, list[int]], known: set[str]) -> HloError:
    name = wanted.partition(":")[0]
    if name in runs:
        return HloError(
            f"there is no {wanted}. The last to change anything is {name}:{len(runs[name])}"
        )
    cause = f"{name} changed nothing." if name in known else f"no pass {name} ran."
    hint = "" if name in known else did_you_mean(name, known)
    others = f"These made steps: {', '.join(runs)}" if runs else "No pass made a step"
    return HloError(f"{cause}{hint} {others}")
