"""`hloviz.blame`: where an instruction came from and went, or what a source line led to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from hloviz.api.expect import expect, optional_count
from hloviz.api.questions import blame_text
from hloviz.api.result import Result
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.render.document.parts import (
    DocumentPart,
)
from hloviz_core.ir.source import Frame
from hloviz_core.progress import Progress, no_progress
from hloviz_core.provenance.queries import (
    Ancestry,
    Descendants,
    Provenance,
)

_SOURCE_LINE = re.compile(r"(.+):(\d{1,9})")


@dataclass(frozen=True, repr=False)
class Blame(Result):
    """The past and the future of an instruction, or the future of a source line."""

    source: Frame | None  # the line asked about, or the innermost one that made the instruction
    ancestry: Ancestry | None  # None for a line
    descendants: Descendants

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names of what runs it in the last module: fusions, and what stands outside any."""
        return tuple(place.name for place, _ in self.descendants.kernels)

    def to_json(self) -> dict[str, Any]:
        past, future = self.ancestry.history if self.ancestry else [], self.descendants.events
        history, later = (past, future) if self.ancestry else (future, [])
        return {
            "history": [event.step.as_json() for event in history],
            "source": self.source and self.source.as_json(),
            "later": [event.step.as_json() for event in later],
            "instructions": [place._asdict() for place, _ in self.descendants.instructions],
            "kernels": [place._asdict() for place, _ in self.descendants.kernels],
        }

    def summary(self) -> str:
        if self.ancestry is None:
            return super().summary()
        return f"{self.ancestry.place.name}: {blame_text.maker(self.ancestry)}"

    def document(self) -> Iterator[DocumentPart]:
        if self.ancestry is None:
            yield from blame_text.line_parts(str(self.source), self.descendants)
            return
        yield blame_text.placed(self.ancestry.place, self.ancestry.instruction)
        yield from blame_text.past_parts(self.ancestry)
        if self.descendants.events:
            yield from blame_text.future_parts(self.descendants)
        yield from blame_text.source_parts(self.ancestry.stack[::-1], self.ancestry.inherited_from)


def blame(
    target: Target,
    name: str,
    *,
    step: int | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Blame:
    """Says where an instruction came from and where it went, or what a source line led to.

    `name` is an instruction, `COMPUTATION/INSTRUCTION` or `FILE:LINE`. An instruction is looked up
    after `step`, or else in the last module that has it.
    """
    expect(name, str, "an instruction's name or FILE:LINE")
    step = optional_count(step, "the step", least=0)
    source = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    history = source.history()
    for each in history:
        progress(f"reading step {each.number:,}, in {each.pass_name}")
    provenance, warnings = Provenance(history), source.all_warnings(history)
    if found := _SOURCE_LINE.fullmatch(name):
        line = Frame(found[1], int(found[2]))
        return Blame(
            line, None, provenance.from_line(line.file, line.line, progress), warnings=warnings
        )
    past, future = provenance.blame(name, step, progress), provenance.fate(name, step, progress)
    return Blame(past.stack[0] if past.stack else None, past, future, warnings=warnings)
