"""Runs commands in the order of their keys, on the one thread that uses the session.

The screen gets only immutable views, so no command can freeze it. Long work goes to `workers`.
"""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from hloviz.api.stepping.opened import OpenedInput
from hloviz.tui.commands.requests import Command, Request
from hloviz.tui.session import Mode, Session
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.view import ScreenContent, ViewBuilder
from hloviz.tui.workers import WORKER_NAME, Cancelled
from hloviz_core.errors import HloError

REFRESH = "refresh"  # the kind of what the user did not ask for: it keeps the message
_INTERRUPTED = Message("Interrupted.", "warning")


class CommandResult(NamedTuple):
    serial: int
    view: ScreenContent
    request: Request | None


class CommandQueue:
    """Runs commands one at a time, with a new view after each. Only the screen may call it."""

    def __init__(self, opened: OpenedInput) -> None:
        self.session = Session(opened)
        self.serial = 0  # of the latest command
        self._builder = ViewBuilder(self.session)
        self._view = self._builder.view()
        self.results = deque([CommandResult(0, self._view, None)])
        self._executor = ThreadPoolExecutor(1, WORKER_NAME)
        self._unfinished: list[tuple[str, Future[None]]] = []  # each with its kind
        self._last_interrupted = 0
        self._viewed_version: object = None

    @property
    def is_busy(self) -> bool:
        return any(not future.done() for _, future in self._unfinished)

    @property
    def activity(self) -> str:
        """What the user is waiting for, if anything."""
        is_waiting = any(kind != REFRESH and not each.done() for kind, each in self._unfinished)
        return self.session.workers.activity if is_waiting else ""

    @property
    def is_stale(self) -> bool:
        """Whether the background work has found more than the last view shows."""
        return self.session.version != self._viewed_version

    def submit(self, command: Command, kind: str = "") -> Future[None]:
        """Queues a command. With a kind, it replaces a waiting one of that kind just before it."""
        if self.session.workers.is_closed:
            return Future()
        if kind not in ("", REFRESH) and self._unfinished and self._unfinished[-1][0] == kind:
            self._unfinished[-1][1].cancel()
        self.serial += 1
        future = self._executor.submit(self._execute, self.serial, command, kind)
        self._unfinished = [*(x for x in self._unfinished if not x[1].done()), (kind, future)]
        return future

    def interrupt(self) -> None:
        """Stops the running command, and drops those typed after it."""
        for _, future in self._unfinished:
            future.cancel()
        self._last_interrupted = self.serial
        self.session.workers.is_interrupted = True

    def close(self) -> None:
        self.interrupt()
        self.session.workers.close()
        self._executor.shutdown(wait=False)

    def _execute(self, serial: int, command: Command, kind: str) -> None:
        workers = self.session.workers
        workers.activity, workers.is_interrupted = "Working", False
        if serial <= self._last_interrupted:  # just as it started
            workers.is_interrupted = True
        if kind != REFRESH:
            self.session.message = None
        workers.jobs_may_run.clear()
        request = self._run(command)
        self._update_view()
        workers.jobs_may_run.set()
        self.results.append(CommandResult(serial, self._view, request))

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
            session.outline.reveal(session.last_step)
        return None

    def _update_view(self) -> None:
        session = self.session
        session.workers.jobs_may_run.clear()  # a wait for a job has let them run
        self._viewed_version = session.version
        session.catch_up()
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
