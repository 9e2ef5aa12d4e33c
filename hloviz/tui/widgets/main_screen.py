"""The one screen: it queues a command for each key, and shows the views that come back."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.events import Resize
from textual.screen import Screen

from hloviz.tui.actions import ACTIONS, Action
from hloviz.tui.command_queue import REFRESH, CommandQueue
from hloviz.tui.commands import finding, following, moving
from hloviz.tui.commands.requests import Command, Copy, Menu, Prompt, Request
from hloviz.tui.links import Link, Place, ToComputation, ToModule, ToSourceLine
from hloviz.tui.themes import DARK, LIGHT
from hloviz.tui.view import PaneContent, ScreenContent
from hloviz.tui.widgets.bars import Breadcrumb, Clicked, Footer, MessageLine, PlotBar
from hloviz.tui.widgets.dialog import Dialog
from hloviz.tui.widgets.help import help_page
from hloviz.tui.widgets.pane import Pane
from hloviz.tui.workers import LONGEST_PAUSE

_RESULT_SECONDS = 0.04  # how long a key waits for its result before progress is shown instead
_WIDE, _VERY_WIDE, _TALL = 110, 170, 34
_TICK = 0.1
_REFRESH_SECONDS = 0.4
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class MainScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "#main"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding("comma" if key == "," else key, f"perform({index})", priority=True)
            for index, action in enumerate(ACTIONS)
            for key in action.keys.split()
        ),
        Binding("shift+tab", "next_pane(-1)", priority=True),
    ]

    def __init__(self, commands: CommandQueue) -> None:
        super().__init__()
        self.commands = commands
        self.view: ScreenContent | None = None
        self.steps, self.browser, self.main, self.source = (
            Pane(name, self._preview) for name in ("steps", "browser", "main", "source")
        )
        self.source.add_class("-source")
        self.modules, self.inspector = Pane("modules"), Pane("inspector")
        self.breadcrumb, self.plot_bar = Breadcrumb(), PlotBar()
        self.message_line, self.footer = MessageLine(), Footer()
        self.dialog = Dialog()
        self._moved_at: dict[Pane, int] = {}  # the command that a pane's own cursor last caused
        self._refreshed_at = self._asked_at = 0.0
        self._is_narrow = False

    def compose(self) -> ComposeResult:
        self.modules.display = bool(self.commands.session.input.modules)
        yield self.breadcrumb
        with Horizontal():
            yield Vertical(self.modules, self.steps, self.browser, self.plot_bar, id="sidebar")
            yield Vertical(self.main, self.source, self.inspector, id="stage")
        yield self.message_line
        yield self.footer
        yield self.dialog

    def on_mount(self) -> None:
        self._show_results()
        self.call_after_refresh(self.set_timer, _TICK, self._start)  # that refresh is not shown

    def on_resize(self, event: Resize) -> None:
        if event.size != self.app.size:  # each layout posts its size, so two could alternate
            event.prevent_default()
            return
        self.set_class(event.size.height < _TALL, "-short")
        self.set_class(event.size.width >= _VERY_WIDE, "-very-wide")
        # Two columns need room, so a narrow screen starts with a unified diff.
        if (is_narrow := event.size.width < _WIDE) != self._is_narrow:
            self._is_narrow = is_narrow
            self._submit(lambda session: setattr(session, "unified", is_narrow), REFRESH)

    def on_unmount(self) -> None:
        self.commands.close()

    @property
    def _shows_result(self) -> bool:
        return self.view is not None and self.view.mode.is_result

    def _start(self) -> None:
        """Starts the background work: after the first paint, or at a key that comes sooner."""
        workers = self.commands.session.workers
        if workers.run_worker is None:
            workers.await_screen = partial(_await_event_loop, asyncio.get_running_loop())
            workers.on_done = partial(self.call_later, self._refresh)
            self.commands.session.start(self._start_worker)
            self._refresh()
            self.set_interval(_TICK, self._tick)

    def _start_worker(self, work: Callable[[], None]) -> None:
        """Starts one of Textual's thread workers. Any thread may call this."""
        self.call_later(self.run_worker, work, description="work", thread=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.dialog.is_open  # so that its own keys apply

    async def action_perform(self, index: int) -> None:
        await self.perform(ACTIONS[index])

    async def perform(self, action: Action) -> None:
        if isinstance(action.does, str):
            await self.run_action(action.does)
        elif not isinstance(action.does, Prompt):
            await self._run(action.does)
        elif self.view:
            self.set_focus(self.main)
            self._open_prompt(action.does, action.does.initial(self.view))

    async def action_open(self) -> None:
        if self.focused is self.main and not self._shows_result:
            await self._run(moving.enter)
        elif isinstance(self.focused, Pane) and (link := self.focused.link):
            await self._follow(link)

    async def action_escape(self) -> None:
        if self.commands.activity and time.monotonic() > self._asked_at + _TICK:
            self.commands.interrupt()
        elif self.has_class("-zoomed"):
            self.remove_class("-zoomed")
        else:
            self.set_focus(self.main)
            await self._run(finding.dismiss)

    async def action_layers(self) -> None:
        await self._run(finding.toggle_layers)
        self.set_focus(self.browser)

    async def action_source(self) -> None:
        is_wanted = not self.source.display
        self.source.set_class(is_wanted, "-asked")
        await self._run(lambda session: setattr(session, "shows_source", is_wanted))

    def action_next_pane(self, direction: int = 1) -> None:
        self.remove_class("-zoomed")
        (self.focus_next if direction > 0 else self.focus_previous)()

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def action_theme(self) -> None:
        if not self.app.no_color:
            self.app.theme = LIGHT if self.app.current_theme.dark else DARK

    def action_palette(self) -> None:
        options = [Text.assemble((f"{each.key:>5}  ", "key"), each.title) for each in ACTIONS]
        self.dialog.open_menu("Actions", "", options, self._perform_chosen)

    def action_quit(self) -> None:
        self.app.exit()

    def action_help(self) -> None:
        self.dialog.open_page(help_page(), self._perform_chosen)

    async def _perform_chosen(self, choice: int | str | None) -> None:
        if isinstance(choice, int):
            await self.perform(ACTIONS[choice])

    def on_pane_opened(self) -> None:
        self.app.call_later(self.action_open)

    def on_clicked(self, event: Clicked) -> None:
        if isinstance(event.target, Action):
            self.app.call_later(self.perform, event.target)
        else:
            self.app.call_later(self._follow, event.target)

    async def _follow(self, link: Link) -> None:
        if isinstance(link, Place | ToComputation | ToModule | ToSourceLine):
            self.set_focus(self.main)
        await self._run(partial(following.follow, link=link))

    def _preview(self, pane: Pane, link: Link) -> None:
        in_result = pane is self.main and self._shows_result
        preview = following.preview_result_row if in_result else following.preview
        self._submit(partial(preview, link=link), f"cursor of {pane.id}")
        self._moved_at[pane] = self.commands.serial

    def _submit(self, command: Command, kind: str = "") -> asyncio.Future[None]:
        if kind != REFRESH:
            self._start()
        if not self.commands.activity:
            self._asked_at = time.monotonic()
        done = asyncio.wrap_future(self.commands.submit(command, kind))
        # In turn with keys, which a result may redirect to a dialog.
        done.add_done_callback(lambda _: self.app.call_later(self._show_results))
        return done

    def _refresh(self) -> None:
        self._refreshed_at = time.monotonic()
        self._submit(lambda _: None, REFRESH)

    async def _run(self, command: Command) -> None:
        await asyncio.wait([self._submit(command)], timeout=_RESULT_SECONDS)
        self._show_results()

    def _show_results(self) -> None:
        results = [self.commands.results.popleft() for _ in range(len(self.commands.results))]
        if results:
            self._show(results[-1].view, results[-1].serial)
        self._show_message()
        for each in results:
            if each.request:
                self._handle_request(each.request)

    def _show(self, view: ScreenContent, serial: int) -> None:
        before, self.view = self.view, view
        jumped = before is None or view.jumps != before.jumps
        panes = (self.steps, self.browser, self.modules, self.main, self.inspector)
        shown = (view.steps, view.browser, view.modules, view.main, view.inspector)
        wants_width = view.mode.is_of_one_step
        hides_sidebar = wants_width and not self.has_class("-very-wide")
        for pane, (page, cursor) in zip(panes, shown, strict=True):
            follows = jumped and serial > self._moved_at.get(pane, -1)
            growth = pane.region.x if pane is self.main and hides_sidebar else 0
            pane.show(page, cursor if follows else (), growth)
        self._show_source(view.source, serial)
        self.breadcrumb.crumbs, self.breadcrumb.status = view.breadcrumb, view.status
        self.plot_bar.plot, self.footer.mode = view.plot, view.mode
        if wants_width and self.focused in (self.modules, self.steps, self.browser):
            self.set_focus(self.main)
        self.query_one("#sidebar").set_class(wants_width, "-collapsed")
        self.inspector.set_class(view.has_witness, "-witness")
        if self.dialog.is_open:
            return
        if before and view.is_answering and view.inspector.page is not before.inspector.page:
            self.set_focus(self.inspector)
            self.inspector.go_to_first_link()
        elif before and before.is_answering and not view.is_answering and self.inspector.has_focus:
            self.set_focus(self.main)

    def _show_source(self, content: PaneContent | None, serial: int) -> None:
        if content:
            is_current = serial > self._moved_at.get(self.source, -1)
            self.source.show(content.page, content.cursor if is_current else ())
        elif self.source.has_focus:
            self.set_focus(self.main)
        self.source.set_class(content is not None, "-wanted")

    def _show_message(self) -> None:
        now, message = time.monotonic(), self.view and self.view.message
        if (activity := self.commands.activity) and now >= self._asked_at + _RESULT_SECONDS:
            spinner = _SPINNER[int(now / _TICK) % len(_SPINNER)]
            text = Text.assemble((spinner, "lit"), f" {activity}… ", ("esc interrupts", "muted"))
            self.message_line.show(text)
        else:
            self.message_line.show(Text(*message) if message else Text())

    def _tick(self) -> None:
        self._show_message()
        is_due = time.monotonic() > self._refreshed_at + _REFRESH_SECONDS
        if is_due and self.commands.is_stale and not self.commands.is_busy:
            self._refresh()

    def _handle_request(self, request: Request) -> None:
        if isinstance(request, Copy):
            self.app.copy_to_clipboard(request.text)
        elif not self.dialog.is_open:  # or else the user has moved on to another dialog
            options = [option.text for option in request.options]
            chosen = partial(self._chosen, request)
            self.dialog.open_menu(request.title, request.hint, options, chosen)

    async def _chosen(self, menu: Menu, choice: int | str | None) -> None:
        if isinstance(choice, int):
            await self._run(menu.options[choice].command)
        elif choice is not None and (otherwise := menu.otherwise):
            await self._run(lambda session: otherwise(session, choice))

    def _open_prompt(self, prompt: Prompt, initial: str) -> None:
        def on_change(text: str) -> None:
            if change := prompt.change:
                self._submit(lambda session: change(session, text), "typing")

        async def on_end(text: int | str | None) -> None:
            if isinstance(text, str):
                await self._run(lambda session: prompt.accept(session, text))
            elif prompt.cancel:
                await self._run(prompt.cancel)

        if not self.dialog.is_open:
            self.dialog.open_prompt(prompt.title, prompt.hint, initial, on_change, on_end)


def _await_event_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Waits, on a worker, until the loop is free. `call_from_thread` could wait for ever."""
    has_run = threading.Event()
    with suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(has_run.set)
        has_run.wait(LONGEST_PAUSE)
