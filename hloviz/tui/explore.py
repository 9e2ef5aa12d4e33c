"""`hloviz.explore`: takes the terminal, runs the explorer, and gives the terminal back."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event, Thread, current_thread, main_thread
from typing import TYPE_CHECKING

from hloviz.api.stepping.opened import OpenedInput, open_input, with_timing
from hloviz.api.targets.device import Device
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.tui.workers import WORKER_NAME
from hloviz_core.collector import never_collected, short_collections
from hloviz_core.errors import HloError

if TYPE_CHECKING:
    from textual.app import AutopilotCallbackType

_HUNG_UP = 129  # as a shell reports SIGHUP
_MOST_WORKERS = 32  # cancelled ones may linger, and must not keep new ones from starting
_SWITCH_SECONDS = 0.0005  # Python's 5 ms is what the screen would wait after each system call
_INSTEAD = "hloviz.report writes the timeline as a page, and `hloviz PATH` opens it in a terminal"


def explore(
    target: Target,
    *,
    inputs: object = None,
    device: Device = None,
    profile: str | os.PathLike[str] | None = None,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | os.PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
) -> None:
    """Opens the explorer on a path, a Module or a Timeline, and returns when the user quits."""
    _refuse_where_it_cannot_run()  # before a large input is read
    given = Input(target, module, num_partitions, replica_count, passes, rules, jobs=jobs)
    run_explorer(with_timing(open_input(given, inputs), given, device, profile))


def run_explorer(opened: OpenedInput, auto_pilot: AutopilotCallbackType | None = None) -> None:
    with _terminal(), _short_pauses(), closing(asyncio.new_event_loop()) as loop:
        with never_collected():
            from hloviz.tui.app import Explorer  # bad input is refused without the wait for Textual

        # Unlike asyncio.run, closing this loop does not wait for the workers.
        loop.set_default_executor(ThreadPoolExecutor(_MOST_WORKERS, WORKER_NAME))
        app = Explorer(opened)
        try:
            app.run(loop=loop, auto_pilot=auto_pilot)
        finally:
            app.main_screen.commands.close()
            session = app.main_screen.commands.session
            session.release(session.queries)
    if app.fault:
        raise app.fault
    if app.return_code:
        sys.exit(app.return_code)


def _refuse_where_it_cannot_run() -> None:
    if current_thread() is not main_thread():
        raise HloError("the explorer handles the terminal's signals, so call it on the main thread")
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise HloError(
        "the explorer needs a terminal and an event loop of its own, but a loop is already "
        f"running here, as in a notebook. {_INSTEAD}"
    )


@contextmanager
def _terminal() -> Iterator[None]:
    """Makes the terminal standard input, where the module came through a pipe, and watches it."""
    piped = None
    if not os.isatty(0):
        try:
            if not os.isatty(2):
                raise OSError
            terminal = os.open(os.ttyname(2) if hasattr(os, "ttyname") else "CONIN$", os.O_RDWR)
        except OSError:
            raise HloError(
                "the explorer needs a terminal. In a script, use hloviz steps, print or svg"
            ) from None
        piped = os.dup(0)
        os.dup2(terminal, 0)
        os.close(terminal)
    has_ended = Event()
    Thread(target=_exit_on_hang_up, args=(has_ended,), daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        if piped is not None:
            os.dup2(piped, 0)
            os.close(piped)


def _exit_on_hang_up(has_ended: Event) -> None:
    """Ends the process as SIGHUP would. Textual reads a terminal that has gone for ever."""
    while not has_ended.wait(0.25):
        if not os.isatty(0) and not has_ended.is_set():
            os._exit(_HUNG_UP)


@contextmanager
def _short_pauses() -> Iterator[None]:
    """Keeps both other threads and the garbage collector from stopping the screen for long."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with short_collections():
            yield
    finally:
        sys.setswitchinterval(interval)
