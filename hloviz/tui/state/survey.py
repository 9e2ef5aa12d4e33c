"""Runs ahead of the user: verifies the input, makes and measures the steps, and checks each.

It has timelines of its own. Python runs one thread at a time, so it is one thread, which holds
still between pieces of work while the user is being served.
"""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TYPE_CHECKING

from hloviz.tui.links import Place
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.state.pasts import Pasts
from hloviz_core.check.verdict import FINDINGS, Case, Verdict
from hloviz_core.cost.totals import Cost, module_cost, step_cost
from hloviz_core.history.timeline import History, Timeline

if TYPE_CHECKING:
    from hloviz_core.history.verdicts import StepChecker

_NAP = 0.02
_CHECKS_A_COLLECTION = 50


class Survey:
    def __init__(self, history: History, may_run: Callable[[], bool] = lambda: True) -> None:
        self.history = history
        self.pasts = Pasts(history)
        self.totals: list[Cost] = []  # of the module, by position
        self.verdicts: dict[int, Verdict] = {}  # by step
        self.findings: list[int] = []  # the steps that differ or are inexact, as they were found
        self.problems: dict[Place, list[str]] = {}  # of the input
        self.messages: SimpleQueue[Message] = SimpleQueue()
        self.wanted = 0  # the step on screen, which is checked first
        self.has_all_steps = False  # or all that came before the source failed
        self.is_done = False
        self._may_run = may_run
        self._closed = False
        self._checking = Lock()

    @property
    def progress(self) -> tuple[object, ...]:
        """Differs whenever there is more to show."""
        counts = len(self.history.steps), len(self.totals), len(self.verdicts), len(self.problems)
        return *counts, self.has_all_steps, self.is_done, self.pasts.is_tracing

    def start(self) -> None:
        Thread(target=self.run, name="survey", daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def run(self) -> None:
        """A stage that fails leaves a message, and the next one still runs."""
        for stage in (self._verify, self._measure, self._make_rest, self._check_all):
            try:
                pieces = stage()
                while self._take_turn() and next(pieces, False):
                    if 1 <= (wanted := self.wanted) <= len(self.history.steps):
                        self.verdict(wanted)
            except BaseException as error:  # a user's rules may even call exit
                self.messages.put(failure(error))
        self.is_done = True

    def verdict(self, number: int) -> Verdict:
        """Of a step that is made, checking it now if need be. Any thread may ask."""
        with self._checking:
            if number not in self.verdicts:
                verdict = self._check(number)
                witness = verdict.witness and replace(verdict.witness, case=None)
                self.adopt({number: replace(verdict, witness=witness)})
            return self.verdicts[number]

    def case(self, number: int) -> Case | None:
        """Of a finding. Each holds a copy of a computation, so it is found again and not kept."""
        with self._checking:
            witness = self._check(number).witness
            return witness.case if witness else None

    def adopt(self, verdicts: dict[int, Verdict]) -> None:
        self.verdicts.update(verdicts)
        self.findings += [n for n, v in verdicts.items() if v.status in FINDINGS]

    def _take_turn(self) -> bool:
        """Waits until the user needs nothing. False once closed."""
        while not self._closed and not self._may_run():
            time.sleep(_NAP)
        return not self._closed

    def _verify(self) -> Iterator[bool]:
        from hloviz_core.analysis.verify import verify  # not for the first screen

        yield True
        found: dict[Place, list[str]] = {}
        for problem in verify(self.history.source.initial.copy()):
            place = Place(problem.computation, problem.instruction)
            found.setdefault(place, []).append(problem.message)
        self.problems = found
        if found:
            self.messages.put(Message("The input is not valid HLO. ! lists why.", "warning"))

    def _measure(self) -> Iterator[bool]:
        timeline = Timeline(self.history)
        self.totals.append(module_cost(timeline.module))
        yield True
        for step in timeline:
            self.totals.append(self.totals[-1] + step_cost(timeline.module, step.rewrite.delta))
            yield True

    def _make_rest(self) -> Iterator[bool]:
        """Some are left only where measuring failed."""
        try:
            yield from (True for _ in self.history)
        finally:
            self.has_all_steps = True

    def _check_all(self) -> Iterator[bool]:
        """From the step on screen to the end, and then those before it."""
        total = len(self.history.steps)
        start = ahead = turns = 0
        gc.freeze()  # checks leave cycles, which are quick to collect with all else set aside
        while len(self.verdicts) < total:
            if self.wanted != start:
                start = ahead = self.wanted
            ahead = ahead % total + 1
            self.verdict(ahead)
            if (turns := turns + 1) % _CHECKS_A_COLLECTION == 0:
                gc.collect()
                gc.freeze()
            yield True

    @cached_property
    def _checker(self) -> tuple[StepChecker, Timeline]:
        from hloviz_core.history.verdicts import StepChecker  # imports numpy

        return StepChecker(self.history), Timeline(self.history)

    def _check(self, number: int) -> Verdict:
        try:
            checker, timeline = self._checker
            timeline.seek(number)
            return checker.check(timeline.module, self.history.steps[number - 1])
        except Exception as error:
            return Verdict("unchecked", f"the check failed: {failure(error).text}")
