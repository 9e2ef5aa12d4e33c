"""The public timeline and step: the core's, with verdicts and pictures."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from hloviz.api.expect import expect, expect_path
from hloviz_core.errors import HloError
from hloviz_core.files import make_empty_directory, write_whole
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.progress import Progress

if TYPE_CHECKING:
    from hloviz_core.check.verdict import Verdict
    from hloviz_core.history.replay import DumpSource
    from hloviz_core.history.verdicts import StepChecker
    from hloviz_core.interpret.arrays import Array
    from hloviz_core.read.jaxlib_bridge import Options
    from hloviz_core.real_xla.compiler import Compiler


class Step:
    """One rewrite. It stays valid wherever its timeline moves."""

    def __init__(self, step: StepRecord, timeline: Timeline) -> None:
        self._step, self._timeline = step, timeline
        self.number: int = step.number
        self.pass_name: str = step.pass_name
        self.pass_deduced: bool = step.run.deduced
        self.rule: str = step.rewrite.rule
        self.reason: str = step.rewrite.reason
        self.computation: str = step.rewrite.computation
        self.inferred: bool = step.rewrite.inferred
        self.removed: list[str] = step.removed
        self.added: list[str] = step.added
        self.changed: list[str] = step.changed
        self.moved: list[str] = step.moved
        self.bookkeeping: bool = step.bookkeeping

    def check(self, inputs: object = None) -> Verdict:
        """Says whether it kept the result: on seeded inputs, or on the program's own pytrees."""
        from hloviz.api.verdicts import step_checker  # imports numpy, which stepping does not need

        timeline = self._timeline
        checker = timeline._checker if inputs is None else step_checker(timeline._history, inputs)
        return checker.check(timeline._module_after(self._step), self._step)

    def svg(self) -> str:
        """Draws it before and after, with the verdict."""
        from hloviz.api.pictures import draw_steps  # slow to import, and seldom needed

        module, history = self._timeline._module_after(self._step), self._timeline._history
        return draw_steps(module, [self._step], self.check(), history)

    def _repr_svg_(self) -> str:
        return str(self.svg())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self._step is other._step

    def __hash__(self) -> int:
        return id(self._step)

    def __repr__(self) -> str:
        inferred = " (inferred)" if self.inferred else ""
        what = f"{self._step.run.label} / {self.rule}: {self.reason}"
        return f"<Step {self.number}{inferred} {what}>"


class Timeline:
    """A position among steps, which are made as they are reached. See `trace` and `replay`."""

    def __init__(
        self,
        history: History,
        inputs: Mapping[str, Array] | None = None,
        donated: tuple[int, ...] = (),
    ) -> None:
        self._history, self._cursor = history, HistoryCursor(history)
        self._inputs = inputs  # the arguments that `capture` kept, by parameter name
        self._donated = donated  # the parameters that `capture` saw donated
        self._compiler: Callable[[Options], Compiler] | None = None  # of a capture, given flags
        self._offers_steps = True  # or else a question must not wait for them
        self._profile_into: Callable[[Path], None] | None = None  # runs what `capture` compiled

    @property
    def position(self) -> int:
        """How many steps are applied."""
        return self._cursor.position

    @property
    def module(self) -> Module:
        """It changes as the timeline moves. To keep it as it is now, call its `copy`."""
        return self._cursor.module

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._history.source.warnings)

    def forward(self) -> Step | None:
        """Applies the next step and returns it; None at the end."""
        return self._public(self._cursor.forward())

    def back(self) -> Step | None:
        """Undoes the last step and returns it; None at the start."""
        return self._public(self._cursor.back())

    def seek(self, position: int) -> None:
        """Stops at the nearer end where there is no such position."""
        self._cursor.seek(expect(position, Real, "a step's number"))

    def __iter__(self) -> Iterator[Step]:
        """Moves from here to the end, giving each step just after it is applied."""
        return iter(self.forward, None)

    def __repr__(self) -> str:
        return f"<Timeline of {self.module.name} at step {self.position}>"

    def save(self, directory: str | PathLike[str]) -> None:
        """Writes a capture as an ordinary dump, with the inputs that commands on it then use."""
        if (source := self._dump_source) is None:
            raise HloError("only XLA's steps can be saved as a dump. To save a module, print it")
        folder = expect_path(directory, "the path of a directory")
        make_empty_directory(folder)
        dumped = source.module
        for file in (*(snapshot.file for snapshot in dumped.snapshots), *dumped.reports):
            write_whole(folder / file.name, file.read())
            os.utime(folder / file.name, (file.modified, file.modified))  # the passes' times
        if self._inputs is not None:
            from hloviz_core.dump.names import INPUTS_ENDING
            from hloviz_core.interpret.npz import write_npz

            write_npz(folder / (Path(dumped.full_name).name + INPUTS_ENDING), self._inputs)

    @property
    def _dump_source(self) -> DumpSource | None:
        from hloviz_core.history.replay import DumpSource

        source = self._history.source
        return source if isinstance(source, DumpSource) else None

    def _final_module(self, progress: Progress) -> Module:
        """The module after the last step. This timeline does not move."""
        if source := self._dump_source:
            return source.dump.final(source.module.name)
        return self._history.module_at(sys.maxsize, progress)

    def _module_after(self, step: StepRecord) -> Module:
        self._second_cursor.seek(step.number)
        return self._second_cursor.module

    @cached_property
    def _second_cursor(self) -> HistoryCursor:
        """Visits steps, so that looking at one never moves the user's position."""
        return HistoryCursor(self._history)

    @cached_property
    def _checker(self) -> StepChecker:
        from hloviz_core.history.verdicts import StepChecker

        return StepChecker(self._history)

    def _public(self, step: StepRecord | None) -> Step | None:
        return None if step is None else Step(step, self)
