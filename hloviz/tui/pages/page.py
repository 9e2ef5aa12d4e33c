"""A page is rows that are drawn only when on screen.

Rows are never read as markup, and their styles are the names of tones in `themes.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from hloviz.tui.links import Link

Piece = str | tuple[str, str] | Text  # a pair is a text and its tone


class Viewport(NamedTuple):
    """The part of a page that a pane shows."""

    top: int
    height: int
    width: int
    left: int = 0
    cursor: int = -1


class Page(ABC):
    title = ""
    subtitle = ""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def line(self, index: int, window: Viewport) -> Text: ...

    @abstractmethod
    def link(self, index: int) -> Link | None: ...

    def index_of(self, link: Link) -> int | None:
        return next(
            (i for i in range(len(self)) if link in (self.link(i), self.left_link(i))), None
        )

    def left_link(self, index: int) -> Link | None:
        """Where the left half of a line leads, if that is elsewhere."""
        return None

    def continues(self, index: int) -> bool:
        """Whether the line is the rest of the one above."""
        return False

    def stop_near(self, index: int, direction: int) -> int:
        """Where the cursor stops, when it is moved in this direction to this line."""
        return index

    def fitted(self, width: int) -> Page:
        """The page as laid out for a pane so wide."""
        return self


class Row(NamedTuple):
    text: Text | str  # a long table has strings, since making a `Text` takes a while
    link: Link | None = None
    hang: int | None = 2  # the indent of its further lines; None to clip it instead
    span: tuple[int, int] | None = None  # once it is wrapped, the part of `text` on one line


@dataclass(frozen=True, eq=False)
class TextPage(Page):
    """Rows that are wrapped to the pane."""

    rows: Sequence[Row] = ()
    title: str = ""
    subtitle: str = ""

    def __len__(self) -> int:
        return len(self.rows)

    def line(self, index: int, window: Viewport) -> Text:
        text, _, hang, span = self.rows[index]
        text = Text(text) if isinstance(text, str) else text
        if hang is None:
            return text[window.left :] if window.left else text
        if span:
            start, end = span
            text = Text.assemble(" " * hang if start else "", text[start:end])
            text.rstrip()
        return text

    def link(self, index: int) -> Link | None:
        return self.rows[index].link

    def continues(self, index: int) -> bool:
        span = self.rows[index].span
        return span is not None and span[0] > 0

    def fitted(self, width: int) -> Page:
        rows = [line for row in self.rows for line in _wrapped(row, width)]
        return replace(self, rows=rows)


@dataclass(frozen=True, eq=False)
class ListPage(Page):
    """Any number of links, a line each."""

    links: Sequence[Link]
    describe: Callable[[int, int], Text]  # from a row's index and the width
    title: str = ""
    subtitle: str = ""

    def __len__(self) -> int:
        return len(self.links)

    def line(self, index: int, window: Viewport) -> Text:
        return self.describe(index, window.width)

    def link(self, index: int) -> Link | None:
        return self.links[index]

    def index_of(self, link: Link) -> int | None:
        return self._indices.get(link)

    @cached_property
    def _indices(self) -> dict[Link, int]:
        return {link: index for index, link in enumerate(self.links)}


def row(*pieces: Piece, link: Link | None = None, hang: int | None = 2) -> Row:
    return Row(Text.assemble(*pieces), link, hang)


def clipped(text: Text, width: int) -> Text:
    """Returns a copy that is cut or padded to the width."""
    if width <= 0:
        return Text()
    copy = text[: 2 * width] if len(text) > 2 * width else text.copy()
    copy.truncate(width, overflow="ellipsis", pad=True)
    return copy


def spread(left: Text, right: Text, width: int) -> Text:
    """Puts one text at each margin, and cuts the left one if they do not fit."""
    room = width - right.cell_len - (1 if right else 0)
    return Text.assemble(clipped(left, room), " " if right else "", right)


def breaks(text: str, width: int, hang: int, most: int = 1000) -> list[int]:
    """Where each line after the first starts: after a space or punctuation, where one is near."""
    if not text.isascii():
        width -= min(max(cell_len(text) - len(text), 0), width // 2)  # room for wide characters
    found: list[int] = []
    start, room = 0, max(width, 8)
    while len(text) - start > room and len(found) < most - 1:
        end = start + room
        gap = text.rfind(" ", start + room // 6, end + 1)
        if gap < 0:
            gap = max(text.rfind(mark, start + room // 3, end) for mark in ",/(")
        start = end if gap < 0 else gap + 1
        found.append(start)
        room = max(width - hang, 8)
    return found


def _wrapped(whole: Row, width: int) -> list[Row]:
    text = str(whole.text)
    if whole.hang is None or not (cuts := breaks(text, width, whole.hang)):
        return [whole]
    return [
        Row(whole.text, whole.link, whole.hang, span) for span in pairwise([0, *cuts, len(text)])
    ]
