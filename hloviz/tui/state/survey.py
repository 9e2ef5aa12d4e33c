"""Runs ahead of the user: makes the steps, measures them, verifies the input and checks each step.

Both workers have timelines of their own. They hold still while the user is being served, since
Python runs one thread at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

from hloviz.tui.links import Place
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.state.pasts import Pasts
from hloviz_core.analysis.cost import Cost, module_cost, step_cost
from hloviz_core.check.verdict import Verdict
from hloviz_core.history.timeline import History, Timeline

if TYPE_CHECKING:
    from hloviz_core.history.verdicts import StepChecker

_NAP = 0.02


class Survey:
    def __init__(self, history: History, may_run: Callable[[], bool] = lambda: True) -> None:
        self.history = history
        self.pasts = Pasts(history)
        self.totals: list[Cost] = []  # of the module, by position
        self.verdicts: dict[int, Verdict] = {}  # by step
        self.findings: list[int] = []  # the steps that differ or are inexact, as they were found
        self.problems: dict[Place, list[str]] = {}  # of the input
        self.stopped_by: Message | None = None  # what the source raised in place of a step
        self.messages: SimpleQueue[Message] = SimpleQueue()
        self.wanted = 1  # checking goes on from this step
        self._may_run = may_run
        self._closed = Event()
        self._all_made = Event()
        self._checking = Lock()
        self._workers = [
            Thread(target=self._guarded, args=(work,), name=f"survey{work.__name__}", daemon=True)
            for work in (self._measure_all, self._check_all)
        ]

    @property
    def is_done(self) -> bool:
        return not any(worker.is_alive() for worker in self._workers)

    @property
    def progress(self) -> tuple[object, ...]:
        """Differs whenever there is more to show."""
        counts = len(self.history.steps), len(self.totals), len(self.verdicts), len(self.problems)
        return *counts, self.history.complete, self.is_done, self.pasts.is_tracing

    def start(self) -> None:
        for worker in self._workers:
            worker.start()

    def close(self) -> None:
        self._closed.set()

    def verdict(self, number: int) -> Verdict:
        """Of a step that is made, checking it now if need be. Any thread may ask."""
        with self._checking:
            if number not in self.verdicts:
                self.adopt({number: self._check(number)})
            return self.verdicts[number]

    def adopt(self, verdicts: dict[int, Verdict]) -> None:
        self.verdicts.update(verdicts)
        self.findings += [n for n, v in verdicts.items() if v.status in ("differs", "inexact")]

    @cached_property
    def _checked(self) -> Timeline:
        return Timeline(self.history)

    @cached_property
    def _checker(self) -> StepChecker:
        from hloviz_core.history.verdicts import StepChecker  # imports numpy

        return StepChecker(self.history)

    def _check(self, number: int) -> Verdict:
        self._checked.seek(number)
        try:
            return self._checker.check(self._checked.module, self.history.steps[number - 1])
        except Exception as error:
            return Verdict("unchecked", f"the check failed: {failure(error).text}")

    def _measure_all(self) -> None:
        try:
            if not self._take_turn():
                return
            timeline = Timeline(self.history)
            self.totals.append(module_cost(timeline.module))
            while self._take_turn() and self._make(timeline.position + 1):
                step = timeline.forward()
                assert step
                self.totals.append(self.totals[-1] + step_cost(timeline.module, step.rewrite.delta))
        finally:
            while self._take_turn() and self._make(len(self.history.steps) + 1):
                pass  # a failure to measure must not end the list of steps
            self._all_made.set()

    def _make(self, number: int) -> bool:
        try:
            return self.history.step(number) is not None
        except Exception as error:
            if self.stopped_by is None:
                self.stopped_by = failure(error)
                self.messages.put(self.stopped_by)
            return False

    def _check_all(self) -> None:
        self._guarded(self._verify)
        start = ahead = oldest = 1
        while self._take_turn():
            ended = self._all_made.is_set()
            if self.wanted != start:
                start = ahead = self.wanted
            ahead, oldest = self._next_unchecked(ahead), self._next_unchecked(oldest)
            if waiting := [n for n in (ahead, oldest) if n <= len(self.history.steps)]:
                self.verdict(waiting[0])
            elif ended:
                return
            else:
                self._closed.wait(_NAP)

    def _next_unchecked(self, number: int) -> int:
        while number in self.verdicts:
            number += 1
        return number

    def _verify(self) -> None:
        if not self._take_turn():
            return
        from hloviz_core.analysis.verify import verify

        found: dict[Place, list[str]] = {}
        for problem in verify(self.history.source.initial.copy()):
            place = Place(problem.computation, problem.instruction)
            found.setdefault(place, []).append(problem.message)
        self.problems = found
        if found:
            self.messages.put(
                Message("The input is not valid HLO. ! lists its problems.", "warning")
            )

    def _take_turn(self) -> bool:
        """Waits until the user needs nothing. False once closed."""
        while not self._may_run() and not self._closed.wait(_NAP):
            pass
        return not self._closed.is_set()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.messages.put(failure(error))
