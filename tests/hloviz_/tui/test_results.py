"""The pages that show the API's answers, the source pane, and values, by keys."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hloviz.api.stepping.opened import open_input
from hloviz.api.targets.target import Input
from hloviz.render.document.parts import RowLink, Table
from hloviz.tui.links import Place, ToStep
from hloviz.tui.pages.document import DocumentPage, document_page
from hloviz.tui.session import Mode
from hloviz_core.errors import HloError
from hloviz_core.history.timeline import History
from support.dumps import written_dump
from support.explorer import MODEL, exploring, history_of, in_event_loop, lines_of
from support.stacks import with_stacks

EXAMPLES = Path(__file__).parents[3] / "docs/examples"


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def choose(user, text):
    """Moves the cursor down the main pane, to the first row that holds the text."""
    pane = user.main_screen.main
    while text not in str(pane.page.rows[pane.cursor].text):
        assert pane.cursor < len(pane.page) - 1, f"no row holds {text}"
        pane.action_move(1)
    await user.settle()


@pytest.mark.parametrize("backend", [pytest.param("gpu", marks=pytest.mark.exhaustive), "tpu"])
@in_event_loop
async def test_a_dump_opens_on_its_overview_and_every_page_leads_on(backend):
    opened = open_input(Input(str(EXAMPLES / f"{backend}_ring_matmul.tar.xz")))
    async with exploring(opened) as user:
        assert "Overview" in user.screen
        await user.await_page()
        await choose(user, "at the start")
        await user.press("down")
        first = opened.history.steps[0]
        assert f"Pass · {first.pass_name}" in user.screen
        assert user.position == 0
        await user.press("enter")
        assert (user.session.mode, user.session.shown_steps[0]) == (Mode.PASS, first)
        await user.press(",")
        assert user.main_screen.main.link == ToStep(1, whole_pass=True)

        await user.press("2")
        await user.await_page()
        assert user.session.is_at_compiled
        assert "XLA's own live ranges" in user.screen
        assert "▲" in user.screen
        await user.press("e")
        assert Path(user.message.removeprefix("Wrote ")).read_text().count("<svg") == 1

        await user.press("3")
        await user.await_page()
        await choose(user, "ring_matmul.py:22")
        collective = user.selected
        assert f"Instruction · {collective}" in user.screen
        await user.press("enter")
        assert (user.session.mode, user.selected) == (Mode.MODULE, collective)
        await user.press("w")
        assert "deduced" in user.text_of(user.main_screen.inspector)
        await user.press("escape", "M")
        step = user.session.timeline.last_step
        assert "collective-permute" in " ".join(step.added + step.changed + [step.rewrite.rule])
        assert user.session.errors == []


@in_event_loop
async def test_a_page_that_fails_says_why_and_escape_leaves_it(monkeypatch):
    def fail(*_, **__):
        raise HloError("no memory today")

    monkeypatch.setattr("hloviz.api.questions.memory.memory", fail)
    async with exploring(history_of(MODEL)) as user:
        await user.press("2")
        await user.await_page()
        assert "no memory today" in user.screen
        await user.press("escape")
        assert "x = f32[2,3] parameter(0)" in user.screen


def test_a_table_is_narrowed_to_fit_and_keeps_the_ends_of_its_cells():
    name = "memory-space-assignment-of-all (deduced)"
    table = Table(("pass", "steps"), [(name, "12")], "<", [RowLink(7, whole_pass=True)])
    page = document_page([table, Table((), [("[bold]x", "y")], "<<", [RowLink(None, "f", "x")])])
    assert lines_of(page, 32)[1:] == ["memory-space-a… (deduced)     12", "[bold]x  y"]
    assert lines_of(page, 60)[1].startswith(name)
    fitted = page.fitted(60)
    assert [fitted.link(1), fitted.link(2)] == [ToStep(7, whole_pass=True), Place("f", "x")]


@in_event_loop
async def test_the_source_pane_shows_the_line_and_marks_all_that_came_from_it():
    Path("net.py").write_text("def layer(x):\n    y = x + [red]grid\x1b[2J\n    return tanh(y)\n")
    async with exploring(history_of(MODEL)) as user:
        assert "Source" not in user.screen
        await user.enter("/", "sum")
        await user.press("escape")
        await user.await_background()
        assert "2× 2      y = x + [red]grid [2J" in user.screen
        listing = user.text_of(user.main_screen.main).splitlines()
        assert [line.split(" = ")[0].split()[-1] for line in listing if "▪" in line] == [
            "grid",
            "sum",
        ]
        await user.press("tab", "down", "enter")
        assert user.selected == "squash"
        await user.press("s")
        assert "Source" not in user.screen


@in_event_loop
async def test_the_inspector_quotes_a_source_file_that_lies_beside_the_input():
    (folder := Path("elsewhere")).mkdir()
    (folder / "net.py").write_text("def layer(x):\n    y = x + grid\n    return tanh(y)\n")
    (folder / "model.hlo").write_text(MODEL)
    async with exploring(open_input(Input(folder / "model.hlo", passes="algsimp"), None)) as user:
        for key, title in (("n", "Step 1"), ("i", "Instruction"), ("B", "came from")):
            await user.press(key)
            await user.await_background()
            assert title in user.main_screen.inspector.page.title
            assert "y = x + grid" in user.text_of(user.main_screen.inspector)


@in_event_loop
async def test_a_source_file_that_is_not_at_hand_is_named():
    async with exploring(history_of(MODEL), size=(80, 24)) as user:
        await user.enter("/", "sum")
        await user.press("s")
        assert "net.py:2 is not at hand" in user.screen


_LOGARITHM = """HloModule m
ENTRY e {{
  x = f32[3] parameter(0)
  {} = f32[3] {}(x)
  ROOT y = f32[3] log({})
}}"""


def _logarithm_of(opcode):
    return _LOGARITHM.format(f"{opcode}.1", opcode, f"{opcode}.1")


def _with_inputs(first, last, x):
    texts = {"before_optimizations": first, "0000.p.after_wrong.before_next": last}
    return open_input(Input(str(written_dump(Path("dump"), texts))), {"x": np.float32(x)})


@in_event_loop
async def test_values_are_shown_before_and_after_the_step_that_brings_in_a_nan():
    opened = _with_inputs(_logarithm_of("abs"), _logarithm_of("negate"), [-1, 2, 4])
    async with exploring(opened) as user:
        await user.press("I")
        assert user.position == 1
        assert "which brings it in" in user.screen
        await user.press("escape")
        await user.await_background()
        shown = " ".join(user.text_of(user.main_screen.inspector).split())
        assert "before abs.1: from 1 to 4, no NaN {1, 2, 4}" in shown
        assert "after negate.1: from -4 to 1, no NaN {1, -2, -4}" in shown
        assert "evidence given" in shown
        await user.press(">")
        await user.await_background()
        assert "2 NaN" in user.screen


@in_event_loop
async def test_the_programs_own_nan_leads_to_its_instruction():
    opened = _with_inputs(_logarithm_of("negate"), _logarithm_of("abs"), [-1, 2, 4])
    async with exploring(opened) as user:
        await user.press("I")
        assert (user.position, user.session.place) == (0, Place("e", "y"))


def test_inputs_that_do_not_fit_are_refused_before_the_screen_opens():
    with pytest.raises(HloError, match=r"f32\[3\]"):
        _with_inputs(_logarithm_of("abs"), _logarithm_of("negate"), [1, 2])


class _WithBookkeeping:
    """The model's first two steps, marked as bookkeeping, in a pass whose name is deduced."""

    def __init__(self):
        self._real = history_of(MODEL)
        list(self._real)
        self.initial, self.warnings = self._real.source.initial, ()
        self.passes = [replace(run, deduced=run.index == 0) for run in self._real.passes]

    def rewrites(self):
        for step in self._real:
            yield self.passes[step.run.index], replace(step.rewrite, bookkeeping=step.number < 3)


