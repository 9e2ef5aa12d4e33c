"""The list of keys and signs."""

from collections.abc import Awaitable, Callable, Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen

from hloviz.tui.actions import ACTIONS, GROUPS, Action
from hloviz.tui.links import Choice
from hloviz.tui.pages.page import Prose, Row, row
from hloviz.tui.widgets.frames import FramedScreen
from hloviz.tui.widgets.pane import Pane

_IN_ANY_PANE = (
    ("↑ ↓", "Move the cursor. So do j, k, Page Up, Page Down, Home and End"),
    ("← →", "Scroll a listing sideways, or choose a side of a change. So do h and l"),
    ("mouse", "Click to select, twice to open. The breadcrumb, plot and footer take clicks too"),
)
_SIGNS = (
    ("- +", "Removed, added"),
    ("~ *", "Rewired to other operands, changed otherwise"),
    ("✓ ≈", "The result is the same, or inexact"),
    ("✗ ?", "The result differs, or is unchecked"),
    ("↑ ↓", "An operand or a user whose lane is not drawn"),
    ("! ◆ ›", "A problem, a breakpoint, a match"),
    ("3× -5", "A pass of 3 steps that leaves 5 instructions fewer"),
)


class HelpDialog(ModalScreen[None], FramedScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,?,ctrl+c", "app.pop_screen", priority=True),
        Binding("enter", "accept", priority=True),
    ]

    def __init__(self, perform: Callable[[Action], Awaitable[None]]) -> None:
        super().__init__()
        self._perform = perform
        self.list = Pane("keys")

    def compose(self) -> ComposeResult:
        yield self.list

    def on_mount(self) -> None:
        hint = "↑↓ scroll · enter does it · esc closes"
        self.list.show(Prose(list(_rows()), "Keys", hint), [Choice(0)])
        self.set_focus(self.list)

    def on_pane_opened(self) -> None:
        self.app.call_later(self.action_accept)  # a screen cannot wait for its own removal

    async def action_accept(self) -> None:
        if self.is_active and isinstance(link := self.list.link, Choice):
            await self.app.pop_screen()
            await self._perform(ACTIONS[link.index])


def _rows() -> Iterator[Row]:
    sections = {
        group: [(each.key, each.title, Choice(ACTIONS.index(each))) for each in actions]
        for group, actions in GROUPS.items()
    }
    for title, entries in sections.items():
        yield from (_row(title * (i == 0), *entry) for i, entry in enumerate(entries))
    for title, notes in (("Panes", _IN_ANY_PANE), ("Signs", _SIGNS)):
        yield from (_row(title * (i == 0), *note) for i, note in enumerate(notes))


def _row(section: str, key: str, text: str, link: Choice | None = None) -> Row:
    return row((f"{section:8}", "heading"), (f"{key:>5}", "key"), f"  {text}", link=link, hang=15)
