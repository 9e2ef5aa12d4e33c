import asyncio
import gc
import sys
import threading

import pytest

from hloviz.tui import priority
from hloviz.tui.priority import screen_first
from hloviz_core.analysis.verify import verify
from hloviz_core.history.timeline import Timeline
from hloviz_core.history.verdicts import StepChecker
from hloviz_core.interpret.machine import evaluate
from hloviz_core.read import parse
from hloviz_core.turns import give_way, held_by
from support.explorer import MODEL, history_of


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


def _chain(length):
    lines = [f"v{i + 1} = f32[2] add(v{i}, v0)" for i in range(length)]
    return "\n".join(["ENTRY e {", "v0 = f32[2] parameter(0)", *lines, "}"])


@pytest.mark.parametrize(
    "work",
    [
        lambda text: verify(parse(text)),
        lambda text: evaluate(parse(text)),
        lambda text: list(history_of(text, "algsimp")),
    ],
    ids=["verifying", "evaluating", "a pass that finds nothing"],
)
def test_long_work_gives_way_throughout(work):
    turns = []
    with held_by(lambda: turns.append(None)):
        work(_chain(500))
    assert len(turns) >= 500


def test_a_check_gives_way():
    timeline, turns = Timeline(history_of(MODEL)), []
    step = timeline.forward()
    with held_by(lambda: turns.append(None)):
        assert StepChecker(timeline.history).check(timeline.module, step).status == "same"
    assert turns
