"""The list of keys and signs."""

from collections.abc import Iterator

from hloviz.tui.actions import ACTIONS, GROUPS
from hloviz.tui.links import Choice
from hloviz.tui.pages.page import Row, TextPage, row

_IN_ANY_PANE = (
    ("↑ ↓", "Move the cursor. So do j, k, Page Up, Page Down, Home and End"),
    ("← →", "Scroll a listing sideways, or choose a side of a change. So do h and l"),
    ("mouse", "Click to select, twice to open. The breadcrumb, plot and footer take clicks too"),
)
_SIGNS = (
    ("- +", "Removed, added"),
    ("~ *", "Rewired to other operands, changed otherwise"),
    ("↕", "In a change: the same instruction in another place, or under another name"),
    ("✓ ≈", "The result is the same, or inexact"),
    ("✗ ?", "The result differs, or is unchecked"),
    ("↑ ↓", "An operand or a user whose lane is not drawn"),
    ("! ◆ ›", "A problem, a breakpoint, a match"),
    ("▪", "From the line that the source pane is on"),
    ("3× -5", "A pass of 3 steps that leaves 5 instructions fewer"),
)


def help_page() -> TextPage:
    return TextPage(list(_rows()), "Keys", "↑↓ scroll · enter does it · esc closes")


def _rows() -> Iterator[Row]:
    for title, actions in GROUPS.items():
        for index, each in enumerate(actions):
            yield _row(title * (index == 0), each.key, each.title, Choice(ACTIONS.index(each)))
    for title, notes in (("Panes", _IN_ANY_PANE), ("Signs", _SIGNS)):
        for index, (key, text) in enumerate(notes):
            yield _row(title * (index == 0), key, text)


def _row(section: str, key: str, text: str, link: Choice | None = None) -> Row:
    return row((f"{section:8}", "heading"), (f"{key:>5}", "key"), f"  {text}", link=link, hang=15)
