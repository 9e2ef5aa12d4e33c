"""A line to type in, alone or above a list that it narrows."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from hloviz.render.text import printable
from hloviz.tui.links import Choice
from hloviz.tui.pages.page import Index
from hloviz.tui.widgets.frames import FramedScreen
from hloviz.tui.widgets.pane import Pane


class Field(Input):
    # With priority, Backspace keeps its place among the letters when keys arrive together.
    BINDINGS: ClassVar[list[BindingType]] = [
        replace(binding, priority=True) for binding in Binding.make_bindings(Input.BINDINGS)
    ]


class Dialog(ModalScreen[None], FramedScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "accept", priority=True),
        Binding("escape,ctrl+c", "cancel", priority=True),
    ]

    def __init__(self, title: str, hint: str, text: str = "") -> None:
        super().__init__()
        self.field = Field(printable(text), printable(hint), select_on_focus=False, compact=True)
        self.field.cursor_blink = False
        self.frame = Vertical()
        self.frame.border_title = Text(printable(title))

    def compose(self) -> ComposeResult:
        with self.frame:
            yield self.field

    def on_mount(self) -> None:
        self.set_focus(self.field)

    async def action_cancel(self) -> None:
        await self.app.pop_screen()


class PromptDialog(Dialog):
    def __init__(
        self,
        title: str,
        hint: str,
        text: str,
        on_change: Callable[[str], object],
        on_end: Callable[[str | None], object],
    ) -> None:
        """`on_end` gets None where the user cancels."""
        super().__init__(title, hint, text)
        self._on_change, self._on_end = on_change, on_end
        self._ended = False

    def on_input_changed(self, event: Input.Changed) -> None:
        if not self._ended:
            self._on_change(event.value)

    async def action_accept(self) -> None:
        await self._end(self.field.value)

    async def action_cancel(self) -> None:
        await self._end(None)

    async def _end(self, text: str | None) -> None:
        self._ended = True
        self._on_end(text)
        await self.app.pop_screen()


class MenuDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,tab", "move(1)", priority=True),
        Binding("up,shift+tab", "move(-1)", priority=True),
        Binding("pagedown", "move(10)", priority=True),
        Binding("pageup", "move(-10)", priority=True),
    ]

    def __init__(
        self,
        title: str,
        hint: str,
        options: Sequence[Text],
        on_choice: Callable[[int | str], Awaitable[object]],
    ) -> None:
        """`on_choice` gets an option's index, or the typed text where it matches none."""
        super().__init__(title, hint or "type to narrow")
        self.frame.border_subtitle = "↑↓ move · enter chooses · esc closes"
        self._options, self._on_choice = options, on_choice
        self._narrowed_by: str | None = None
        self.list = Pane("options")
        self.list.can_focus = False
        self.frame.styles.height = len(options) + 3

    def compose(self) -> ComposeResult:
        with self.frame:
            yield self.field
            yield self.list

    def on_mount(self) -> None:
        self._narrow("")

    def on_input_changed(self) -> None:
        self._narrow(self.field.value)

    def on_pane_opened(self) -> None:
        self.app.call_later(self.action_accept)  # a screen cannot wait for its own removal

    def action_move(self, lines: int) -> None:
        self._narrow(self.field.value)
        self.list.action_move(lines)

    async def action_accept(self) -> None:
        if not self.is_active:
            return
        self._narrow(text := self.field.value)
        link = self.list.link
        await self.app.pop_screen()
        await self._on_choice(link.index if isinstance(link, Choice) else text)

    def _narrow(self, text: str) -> None:
        if text == self._narrowed_by:
            return
        self._narrowed_by, words = text, text.lower().split()
        plain = [option.plain.lower() for option in self._options]
        kept = [i for i, line in enumerate(plain) if all(word in line for word in words)]
        kept.sort(key=lambda i: not set(words) <= set(plain[i].split()))  # whole words first
        links = [Choice(index) for index in kept]
        self.list.show(Index(links, lambda row, _: self._options[kept[row]]), links[:1])
