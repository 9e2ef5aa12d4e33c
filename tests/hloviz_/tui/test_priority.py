import asyncio
import gc
import sys
import threading

from hloviz.tui import priority
from hloviz.tui.priority import screen_first
from hloviz.tui.turns import give_way


def _worker():
    """Gives way once, and sets the event when it is let through."""
    passed = threading.Event()
    threading.Thread(target=lambda: (give_way(), passed.set()), daemon=True).start()
    return passed


def test_a_worker_waits_while_the_screen_is_at_work_and_goes_on_once_it_rests(monkeypatch):
    monkeypatch.setattr(priority, "_LONGEST_HOLD", 3600)

    async def screen():
        give_way()  # the screen never waits for itself
        passed = _worker()
        assert not passed.wait(0.05)
        assert await asyncio.to_thread(passed.wait, 60)

    with screen_first() as loop:
        loop.run_until_complete(screen())


def test_a_screen_that_never_rests_does_not_stop_the_work():
    async def screen():
        assert _worker().wait(60)

    with screen_first() as loop:
        loop.run_until_complete(screen())


def test_the_interpreter_is_left_as_it_was():
    before = gc.get_threshold(), sys.getswitchinterval()
    with screen_first():
        assert (gc.get_threshold(), sys.getswitchinterval()) != before
    assert (gc.get_threshold(), sys.getswitchinterval()) == before
