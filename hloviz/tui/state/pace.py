"""How a slow command says what it is doing, and learns that the user gave up on it."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Event, Thread
from typing import TypeVar

from hloviz.tui.turns import give_way

T = TypeVar("T")

_POLL = 0.02


class Interrupted(Exception):
    """The user pressed Escape."""


class Pace:
    def __init__(self) -> None:
        self.activity = ""
        self.interrupted = Event()

    def tick(self, activity: str = "") -> None:
        """Call it wherever the command can safely stop."""
        give_way()
        self.activity = activity or self.activity
        if self.interrupted.is_set():
            raise Interrupted

    def wait_for(self, activity: str, work: Callable[[], T]) -> T:
        """For work that cannot stop. It may be left running, so it must not use the session."""
        self.tick(activity)
        result = in_background(work)
        while not wait([result], _POLL).done:
            self.tick()
        return result.result()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread does not hold up the program's exit."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:  # a user's rules may even call exit
            result.set_exception(error)

    Thread(target=run, name="errand", daemon=True).start()
    return result
