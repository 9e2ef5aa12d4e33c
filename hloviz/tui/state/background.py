"""Works ahead of the user: verifies the input, makes and measures the steps, and checks each."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sized
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from threading import Condition

from hloviz.api.stepping.branching import pipeline_of
from hloviz.api.stepping.opened import is_dump
from hloviz.api.stepping.stepwise import Cost, HistoryQueries, cost_at, moved
from hloviz.tui.links import Place
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.workers import POLL_SECONDS, Cancelled, Workers
from hloviz_core.check.obligations import unchecked
from hloviz_core.check.verdict import FINDINGS, Verdict
from hloviz_core.collector import free_cycles
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.progress import Progress

# Inlining can double a module with each step. Real passes write a few times what they read, so
# past this, steps are made only as the user reaches them.
_MOST_WRITTEN_FACTOR, _MOST_WRITTEN_EXTRA = 10, 20_000
_MANY_PROCESSES = 8  # with so many cores, they can start at once and hardly slow the first jobs

GOES_FIRST = "first"
"""Begins the group of a job that the steps wait for, until the user asks for a step."""


class _Preempted(BaseException):
    """Ends a check, which is taken up again later, since the step on screen has no verdict."""


class BackgroundChecker:
    """Collects costs and verdicts. Its jobs have their own cursors, and only add to it."""

    def __init__(self, queries: HistoryQueries, workers: Workers) -> None:
        self.queries, self.history = queries, queries.history
        self.totals: list[Cost] = []  # of the module, by position
        self.verdicts: dict[int, Verdict] = {}  # by step
        self.findings: list[int] = []  # the steps that differ or are inexact, as they were found
        self.problems: dict[Place, list[str]] = {}  # of the input
        self.messages: deque[Message] = deque()
        self.wanted = 0  # the step on screen, which is checked first
        self.has_all_steps = False  # or all that came before the source failed
        self.last_module: Module | None = None  # of a dump, once all is made. Nobody changes it
        self.workers = workers
        self._needed = 0  # the furthest step that the user has asked for
        self._cursor = HistoryCursor(self.history)  # of the checks
        self._changed = Condition()

    @property
    def version(self) -> tuple[object, ...]:
        """A value that changes whenever there is more to show."""
        counted: list[Sized] = [self.history.steps, self.totals, self.verdicts, self.problems]
        return *map(len, counted), self.has_all_steps

    def start(self) -> None:
        self.queries.watch(self.workers.let_screen_paint)
        self.workers.start("steps", partial(self._reporting_failure, self._make_steps))
        self.workers.start("costs", partial(self._reporting_failure, self._measure_steps))
        self.workers.start("checks", partial(self._reporting_failure, self._check_steps))

    def step(self, number: int) -> StepRecord | None:
        """Waits for a step to be made. Returns None past the end."""
        history, self._needed = self.history, max(number, self._needed)
        self._wait(
            lambda: number <= len(history.steps) or self.has_all_steps, f"Making step {number:,}"
        )
        return history.step(number)

    def verdict(self, number: int) -> Verdict:
        """Waits for the verdict of a step that is made."""
        self.wanted = number
        self._notify()
        self._wait(lambda: number in self.verdicts, f"Checking step {number:,}")
        return self.verdicts[number]

    def adopt(self, verdicts: dict[int, Verdict]) -> None:
        self.verdicts.update(verdicts)
        self.findings += [n for n, v in verdicts.items() if v.status in FINDINGS]

    def _wait(self, is_over: Callable[[], bool], activity: str) -> None:
        while not is_over():
            self.workers.jobs_may_run.set()
            self._idle(is_over, self.workers.progress, activity)

    def _idle(self, is_over: Callable[[], bool], progress: Progress, activity: str = "") -> None:
        progress(activity)
        with self._changed:
            self._changed.wait_for(is_over, POLL_SECONDS)

    def _after_first_jobs(self, progress: Progress, activity: str) -> None:
        progress(activity)
        while not self._needed and any(x.startswith(GOES_FIRST) for x in self.workers.running):
            self._idle(lambda: False, progress)

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _reporting_failure(self, work: Callable[[Progress], None], progress: Progress) -> None:
        try:
            work(progress)
        except Cancelled:
            raise
        except BaseException as error:  # a user's rules may even call exit
            self.messages.append(failure(error))

    def _make_steps(self, progress: Progress) -> None:
        history, are_own = self.history, pipeline_of(self.history) is not None
        written = history.source.initial.instruction_count
        allowance = _MOST_WRITTEN_FACTOR * written + _MOST_WRITTEN_EXTRA
        try:
            if self.queries.processes < _MANY_PROCESSES:
                self._after_first_jobs(progress, "")
            for step in history:
                if step.number == self._needed:
                    self._notify()
                self._after_first_jobs(progress, f"Making step {step.number + 1:,}")
                if are_own:
                    allowance -= sum(len(x.after.instructions) for x in step.rewrite.delta.edits)
                while allowance < 0 and self._needed <= step.number:
                    self._idle(lambda: False, progress)
            if is_dump(history):
                self.last_module = history.module_at(len(history.steps), progress)
        finally:
            self.has_all_steps = True
            self._notify()

    def _measure_steps(self, progress: Progress) -> None:
        """Follows the steps. While a large dump's are made, it goes only as far as the user."""
        progress = partial(self._after_first_jobs, progress)
        cursor, steps = self.queries.charged_cursor(), self.history.steps

        def may_go_on() -> bool:
            is_wanted = self.has_all_steps or cursor.position < self.wanted
            return cursor.position < len(steps) and (is_wanted or self.queries.processes == 1)

        self.totals.append(cost_at(cursor, Cost(), progress))
        while not self.has_all_steps or cursor.position < len(steps):
            if may_go_on():
                progress("")
                cursor.forward()
                self.totals.append(cost_at(cursor, self.totals[-1], progress))
            else:
                self._idle(may_go_on, progress)

    def _verify(self, progress: Progress) -> None:
        self.problems = self.queries.problems(partial(self._after_first_jobs, progress))
        if self.problems:
            self.messages.append(Message("The input is not valid HLO. ! lists why.", "warning"))

    def _check_steps(self, progress: Progress) -> None:
        """Checks the step on screen first. Once all are made, it checks the others."""
        self._reporting_failure(self._verify, progress)
        steps, wanted, latest = self.history.steps, 0, 0
        may_use_processes = self.queries.processes > 1
        while not self.has_all_steps or len(self.verdicts) < len(steps):
            if self._lacks_wanted():
                self._check_here(self.wanted, progress)
            elif not self._may_work_ahead():
                self._idle(lambda: self._lacks_wanted() or self._may_work_ahead(), progress)
            elif may_use_processes:
                may_use_processes = False  # if a process dies, the rest are checked here
                self._reporting_failure(self._check_in_processes, progress)
            else:
                if wanted != self.wanted:  # it goes on from the step on screen, and around
                    wanted = latest = min(self.wanted, len(steps))
                around = chain(range(max(latest, 1), len(steps) + 1), range(1, latest))
                latest = next(number for number in around if number not in self.verdicts)
                self._check_here(latest, progress)

    def _check_in_processes(self, progress: Progress) -> None:
        def on_screen_first(activity: str) -> None:
            progress(activity)
            while self._lacks_wanted():
                self._check_here(self.wanted, progress)
                self._idle(self._lacks_wanted, progress)  # `c` wants the next one at once

        rest = [step for step in self.history.steps if step.number not in self.verdicts]
        with closing(self.queries.judged(rest, on_screen_first)) as judged:
            for step, verdict in judged:
                if step.number not in self.verdicts:
                    self.adopt({step.number: verdict})
                    self._notify()
                on_screen_first(f"Checking step {step.number:,}")

    def _check_here(self, number: int, progress: Progress) -> None:
        """Gives up if another step comes on screen that has no verdict."""
        if not self._lacks(number):  # the user has just moved on
            return
        progress(f"Checking step {number:,}")
        with suppress(_Preempted):
            watched = partial(self._unless_preempted, number, progress)
            self.adopt({number: self._check(number, watched)})
        self._notify()
        free_cycles()

    def _lacks(self, number: int) -> bool:
        """Whether a step is made, and has no verdict."""
        return 0 < number <= len(self.history.steps) and number not in self.verdicts

    def _lacks_wanted(self) -> bool:
        return self._lacks(self.wanted)

    def _unless_preempted(self, number: int, progress: Progress, activity: str) -> None:
        progress(activity)
        if self.wanted != number and self._lacks_wanted():
            raise _Preempted

    def _may_work_ahead(self) -> bool:
        """Whether every step is made, and no job runs that the user waits for."""
        return self.has_all_steps and self.workers.running.keys() <= {"steps", "costs", "checks"}

    def _check(self, number: int, progress: Progress) -> Verdict:
        try:
            self._cursor = cursor = moved(self._cursor, number, progress)
            verdict = self.queries.verdict(cursor.module, self.history.steps[number - 1], progress)
        except Exception as error:
            return unchecked("values", f"the check failed: {failure(error).text}")
        return verdict.without_case()
