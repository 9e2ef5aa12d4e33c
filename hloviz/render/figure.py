"""What every view makes: cards, the links between them and the frames around them, unplaced."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from hloviz.render.changes import Status
from hloviz.render.geometry import Point
from hloviz.render.palette import FamilyColours
from hloviz.render.parts import SceneSide
from hloviz.render.text import clipped, columns

FONT_SIZE = 12
COLUMN_WIDTH = 0.625 * FONT_SIZE  # monospaced fonts take 0.6, which Pango rounds up to pixels
COLUMNS = 44  # the most on a card
LINE_HEIGHT = 15
PADDING = 6
INDENT = 13
BAR_HEIGHT = 7

Key = tuple[str, str]
"""The name of a card's computation or frame, and its own."""


class CardLine(NamedTuple):
    text: str
    tone: Literal["name", "plain", "muted", "changed"] = "plain"


class Face(NamedTuple):
    """A card as one side shows it."""

    lines: list[CardLine]
    tooltip: str
    family: FamilyColours
    share: float | None = None  # from 0 to 1, for a bar below the lines
    tint: str | None = None  # in place of its family's


class Card(NamedTuple):
    key: Key
    status: Status
    faces: dict[SceneSide, Face]
    width: float
    height: float

    @staticmethod
    def of(key: Key, faces: dict[SceneSide, Face], status: Status = Status.CONTEXT) -> Card:
        """A card that is just large enough for each of its faces."""
        lines, height = [], 0
        for face in faces.values():
            lines += face.lines
            bar = 0 if face.share is None else BAR_HEIGHT
            height = max(height, len(face.lines) * LINE_HEIGHT + bar)
        width = text_width(lines) + INDENT + PADDING + 4
        return Card(key, status, faces, width, height + 2 * PADDING)


class Wire(NamedTuple):
    """A link as one side shows it. A `carried` one leads to the next trip of a loop."""

    kind: Literal["operand", "control", "call", "carried"]
    label: str = ""


class FrameTitle(NamedTuple):
    lines: list[CardLine]
    tooltip: str = ""
    parent: str = ""  # the frame that this frame lies in
    below: tuple[Key, ...] = ()  # cards that must stand above the whole frame

    @property
    def size(self) -> Point:
        return text_width(self.lines), len(self.lines) * LINE_HEIGHT


@dataclass(frozen=True)
class Figure:
    title: str
    reason: str
    notes: tuple[str, ...]  # what the reader must know to trust the picture
    panels: Mapping[SceneSide, str]  # the title of each side; a picture of a module has only AFTER
    cards: list[Card]
    links: dict[tuple[Key, Key], dict[SceneSide, Wire]]
    frames: Mapping[str, FrameTitle]  # by the first part of a key; a parent before its children
    left_out: int = 0  # instructions that exceed its limit
    centre: Key | None = None  # a card to point out
    slots: Mapping[Key, Key] = field(default_factory=dict)  # cards that stand in another's place
    shared_frames: Mapping[str, str] = field(default_factory=dict)  # likewise for frames

    @cached_property
    def link_statuses(self) -> dict[tuple[Key, Key], Status]:
        return {ends: self._link_status(ends, wires) for ends, wires in self.links.items()}

    def _link_status(self, ends: tuple[Key, Key], wires: Mapping[SceneSide, Wire]) -> Status:
        if len(wires) == len(self.panels):
            return Status.REWIRED if len(set(wires.values())) > 1 else Status.CONTEXT
        if ends in self._moved_links:
            return Status.MOVED
        return Status.ADDED if SceneSide.AFTER in wires else Status.REMOVED

    @cached_property
    def _moved_links(self) -> set[tuple[Key, Key]]:
        """The links to a card that only moved, and from one where both sides share the place."""
        moved = {card.key for card in self.cards if card.status is Status.MOVED}
        if not moved:
            return set()
        places = {ends: tuple(self.slots.get(end, end) for end in ends) for ends in self.links}
        counts = Counter(places.values())
        return {
            ends
            for ends, place in places.items()
            if ends[1] in moved or (ends[0] in moved and counts[place] > 1)
        }


def card_lines(lines: Iterable[CardLine], width: int = COLUMNS) -> list[CardLine]:
    """The lines that have text, each printable and cut to the width of a card."""
    return [
        line
        if len(text) <= width and text.isprintable()
        else CardLine(clipped(text, width), line[1])
        for line in lines
        if (text := line.text)
    ]


def text_width(lines: Iterable[CardLine]) -> int:
    return round(max([columns(text) for text, _ in lines]) * COLUMN_WIDTH)
