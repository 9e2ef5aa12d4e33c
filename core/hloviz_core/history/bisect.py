"""Finds the first step that changes the result.

Every step is checked in turn. Halving would be misled wherever a later pass hides or undoes a
change, and a step's check costs far less than a run of the module.
"""

from __future__ import annotations

import multiprocessing
import signal
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from hloviz_core.check.verdict import Status, Verdict
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.history.verdicts import StepChecker
from hloviz_core.interpret.arrays import Array

Inputs = Mapping[str, Array] | None

_BATCH = 16  # steps that a worker takes at a time


class Checked(NamedTuple):
    history: History
    step: Step
    verdict: Verdict


@dataclass
class Bisection:
    """What is known so far, of one history or of several. It outlasts an interrupt."""

    counts: Counter[Status] = field(default_factory=Counter)
    unchecked: list[Checked] = field(default_factory=list)
    cut_off: int = 0  # files at the ends of dumps, whose passes have no steps
    found: Checked | None = None  # the first that differs, else the first that is inexact

    def add(self, checked: Checked) -> None:
        status = checked.verdict.status
        self.counts[status] += 1
        if status == "unchecked":
            self.unchecked.append(checked)
        elif status == "differs" or (status == "inexact" and not self.found):
            self.found = checked


def bisect(
    history: History,
    bisection: Bisection,
    inputs: Inputs = None,
    workers: tuple[int, Callable[[], History]] | None = None,
    on_step: Callable[[Step], None] = lambda _: None,
) -> None:
    """Fills in `bisection`. `workers` is a count, and a way to open the history that pickles."""
    checker, timeline = StepChecker(history, inputs), Timeline(history)
    if isinstance(history.source, DumpSource):
        bisection.cut_off += history.source.cut_off
    verdicts = (
        _shared_out(history, inputs, *workers)
        if workers
        else ((step, checker.check(timeline.module, step)) for step in timeline)
    )
    with closing(verdicts):
        for step, verdict in verdicts:
            bisection.add(Checked(history, step, verdict))
            on_step(step)
            if verdict.status == "differs":
                break
    if workers and bisection.found and bisection.found.history is history:
        # A witness stays in the process that found it.
        step = bisection.found.step
        timeline.seek(step.number)
        bisection.found = Checked(history, step, checker.check(timeline.module, step))


def _shared_out(
    history: History, inputs: Inputs, jobs: int, opener: Callable[[], History]
) -> Generator[tuple[Step, Verdict], None, None]:
    """In order, though the work is done by several processes."""
    context = multiprocessing.get_context("spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (opener, inputs))
    pending: deque[tuple[list[Step], Future[list[Verdict]]]] = deque()
    try:
        for steps in _batches(history):
            pending.append((steps, pool.submit(_check_batch, steps[0].number, len(steps))))
            while pending and (len(pending) > 4 * jobs or pending[0][1].done()):
                steps, future = pending.popleft()
                yield from zip(steps, future.result(), strict=True)
        for steps, future in pending:
            yield from zip(steps, future.result(), strict=True)
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()  # what it is still checking lies past the answer
        pool.shutdown(cancel_futures=True)


def _batches(history: History) -> Iterator[list[Step]]:
    steps = iter(history)
    while batch := list(islice(steps, _BATCH)):
        yield batch


_worker: list[tuple[Timeline, StepChecker]] = []


def _start_worker(opener: Callable[[], History], inputs: Inputs) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers an interrupt
    history = opener()
    _worker.append((Timeline(history), StepChecker(history, inputs)))


def _check_batch(first: int, count: int) -> list[Verdict]:
    ((timeline, checker),) = _worker
    timeline.seek(first - 1)
    verdicts = (checker.check(timeline.module, step) for step in islice(timeline, count))
    return [Verdict(verdict.status, verdict.reason) for verdict in verdicts]
