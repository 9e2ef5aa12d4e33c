"""Runs long work in Textual's thread workers, and gives it the `Progress` that cancels it."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Event
from typing import Any, Generic, TypeVar

from hloviz_core.progress import Progress

T = TypeVar("T")
RunWorker = Callable[[Callable[[], None]], object]

WORKER_NAME = "explorer"  # begins the name of each of its threads
POLL_SECONDS = 0.02
LONGEST_PAUSE = 0.1  # so that work goes on under a stream of keys
_SLICE_SECONDS = 0.002  # of work, between two times that the screen may go first
_QUICK_SECONDS = 0.015  # an answer so quick is shown at once, without a placeholder before it


class Cancelled(BaseException):
    """Ends work that is no longer wanted. `except Exception` lets it pass."""


class Job(Generic[T]):
    """One piece of work on a worker."""

    def __init__(self, key: object) -> None:
        self.key = key  # equal for work that gives the same result
        self.activity = ""
        self.is_cancelled = False
        self.future: Future[T] = Future()


class Workers:
    """Holds at most one job for each group: a new one cancels the one before it."""

    def __init__(self) -> None:
        self.activity = ""  # of the running command
        self.is_interrupted = False  # the user has given up on the running command
        self.run_worker: RunWorker | None = None  # None until the first screen is painted
        self.on_done: Callable[[], object] = lambda: None
        self.await_screen: Callable[[], object] = lambda: None  # returns once it has painted
        self.jobs_may_run = Event()  # clear while a command runs, unless that waits for a job
        self.jobs_may_run.set()
        self._jobs: dict[str, Job[Any]] = {}
        self._next_turn = 0.0
        self.is_closed = False

    @property
    def running(self) -> dict[str, str]:
        """What each unfinished job is doing, by group."""
        jobs = self._jobs.copy().items()
        return {group: job.activity for group, job in jobs if not job.future.done()}

    def progress(self, activity: str = "") -> None:
        """The `Progress` of the running command."""
        self.activity = activity or self.activity
        self.let_screen_paint()
        if self.is_interrupted:
            raise Cancelled

    def start(self, group: str, work: Callable[[Progress], T], key: object = None) -> Job[T]:
        self.cancel(group)
        job = self._jobs[group] = Job[T](key)
        started = time.monotonic()

        def progress(activity: str) -> None:
            job.activity = activity or job.activity
            if time.monotonic() > started + _QUICK_SECONDS:
                self.jobs_may_run.wait(LONGEST_PAUSE)
                self.let_screen_paint()
            if job.is_cancelled or self.is_closed:
                raise Cancelled

        def run() -> None:
            try:
                progress("")
                job.future.set_result(work(progress))
            except BaseException as error:  # a user's rules may even call exit
                job.future.set_exception(error)
            if not job.is_cancelled:
                self.on_done()

        assert self.run_worker
        self.run_worker(run)
        return job

    def poll(self, group: str, key: object, work: Callable[[Progress], T]) -> T | None:
        """Returns the result for `key`, or None while it is being worked out."""
        if self.run_worker is None:
            return None
        job: Job[T] | None = self._jobs.get(group)
        if job is None or job.key != key:
            job = self.start(group, work, key)
            wait([job.future], _QUICK_SECONDS)
        return job.future.result() if job.future.done() else None

    def wait_for(self, activity: str, work: Callable[[Progress], T]) -> T:
        """Runs a command's long work. Escape ends the wait, so `work` must not use the session."""
        self.progress(activity)
        self.jobs_may_run.set()
        job = self.start("command", work)
        try:
            while not wait([job.future], POLL_SECONDS).done:
                self.progress(job.activity)
        finally:
            self.cancel("command")
        return job.future.result()

    def cancel(self, group: str) -> None:
        if job := self._jobs.pop(group, None):
            job.is_cancelled = True

    def cancel_all(self) -> None:
        for group in list(self._jobs):
            self.cancel(group)

    def close(self) -> None:
        self.is_closed = self.is_interrupted = True

    def let_screen_paint(self, activity: str = "") -> None:
        """Waits for the screen now and then, since a busy thread halves the speed of a paint."""
        if time.monotonic() > self._next_turn and not self.is_closed:
            self.await_screen()
            self._next_turn = time.monotonic() + _SLICE_SECONDS
