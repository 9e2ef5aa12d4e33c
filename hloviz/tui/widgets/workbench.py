"""The main screen: it hands keys to the desk, and puts the views that come back in the panes."""

from __future__ import annotations

import asyncio
import time
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.events import Resize
from textual.message import Message

from hloviz.tui.actions import ACTIONS, Action, Ask
from hloviz.tui.commands import finding, following, moving
from hloviz.tui.commands.requests import Command, Copy, Menu, Prompt, Request
from hloviz.tui.desk import Desk
from hloviz.tui.links import Link, Place, ToComputation, ToModule
from hloviz.tui.themes import DARK, LIGHT
from hloviz.tui.view import View
from hloviz.tui.widgets.bars import Breadcrumb, Clicked, Footer, MessageLine, PlotBar
from hloviz.tui.widgets.dialogs import MenuDialog, PromptDialog
from hloviz.tui.widgets.frames import FramedScreen
from hloviz.tui.widgets.help import HelpDialog
from hloviz.tui.widgets.pane import Pane

_PATIENCE = 0.04  # how long a key waits for its result before progress is shown instead
_WIDE, _TALL = 110, 34
_TICK = 0.1
_REFRESH = 0.4
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Workbench(FramedScreen, inherit_bindings=False):
    AUTO_FOCUS = "#main"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding("comma" if key == "," else key, f"perform({index})", priority=True)
            for index, action in enumerate(ACTIONS)
            for key in action.keys.split()
        ),
        Binding("shift+tab", "app.focus_previous", priority=True),
    ]

    class ResultsReady(Message):
        pass

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.view: View | None = None
        self.steps, self.browser, self.main = (
            Pane(name, self._preview) for name in ("steps", "browser", "main")
        )
        self.modules, self.inspector = Pane("modules"), Pane("inspector")
        self.breadcrumb, self.plot = Breadcrumb(), PlotBar()
        self.message_line, self.footer = MessageLine(), Footer()
        self._moved_at: dict[Pane, int] = {}  # the job that a pane's own cursor last caused
        self._refreshed_at = self._asked_at = 0.0
        self._is_narrow = False

    def compose(self) -> ComposeResult:
        self.modules.display = bool(self.desk.session.subject.modules)
        yield self.breadcrumb
        with Horizontal():
            yield Vertical(self.modules, self.steps, self.browser, self.plot, id="sidebar")
            yield Vertical(self.main, self.inspector, id="stage")
        yield self.message_line
        yield self.footer

    def on_mount(self) -> None:
        self._take_results()
        self.call_after_refresh(self._start)

    def on_resize(self, event: Resize) -> None:
        self.set_class(event.size.height < _TALL, "-short")
        # Two columns need room, so a narrow screen starts with a unified diff.
        if (is_narrow := event.size.width < _WIDE) != self._is_narrow:
            self._is_narrow = is_narrow
            self.desk.refresh(lambda session: setattr(session, "unified", is_narrow))

    def on_unmount(self) -> None:
        self.desk.close()

    def _start(self) -> None:
        self.desk.start(lambda: self.post_message(self.ResultsReady()))
        self.set_interval(_TICK, self._tick)

    async def action_perform(self, index: int) -> None:
        await self.perform(ACTIONS[index])

    async def perform(self, action: Action) -> None:
        if isinstance(action.does, str):
            await self.run_action(action.does)
        elif not isinstance(action.does, Ask):
            await self._run(action.does)
        elif self.view:
            self.set_focus(self.main)
            await self._grant(action.does.prompt(self.view))

    async def action_open(self) -> None:
        if self.focused is self.main:
            await self._run(moving.enter)
        elif isinstance(self.focused, Pane) and (link := self.focused.link):
            await self._follow(link)

    async def action_escape(self) -> None:
        if self.desk.activity and time.monotonic() > self._asked_at + _TICK:
            self.desk.interrupt()
        elif self.has_class("-zoomed"):
            self.remove_class("-zoomed")
        else:
            self.set_focus(self.main)
            await self._run(finding.dismiss)

    async def action_layers(self) -> None:
        self.set_focus(self.browser)
        await self._run(finding.toggle_layers)

    def action_next_pane(self) -> None:
        self.remove_class("-zoomed")
        self.focus_next()

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def action_theme(self) -> None:
        if not self.app.no_color:
            self.app.theme = LIGHT if self.app.current_theme.dark else DARK

    def action_palette(self) -> None:
        self.app.action_command_palette()

    def action_quit(self) -> None:
        self.app.exit()

    async def action_help(self) -> None:
        await self.app.push_screen(HelpDialog(self.perform))

    def on_pane_opened(self) -> None:
        self.app.call_later(self.action_open)

    def on_clicked(self, event: Clicked) -> None:
        if isinstance(event.target, Action):
            self.app.call_later(self.perform, event.target)
        else:
            self.app.call_later(self._follow, event.target)

    def on_workbench_results_ready(self) -> None:
        self.app.call_later(self._deliver)  # in turn with keys, which it may redirect to a dialog

    async def _follow(self, link: Link) -> None:
        if isinstance(link, Place | ToComputation | ToModule):
            self.set_focus(self.main)
        await self._run(partial(following.follow, link=link))

    def _preview(self, pane: Pane, link: Link) -> None:
        self._submit(partial(following.preview, link=link), f"cursor of {pane.id}")
        self._moved_at[pane] = self.desk.serial

    def _submit(self, command: Command, kind: str = "") -> asyncio.Future[None]:
        if not self.desk.activity:
            self._asked_at = time.monotonic()
        return asyncio.wrap_future(self.desk.submit(command, kind))

    async def _run(self, command: Command) -> None:
        await asyncio.wait([self._submit(command)], timeout=_PATIENCE)
        await self._deliver()

    async def _deliver(self) -> None:
        for request in self._take_results():
            await self._grant(request)

    def _take_results(self) -> list[Request]:
        results = [self.desk.results.popleft() for _ in range(len(self.desk.results))]
        if views := [(each.view, each.serial) for each in results if each.view]:
            self._show(*views[-1])
        self._show_message()
        return [each.request for each in results if each.request]

    def _show(self, view: View, serial: int) -> None:
        before, self.view = self.view, view
        jumped = before is None or view.jumps != before.jumps
        panes = (self.steps, self.browser, self.modules, self.main, self.inspector)
        shown = (view.steps, view.browser, view.modules, view.main, view.inspector)
        for pane, (page, cursor) in zip(panes, shown, strict=True):
            pane.show(page, cursor if jumped and serial > self._moved_at.get(pane, -1) else ())
        self.breadcrumb.show(view.breadcrumb, view.status)
        self.plot.show(view.plot)
        self.footer.show(view.mode)
        self.inspector.set_class(view.has_witness, "-witness")
        if before and view.is_answering and view.inspector.page is not before.inspector.page:
            self.set_focus(self.inspector)
            self.inspector.go_to_first_link()
        elif before and before.is_answering > view.is_answering and self.inspector.has_focus:
            self.set_focus(self.main)

    def _show_message(self) -> None:
        now, message = time.monotonic(), self.view and self.view.message
        if (activity := self.desk.activity) and now >= self._asked_at + _PATIENCE:
            spinner = _SPINNER[int(now / _TICK) % len(_SPINNER)]
            text = Text.assemble((spinner, "lit"), f" {activity}… ", ("esc interrupts", "muted"))
            self.message_line.show(text)
        else:
            self.message_line.show(Text(*message) if message else Text())

    def _tick(self) -> None:
        self._show_message()
        is_due = (
            time.monotonic() > self._refreshed_at + _REFRESH or self.desk.session.survey.is_done
        )
        if is_due and self.desk.is_stale and not self.desk.is_busy:
            self._refreshed_at = time.monotonic()
            self.desk.refresh()

    async def _grant(self, request: Request) -> None:
        if isinstance(request, Copy):
            self.app.copy_to_clipboard(request.text)
        elif self.app.screen is not self:
            return  # the user has moved on to another dialog
        elif isinstance(request, Menu):
            options = [option.text for option in request.options]
            chosen = partial(self._chosen, request)
            await self.app.push_screen(MenuDialog(request.title, request.hint, options, chosen))
        else:
            change, end = partial(self._typing, request), partial(self._typed, request)
            await self.app.push_screen(
                PromptDialog(request.title, request.hint, request.text, change, end)
            )

    async def _chosen(self, menu: Menu, choice: int | str) -> None:
        if isinstance(choice, int):
            await self._run(menu.options[choice].command)
        elif otherwise := menu.otherwise:
            await self._run(lambda session: otherwise(session, choice))

    def _typing(self, prompt: Prompt, text: str) -> None:
        if change := prompt.change:
            self._submit(lambda session: change(session, text), "typing")

    def _typed(self, prompt: Prompt, text: str | None) -> None:
        if text is not None:
            self._submit(lambda session: prompt.accept(session, text))
        elif prompt.cancel:
            self._submit(prompt.cancel)