@in_event_loop
async def test_bookkeeping_folds_into_one_row_and_is_skipped_or_visited():
    async with exploring(History(_WithBookkeeping())) as user:
        await user.await_background()
        steps = user.main_screen.steps
        assert "algsimp (deduced)" in user.text_of(steps)
        assert "▸ bookkeeping" in user.text_of(steps)
        assert "broadcast_of" not in user.text_of(steps)
        await user.press("J")
        assert (user.position, user.message) == (3, "Skipped 2 steps of bookkeeping.")
        await user.press("K", "n")
        assert user.position == 1
        assert "1 broadcast_of_iota" in user.text_of(steps)
        assert "Step 1 · bookkeeping" in user.screen
        await user.press("n")
        assert "2 broadcast_of_broadcast" in user.text_of(steps)


@in_event_loop
async def test_the_tree_of_calls_folds_and_opens():
    body = """x = f32[64] parameter(0)
    a = f32[64] negate(x) @ neg: m.py:1:net > m.py:5:attention
    b = f32[64] abs(x) @ abs: m.py:1:net > m.py:9:mlp
    ROOT t = (f32[64], f32[64]) tuple(a, b)"""
    Path("m.hlo").write_text(str(with_stacks(body)))
    async with exploring(open_input(Input("m.hlo"))) as user:
        await user.press("2", "5")
        await user.await_page()
        assert "m.py:9 mlp" in user.screen
        await choose(user, "▾ 100%")
        await user.press("enter")
        assert ("▸ 100%" in user.screen, "m.py:9 mlp" in user.screen) == (True, False)
        await user.press("enter")
        assert "m.py:9 mlp" in user.screen
        await user.press("5")
        await user.await_page()
        assert "argument x" in user.screen
        assert user.session.errors == []


@pytest.mark.parametrize(("width", "zoom"), [(120, ()), (120, ("z",)), (200, ())])
@in_event_loop
async def test_a_page_of_costs_is_wrapped_only_to_the_width_that_its_pane_gets(
    width, zoom, monkeypatch
):
    widths, fitted = [], DocumentPage.fitted

    def noted(page, width):
        widths.append(width)
        return fitted(page, width)

    monkeypatch.setattr(DocumentPage, "fitted", noted)
    async with exploring(history_of(MODEL), size=(width, 40)) as user:
        await user.press(*zoom, "2")
        await user.await_page()
        for keys in (("escape", "escape", *zoom, "2"), ("5",)):
            await user.press(*keys[:-1])
            widths.clear()
            await user.press(keys[-1])
            await user.await_page()
            assert set(widths) == {user.main_screen.main._width}
