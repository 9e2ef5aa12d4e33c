"""The Textual application."""

import asyncio
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from textual import events
from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.screen import Screen
from textual.widgets import Input

from hloviz.tui.actions import ACTIONS
from hloviz.tui.desk import Desk
from hloviz.tui.priority import screen_first
from hloviz.tui.state.subject import OfferedModule, Subject
from hloviz.tui.themes import PLAIN, starting_theme, themes
from hloviz.tui.widgets.workbench import Workbench
from hloviz_core.errors import HloError
from hloviz_core.history.timeline import History

_BREATH = 0.01


class Explorer(App[None]):
    TITLE = "hloviz"
    CSS_PATH = "explorer.tcss"

    def __init__(self, subject: Subject) -> None:
        # Otherwise Textual answers NO_COLOR with greys, not with the terminal's own two colours.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.workbench = Workbench(Desk(subject))
        for theme in themes():
            self.register_theme(theme)
        self.theme = PLAIN if self.no_color else starting_theme()

    def get_default_screen(self) -> Workbench:
        return self.workbench

    def get_line_filters(self) -> Sequence[LineFilter]:
        """The usual one copies every line to replace ANSI colours, and our themes have none."""
        return super().get_line_filters() if self.no_color else ()

    def refresh_css(self, animate: bool = True) -> None:
        """For a new theme. Textual would parse, restyle and paint with no pause for keys."""
        self.stylesheet.set_variables(self.get_css_variables())
        self.stylesheet.reparse()
        self.set_timer(_BREATH, partial(self._restyle, animate))

    async def _restyle(self, animate: bool) -> None:
        with self.batch_update():
            self.stylesheet.apply(self, animate=animate)
            for screen in self.screen_stack:
                self.stylesheet.update(screen, animate)
            await asyncio.sleep(_BREATH)
        self.screen.refresh(layout=True)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseScrollDown | events.MouseScrollUp):
            self.workbench.desk.hush()
        if (
            isinstance(event, events.Key)
            and not event.is_forwarded
            and isinstance(self.focused, Input)
        ):
            # Letters reach a field by its own queue, which a bound key would overtake.
            arrived = asyncio.Event()
            if self.focused.call_later(arrived.set):
                await arrived.wait()
        await super().on_event(event)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for action in ACTIONS:
            perform = partial(self.workbench.perform, action)
            yield SystemCommand(action.title, f"key: {action.key}".replace("[", r"\["), perform)


def explore(
    history: History,
    modules: Sequence[OfferedModule] = (),
    opened: int = 0,
    rule_files: Sequence[Path] = (),
) -> None:
    """Runs until the user quits. `history` is of `modules[opened]`, where there are several."""
    take_keyboard()
    with screen_first() as loop:
        app = Explorer(Subject(history, modules, opened, rule_files))
        app.run(loop=loop)
    if app.return_code:
        sys.exit(app.return_code)


def take_keyboard() -> None:
    """Where the module came through standard input, keys must come from the terminal itself."""
    if os.isatty(0):
        return
    try:
        if not os.isatty(2):
            raise OSError
        terminal = os.open(os.ttyname(2), os.O_RDONLY)
    except OSError:
        raise HloError(
            "the explorer needs a terminal. In a script, use hloviz steps, print or svg"
        ) from None
    os.dup2(terminal, 0)
    os.close(terminal)
