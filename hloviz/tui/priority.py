"""Puts the screen before the threads that work for it."""

from __future__ import annotations

import asyncio
import gc
import selectors
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, get_ident

from hloviz.tui.turns import held_by

_LONGEST_HOLD = 0.1  # so that work goes on under a stream of keys
_NAP, _BETWEEN_NAPS = 0.0002, 0.01


class RightOfWay(selectors.DefaultSelector):
    """An event loop rests in its selector, which therefore knows when the screen is at work."""

    def __init__(self) -> None:
        super().__init__()
        self._screen = get_ident()
        self._at_rest = Event()
        self._next_nap = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0:
            self._at_rest.set()
        try:
            return super().select(timeout)
        finally:
            self._at_rest.clear()

    def hold(self) -> None:
        """Keeps a worker waiting until the screen rests."""
        if get_ident() == self._screen:
            return
        # A thread asks for Python's lock only once it has waited out the switch interval, and
        # each release starts that wait again. numpy releases the lock for a microsecond at a
        # time, so the screen would not even wake without a pause long enough to take it.
        if (now := time.monotonic()) > self._next_nap:
            self._next_nap = now + _BETWEEN_NAPS
            time.sleep(_NAP)
        if not self._at_rest.is_set():
            self._at_rest.wait(_LONGEST_HOLD)


@contextmanager
def screen_first() -> Iterator[asyncio.AbstractEventLoop]:
    """An event loop for this thread, which the others give way to."""
    selector = RightOfWay()
    with (
        _short_turns(),
        held_by(selector.hold),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner,
    ):
        yield runner.get_loop()


@contextmanager
def _short_turns() -> Iterator[None]:
    """A full collection of a large module stops every thread for longer than a key may take,
    so only the young are collected, a few at a time. And by default a worker keeps the
    interpreter for 5 ms each time the screen needs it.
    """
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.set_threshold(2_000, 3, 1 << 30)
    sys.setswitchinterval(0.002)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
