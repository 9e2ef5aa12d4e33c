"""The box over the panes: a prompt, a menu that typing narrows, or the list of keys.

It is one widget that is shown and hidden, since pushing a screen paints all the terminal thrice.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widget import Widget
from textual.widgets import Input

from hloviz.render.text import printable
from hloviz.tui.links import Choice
from hloviz.tui.pages.page import ListPage, Page
from hloviz.tui.widgets.paint import KEY_GAP
from hloviz.tui.widgets.pane import Pane

OnEnd = Callable[[int | str | None], Awaitable[object]]
"""Gets the index of the chosen row, or else the typed text, or None where the user cancels."""


class DialogInput(Input):
    # With priority, Backspace keeps its place among the letters when keys arrive together.
    BINDINGS: ClassVar[list[BindingType]] = [
        replace(binding, priority=True) for binding in Binding.make_bindings(Input.BINDINGS)
    ]


class Dialog(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "accept", priority=True),
        Binding("escape,ctrl+c,q,?", "cancel", priority=True),  # a field takes q and ? as text
        Binding("down,tab", "move(1)", priority=True),
        Binding("up,shift+tab", "move(-1)", priority=True),
        Binding("pagedown", "move(10)", priority=True),
        Binding("pageup", "move(-10)", priority=True),
    ]

    def __init__(self) -> None:
        self.field = DialogInput(select_on_focus=False, compact=True)
        self.list = Pane("options")
        super().__init__(self.field, self.list)
        self.field.cursor_blink = self.display = False
        self._on_change: Callable[[str], object] = lambda _: None
        self._on_end: OnEnd | None = None
        self._typed = ""
        self._focused_before: Widget | None = None

    @property
    def is_open(self) -> bool:
        return self._on_end is not None

    def open_prompt(
        self, title: str, hint: str, text: str, on_change: Callable[[str], object], on_end: OnEnd
    ) -> None:
        self._open("-prompt", title, 3, on_end)
        self._on_change = on_change
        self._ask(hint, text)

    def open_menu(self, title: str, hint: str, options: Sequence[Text], on_end: OnEnd) -> None:
        self._open("-menu", title, len(options) + 3, on_end)
        self.border_subtitle = "↑↓ move · enter chooses · esc closes"
        self._on_change = lambda text: self._show(_narrowed(options, text))
        self._on_change("")
        self._ask(hint or "type to narrow", "")

    def open_page(self, page: Page, on_end: OnEnd) -> None:
        self._open("-page", page.title, len(page) + 2, on_end)
        self.border_subtitle = page.subtitle
        self._show(page)
        self.screen.set_focus(self.list)

    def on_input_changed(self) -> None:
        if self.is_open and self.field.value != self._typed:
            self._typed = self.field.value
            self._on_change(self._typed)

    def on_pane_opened(self, event: Pane.Opened) -> None:
        event.stop()
        self.app.call_later(self.action_accept)

    def action_move(self, lines: int) -> None:
        self.on_input_changed()
        self.list.action_move(lines)

    async def action_accept(self) -> None:
        self.on_input_changed()
        link = self.list.link if self.list.display else None
        await self._close(link.index if isinstance(link, Choice) else self.field.value)

    async def action_cancel(self) -> None:
        await self._close(None)

    def _open(self, kind: str, title: str, height: int, on_end: OnEnd) -> None:
        self._on_end, self._focused_before = on_end, self.screen.focused
        self.border_title, self.border_subtitle = Text(printable(title)), ""
        self.styles.height = height
        self.set_classes(kind)
        self.field.display, self.list.display = kind != "-page", kind != "-prompt"
        self.list.can_focus = kind == "-page"
        self.display = True
        self.app.delay_update(KEY_GAP)  # styling and painting it each take a while

    def _ask(self, hint: str, text: str) -> None:
        self.field.placeholder = printable(hint)
        self._typed = self.field.value = printable(text)
        self.field.cursor_position = len(self._typed)
        self.screen.set_focus(self.field, scroll_visible=False)

    def _show(self, page: Page) -> None:
        self.list.show(page, [link] if len(page) and (link := page.link(0)) else [])

    async def _close(self, outcome: int | str | None) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end:
            self.screen.set_focus(self._focused_before)
            self.display = False
            self.app.delay_update(KEY_GAP)  # or it is painted once more, without the focus
            await on_end(outcome)


def _narrowed(options: Sequence[Text], text: str) -> ListPage:
    """Keeps the options that hold every word, those with whole words first."""
    words, plain = text.lower().split(), [option.plain.lower() for option in options]
    kept = [i for i, line in enumerate(plain) if all(word in line for word in words)]
    kept.sort(key=lambda i: not set(words) <= set(plain[i].split()))
    return ListPage([Choice(index) for index in kept], lambda row, _: options[kept[row]])
