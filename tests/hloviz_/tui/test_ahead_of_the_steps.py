"""A dump's compiled module and its costs, while the steps that lead there are not made yet."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Event
from time import monotonic

import pytest

import hloviz
from hloviz.api.stepping import stepwise
from hloviz.api.stepping.opened import open_input
from hloviz.api.targets.target import Input
from hloviz.tui.pages.document import document_page
from hloviz.tui.session import Mode
from hloviz_core.errors import HloError
from hloviz_core.history.replay import DumpSource
from support.dumps import written_dump
from support.explorer import exploring, in_event_loop, session_of, unwrapped

DUMP = str(Path(__file__).parents[3] / "docs/examples/tpu_ring_matmul.tar.xz")


@pytest.fixture
def gate(monkeypatch, tmp_path):
    """No step of a dump is made until this is set."""
    event, rewrites = Event(), DumpSource.rewrites

    def after_the_gate(source):
        event.wait()
        yield from rewrites(source)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(DumpSource, "rewrites", after_the_gate)
    return event


@asynccontextmanager
async def held(gate, opened, **options):
    try:
        async with exploring(opened, **options) as user:
            yield user
    finally:
        gate.set()  # the loop waits for its threads


async def until(user, text):
    deadline = monotonic() + 15
    while text not in user.screen:
        assert monotonic() < deadline, user.screen
        await asyncio.sleep(0.02)


def page_of(result):
    return unwrapped(document_page(result.document()))


def small_dump(last="ROOT r = f32[2] tanh(x)"):
    def text(line):
        return f"HloModule f\n\nENTRY main {{\n  x = f32[2] parameter(0)\n  {line}\n}}\n"

    texts = {
        "before_optimizations": text("ROOT r = f32[2] negate(x)"),
        "0000.p.after_a.before_b": text("ROOT r = f32[2] abs(x)"),
        "cpu_after_optimizations": text(last),
    }
    return str(written_dump(Path("dump"), texts))


@in_event_loop
async def test_the_costs_come_before_any_step_and_the_passes_fill_in(gate):
    opened = open_input(Input(DUMP))
    memory, time = hloviz.memory(DUMP, all=True), hloviz.time(DUMP, all=True)
    async with held(gate, opened, size=(200, 50)) as user:
        main = user.main_screen.main
        await until(user, time.summary())
        assert memory.summary() in user.screen
        for key, result in (("2", memory), ("4", time)):
            await user.press(key)
            assert unwrapped(main.page).startswith(page_of(result))
        await user.press("3")
        while main.link is None:
            await user.press("down")
        early, selected = unwrapped(main.page), user.selected
        assert f"Instruction · {selected}" in user.screen
        assert opened.history.steps == []

        gate.set()
        await user.await_page()
        whole = hloviz.collectives(DUMP, all=True)
        assert unwrapped(main.page).startswith(page_of(whole))
        assert whole.summary() in early
        assert "the program asks for it" in page_of(whole)
        assert "the program asks for it" not in early
        assert (user.position, user.selected) == (len(opened.history.steps), selected)
        assert user.session.errors == []


@in_event_loop
async def test_the_compiled_module_is_browsed_and_exported_before_any_step(gate):
    compiled = hloviz.load(DUMP)
    async with held(gate, open_input(Input(DUMP))) as user:
        await user.press(">")
        assert user.selected == compiled.entry.root.name
        assert "compiled module · 0 steps made" in user.screen
        await user.enter("/", "opcode:parameter")
        assert user.session.find(user.session.place).opcode == "parameter"
        await user.press("f", "escape", "L", "escape", "r", "b", "escape", "n")
        assert user.message == "This is the last step."
        await user.enter("E", "module, as it is now")
        assert Path(user.message.removeprefix("Wrote ")).read_text() == str(compiled)
        await user.press("<")
        assert (user.position, user.session.module.is_scheduled) == (0, False)
        await user.press(",")
        assert str(user.session.module) == str(compiled)
        assert (user.session.errors, user.session.history.steps) == ([], [])


@in_event_loop
async def test_a_key_that_needs_the_steps_waits_for_them_or_is_interrupted(gate):
    async with held(gate, open_input(Input(small_dump()))) as user:
        await user.press(">")
        await user.pilot.press("p")
        await until(user, "esc interrupts")
        await asyncio.sleep(0.2)  # a sooner Escape is taken as the next key
        await user.press("escape")
        assert (user.message, user.session.module.entry.root.opcode) == ("Interrupted.", "tanh")
        await user.pilot.press("p")
        gate.set()
        await user.settle()
        assert (user.position, user.session.mode) == (1, Mode.STEP)
        assert user.session.module.entry.root.opcode == "abs"


@in_event_loop
async def test_the_compiled_modules_values_need_no_step(gate):
    async with held(
        gate, open_input(Input(small_dump("ROOT r = f32[2] add(x, x)")), [[1, 4]])
    ) as u:
        await u.press(">")
        await until(u, "from 2 to 8")


@in_event_loop
async def test_where_the_last_snapshot_is_damaged_the_steps_give_the_last_module(gate):
    gate.set()
    async with held(gate, open_input(Input(small_dump("ROOT r = f32[2] tanh(")))) as user:
        await user.press("2")
        await user.await_page()
        assert "Peak memory of f" in user.screen
        assert user.session.module.entry.root.opcode == "abs"


@in_event_loop
async def test_steps_that_fail_leave_the_compiled_module_on_screen(gate, monkeypatch):
    def failing(_):
        raise HloError("no steps today")
        yield

    monkeypatch.setattr(DumpSource, "rewrites", failing)
    async with held(gate, open_input(Input(DUMP))) as user:
        await user.press("3")
        await user.await_page()
        assert "collective-permute" in user.screen
        await user.press("p")
        assert ("no steps today" in user.message, user.session.is_at_compiled) == (True, True)


def test_a_far_move_arrives_at_the_same_module(monkeypatch):
    monkeypatch.setattr(stepwise, "FAR", 0)
    session = session_of(open_input(Input(DUMP)).history)
    last = session.make_all_steps()
    for position in (last, 0, 20, last + 9, 1, -1):
        session.seek(position)
        assert session.position == max(min(position, last), 0)
        assert str(session.module) == str(session.history.module_at(position))
