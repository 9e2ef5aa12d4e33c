"""A page with a cursor. Only the lines on screen cost time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from hloviz.render.text import printable
from hloviz.tui.links import Branch, Fold, Link, ToLayer, ToPass
from hloviz.tui.pages.page import Page, TextPage, Viewport
from hloviz.tui.widgets.paint import Painter

_MARGIN = 2  # lines kept in sight around the cursor
_NEAR_THE_TOP = 8
_SIDEWAYS = 16
_UNSIZED = 80


class Pane(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    # With priority, a key is handled before the next is read, so typing ahead keeps its order.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", priority=True),
        Binding("up,k", "move(-1)", priority=True),
        Binding("pagedown,ctrl+d,space", "turn(1)", priority=True),
        Binding("pageup,ctrl+u", "turn(-1)", priority=True),
        Binding("home", "move(-1_000_000_000)", priority=True),
        Binding("end", "move(1_000_000_000)", priority=True),
        Binding("right,l", "shift(1)", priority=True),
        Binding("left,h", "shift(-1)", priority=True),
    ]

    class Opened(Message):
        """Says that a click has opened the row at the cursor."""

    def __init__(self, id: str, on_move: Callable[[Pane, Link], None] | None = None) -> None:
        super().__init__(id=id)
        self.page: Page = TextPage()
        self.cursor = 0
        self._given: Page = self.page  # before it was fitted
        self._fitted_to = 0
        self._left = 0
        self._on_left = False  # of a line whose halves lead to different places
        self._on_move = on_move
        self._state: tuple[Page, Viewport, Painter]  # what every painted line depends on
        self._painted: dict[tuple[int, str, bool], Strip] = {}  # by row, and how a cursor marks it

    @property
    def link(self) -> Link | None:
        if self.cursor >= len(self.page):
            return None
        return (self._on_left and self._left_link) or self.page.link(self.cursor)

    def show(self, page: Page, follow: Sequence[Link] = (), growth: int = 0) -> None:
        """Shows a page. The cursor goes to the first of `follow` that it has, or else stays.

        `growth` is the columns that the pane is about to gain, so that a long page is wrapped once.
        """
        is_other = page.title != self._given.title
        if is_other:
            self.cursor = self._left = 0
            self.scroll_to(y=0, animate=False, force=True)
        if page is not self._given:
            self._given = page
            self.border_title = Text(printable(page.title))
            self.border_subtitle = Text(printable(page.subtitle))
            self._fit(None if is_other else self.link, self._width + growth)
        found = (index for link in follow if (index := self.page.index_of(link)) is not None)
        if (index := next(found, None)) is not None:
            self._on_left = self.page.link(index) not in follow
            self._place_cursor(index, centre=True)

    def go_to_first_link(self) -> None:
        """Moves to the first link, if it is so near the top that the top stays in sight."""
        top = range(min(len(self.page), _NEAR_THE_TOP))
        self._place_cursor(next((index for index in top if self.page.link(index)), 0))

    def render_lines(self, crop: Region) -> list[Strip]:
        window = Viewport(
            round(self.scroll_y), self.size.height, self._width, self._left, self.cursor
        )
        state = self.page, window, Painter.of(self)
        if not self._painted or state != self._state:
            self._state, self._painted = state, {}
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        page, window, painter = self._state
        index = window.top + y
        tone = self._cursor_tone() if index == window.cursor < len(page) else ""
        if (key := (y, tone, bool(tone) and self._on_left)) not in self._painted:
            text = page.line(index, window) if index < len(page) else Text()
            start, middle, end = 0, window.width // 2, window.width
            if tone and page.left_link(index):
                start, end = (start, middle - 1) if self._on_left else (middle + 1, end)
            self._painted[key] = painter.paint(text, window.width, tone, start, end)
        return self._painted[key]

    def action_move(self, lines: int) -> None:
        index = min(max(self.cursor + lines, 0), len(self.page) - 1)
        if index < 0:
            return
        if lines == 1:
            while index < len(self.page) - 1 and self._is_continued(index):
                index += 1
        self._place_cursor(self.page.stop_near(index, 1 if lines > 0 else -1))
        self._report_move()

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 2))

    def action_shift(self, direction: int) -> None:
        self._left = max(self._left + direction * _SIDEWAYS, 0)
        self._on_left = direction < 0
        self.refresh()
        if self._left_link:
            self._report_move()

    def on_resize(self) -> None:
        if self._fitted_to != self._width:
            self._fit(self.link, self._width)
        self._place_cursor(self.cursor, centre=True)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """Selects a row. By the release, the pane would have grown and its rows moved."""
        offset = event.get_content_offset(self)
        if offset is None or (index := round(self.scroll_y) + offset.y) >= len(self.page):
            return
        self.cursor, self._on_left = self._start_of(index), offset.x < self._width // 2
        self.refresh()
        self._report_move()
        if self.link and self._opens_at_once:
            self.post_message(self.Opened())

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and self.link and not self._opens_at_once:
            self.post_message(self.Opened())

    @property
    def _opens_at_once(self) -> bool:
        """Whether one click opens the row: it folds, or this pane previews nothing."""
        return self._on_move is None or isinstance(self.link, Branch | Fold | ToPass | ToLayer)

    @property
    def _width(self) -> int:
        """The width without the scrollbar. A hidden pane has none, and is fitted again later."""
        return max((self.size.width or _UNSIZED) - 1, 1)

    @property
    def _left_link(self) -> Link | None:
        return self.page.left_link(self.cursor) if self.cursor < len(self.page) else None

    def _cursor_tone(self) -> str:
        if self.has_focus or not self.can_focus:
            return "cursor"
        return "resting-cursor" if self._on_move else ""

    def _is_continued(self, index: int) -> bool:
        """Whether the line is the rest of a link. The cursor stops at each other line."""
        return self.page.continues(index) and self.page.link(index) is not None

    def _start_of(self, index: int) -> int:
        while index > 0 and self._is_continued(index):
            index -= 1
        return index

    def _fit(self, keep: Link | None, width: int) -> None:
        self._fitted_to = width
        self.page = self._given.fitted(width)
        self.virtual_size = Size(0, len(self.page))
        if keep and self.link != keep and (index := self.page.index_of(keep)) is not None:
            self.scroll_to(y=self.scroll_y + index - self.cursor, animate=False, force=True)
            self.cursor = index
        self.cursor = max(min(self.cursor, len(self.page) - 1), 0)
        self.refresh()

    def _place_cursor(self, index: int, centre: bool = False) -> None:
        self.cursor = index = self._start_of(index) if index < len(self.page) else 0
        top, height = round(self.scroll_y), self.size.height
        margin = min(_MARGIN, max(height - 1, 0) // 2)
        if centre and not top <= index < top + height:
            top = index - height // 2
        end = index + 1
        while end < len(self.page) and self._is_continued(end):
            end += 1
        top = min(max(top, end + margin - height), index - margin)
        if height:
            self.scroll_to(y=max(top, 0), animate=False, force=True)
        self.refresh()

    def _report_move(self) -> None:
        if self._on_move and (link := self.link):
            self._on_move(self, link)
