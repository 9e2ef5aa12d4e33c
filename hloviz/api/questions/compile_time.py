"""The part of the overview that says where the time of the compile went."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from hloviz.render.document.parts import (
    DocumentPart,
    FrameText,
    Heading,
    RowLink,
    Sentence,
    Styled,
    Table,
    Tree,
)
from hloviz_core.dump.reports.times import CompileTimes, PassTime, compile_times
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History
from hloviz_core.ir.source import Frame
from hloviz_core.provenance.queries import Provenance
from hloviz_core.words import counted, duration

_LISTED = 5  # passes, and steps of the slow one
_NOTICEABLE_SECONDS = 0.25  # a pass that takes less is no news, whatever its share
_BASES = {
    "measured": "Measured by XLA's profiler, less the time to write a snapshot.",
    "files": "From the files' times, so each includes dumping, and any pass just before it that "
    "changed nothing.",
}


class SlowPass(NamedTuple):
    """A pass that takes most of the compile."""

    name: str
    seconds: float
    step_count: int  # of its slowest run
    steps: tuple[tuple[StepRecord, Frame | None], ...]  # the first few of those, with their lines


@dataclass(frozen=True)
class CompileTimeView:
    """A compile's times, joined to its steps."""

    times: CompileTimes
    runs: dict[int, PassTime]  # by the index of each run that made steps
    slow: SlowPass | None

    def seconds_of(self, run: int) -> float | None:
        return self.runs[run].seconds if run in self.runs else None

    def to_json(self) -> dict[str, Any]:
        return {
            "basis": self.times.basis,
            "seconds": self.times.seconds,
            "codegen_seconds": self.times.codegen_seconds,
            "passes": [{"pass": name, "seconds": each} for name, each in self.times.by_pass()],
            "slow_pass": self.slow and self.slow.name,
        }

    def lead(self) -> Iterator[DocumentPart]:
        """Names the slow pass and what it did, if there is one."""
        if (slow := self.slow) is None:
            return
        whole = "the passes'" if self.times.codegen_seconds is None else "the compile's"
        share = f"{duration(slow.seconds)} of {whole} {duration(self.times.seconds)}"
        made = f"made {counted(slow.step_count, 'step')}" if slow.steps else "changed nothing"
        yield Sentence(Styled(slow.name, "warning"), f" took {share}. Its slowest run {made}.")
        yield Tree.of(
            Sentence(
                step.headline,
                *((", from ", FrameText(frame)) if frame else ()),
                link=RowLink(step.number),
            )
            for step, frame in slow.steps
        )

    def brief(self) -> Sentence:
        """The section in one line."""
        parts = [*self.times.by_pass()[:1], ("code generation", self.times.codegen_seconds or 0)]
        name, seconds = max(parts, key=lambda part: part[1])
        without = " without code generation" if self.times.codegen_seconds is None else ""
        basis = ", which includes dumping" if self.times.basis == "files" else ""
        whole = f"{duration(self.times.seconds)}{without}{basis}"
        return Sentence(f"The compile took {whole}. {name} took the most, {duration(seconds)}.")

    def section(self) -> Iterator[DocumentPart]:
        times, codegen = self.times, self.times.codegen_seconds
        parts = times.by_pass()[:_LISTED]
        if codegen is not None:
            parts.append(("code generation", codegen))
        parts.sort(key=lambda part: -part[1])
        parts.append(("all else", max(times.seconds - sum(each for _, each in parts), 0)))
        rows = [
            (name, duration(each), f"{each / (times.seconds or 1):.0%}") for name, each in parts
        ]
        without = ", without code generation" if codegen is None else ""
        yield Heading(f"The compile took {duration(times.seconds)}{without}")
        yield Table((), rows)
        yield Sentence(Styled(_BASES[times.basis], "muted"))


def compile_time_view(history: History, dearest: Collection[int]) -> CompileTimeView | None:
    """Needs all steps made. `dearest` are the numbers of those that changed the costs most."""
    source = history.source
    if not isinstance(source, DumpSource):
        return None
    times, warn = None, source.warnings.append
    with unless_damaged(lambda error: warn(f"the compile's times are left out: {error}")):
        times = compile_times(source.module, source.dump.path)
    if times is None:
        return None
    runs: dict[int, PassTime] = {}
    steps: dict[PassTime, list[StepRecord]] = {}
    for run in source.passes:
        timed = times.run_behind(run.name, source.snapshot_after(run).name.number)
        if timed and (numbers := history.numbers_in(run.index)):
            if timed not in steps:  # a pass with stages has several rows, and the first is timed
                runs[run.index] = timed
            steps.setdefault(timed, []).extend(history.steps[number - 1] for number in numbers)
    slow = None
    for name, seconds in times.by_pass()[:1]:
        if seconds >= _NOTICEABLE_SECONDS and seconds > times.seconds / 2:
            slowest = max((x for x in times.passes if x.name == name), key=lambda x: x.seconds)
            made = steps.get(slowest, [])
            slow = SlowPass(name, seconds, len(made), _with_lines(history, made, dearest))
    return CompileTimeView(times, runs, slow)


def _with_lines(
    history: History, steps: Sequence[StepRecord], dearest: Collection[int]
) -> tuple[tuple[StepRecord, Frame | None], ...]:
    provenance = Provenance(history)

    def line_of(step: StepRecord) -> Frame | None:
        with suppress(HloError):  # the step replaces nothing that was there before
            name = f"{step.rewrite.computation}/{step.rewrite.subject}"
            return next(iter(provenance.blame(name, step.number - 1).stack), None)
        return None

    telling = sorted(steps, key=lambda step: (step.number not in dearest, step.bookkeeping))
    return tuple((step, line_of(step)) for step in telling[:_LISTED])
