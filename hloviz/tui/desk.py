"""Runs commands in the order of their keys, on the one thread that uses the session.

The screen only ever gets immutable views, so nothing that a command does can freeze it.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from threading import Condition, Thread
from typing import NamedTuple

from hloviz.tui.commands.requests import Command, Refusal, Request
from hloviz.tui.pages.answers import notices_page
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.state.pace import Interrupted
from hloviz.tui.state.session import Mode, Session
from hloviz.tui.state.subject import Subject
from hloviz.tui.view import View, Viewer
from hloviz_core.errors import HloError

_HUSH = 0.15  # how long after a key the survey waits, so that the screen is painted first
_LONGEST_WITHOUT_VIEW = 0.1
_REFRESH = "refresh"
_INTERRUPTED = Message("Interrupted.", "warning")


class Job(NamedTuple):
    serial: int
    command: Command
    kind: str  # where it has one, it replaces a waiting job of the same kind
    done: Future[None]


class Result(NamedTuple):
    serial: int
    view: View | None
    request: Request | None


class Desk:
    def __init__(self, subject: Subject) -> None:
        self.session = Session(subject, may_survey=self._is_idle)
        self.results: deque[Result] = deque()
        self.serial = 0  # of the latest job
        self._viewer = Viewer(self.session)
        self._waiting: deque[Job] = deque()
        self._running: Job | None = None
        self._changed = Condition()
        self._closed = False
        self._hushed_until = self._viewed_at = 0.0
        self._surveyed: object = None
        self.session.greet()
        self._latest = self._viewer.view()
        self.results.append(Result(0, self._latest, None))

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return bool(self._running or self._waiting)

    @property
    def activity(self) -> str:
        """What the user is waiting for, if anything."""
        with self._changed:
            jobs = [self._running, *self._waiting]
        return self.session.pace.activity if any(j and j.kind != _REFRESH for j in jobs) else ""

    @property
    def is_stale(self) -> bool:
        """Whether the survey knows more than the last view shows."""
        survey = self.session.survey
        return survey.progress != self._surveyed or not survey.messages.empty()

    def start(self, on_result: Callable[[], object]) -> None:
        self.session.survey.start()
        Thread(target=self._serve, args=(on_result,), name="desk", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.interrupt()
            self._changed.notify()
        self.session.survey.close()

    def refresh(self, change: Command = lambda _: None) -> None:
        """For what the user did not ask for: it shows no progress, and keeps the message."""
        self.submit(change, _REFRESH)

    def submit(self, command: Command, kind: str = "") -> Future[None]:
        with self._changed:
            if kind not in ("", _REFRESH) and self._waiting and self._waiting[-1].kind == kind:
                self._waiting.pop().done.set_result(None)
            self.serial += 1
            self._waiting.append(job := Job(self.serial, command, kind, Future()))
            self._changed.notify()
        return job.done

    def hush(self) -> None:
        """Holds the survey still for a moment."""
        self._hushed_until = time.monotonic() + _HUSH

    def interrupt(self) -> None:
        """Stops the running command, and drops those typed after it."""
        with self._changed:
            while self._waiting:
                self._waiting.pop().done.set_result(None)
            self.session.pace.interrupted.set()

    def _is_idle(self) -> bool:
        return not self.activity and time.monotonic() > self._hushed_until

    def _serve(self, on_result: Callable[[], object]) -> None:
        while job := self._take():
            if job.kind != _REFRESH:
                self.session.message = None
            request = self._run(job.command)
            is_due = time.monotonic() > self._viewed_at + _LONGEST_WITHOUT_VIEW
            view = self._view() if request or is_due or not self._waiting else None
            self.results.append(Result(job.serial, view, request))
            if job.kind != _REFRESH:
                self.hush()
            with self._changed:
                self._running = None
            job.done.set_result(None)
            on_result()
        self.session.survey.close()  # a last command may have started another

    def _take(self) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            self._running = None if self._closed else self._waiting.popleft()
            self.session.pace.interrupted.clear()
            self.session.pace.activity = "Working"
            return self._running

    def _run(self, command: Command) -> Request | None:
        session = self.session
        moment = session.moment
        try:
            return command(session)
        except Interrupted:
            session.message = _INTERRUPTED
        except Refusal as refusal:
            session.message = Message(str(refusal), "warning")
        except HloError as error:  # mostly about what was typed, and not worth keeping
            self._report(failure(error) if error.location else Message(str(error), "warning"))
        except BaseException as error:  # a user's rules may even call exit
            self._report(failure(error))
        if session.moment != moment:
            session.show(Mode.STEP)
            session.outline.reveal(session.timeline.last_step)
        return None

    def _view(self) -> View:
        session = self.session
        self._surveyed = session.survey.progress
        while not session.survey.messages.empty():
            self._report(session.survey.messages.get())
        session.pace.activity = "Laying out"
        try:
            self._latest = self._viewer.view()
        except Interrupted:  # only a whole pass is slow enough to allow it
            session.message = _INTERRUPTED
            session.show(Mode.STEP)
            return self._view()
        except Exception as error:
            self._report(failure(error))
            self._latest = replace(self._latest, message=session.message)
        self._viewed_at = time.monotonic()
        return self._latest

    def _report(self, message: Message) -> None:
        """An error is kept for later. One that shows a line of a file opens in the inspector."""
        session = self.session
        session.message = message._replace(text=message.text.partition("\n")[0])
        if message.tone == "wrong" and message not in session.errors:
            session.errors.append(message)
        if "\n" in message.text:
            session.answer = notices_page([message], (), {})
