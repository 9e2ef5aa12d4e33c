"""Runs commands in the order of their keys, on the one worker that uses the session.

The screen gets only immutable views, so no command can freeze it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from threading import Condition
from typing import NamedTuple

from hloviz.api.opened import OpenedInput
from hloviz.tui.commands.requests import Command, Request
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.state.session import Mode, Session
from hloviz.tui.view import ScreenContent, ViewBuilder
from hloviz.tui.workers import Cancelled, RunWorker
from hloviz_core.errors import HloError

_REFRESH = "refresh"
_INTERRUPTED = Message("Interrupted.", "warning")


class QueuedCommand(NamedTuple):
    serial: int
    command: Command
    kind: str  # where it has one, it replaces a waiting command of the same kind
    done: Future[None]


class CommandResult(NamedTuple):
    serial: int
    view: ScreenContent
    request: Request | None


class CommandQueue:
    def __init__(self, opened: OpenedInput) -> None:
        self.session = Session(opened)
        self.serial = 0  # of the latest command
        self._builder = ViewBuilder(self.session)
        self._view = self._builder.view()
        self.results = deque([CommandResult(0, self._view, None)])
        self._waiting: deque[QueuedCommand] = deque()
        self._running: QueuedCommand | None = None
        self._changed = Condition()
        self._is_closed = False
        self._viewed_version: object = None

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return bool(self._running or self._waiting)

    @property
    def activity(self) -> str:
        """What the user is waiting for, if anything."""
        with self._changed:
            is_waiting = any(x and x.kind != _REFRESH for x in (self._running, *self._waiting))
        return self.session.workers.activity if is_waiting else ""

    @property
    def is_stale(self) -> bool:
        """Whether the background work has found more than the last view shows."""
        return self.session.version != self._viewed_version

    def start(self, run_worker: RunWorker, on_result: Callable[[], object]) -> None:
        self.session.workers.on_done = self.refresh
        self.session.start(run_worker)
        self.refresh()
        run_worker(lambda: self._serve(on_result))

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self.interrupt()
            self._changed.notify()
        self.session.workers.close()

    def refresh(self, change: Callable[[Session], None] = lambda _: None) -> None:
        """Queues what the user did not ask for: it shows no progress, and keeps the message."""
        self.submit(change, _REFRESH)

    def submit(self, command: Command, kind: str = "") -> Future[None]:
        with self._changed:
            if kind not in ("", _REFRESH) and self._waiting and self._waiting[-1].kind == kind:
                self._waiting.pop().done.set_result(None)
            self.serial += 1
            self._waiting.append(queued := QueuedCommand(self.serial, command, kind, Future()))
            self._changed.notify()
        return queued.done

    def interrupt(self) -> None:
        """Stops the running command, and drops those typed after it."""
        with self._changed:
            while self._waiting:
                self._waiting.pop().done.set_result(None)
            self.session.workers.is_interrupted = True

    def _serve(self, on_result: Callable[[], object]) -> None:
        while queued := self._take():
            if queued.kind != _REFRESH:
                self.session.message = None
            self.session.workers.jobs_may_run.clear()
            request = self._run(queued.command)
            self._update_view()
            self.session.workers.jobs_may_run.set()
            self.results.append(CommandResult(queued.serial, self._view, request))
            with self._changed:
                self._running = None
            queued.done.set_result(None)
            on_result()

    def _take(self) -> QueuedCommand | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            if not self._is_closed:
                self._running = self._waiting.popleft()
                self.session.workers.is_interrupted = False
                self.session.workers.activity = "Working"
            return self._running

    def _run(self, command: Command) -> Request | None:
        session = self.session
        moment = session.moment
        try:
            return command(session)
        except Cancelled:
            session.message = _INTERRUPTED
        except HloError as error:  # without a location, it only says why the key does not apply
            session.report(failure(error) if error.location else Message(str(error), "warning"))
        except BaseException as error:  # a user's rules may even call exit
            session.report(failure(error))
        if session.moment != moment:
            session.show(Mode.STEP)
            session.outline.reveal(session.timeline.last_step)
        return None

    def _update_view(self) -> None:
        session = self.session
        self._viewed_version = session.version
        while session.background.messages:
            session.report(session.background.messages.popleft())
        try:
            self._view = self._builder.view()
        except Cancelled:  # only a whole pass is slow enough to allow it
            session.message = _INTERRUPTED
            session.show(Mode.STEP)
            self._update_view()
        except Exception as error:
            session.report(failure(error))
            self._view = replace(self._view, message=session.message)
