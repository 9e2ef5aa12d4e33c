"""The processes that make and check the steps of a large dump."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from time import monotonic, sleep

import pytest

import hloviz
from hloviz.api.stepping.opened import open_input
from hloviz.api.stepping.stepwise import HistoryQueries
from hloviz.api.targets.target import Input
from hloviz.tui import explore
from hloviz.tui.session import Session
from hloviz_core.child import ChildProcess
from hloviz_core.history import replay
from support.dumps import written_dump
from support.explorer import User, exploring, in_event_loop

OPCODES = ("negate", "abs", "tanh", "exponential", "sine")


@pytest.fixture
def dump(tmp_path, monkeypatch):
    """Two modules that count as large, each with four wrong steps."""
    monkeypatch.setattr(replay, "LARGE", 2)
    names = ["before_optimizations", *(f"{n:04}.p.after_a{n}.before_b" for n in range(4))]
    for number, module in enumerate(("first", "other")):
        body = (
            "HloModule {}\n\nENTRY e {{\n  x = f32[2] parameter(0)\n  ROOT r = f32[2] {}(x)\n}}\n"
        )
        texts = {name: body.format(module, x) for name, x in zip(names, OPCODES, strict=True)}
        written_dump(tmp_path, texts, f"module_{number:04}.{module}")
    return str(tmp_path)


@pytest.fixture
def children(monkeypatch):
    """Every process that is started."""
    started, start = [], ChildProcess.start

    def noted(child, *arguments):
        started.append(process := start(child, *arguments))
        return process

    monkeypatch.setattr(ChildProcess, "start", noted)
    return started


@pytest.fixture
def endless(monkeypatch):
    """No process ever answers, as in a pass that takes long."""

    def wait(child, seconds):
        while True:
            child._progress("")
            sleep(0.01)

    monkeypatch.setattr(ChildProcess, "_await_answer", wait)


async def until(condition):
    deadline = monotonic() + 20
    while not condition():
        assert monotonic() < deadline
        await asyncio.sleep(0.02)


def have_ended(processes):
    return all(each.poll() is not None for each in processes)


@in_event_loop
async def test_processes_give_the_verdicts_and_then_end(dump, children, monkeypatch):
    expected = [step.check().status for step in hloviz.replay(dump, jobs=1)]
    monkeypatch.setattr(HistoryQueries, "verdict", None)  # none is made in this process
    async with exploring(open_input(Input(dump, jobs=2))) as user:
        await user.await_background()
        verdicts = user.session.background.verdicts
        assert [verdicts[number].status for number in sorted(verdicts)] == expected
        assert sorted(user.session.background.findings) == [1, 2, 3, 4]
        assert children
        assert have_ended(children)


@in_event_loop
async def test_the_step_on_screen_does_not_wait_for_them(dump, children, request):
    opened = open_input(Input(dump, jobs=2))
    list(opened.history)
    request.getfixturevalue("endless")
    children.clear()
    async with exploring(replace(opened, position=1)) as user:
        await until(lambda: children)
        assert user.session.background.verdicts.keys() <= {1}
        await user.enter("g", "3")
        await until(lambda: 3 in user.session.background.verdicts)
        assert user.session.background.verdicts.keys() <= {1, 3}
    await until(lambda: have_ended(children))


@in_event_loop
async def test_one_job_starts_no_process_in_any_module(dump, children):
    async with exploring(open_input(Input(dump, jobs=1))) as user:
        await user.enter("m", "other")
        await user.await_background()
        assert (user.session.module.name, len(user.session.background.verdicts)) == ("other", 4)
        assert children == []


def test_they_end_when_the_user_switches_and_quits(dump, children, endless, monkeypatch):
    monkeypatch.setattr(explore, "_terminal", nullcontext)
    monkeypatch.setenv("TEXTUAL_DRIVER", "textual.drivers.headless_driver:HeadlessDriver")

    async def drive(pilot):
        user = User(pilot)
        await until(lambda: len(children) == 2)
        await user.enter("m", "other")
        await until(lambda: len(children) == 4 and have_ended(children[:2]))
        assert not have_ended(children[2:])
        await pilot.press("q")

    explore.run_explorer(open_input(Input(dump, jobs=2)), drive)
    assert (len(children), have_ended(children)) == (4, True)


def test_a_timeline_that_was_explored_still_makes_its_steps(dump):
    timeline = hloviz.replay(dump, jobs=1)
    session = Session(open_input(Input(timeline)))
    session.release(session.queries)
    assert len(list(timeline)) == 4
