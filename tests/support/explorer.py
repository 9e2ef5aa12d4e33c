"""Drives the explorer: its session alone, or the whole app without a terminal."""

import asyncio
import functools
import threading
from contextlib import asynccontextmanager

from hloviz.api.stepping.opened import OpenedInput
from hloviz.tui.app import Explorer
from hloviz.tui.pages.page import Viewport
from hloviz.tui.session import Session
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.timeline import History
from hloviz_core.passes.pipeline import parse_pipeline
from hloviz_core.read import parse


def history_of(text, passes="algsimp,dce"):
    return History(RuleSource(parse(text), parse_pipeline(passes)))


def session_of(history):
    """With every step made."""
    list(history)
    session = Session(OpenedInput(history))
    session.start(in_thread)
    return session


def in_thread(work):
    threading.Thread(target=work, daemon=True).start()


def lines_of(page, width=100, cursor=-1):
    page = page.fitted(width)
    window = Viewport(0, len(page), width, cursor=cursor)
    return [page.line(index, window).plain.rstrip() for index in range(len(page))]


def unwrapped(page):
    return "\n".join(str(row.text) for row in page.fitted(100_000).rows)


def in_event_loop(test, seconds=300):
    @functools.wraps(test)
    def run(*arguments, **options):
        asyncio.run(asyncio.wait_for(test(*arguments, **options), seconds))

    return run


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.main_screen = self.app.main_screen
        self.commands = self.main_screen.commands
        self.session = self.commands.session

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def enter(self, key, text):
        """Opens a prompt or a menu, types, and accepts."""
        await self.press(key)
        self.main_screen.dialog.field.value = text
        await self.settle()
        await self.press("enter")

    async def click(self, widget, x, y, times=1):
        await self.pilot.click(widget, (x, y), times=times)
        await self.settle()

    async def settle(self):
        for _ in range(2):  # a click passes from its widget to the screen, and on to the app
            await self.pilot.pause(0)
        while self.app.return_code is None and (self.commands.is_busy or self.commands.results):
            await self.pilot.pause(0.005)
        await self.pilot.pause(0)

    async def await_background(self):
        while self.session.workers.running or self.commands.is_stale:
            await asyncio.sleep(0.02)
        await self.settle()

    async def await_page(self):
        while "Working out" in self.screen:
            await asyncio.sleep(0.02)
        await self.settle()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def position(self):
        return self.session.position

    @property
    def selected(self):
        return self.main_screen.main.link.name

    @property
    def message(self):
        return self.main_screen.message_line.text.plain

    def text_of(self, pane):
        return "\n".join(
            lines_of(pane.page, 400) if pane.id != "main" else lines_of(pane.page, 200)
        )


@asynccontextmanager
async def exploring(subject, size=(120, 40)):
    subject = subject if isinstance(subject, OpenedInput) else OpenedInput(subject)
    async with Explorer(subject).run_test(size=size) as pilot:
        user = User(pilot)
        await pilot.pause()
        await user.settle()
        yield user


MODEL = """HloModule model

FileNames
1 "net.py"

FunctionNames
1 "layer"

FileLocations
1 {file_name_id=1 function_name_id=1 line=2 end_line=2 column=1 end_column=9}
2 {file_name_id=1 function_name_id=1 line=3 end_line=3 column=1 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}
2 {file_location_id=2 parent_frame_id=1}

fused {
  inner = f32[2,3] parameter(0)
  ROOT squash = f32[2,3] tanh(inner), metadata={op_name="net/head/tanh" stack_frame_id=2}
}

condition {
  tested = f32[2,3] parameter(0)
  ROOT never = pred[] constant(false)
}

body {
  state = f32[2,3] parameter(0)
  ROOT head = f32[2,3] fusion(state), kind=kLoop, calls=fused, metadata={op_name="net/head/tanh"}
}

ENTRY main {
  x = f32[2,3] parameter(0)
  count = f32[3] iota(), iota_dimension=0
  grid = f32[2,3] broadcast(count), dimensions={1}, metadata={op_name="net/embed/grid" stack_frame_id=1}
  sum = f32[2,3] add(x, grid), metadata={op_name="net/embed/add" stack_frame_id=1}
  bias = f32[] parameter(1)
  row = f32[3] broadcast(bias), dimensions={}
  wide = f32[2,3] broadcast(row), dimensions={1}
  unused = f32[2,3] negate(x)
  loop = f32[2,3] while(sum), condition=condition, body=body
  ROOT result = f32[2,3] multiply(loop, wide)
}
"""
"""Its steps: broadcast_of_iota at grid, broadcast_of_broadcast at wide, and dce at unused."""
