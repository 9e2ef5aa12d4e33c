"""A lazy list of steps, and a module that moves along it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Generator, Iterator, Sequence
from threading import Lock
from typing import Protocol, runtime_checkable

from hloviz_core.history.step import PassRun, StepRecord
from hloviz_core.ir import Module
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite

FAR = 10_000  # steps, which take about as long to apply as a large snapshot takes to read


class Source(Protocol):
    """Where steps come from: our rules, or the snapshots of an XLA dump."""

    @property
    def initial(self) -> Module:
        """The module before the first step. Nobody changes it."""

    @property
    def passes(self) -> Sequence[PassRun]:
        """In order, those without steps too. It may grow as steps are made."""

    @property
    def warnings(self) -> Sequence[str]:
        """It may grow as steps are made."""

    @property
    def gaps(self) -> Sequence[str]:
        """Why the steps are not the whole way from the first module to the last."""

    def rewrites(self) -> Iterator[tuple[PassRun, Rewrite]]:
        """Each delta applies to the module that the earlier ones leave."""


@runtime_checkable
class SourceWithSnapshots(Protocol):
    def module_before(self, run: PassRun) -> Module | None:
        """The module as a pass found it, if that can be had without the steps that lead to it."""


class History:
    """The steps of a source, made when first asked for. Any thread may ask."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.steps: list[StepRecord] = []  # those made so far; it only grows
        self.complete = False
        self._rewrites = source.rewrites()
        self._failure: Exception | None = None
        self._lock = Lock()

    @property
    def passes(self) -> Sequence[PassRun]:
        return self.source.passes

    def step(self, number: int) -> StepRecord | None:
        """None past the end. An error of the source is raised each time its place is reached."""
        while len(self.steps) < number and not self.complete:
            with self._lock:
                if len(self.steps) < number:
                    self._make_step()
        return self.steps[number - 1] if 1 <= number <= len(self.steps) else None

    def __iter__(self) -> Iterator[StepRecord]:
        number = 1
        while step := self.step(number):
            yield step
            number += 1

    def numbers_in(self, run: int) -> range:
        """The numbers of a run's steps so far. Without any, it starts where they would."""
        first, end = (bisect_left(self.steps, n, key=lambda s: s.run.index) for n in (run, run + 1))
        return range(first + 1, end + 1)

    def pass_of(self, step: StepRecord, progress: Progress = no_progress) -> list[StepRecord]:
        """Every step of the run that holds this one. Those that are missing are made."""
        while self.steps[-1].run == step.run and self.step(len(self.steps) + 1):
            progress("")
        numbers = self.numbers_in(step.run.index)
        return self.steps[numbers.start - 1 : numbers[-1]]

    def module_at(self, position: int, progress: Progress = no_progress) -> Module:
        """A new copy of the module after this many steps, or else at the nearer end."""
        cursor = HistoryCursor(self, *self._start_near(position))
        cursor.seek(position, progress)
        return cursor.module

    def close(self) -> None:
        """Makes no more steps, and frees what the source holds. It waits for a step under way."""
        self._failure = self._failure or RuntimeError("this timeline is closed")
        with self._lock:
            if isinstance(self._rewrites, Generator):
                self._rewrites.close()

    def _start_near(self, position: int) -> tuple[Module, int]:
        """A new module from which a position is soon reached, and its own position."""
        source, made = self.source, min(position, len(self.steps))
        if made > FAR and isinstance(source, SourceWithSnapshots):
            first = self.steps[self.numbers_in(self.steps[made - 1].run.index).start - 1]
            renumbering = first.rewrite.delta.renumbering
            if renumbering and (module := source.module_before(first.run)):
                renumbering.reversed().apply(module)
                return module, first.number - 1
        return source.initial.copy(), 0

    def _make_step(self) -> None:
        if self._failure:
            raise self._failure
        try:
            self.steps.append(StepRecord(len(self.steps) + 1, *next(self._rewrites)))
        except StopIteration:
            self.complete = True
        except Exception as error:
            self._failure = error
            raise
        except KeyboardInterrupt:
            # The source cannot resume, and must not pass for one that ended.
            self._failure = RuntimeError("this timeline was interrupted while making a step")
            raise


class HistoryCursor:
    """A position in a history, with its own module. Each thread needs its own cursor."""

    def __init__(self, history: History, module: Module | None = None, position: int = 0) -> None:
        """It starts before the first step, unless it takes over the module at another position."""
        self.history = history
        self.module = module or history.source.initial.copy()
        self.position = position  # how many steps are applied

    @property
    def last_step(self) -> StepRecord | None:
        """The step that led here."""
        return self.history.step(self.position)

    def forward(self) -> StepRecord | None:
        if step := self.history.step(self.position + 1):
            step.rewrite.delta.apply(self.module)
            self.position += 1
        return step

    def back(self) -> StepRecord | None:
        """Undoes the last step and returns it."""
        if step := self.last_step:
            step.rewrite.delta.reversed().apply(self.module)
            self.position -= 1
        return step

    def seek(self, position: int, progress: Progress = no_progress) -> None:
        """Stops at the nearer end where there is no such position."""
        while self.position > position and self.back():
            progress("")
        while self.position < position and self.forward():
            progress("")

    def __iter__(self) -> Iterator[StepRecord]:
        """Moves to the end, giving each step just after it is applied."""
        return iter(self.forward, None)
